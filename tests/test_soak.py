"""The daemon's memory and descriptors stay flat over many jobs. SWATHD_SOAK_JOBS=100000 runs the whole soak."""

import os
import threading

import pytest
from event_stream import EventStream, metrics
from harness import ROOT, Server, wait_until
from load import run_tiny_jobs

JOBS = int(os.environ.get("SWATHD_SOAK_JOBS", "1000"))
ROUNDS = 10
# SQLite's two page caches grow with the database until each holds 2 MB.
CACHES_FULL_AFTER, CACHE_BYTES_PER_JOB = 20_000, 3000


@pytest.mark.slow
def test_memory_and_descriptors_stay_flat(tmp_path):
    with Server(tmp_path, {"samples": ROOT / "samples"}, ["--gpus=none"]) as server, EventStream(server) as stream:
        ended, samples = [], []
        watcher = threading.Thread(
            target=lambda: ended.extend(1 for event, data in stream if event and data["status"] == "successful")
        )
        watcher.start()
        for goal in range(JOBS // ROUNDS, JOBS + 1, JOBS // ROUNDS):
            jobs = run_tiny_jobs(server, JOBS // ROUNDS)
            # A reader that is behind sees a deleted job only as dismissed.
            wait_until(lambda goal=goal: len(ended) >= goal, "every job's event")
            for job in jobs[::10]:
                assert server.get(job)["status"] == "successful"
                server.request("GET", f"{job}/results/report").expect(200)
            server.request("DELETE", jobs[0]).expect(200)
            server.get("/jobs")
            now = wait_until(lambda: (now := metrics(server))["swathd_http_connections"] == 2 and now, "quiet")
            samples.append((now["process_resident_memory_bytes"], now["process_open_fds"]))
        print("\nbytes and descriptors after each round:", samples)
        assert now['swathd_jobs_ended_total{status="successful"}'] == JOBS
        server.stop()
        watcher.join()
    memory, descriptors = zip(*samples[ROUNDS // 5 :], strict=True)
    assert len(set(descriptors)) == 1
    filling = 0 if JOBS // 5 >= CACHES_FULL_AFTER else min(CACHE_BYTES_PER_JOB * JOBS, 4e6)
    assert max(memory) - memory[0] < 1e6 + filling
