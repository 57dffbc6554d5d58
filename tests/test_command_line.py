"""swathd's options, and what it refuses to start with."""

import contextlib
import re
import sqlite3
import stat
import subprocess

import pytest
from harness import BUILD
from stand_in import StandIn, version


def refusal(service, *arguments):
    outcome = service.launch(*arguments)
    assert (outcome.returncode, outcome.stdout) in ((1, ""), (2, ""))
    return outcome.stderr


def test_help_and_version():
    assert re.fullmatch(r"\d+\.\d+\.\d+", version())
    assert "--data NAME=DIR" in subprocess.check_output([BUILD / "swathd", "--help"], text=True)


def test_daemon_links_neither_gdal_nor_cuda():
    libraries = subprocess.check_output(["ldd", BUILD / "swathd"], text=True)
    assert "libmicrohttpd" in libraries
    assert not re.search("libgdal|libcuda|libcublas", libraries)


def test_real_devices_pass_the_check(server):
    output = subprocess.check_output([BUILD / "swathd", "--check"], text=True)
    for device in server.get("/devices")["devices"]:
        assert f"{device['id']} ({device['name']}): works" in output


def test_check_names_the_device_that_fails(tmp_path):
    service = StandIn(tmp_path, gpus=2)
    (service.signs / "broken-GPU-1").touch()
    outcome = service.launch("--check")
    assert outcome.returncode == 1
    assert outcome.stdout.splitlines()[1:] == [
        "GPU-0 (A GPU): works; sandbox: none",
        "GPU-1 (A GPU): FAILED: The fan has fallen off.",
    ]
    assert service.launch("--check", "--gpus=0").returncode == 0
    assert not service.state.exists()


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--listen=8642", "HOST:PORT"),
        ("--listen=127.0.0.1:70000", "from 0 to 65535"),
        ("--data=/somewhere", "NAME=DIR"),
        ("--data=a/b=.", "NAME=DIR"),
        ("--data=scenes=absent", "cannot read the folder"),
        ("--data=scenes=", "cannot read the folder"),
        ("--data=shared=.", "twice"),
        ("--gpus=0,7", "names 2, but 1"),
        ("--slots=0", "from 1 to 64"),
        ("--colour", "--help"),
        ("serve", "not an option"),
    ],
)
def test_wrong_option(tmp_path, argument, cause):
    assert cause in refusal(StandIn(tmp_path, gpus=1), argument)


@pytest.mark.parametrize(("choice", "ids"), [("none", []), ("2,0", ["GPU-0", "GPU-2"]), ("GPU-1", ["GPU-1"])])
def test_gpus_left_out_get_no_worker(tmp_path, choice, ids):
    with StandIn(tmp_path, f"--gpus={choice}", gpus=3) as service:
        assert [device["id"] for device in service.get("/devices")["devices"]] == ["cpu", *ids]
        assert len(service.workers()) == 1 + len(ids)
        assert ids or "--gpus none" in service.refuse("act", {}, "cuda")["detail"]


def test_state_is_private_and_the_store_can_move(tmp_path, server):
    with StandIn(tmp_path, f"--store={tmp_path}/large/disk") as service:
        assert service.run("copy", {"image": service.upload("a", b"1")}).content("image") == b"1"
        assert (tmp_path / "large/disk/users/1/files/a").read_bytes() == b"1"
        assert not (service.state / "store").exists()
        assert stat.S_IMODE((service.state / "admin.token").stat().st_mode) == 0o600
        assert stat.S_IMODE(service.state.stat().st_mode) == 0o700
        assert re.fullmatch("[0-9a-f]{64}", service.token)
        assert service.token != server.token
        assert service.token not in service.log()


def test_second_daemon_is_refused(tmp_path):
    with StandIn(tmp_path) as service:
        job = service.hold("gate", text="undisturbed")
        other = f"--state={tmp_path}/other"
        assert "already running" in refusal(service)
        assert "already running" in refusal(service, other, f"--store={service.state}/store")
        assert "Cannot listen" in refusal(service, other, f"--listen={service.url.removeprefix('http://')}")
        service.open_gate("gate")
        assert service.result(job).content("image") == b"undisturbed"


def test_newer_formats_and_a_weak_token_are_refused(tmp_path):
    with StandIn(tmp_path) as service:
        pass
    (service.state / "admin.token").write_text("\n")
    assert "shorter than" in refusal(service)
    with contextlib.closing(sqlite3.connect(service.state / "queue.db")) as database:
        database.execute("PRAGMA user_version = 999")
    assert "schema 999, from a newer swathd" in refusal(service)
    (service.state / "store/store.format").write_text("999\n")
    assert "format 999, from a newer swathd" in refusal(service)


def test_worker_program_must_be_there_and_match(tmp_path):
    service = StandIn(tmp_path)
    service.environment["STAND_IN_VERSION"] = "0.0.0"
    assert "Install them together" in refusal(service)
    (tmp_path / "programs/swathd-worker").unlink()
    assert "swathd-worker gave no answer: it could not be run" in refusal(service)


def test_harness_notices_reports_and_unclean_exits(tmp_path):
    with pytest.raises(AssertionError, match="a sanitizer reported"), StandIn(tmp_path / "a") as service:
        service.log_path.write_text("x.c:1:2: runtime error: signed integer overflow\n" * 1000)
    with pytest.raises(AssertionError, match="exit status is -9"), StandIn(tmp_path / "b") as service:
        service.kill()
