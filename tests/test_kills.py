"""kill -9 of the daemon or its workers at random moments, under load. SWATHD_KILLS sets how many."""

import contextlib
import http.client
import io
import itertools
import os
import random
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from harness import Server, wait_until

CUBE = np.random.default_rng(9).integers(1, 100, (96, 128, 4), np.uint8)
BACKLOG = 6


class Client:
    """Keeps a few jobs in the queue, and checks each result as soon as it is served."""

    def __init__(self, server, device, gains):
        self.server, self.device, self.gains = server, device, gains
        self.open, self.checked = {}, []

    def submit(self):
        """Every third job is a pipeline, which inspects what the others deliver."""
        gain = next(self.gains)
        process, inputs = "calibrate", {"scene": "/files/cube.npy", "gain": gain, "quantity": "radiance"}
        if gain % 3 == 0:
            process, inputs = "inspect", {"image": {"process": process, "inputs": inputs}}
        self.open[self.server.submit(process, inputs, self.device)] = gain

    def collect(self):
        for job, gain in list(self.open.items()):
            reply = self.server.request("GET", f"/jobs/{job}/results/{'image' if gain % 3 else 'report'}")
            if reply.status == 200:
                expected = CUBE * np.float32(gain)
                if gain % 3:
                    assert np.array_equal(np.moveaxis(tifffile.imread(io.BytesIO(reply.content)), 0, 2), expected)
                else:
                    np.testing.assert_allclose(reply.json()["mean"], expected.mean((0, 1), np.float64), rtol=1e-6)
                self.checked.append(job)
                del self.open[job]
            else:
                assert reply.problem(404)["type"].endswith("result-not-ready"), reply.content

    def work(self, finish):
        while not finish.wait(0.005):
            with contextlib.suppress(OSError, http.client.HTTPException):
                while len(self.open) < BACKLOG:
                    self.submit()
                self.collect()


def kill(server, chance):
    """False if there was no worker to kill."""
    if chance.random() < 0.4:
        server.kill()
        server.start()
        return True
    with contextlib.suppress(ProcessLookupError, IndexError):
        os.kill(chance.choice(server.workers()), signal.SIGKILL)
        return True
    return False


@pytest.mark.slow
def test_no_job_is_lost_stuck_or_served_in_part(device):
    chance, finish, gains, saved = random.Random(8), threading.Event(), itertools.count(1), io.BytesIO()
    np.save(saved, CUBE)
    with Server(arguments=["--gpus=none"] if device == "cpu" else []) as server, ThreadPoolExecutor() as pool:
        server.upload("cube.npy", saved.getvalue())
        clients = [Client(server, device, gains) for _ in range(2)]
        running = [pool.submit(client.work, finish) for client in clients]

        def served():
            for client in running:
                assert not client.done(), client.result()
            return sum(len(client.checked) for client in clients)

        try:
            kills = int(os.environ.get("SWATHD_KILLS", "50"))
            while kills:
                # Most kills fall among running jobs; the others in the recovery from the last one.
                goal = served() + chance.choice([0, 1, 3])
                wait_until(lambda goal=goal: served() >= goal, "more results")
                time.sleep(chance.uniform(0, 0.02))
                kills -= kill(server, chance)
        finally:
            finish.set()
        for client, outcome in zip(clients, running, strict=True):
            outcome.result()
            wait_until(lambda client=client: client.collect() or not client.open, "the last results")
        wait_until(lambda: not server.get("/jobs?status=accepted,running")["jobs"], "jobs whose replies were lost")
        server.stop()

        own = server.state / "store/users/1"
        with contextlib.closing(sqlite3.connect(server.state / "queue.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert database.execute("PRAGMA foreign_key_check").fetchall() == []
            jobs = database.execute("SELECT id, status, crashes, alone FROM jobs").fetchall()
        assert {(status, crashes) for _, status, crashes, _ in jobs} == {("successful", 0)}
        assert any(alone for *_, alone in jobs), "no kill met a running job"
        assert {job for client in clients for job in client.checked} <= set(os.listdir(own / "results"))
        assert set(os.listdir(own / "results")) == {job for job, *_ in jobs}
        assert os.listdir(own / "scratch") in ([], ["compiled"] * (device == "cuda"))
        print(f"{len(jobs)} jobs, of which {sum(alone for *_, alone in jobs)} were on a worker that was killed")
