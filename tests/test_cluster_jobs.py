"""A job with ranks as the daemon runs it: refusals, the queue, faults, and what the ranks may reach."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import tifffile
from cluster_client import launched, order, process_of, spread, start
from cluster_rigs import failure_of, require, script, start_endless, wait_for_none_left
from harness import BUILD, Server
from labelled_scene import save_envi
from reduction_checks import mixtures, save


@pytest.fixture(autouse=True)
def mpi():
    require("mpirun")


@pytest.fixture
def scene(folder):
    return {"image": save(folder, mixtures(), "small"), "components": 2}


def own_server(folder, config="", **options):
    return Server(data={"scratch": folder.path.parent}, arguments=["--gpus=none"], config=config, **options)


@pytest.mark.parametrize(
    ("run", "field", "words"),
    [
        *[({"ranks": ranks}, "run.ranks", "whole number") for ranks in (0, -1, 1.5, "2", True, [2], 1e30)],
        ({"ranks": 17}, "run.ranks", "1 to 16 ranks"),
        ({"balance": "equal"}, "run.balance", "run.ranks"),
        ({"ranks": 2, "balance": "fair"}, "run.balance", "measured"),
        ({"ranks": 2, "balance": [1, 2, 3]}, "run.balance", "3 weights for 2 ranks"),
        *[({"ranks": 2, "balance": [1, weight]}, "run.balance", "rank 1") for weight in (0, -1, "2", None, 1e308)],
    ],
)
def test_bad_requests_are_refused(server, samples, run, field, words):
    problem = order(server, "pca", {"image": samples / "indian_pines/image.tif"}, wait=False, **run).problem(400)
    assert problem["field"] == field
    assert words in problem["detail"]


def test_other_processes_refuse_ranks_by_name(server, scene):
    problem = order(server, "inspect", {"image": scene["image"]}, ranks=2).problem(400)
    assert problem["field"] == "run.ranks"
    assert problem["detail"].startswith("inspect runs on one device")
    takers = set(problem["detail"].rpartition(": ")[2].rstrip(".").split(", "))
    assert takers == {"pca", "mnf", "kpca", "isomap", "project", "register", "cube-cnn-classify"}


def test_a_fault_that_one_rank_finds_is_the_jobs(server, folder):
    """The damaged strip is the last, which the first rank never reads."""
    image = folder / "damaged.tif"
    options = {"photometric": "minisblack", "planarconfig": "contig", "compression": "zlib", "rowsperstrip": 4}
    tifffile.imwrite(image.path, mixtures(), **options)
    with tifffile.TiffFile(image.path) as tiff, image.path.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[-1])
        file.write(bytes(100))
    problem = order(server, "pca", {"image": image}, device="cpu", ranks=2, balance="equal").problem(422)
    assert problem["detail"] == server.refuse("pca", {"image": image}, "cpu")["detail"]
    assert not launched(server)


@pytest.mark.parametrize("victim", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_a_killed_rank_fails_the_job_and_frees_the_queue(server, folder, scene, victim):
    job = start_endless(server, folder, ranks=3, balance="equal")
    behind = server.submit("pca", scene, "cpu")
    os.kill(process_of(server, victim), signal.SIGKILL)
    detail = failure_of(server, job)["detail"]
    assert f"rank {victim} " in detail
    assert "signal 9" in detail
    assert not any(rank is not None for rank in launched(server).values())
    assert server.wait(behind)["status"] == "successful"
    wait_for_none_left(server)


@pytest.mark.slow
def test_a_killed_mpirun_leaves_no_rank(server, folder):
    job = start_endless(server, folder, ranks=2, balance="equal")
    parent = Path(f"/proc/{process_of(server, 1)}/stat").read_text().rpartition(")")[2].split()[1]
    os.kill(int(parent), signal.SIGKILL)
    assert "mpirun was ended by signal 9" in failure_of(server, job)["detail"]
    wait_for_none_left(server)


def listening_addresses(processes):
    """As /proc/net/tcp writes them."""
    sockets = set()
    for link in (link for process in processes for link in Path(f"/proc/{process}/fd").iterdir()):
        with contextlib.suppress(OSError):
            sockets.add(os.readlink(link))
    tables = [path for name in ("tcp", "tcp6") if (path := Path("/proc/net", name)).exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


def test_a_job_holds_its_device_listens_on_loopback_alone_and_cancels(server, folder, scene):
    job = start_endless(server, folder, ranks=2, balance="equal")
    ordinary, ranked = server.submit("pca", scene, "cpu"), start(server, "pca", scene, device="cpu", ranks=1)
    addresses = listening_addresses(launched(server))
    assert addresses
    assert addresses <= {"0100007F", "00000000000000000000000001000000"}
    assert server.get("/devices")["devices"][0]["running"] > 0
    assert [server.get(f"/jobs/{waiting}")["status"] for waiting in (ordinary, ranked)] == ["accepted"] * 2
    os.kill(process_of(server, 1), signal.SIGSTOP)  # a rank that hangs cannot hold up a cancel
    server.request("DELETE", f"/jobs/{job}").expect(200)
    assert [server.wait(waiting)["status"] for waiting in (ordinary, ranked)] == ["successful"] * 2
    wait_for_none_left(server)


@pytest.mark.slow
def test_a_job_times_out(server, folder):
    noise = {"image": save(folder, mixtures(400, 500, 24)), "landmarks": 200000}
    problem = order(server, "kpca", noise, device="cpu", ranks=2, balance="equal", timeout=0.7).json()
    assert "time" in problem["type"]
    wait_for_none_left(server)


@pytest.mark.slow
def test_a_killed_daemon_leaves_no_rank_and_runs_the_job_again(folder):
    with own_server(folder) as server:
        job = start_endless(server, folder, ranks=2, balance="equal")
        server.kill()
        wait_for_none_left(server)
        server.start()
        server.wait(job, ["running"])
        server.request("DELETE", f"/jobs/{job}").expect(200)
    wait_for_none_left(server)


def test_ranks_read_no_file_that_a_worker_may_not(server, folder, tmp_path):
    """The header is the user's, and the pixels behind it are not."""
    save_envi(folder / "scene.hdr", mixtures())
    shutil.move(folder.path / "scene.img", tmp_path)
    (folder.path / "scene.img").symlink_to(tmp_path / "scene.img")
    problem = order(server, "pca", {"image": folder / "scene.hdr"}, device="cpu", ranks=2, balance="equal").problem()
    assert problem["detail"] == server.refuse("pca", {"image": folder / "scene.hdr"}, "cpu")["detail"]


@pytest.mark.slow
def test_launchers_that_fail_say_why(folder, scene, tmp_path):
    launcher, witness = tmp_path / "mpirun", tmp_path / "witness"
    with own_server(folder, f"[cluster]\nlauncher = {launcher} $(touch${{IFS}}{witness})") as server:
        for text, words in [
            (None, "mpirun could not be run: No such file"),
            ("echo in /srv/secret; echo no route to the host >&2; exit 3", 'status 3, saying "no route to the host"'),
            ("exit 0", "did not start: mpirun exited with status 0"),
            ("echo '  Remote daemon: [[7,0],2] on node birch'; exit 1", "lost contact with the host birch"),
        ]:
            if text:
                script(launcher, text)
            assert words in order(server, "pca", scene, ranks=2).problem(500 if "birch" in words else 503)["detail"]
            wait_for_none_left(server)
        assert server.get("/health")["status"] == "ok"
    assert not witness.exists()


@pytest.mark.slow
def test_a_launcher_that_hangs_is_stopped(folder, scene, tmp_path):
    launcher = script(tmp_path / "mpirun", "trap '' TERM; while :; do sleep 1; done")
    with own_server(folder, f"[cluster]\nlauncher = {launcher}\nstart = 1s") as server:
        assert "did not start within 1 s" in order(server, "pca", scene, ranks=2).problem(503)["detail"]
        wait_for_none_left(server)
        assert server.get("/health")["status"] == "ok"


@pytest.mark.slow
def test_without_the_module_only_ranks_are_refused(folder, scene, tmp_path):
    for name in ("swathd", "swathd-worker"):
        assert "libmpi" not in subprocess.check_output(["ldd", BUILD / name], text=True)
        shutil.copy(BUILD / name, tmp_path)
    with own_server(folder, program=tmp_path / "swathd") as server:
        problem = order(server, "pca", scene, wait=False, ranks=2).problem(400)
        assert problem["field"] == "run.ranks"
        assert "built without MPI" in problem["detail"]
        assert spread(server, "pca", scene).report["components"] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("devices = cpu gpu0", '"gpu0". Write cpu, or cuda:N'),
        ("devices = cpu cuda:0", "rank 1 the GPU cuda:0, but the server has 0"),
        ("threads = 2 none", 'threads has "none"'),
        ("hostfile = hosts", "Line 2 of [cluster] hostfile"),
    ],
)
def test_bad_settings_stop_the_start(tmp_path, setting, words):
    (tmp_path / "hosts").write_text("localhost slots=2\n-oProxyCommand=x\n")
    (tmp_path / "swathd.conf").write_text(f"[cluster]\n{setting}\n")
    command = [BUILD / "swathd", "--check", "--gpus=none", f"--config={tmp_path}/swathd.conf"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ended.returncode != 0
    assert words in ended.stderr
