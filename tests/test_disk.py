"""The disk quota, expiry, and disks that are really full."""

import contextlib
import io
import os
import random
import re
import sqlite3
import subprocess
from datetime import datetime, timedelta

import numpy as np
import pytest
from event_stream import dial
from harness import Server, wait_until
from people import add_user, bytes_under, disk_used, listed, names, output, send, start
from stand_in import StandIn

QUOTA = 100_000
MIB = 1 << 20


@pytest.fixture(scope="module")
def rationed(tmp_path_factory):
    with StandIn(tmp_path_factory.mktemp("rationed"), config=f"[quota]\ndisk = {QUOTA}") as running:
        yield running


def over_quota(reply):
    return reply.problem(507)["type"] == "urn:swathd:disk-quota-exceeded"


def test_uploads_stop_at_the_quota(rationed):
    user, other = add_user(rationed), add_user(rationed)
    assert user.get("/me")["quotas"]["disk"] == QUOTA
    user.upload("a", bytes(60_000))
    assert over_quota(user.request("PUT", "/files/b", bytes(40_001)))
    assert over_quota(user.request("PUT", "/files/b", iter([bytes(30_000)] * 2)))
    assert (disk_used(user), list((user.home / "incoming").iterdir())) == (60_000, [])
    with dial(user, "PUT /files/c HTTP/1.1\r\nAUTH\r\nContent-Length: 30000\r\n\r\nbegun"):
        wait_until(lambda: disk_used(user) == 90_000, "the upload to be counted")
        assert over_quota(user.request("PUT", "/files/b", bytes(20_000)))
    wait_until(lambda: disk_used(user) == 60_000, "the abandoned upload to be given back")
    user.upload("a", b"1" * QUOTA)
    assert over_quota(send(user, "act", {}))
    other.upload("a", bytes(QUOTA))
    user.request("DELETE", "/files/a").expect(204)
    assert disk_used(user) == 0


def test_results_and_saved_outputs_count(rationed):
    user = add_user(rationed)
    inputs = {"image": user.upload("a", bytes(40_000))}
    assert over_quota(send(user, "copy", inputs, None, save_to="/files/out"))
    job = user.run("copy", inputs).job
    assert over_quota(user.execute("copy", inputs))
    assert (disk_used(user), bytes_under(user.home), names(user, "/files")) == (80_004, 80_004, ["a"])
    user.request("DELETE", f"/jobs/{job}")
    user.run("copy", inputs)


def test_job_is_stopped_when_its_scratch_files_pass_the_quota(rationed):
    user = add_user(rationed)
    inputs = {"gate": "scratch", "text": "t"}
    jobs = {}
    for size in (QUOTA - 1, QUOTA):  # beside the output's one byte
        jobs[size] = start(user, "act", inputs)
        user.wait_at_gate(jobs[size])
        [scratch] = [folder for folder in (user.home / "scratch").iterdir() if not (folder / "unpacked").exists()]
        (scratch / "unpacked").write_bytes(bytes(size))
    assert user.wait(jobs[QUOTA])["exception"]["type"] == "urn:swathd:disk-quota-exceeded"
    assert (user.get(f"/jobs/{jobs[QUOTA - 1]}")["status"], scratch.exists()) == ("running", False)
    user.request("DELETE", f"/jobs/{jobs[QUOTA - 1]}")


def change_something(user, chance, turn):
    file, content = f"/files/{chance.choice('ab')}/{chance.choice('xy')}", bytes(chance.randrange(1, 60_000))
    actions = {
        "put": lambda: user.request("PUT", file, content[:9_000]),
        "replace": lambda: user.request("PUT", f"{file}?overwrite=true", iter([content])),
        "run": lambda: send(user, "copy", {"image": file}, None, label="l"),
        "save": lambda: send(user, "copy", {"image": file}, None, save_to=f"{file}{turn}", label="l"),
        "delete": lambda: user.request("DELETE", f"{chance.choice([file, file, file[:-2]])}?recursive=true"),
        "clear": lambda: user.request("DELETE", "/jobs?label=l&status=successful"),
    }
    action = chance.choice(list(actions))
    return action, actions[action]().status


def test_usage_is_what_lies_on_disk_after_any_changes(rationed):
    user, chance, seen = add_user(rationed), random.Random(5), set()
    for turn in range(120):
        seen.add(change_something(user, chance, turn))
        assert disk_used(user) == bytes_under(user.home) <= QUOTA, turn
    assert seen >= {("replace", 200), ("replace", 507), ("run", 200), ("save", 200), ("save", 507), ("delete", 204)}


def test_nothing_expires_by_default(service):
    assert "expires" not in service.get(f"/jobs/{service.run('act', {}).job}")
    assert "expiry" not in service.get("/me")


def test_expiry_spares_saved_outputs_and_what_a_job_needs(tmp_path):
    with StandIn(tmp_path) as service:
        needed = service.run("act", {"text": "needed"}).job
        waiting = start(
            service,
            "copy",
            {"image": output(needed), "others": output(service.hold("gate", text="t"))},
            save_to="/files/late",
        )
        old = start(service, "copy", {"image": service.upload("a", b"1")}, save_to="/files/out")
        service.wait(old)
        recent = service.run("act", {"text": "recent"}).job
    with contextlib.closing(sqlite3.connect(service.state / "queue.db")) as database, database:
        database.execute("UPDATE jobs SET finished = finished - 3601000000 WHERE id IN (?, ?)", (needed, old))
    with StandIn(tmp_path, "--expiry=1h") as service:
        wait_until(lambda: service.request("GET", f"/jobs/{old}").status == 404, "the job to expire")
        assert service.area("results") == sorted([needed, recent])
        status = service.get(f"/jobs/{recent}")
        assert datetime.fromisoformat(status["expires"]) - datetime.fromisoformat(status["finished"]) == timedelta(
            hours=1
        )
    with StandIn(tmp_path, "--expiry=1") as service:
        service.open_gate("gate")
        wait_until(lambda: not listed(service), f"all to expire, after job {waiting} has run")
        assert service.request("GET", "/files/late/image.tif").content == b"needed"
        assert (names(service, "/files"), service.area("results")) == (["a", "late", "out"], [])
        assert disk_used(service) == bytes_under(service.state / "store/users/1")


@pytest.fixture
def small_disk(tmp_path):
    """Makes tmp_path/state, where a server keeps everything, a file system of 16 MiB."""
    state = tmp_path / "state"
    state.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", state], check=False).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the right to mount a tmpfs")
    yield state
    subprocess.run(["umount", "--lazy", state], check=True)


def fill(path, leave=0):
    disk = os.statvfs(path.parent)
    with path.open("ab") as file:
        file.write(bytes(disk.f_bavail * disk.f_frsize - leave))


def is_clean(problem, state):
    return re.search("No space left on device|has no room", problem["detail"]) and str(state) not in problem["detail"]


def test_full_disk_fails_uploads_and_results(tmp_path, small_disk):
    cube = io.BytesIO()
    np.save(cube, np.random.default_rng(1).integers(0, 255, (300, 300, 8), np.uint8))
    home = small_disk / "store/users/1"
    with Server(tmp_path, arguments=["--gpus=none"]) as server:
        inputs = {"image": server.upload("cube.npy", cube.getvalue()), "components": 8}
        fill(small_disk / "filler", leave=MIB)
        assert "MB free" in server.request("PUT", "/files/big", bytes(2 * MIB)).problem(507)["detail"]
        assert is_clean(
            server.request("PUT", "/files/cube.npy?overwrite=true", iter([bytes(MIB)] * 2)).problem(507), small_disk
        )
        assert is_clean(send(server, "pca", inputs, None, save_to="/files/out").problem(507), small_disk)
        assert [path.name for path in home.glob("*/*")] == ["cube.npy"]
        assert disk_used(server) == len(cube.getvalue())
        (small_disk / "filler").unlink()
        assert server.run("pca", inputs).raster("image").size == 300 * 300 * 8


def test_full_database_refuses_jobs_but_lets_them_end_and_go(tmp_path, small_disk):
    with StandIn(tmp_path) as service:
        large = service.run("copy", {"image": service.upload("large", bytes(5 * MIB))}).job
        quiet, writing = service.hold("gate"), service.hold("gate", text="t")
        fill(small_disk / "filler")
        assert is_clean(send(service, "act", {}).problem(507), small_disk)
        service.open_gate("gate")
        assert service.wait(quiet)["status"] == "successful"
        assert is_clean(service.wait(writing)["exception"], small_disk)
        assert is_clean(service.request("PUT", "/files/small", b"1").problem(507), small_disk)

        service.kill()
        service.start()
        assert [job["jobID"] for job in listed(service)] == [writing, quiet, large]
        send(service, "act", {}).problem(507)
        service.request("DELETE", f"/jobs/{large}").expect(200)
        assert service.run("act", {"text": "again"}).content("image") == b"again"
    with contextlib.closing(sqlite3.connect(small_disk / "queue.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
