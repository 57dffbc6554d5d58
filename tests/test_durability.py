"""Stops, kills and restarts lose no acknowledged job and serve no partial result."""

import io
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import Server, monitored_job, wait_until
from stand_in import StandIn


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_stop_answers_waiting_requests_and_keeps_their_jobs(tmp_path, how):
    with StandIn(tmp_path, "--slots=1") as service, ThreadPoolExecutor() as pool:
        done, token = service.run("act", {"text": "kept"}).job, service.token
        running = service.hold("gate")
        waiting = pool.submit(service.execute, "act", {})
        wait_until(lambda: service.get("/jobs?status=accepted")["jobs"], "the second job")
        workers = service.workers()
        service.stop(how)
        assert "The job is kept" in waiting.result().problem(503)["detail"]
        assert not any(map(is_alive, workers))

        service.open_gate("gate")
        service.start()
        assert service.token == token
        assert [service.wait(job)["status"] for job in (running, monitored_job(waiting.result()))] == ["successful"] * 2
        assert service.result(done).content("image") == b"kept"


def test_killed_daemon_takes_its_workers_and_is_tidied_after(tmp_path):
    with StandIn(tmp_path) as service:
        kept, job = service.run("act", {"text": "kept"}).job, service.hold("gate", text="whole")
        workers = service.workers()
        (service.signs / "linger").touch()
        service.kill()
        wait_until(lambda: not any(map(is_alive, workers)), "the workers to die")
        (service.signs / "linger").unlink()

        # What a kill between the rename and the commit leaves, and one during an upload.
        own = service.state / "store/users/1"
        [scratch] = service.area("scratch")
        (own / "results" / job).mkdir()
        (own / "results" / job / "stale").touch()
        (own / "incoming/draft").touch()
        service.start()
        assert (service.area("results"), service.area("incoming")) == ([kept], [])
        assert scratch not in service.area("scratch")
        service.open_gate("gate")
        assert service.result(job).content("image") == b"whole"
        assert "The server stopped during the job" in service.log_of(job)


def test_new_database_destroys_nothing_in_an_old_store(tmp_path):
    with StandIn(tmp_path) as service:
        job = service.run("copy", {"image": service.upload("a", b"1")}).job
        service.stop()
        for path in service.state.glob("queue.db*"):
            path.unlink()
        service.start()
        assert (service.area("files"), service.area("results")) == (["a"], [job])


def test_restart_without_the_gpu(tmp_path):
    with StandIn(tmp_path, gpus=1) as service:
        any_device, only_cuda = service.hold("gate"), service.hold("gate", "cuda")
    with StandIn(tmp_path, "--gpus=none", gpus=1) as service:
        service.open_gate("gate")
        assert service.result(any_device).report["device"] == "cpu"
        assert service.get(f"/jobs/{any_device}")["device"] == "cpu"
        assert service.wait(only_cuda)["exception"]["field"] == "run.device"


def test_outcome_waits_for_a_database_that_cannot_grow(tmp_path):
    with StandIn(tmp_path) as service:
        job = service.hold("gate", text="whole")
        limits = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (8192, limits[1]))
        service.execute("act", {}, wait=False).problem(507)
        service.open_gate("gate")
        wait_until(lambda: f"job {job}: The job database failed" in service.log(), "the commit to fail")
        assert service.get(f"/jobs/{job}")["status"] == "running"
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, limits)
        assert service.result(job).content("image") == b"whole"
        assert len(service.get("/jobs")["jobs"]) == 1


def test_real_worker_is_replaced_under_its_jobs(device):
    cube, saved = np.random.default_rng(9).random((300, 200, 30), np.float32), io.BytesIO()
    np.save(saved, cube)
    with Server(arguments=["--gpus=none"] if device == "cpu" else []) as server:
        image = server.upload("cube.npy", saved.getvalue())
        workers = server.workers()
        # A stopped worker takes its orders and finishes none, so the kill is sure to find them running.
        for worker in workers:
            os.kill(worker, signal.SIGSTOP)
        jobs = [server.submit("inspect", {"image": image}, device) for _ in range(6)]
        server.wait(jobs[1], ["running"])
        for worker in workers:
            os.kill(worker, signal.SIGKILL)
        for job in jobs:
            report = server.result(job).report
            assert report["device"] == device
            np.testing.assert_allclose(report["mean"], cube.mean((0, 1), np.float64), rtol=1e-6)
        assert "will run again" in server.log_of(jobs[1])
