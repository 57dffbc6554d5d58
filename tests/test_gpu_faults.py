"""What only a real GPU can show: a sticky fault, a damaged cache, a device that another program fills, a cancel."""

import contextlib
import io
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from harness import BUILD, ROOT, Server, wait_until
from labelled_scene import fields
from programs import require_device

# It prints a line once it has taken all but argv[1] MiB, and holds them until its input ends.
HOG = """
import sys, cupy
held = []
while (spare := cupy.cuda.runtime.memGetInfo()[0] - (int(sys.argv[1]) << 20)) > 8 << 20:
    held.append(cupy.cuda.runtime.malloc(spare // 2))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def _gpu():
    require_device("cuda")


def upload(server, name, array):
    np.save(saved := io.BytesIO(), array)
    return server.upload(name, saved.getvalue())


def training(server, steps):
    cube, labels = fields(1)
    return {"image": upload(server, "cube.npy", cube), "labels": upload(server, "labels.npy", labels), "steps": steps}


def is_training(server, job):
    return server.get(f"/jobs/{job}")["progress"] > 5


def gpu(server):
    return next(device for device in server.get("/devices")["devices"] if device["kind"] == "cuda")


@contextlib.contextmanager
def filled(leaving_mib):
    pytest.importorskip("cupy")
    command = [sys.executable, "-c", HOG, str(leaving_mib)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hog:
        assert hog.stdout.readline()
        yield


def test_sticky_fault_fails_only_the_job_that_causes_it(tmp_path):
    for name in ("swathd", "swathd-worker"):
        shutil.copy(BUILD / name, tmp_path)
    shutil.copy(BUILD / "tests/unit/faulty-cuda.so", tmp_path / "swathd-cuda.so")
    environment = {"SWATHD_REAL_MODULE": str(BUILD / "swathd-cuda.so")}
    with Server(arguments=["--gpus=0"], program=tmp_path / "swathd", environment=environment) as server:
        other = server.add_user("other")
        inputs = training(server, 60000)
        expected = server.run("cube-cnn-train", inputs, "cuda").content("model")
        jobs = [(other, other.submit("cube-cnn-train", training(other, 60000), "cuda"))]
        wait_until(lambda: is_training(*jobs[0]), "the other user's job")
        jobs += [(server, server.submit("cube-cnn-train", inputs, "cuda")) for _ in range(2)]
        wait_until(lambda: all(is_training(*job) for job in jobs[1:]), "the jobs to be in flight")
        guilty = server.submit("calibrate", {"scene": inputs["image"], "gain": 2, "quantity": "radiance"}, "cuda")

        problem = server.wait(guilty)["exception"]
        assert problem["type"].endswith("device-fault")
        assert re.search("twice while running alone.*illegal memory access", problem["detail"])
        assert [user.result(job).content("model") for user, job in jobs] == [expected] * 3
        assert [user.log_of(job).count("Started on") for user, job in jobs] == [1, 2, 2]
        assert "illegal memory access" in server.log_of(jobs[1][1])
        assert (gpu(server)["health"], server.get("/health")["status"]) == ("ok", "ok")


def test_compiled_kernels_serve_the_next_worker_and_may_be_damaged():
    pair = {"reference": "/data/samples/image.tif", "target": "/data/samples/turned.tif"}
    with Server(data={"samples": ROOT / "samples/indian_pines"}, arguments=["--gpus=0", "--idle=1s"]) as server:
        cache = server.state / "store/users/1/scratch/compiled"

        def on_a_new_worker():
            matrix = server.run("register", pair, "cuda").report["matrix"]
            wait_until(lambda: not server.workers(), "the worker to leave")
            return matrix, {entry: entry.read_bytes() for entry in cache.glob("*/*/*")}

        matrix, entries = on_a_new_worker()
        assert cache.is_dir()
        if not entries:
            pytest.skip("cuFFT compiles nothing for this GPU")
        assert on_a_new_worker() == (matrix, entries)
        for damage in (lambda whole: whole[: len(whole) // 2], lambda whole: whole[:-4096].ljust(len(whole), b"\0")):
            for entry, whole in entries.items():
                entry.write_bytes(damage(whole))
            assert on_a_new_worker()[0] == matrix


# These fill the GPU, so no other test may use it meanwhile.
alone = pytest.mark.skipif(
    "config.getoption('dist', 'no') != 'no' or hasattr(config, 'workerinput')",
    reason="needs the GPU to itself, so no xdist",
)


@alone
def test_jobs_wait_for_a_gpu_that_another_program_fills():
    with Server(arguments=["--gpus=0"]) as server:
        cube = np.random.default_rng(2).random((180, 180, 8), np.float32)
        large, small = {"image": upload(server, "large.npy", cube)}, {"image": upload(server, "small.npy", cube[:40])}
        other = server.add_user("other")

        def wait_for_reason(user, job, words):
            wait_until(lambda: words in user.get(f"/jobs/{job}").get("waiting", ""), f"the job to say {words!r}")

        with filled(2500):
            paths = server.submit("isomap", large, "cuda")
            wait_for_reason(server, paths, "another program leaves")
            assert (gpu(server)["health"], server.get("/health")["status"]) == ("full", "ok")
            server.run("pca", small, "cuda")
        first = server.result(paths).content("image")
        assert first == server.run("isomap", large, "cuda").content("image")

        with filled(20):
            newcomer = other.submit("kpca", {"image": upload(other, "small.npy", cube[:40])}, "cuda")
            wait_for_reason(other, newcomer, "another program")
            kernel = server.submit("kpca", small, "cuda")
            wait_until(lambda: gpu(server)["health"] == "full", "the GPU to show as full")
        assert other.result(newcomer).content("image") == server.result(kernel).content("image")


@alone
def test_jobs_too_large_to_share_the_gpu_take_turns():
    with Server(arguments=["--gpus=0"]) as server:
        side = int((0.4 * gpu(server)["memory_limit"] / 4) ** 0.25)
        cube = np.random.default_rng(2).random((side, side, 3), np.float32)
        users = [server, server.add_user("ana"), server.add_user("ben")]
        inputs = {"image": "/files/cube.npy", "landmarks": side * side, "components": 2, "neighbors": 8}
        for user in users:
            upload(user, "cube.npy", cube)
        jobs = [(user, user.submit("isomap", inputs, "cuda")) for user in users]
        assert len({user.result(job).content("image") for user, job in jobs}) == 1
        assert any("will run again when that is free" in user.log_of(job) for user, job in jobs)


def test_cancel_frees_the_device(server):
    job = server.submit("cube-cnn-train", training(server, 10_000_000) | {"context": "3x3"}, "cuda")
    wait_until(lambda: server.get(f"/jobs/{job}").get("message", "").lower().startswith("train"), "the training")
    workers, start = server.workers(), time.monotonic()
    server.request("DELETE", f"/jobs/{job}").expect(200)
    wait_until(lambda: not gpu(server)["running"], "the slot")
    print(f"freed in {time.monotonic() - start:.3f} s")
    assert (gpu(server)["memory_reserved"], server.workers()) == (0, workers)
