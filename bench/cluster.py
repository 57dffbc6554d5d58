#!/usr/bin/env python3
"""Jobs with ranks on one host, through the daemon: results, balances, scaling, and CUDA against plain MPI.

    bench/cluster.py [results] [balance] [scaling] [hybrid] [--scale FRACTION]

"Work" is the balancing and the job, less the sync to disk. "Reply" adds that, and starting and stopping the ranks.
"""

import argparse
import contextlib
import importlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads would spin beside the ranks

import numpy as np
from common import Goal, harness, print_goals, print_table, skip
from numpy.typing import NDArray

Server = harness().Server
client, scenes, fields = map(importlib.import_module, ("cluster_client", "register_scenes", "labelled_scene"))
Array = NDArray[Any]
CORES = len(os.sched_getaffinity(0))
BANDS = 200


@dataclass(frozen=True)
class Bench:
    folder: Path
    scale: float

    @contextlib.contextmanager
    def server(self, settings: str = "", gpus: str = "all") -> Iterator[Any]:
        config = f"[cluster]\nranks = {max(CORES, 16)}\n{settings}"
        with Server(data={"bench": self.folder}, arguments=[f"--gpus={gpus}"], config=config) as server:
            yield server

    def save(self, name: str, maps: Array, bands: int) -> str:
        """A uint16 cube whose spectra mix those of the maps' channels, with noise."""
        random = np.random.default_rng(0)
        spectra = np.cumsum(random.normal(0, 2 / bands**0.5, (maps.shape[2], bands)), 1).astype("f4")
        cube = np.lib.format.open_memmap(self.folder / f"{name}.npy", "w+", "u2", (*maps.shape[:2], bands))
        noise = 5000 + random.normal(0, 10, (maps.shape[1] + 97, bands)).astype("f4")

        def fill(row: int) -> None:
            cube[row] = np.nan_to_num(maps[row] - 1000).astype("f4") @ spectra + noise[row % 97 :][: maps.shape[1]]

        with ThreadPoolExecutor() as pool:
            list(pool.map(fill, range(len(maps))))
        cube.flush()
        return f"/data/bench/{name}.npy"

    def kpca(self, pixels: int) -> dict[str, Any]:
        """The inputs of an exact KPCA of about so many pixels."""
        rows = max(round(pixels * self.scale / 256), 4)
        return {"image": self.save(f"scene{rows}", scenes.ground((rows, 256, 12), 0), BANDS), "landmarks": rows * 256}

    def pair(self, side: int, bands: int, finer: float, degrees: float) -> dict[str, Any]:
        """The inputs of a registration whose target has pixels so many times finer."""
        side = max(round(side * self.scale**0.5), 128)
        ground, shape = scenes.ground((side, side, 3), 1), (round(side * finer),) * 2
        turned = scenes.view(ground, scenes.similarity(1 / finer, degrees, shape, (side / 2, side / 2)), shape)
        return {"reference": self.save("reference", ground, bands), "target": self.save("target", turned, bands)}


@dataclass(frozen=True)
class Run:
    result: Any
    reply: float

    @property
    def work(self) -> float:
        report = self.result.report
        return float(report["balancing_seconds"] + report["timings"]["total"] - report["timings"]["sync"])

    @property
    def waiting(self) -> float:
        """As a share of the ranks' time."""
        ranks = self.result.report["ranks"]
        return float(sum(rank["waiting"] for rank in ranks) / sum(rank["waiting"] + rank["busy"] for rank in ranks))

    @property
    def cells(self) -> list[str]:
        return [f"{self.work:.2f} s", f"{self.reply:.2f} s", f"{self.waiting:.1%}"]

    @property
    def shares(self) -> str:
        return " ".join(f"{rank['share']:.1%}" for rank in self.result.report["ranks"])


TIMES = ("Work", "Reply", "Waiting")


def run(server: Any, process: str, inputs: dict[str, Any], **options: Any) -> Run:
    start = time.perf_counter()
    result = client.spread(server, process, inputs, **options)
    return Run(result, time.perf_counter() - start)


def difference(process: str, found: Any, expected: Any) -> tuple[float, float]:
    """The largest difference from one device's result, and what is allowed."""
    if process == "cube-cnn-classify":
        return float((found.raster("classes") != expected.raster("classes")).mean()), 1e-3
    if process == "register":
        shape, matrix = expected.raster("image").shape[1:], np.vstack([expected.report["matrix"], [0, 0, 1]])
        return float(scenes.distance(found.report["matrix"], matrix, shape)), 0.01
    planes = zip(found.raster("image"), expected.raster("image"), strict=True)
    assert all(np.corrcoef(a.ravel(), b.ravel())[0, 1] > 0.9999 for a, b in planes), f"{process}'s components differ"
    return float(np.abs(np.divide(found.report["eigenvalues"], expected.report["eigenvalues"]) - 1).max()), 1e-4


def results(bench: Bench) -> list[Goal]:
    """Ranks that share the GPU, and a GPU rank with CPU ranks, against the GPU alone."""
    scene = {"image": bench.kpca(16384)["image"], "components": 5}
    cube, labels = fields.fields(0, (256, 256), BANDS, noise=3)
    np.save(bench.folder / "cube.npy", cube)
    np.save(bench.folder / "labels.npy", labels)
    rows, worst = [], 0.0
    with bench.server("devices = cuda:0 cuda:0 cuda:0") as shared, bench.server("devices = cuda:0 cpu cpu") as mixed:
        training = {"image": "/data/bench/cube.npy", "labels": "/data/bench/labels.npy", "steps": 200}
        (bench.folder / "model").write_bytes(shared.run("cube-cnn-train", training, "cuda", ["model"]).content("model"))
        jobs = {"pca": scene, "kpca": scene, "isomap": scene, "register": bench.pair(512, 32, 1.3, 40)}
        jobs["cube-cnn-classify"] = {"image": training["image"], "model": "/data/bench/model"}
        for process, inputs in jobs.items():
            alone = shared.run(process, inputs, "cuda")
            for name, server, balance in (("3 on the GPU", shared, "measured"), ("GPU, CPU, CPU", mixed, [2, 1, 1])):
                done = run(server, process, inputs, ranks=3, balance=balance)
                apart, allowed = difference(process, done.result, alone)
                worst = max(worst, apart / allowed)
                rows.append((process, name, done.shares, f"{apart:.1e}", f"{allowed:g}"))
    title = "Against the GPU alone (eigenvalues, relative; pixels of registration; share of classes)"
    print_table(title, ("Process", "Ranks", "Shares", "Difference", "Allowed"), rows)
    return [Goal("Worst difference, of what is allowed", worst, 1, at_most=True)]


def balance(bench: Bench) -> list[Goal]:
    """CPU ranks of 2, 4 and 8 threads. A finer target is mostly arithmetic; at the same scale, writing counts."""
    cases: list[tuple[str, str, Callable[[], dict[str, Any]]]] = [
        ("kpca", "kpca", lambda: bench.kpca(57344)),
        ("register, 4x finer", "register", lambda: bench.pair(768, BANDS, 4, 2) | {"resampling": "cubic"}),
        ("register, same scale", "register", lambda: bench.pair(1280, BANDS, 1, 2) | {"resampling": "cubic"}),
    ]
    rows, goals = [], []
    with bench.server("threads = 2 4 8", "none") as server:
        for case, process, make in cases:
            inputs = make()
            runs = {
                name: run(server, process, inputs, ranks=3, balance=name) for name in ("equal", "device", "measured")
            }
            rows += [(case, name, done.shares, *done.cells) for name, done in runs.items()]
            goals.append(Goal(f"{case}: measured over equal", runs["equal"].work / runs["measured"].work, 1.8, "x"))
            goals.append(Goal(f"{case}: waiting", 100 * runs["measured"].waiting, 10, "%", at_most=True))
    print_table("CPU ranks of 2, 4 and 8 threads", ("Process", "Balance", "Shares", *TIMES), rows)
    return goals


def products_a_second(threads: int) -> float:
    """Of each of so many threads that share nothing. A virtual machine's cores may not be whole ones."""

    def count(_: int) -> float:
        matrix, start, made = np.ones((512, 512), "f4"), time.perf_counter(), 0
        while time.perf_counter() < start + 0.4:
            np.dot(matrix, matrix)
            made += 1
        return made / (time.perf_counter() - start)

    with ThreadPoolExecutor(threads) as pool:
        return float(np.mean(list(pool.map(count, range(threads)))))


def scaling(bench: Bench) -> list[Goal]:
    """KPCA on single-thread ranks. The short runs are medians of three."""
    inputs, counts = bench.kpca(32768), [count for count in (1, 2, 4, 8, 16) if count <= CORES]
    runs, rates = {}, {}
    with bench.server("threads = 1", "none") as server:
        for count in counts:
            tries = [run(server, "kpca", inputs, ranks=count, balance="equal") for _ in range(3 if count >= 8 else 1)]
            runs[count] = sorted(tries, key=lambda done: done.work)[len(tries) // 2]
            rates[count] = products_a_second(count)
    efficiency = {count: runs[1].work / (count * done.work) for count, done in runs.items()}
    rows = [(n, *done.cells, f"{efficiency[n]:.0%}", f"{rates[n] / rates[1]:.0%}") for n, done in runs.items()]
    header = ("Ranks", *TIMES, "Efficiency", "That of independent products")
    print_table(f"KPCA of {inputs['landmarks']} pixels on single-thread ranks", header, rows)
    return [Goal(f"Efficiency, up to {counts[-1]} ranks", 100 * min(efficiency.values()), 80, "%")]


def hybrid(bench: Bench) -> list[Goal]:
    """KPCA three ways. Plain MPI has a rank on every core."""
    inputs, runs, rows = bench.kpca(196608), [], []
    for name, ranks, device, threads in (
        ("MPI", CORES, "cpu", "1"),
        ("MPI + CUDA", 2, "cuda", "1"),
        ("MPI + OpenMP + CUDA", 2, "cuda", "auto"),
    ):
        with bench.server(f"threads = {threads}") as server:
            for _ in range(2 if device == "cuda" else 1):  # the first reads NVIDIA's libraries from the disk
                done = run(server, "kpca", inputs, ranks=ranks, device=device, balance="equal")
        runs.append(done)
        report = runs[-1].result.report
        np.testing.assert_allclose(report["eigenvalues"], runs[0].result.report["eigenvalues"], rtol=1e-4)
        sent = max(rank["bytes_sent"] for rank in report["ranks"])
        figures = (report["passes"], f"{sent / 1e6:.0f} MB", *runs[-1].cells, f"{runs[0].work / runs[-1].work:.1f}x")
        rows.append((name, f"{ranks} x {report['ranks'][0]['threads']}", *figures))
    header = ("", "Ranks x threads", "Passes", "Sent by a rank", *TIMES, "Speed")
    print_table(f"KPCA of {inputs['landmarks']} pixels", header, rows)
    return [Goal("MPI + OpenMP + CUDA over plain MPI", runs[0].work / runs[-1].work, 50, "x")]


def main() -> None:
    parts = {part.__name__: part for part in (results, balance, scaling, hybrid)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--scale", type=float, default=1, help="of each scene's pixels")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    goals = []
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.scale)
        with bench.server() as server:
            has_gpu = server.has_gpu()
        for name in options.parts or parts:
            if name in ("results", "hybrid") and not has_gpu:
                skip(name, "no GPU")
            else:
                goals += parts[name](bench)
    print_goals(goals)


if __name__ == "__main__":
    main()
