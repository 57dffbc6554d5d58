"""Dimensionality reduction beside its peers.

    python bench/reduction.py [kpca] [isomap] [pca] [cpu] [accuracy]

kpca      21,025, 210,250 and 1,000,000 pixels of 200 bands, in memory, on the GPU
isomap    21,025 and 100,000 pixels, in memory, on the GPU
pca       a 1 GB file, from request to reply
cpu       the CPU back end beside scikit-learn, on the same cores
accuracy  whole real scenes from SWATHD_TEST_DATA against float64 scikit-learn. That takes it some minutes and 15 GB,
          so its results are kept in the folder that SWATHD_BENCH_CACHE names, if that is set.
"""

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import reduction_peers as peers
import tifffile
from common import ROOT, Goal, harness, peer, print_goals, print_table, program, skip, timed
from sklearn.decomposition import KernelPCA
from sklearn.manifold import Isomap

HEADER = ("Pixels", "Program", "Seconds", "Passes", "Error")
DATA = Path(os.environ.get("SWATHD_TEST_DATA", "missing")).resolve()


@dataclass(frozen=True)
class Bench:
    server: Any
    folder: Path  # served as /data/bench
    devices: list[str]  # the fastest last
    oracle: Any  # the tests' module of references
    pines: Any  # [pixels][bands]

    def pixels(self, count: int) -> Any:
        """Indian Pines, and beyond its size, copies that each have their own shift and noise."""
        if count <= len(self.pines):
            return self.pines[:count]
        random, scale = np.random.default_rng(0), 0.05 * self.pines.std(0)
        noise = scale * random.standard_normal((2 * len(self.pines), 200), np.float32)
        copies = []
        for _ in range(0, count, len(self.pines)):
            shift = scale * random.standard_normal(200, np.float32)
            copies.append(self.pines + shift + noise[random.permutation(len(noise))[: len(self.pines)]])
        return np.concatenate(copies)[:count]

    def in_memory(self, device: str, method: str, pixels: Any, runs: int) -> dict[str, Any]:
        """The last run's figures and scores, with the median time of all but the first of several."""
        source, target = self.folder / "pixels", self.folder / "scores"
        pixels.tofile(source)
        width = 145 if len(pixels) % 145 == 0 else 250
        results = program(
            "reduction_memory", device, method, source, width, len(pixels) // width, 200, 10, runs, target
        )
        seconds = statistics.median(result["seconds"] for result in results[1:] or results)
        assert results[-1]["exact"]
        return {**results[-1], "seconds": seconds, "scores": np.fromfile(target, np.float32).reshape(10, -1).T}


def row(pixels: Any, name: str, seconds: float, passes: object = "", error: str = "") -> tuple[object, ...]:
    return f"{len(pixels):,}", name, f"{seconds:.4g}", passes, error


def difference(values: Any, ours: dict[str, Any]) -> str:
    return f"{np.abs(values / ours['eigenvalues'] - 1).max():.0e} from swathd's eigenvalues"


def sampled_residual(pixels: Any, ours: dict[str, Any]) -> str:
    """|K v - value v| / |value v| over some rows of the float64 kernel matrix. Centring only adds a constant."""
    points = pixels.astype(float)
    points -= points.mean(0)
    points /= np.sqrt(np.einsum("ij,ij->j", points, points) / len(points))
    rows, norms = np.arange(0, len(points), len(points) // 100), np.einsum("ij,ij->i", points, points)
    kernel = np.exp((2 * points[rows] @ points.T - norms - norms[rows, None]) / 200)
    expected = ours["scores"][rows] * ours["eigenvalues"]
    return f"{((kernel @ ours['scores'] - expected).std(0) / expected.std(0)).max():.0e} residual in float64"


def gpu_megabytes(work: Any) -> float:
    """How far the GPU's used memory rises during the work, CUDA's own included."""
    command = ["nvidia-smi", "-i", "0", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "-lms", "20"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        assert watcher.stdout
        before = int(watcher.stdout.readline())
        work()
        watcher.terminate()
        return (max(map(int, watcher.stdout.read().split())) - before) * 2**20 / 1e6


def bench_kpca(bench: Bench) -> list[Goal]:
    torch, rows, goals = peer("torch"), [], []
    for count, runs, target in ((21025, 21, 0.006), (210250, 3, 0.45), (1000000, 1, 12)):
        pixels = bench.pixels(count)
        ours = bench.in_memory("cuda", "kpca", pixels, runs)
        rows.append(row(pixels, "swathd", ours["seconds"], ours["passes"], sampled_residual(pixels, ours)))
        goals.append(Goal(f"KPCA, {count:,} pixels", ours["seconds"], target, " s", at_most=True))
        if count == 210250:
            megabytes = gpu_megabytes(partial(bench.in_memory, "cuda", "kpca", pixels, 1))
            goals.append(Goal("its GPU memory", megabytes, 2000, " MB", at_most=True))
        for tf32 in {21025: (False, True), 210250: (True,)}.get(count, ()) if torch else ():
            kernel, pinned = torch.compile(peers.gaussian, dynamic=False), torch.from_numpy(pixels).pin_memory()
            seconds, (values, _) = timed(
                partial(peers.kpca, torch, kernel, pinned, tf32, peers.Subspace()), min(runs - 2, 5)
            )
            rows.append(row(pixels, f"PyTorch, {'TF32' if tf32 else 'float32'}", seconds, "", difference(values, ours)))
    print_table("KPCA, 10 components, in memory", HEADER, rows)
    return goals


def bench_isomap(bench: Bench) -> list[Goal]:
    torch, cupy, rows, goals = peer("torch"), peer("cupy"), [], []
    for count, runs, target in ((21025, 6, 0.12), (100000, 2, 5)):
        pixels = bench.pixels(count)
        ours = bench.in_memory("cuda", "isomap", pixels, runs)
        rows.append(row(pixels, "swathd", ours["seconds"], ours["passes"]))
        goals.append(Goal(f"ISOMAP, {count:,} pixels", ours["seconds"], target, " s", at_most=True))
        if torch and cupy and count == 21025:
            seconds, (values, _) = timed(
                partial(peers.isomap, torch, cupy, torch.from_numpy(pixels).pin_memory(), peers.Subspace()), 3
            )
            rows.append(row(pixels, "PyTorch and a CuPy kernel", seconds, "", difference(values, ours)))
            torch.cuda.empty_cache()
    print_table("ISOMAP, 10 components, 15 neighbours, in memory", HEADER, rows)
    return goals


def bench_pca(bench: Bench) -> list[Goal]:
    pixels = bench.pixels(2500000).astype(np.int16)
    source = bench.folder / "large.tif"
    tifffile.imwrite(source, pixels.reshape(2000, 1250, 200), photometric="minisblack", planarconfig="contig")
    os.sync()
    rows, unsynced = [], {}
    for device in bench.devices:
        seconds, result = timed(partial(bench.server.run, "pca", {"image": "/data/bench/large.tif"}, device), 3)
        ours = result.report
        unsynced[device] = seconds - ours["timings"]["sync"]
        rows.append(row(pixels, f"swathd, {device}", seconds))
        rows.append(row(pixels, f"swathd, {device}, less the sync", unsynced[device]))
    torch, goals = peer("torch") if "cuda" in bench.devices else None, []
    if torch:
        pinned, target = torch.empty((2000, 1250, 200), dtype=torch.int16).pin_memory(), bench.folder / "peer.tif"
        work, prepare = partial(peers.pca, torch, source, pinned, target), partial(target.unlink, True)
        seconds, values = timed(work, 3, prepare=prepare)
        rows.append(row(pixels, "PyTorch, not synced", seconds, "", difference(values, ours)))
        goals.append(Goal("PCA of 1 GB over PyTorch, neither synced", seconds / unsynced["cuda"], 2, "x"))
    print_table("PCA, 10 components, file to file", HEADER, rows)
    return goals


def bench_cpu(bench: Bench) -> list[Goal]:
    """scikit-learn needs minutes for the ISOMAP of the whole scene, so that one is of its first 40 rows."""
    solvers = {
        "kpca": {name: KernelPCA(10, kernel="rbf", eigen_solver=name) for name in ("arpack", "randomized")},
        "isomap": {"arpack": Isomap(n_neighbors=15, n_components=10, eigen_solver="arpack", n_jobs=-1)},
    }
    rows, goals = [], []
    for method, count in (("kpca", 21025), ("isomap", 5800)):
        pixels = bench.pixels(count)
        ours = bench.in_memory("cpu", method, pixels, 3)
        rows.append(row(pixels, f"{method}, swathd", ours["seconds"], ours["passes"]))
        times = []
        for name, model in solvers[method].items():
            times.append(timed(partial(model.fit_transform, bench.oracle.standardised(pixels)), 1, 0)[0])
            values = getattr(model, "kernel_pca_", model).eigenvalues_
            rows.append(row(pixels, f"{method}, scikit-learn, {name}", times[-1], "", difference(values, ours)))
        goals.append(Goal(f"{method} on the CPU over scikit-learn", min(times) / ours["seconds"], 3, "x"))
    print_table(f"On {len(os.sched_getaffinity(0))} cores, 10 components, in memory", HEADER, rows)
    return goals


def reference(bench: Bench, method: str, scene: str) -> tuple[Any, Any]:
    path = Path(os.environ.get("SWATHD_BENCH_CACHE", bench.folder)) / f"{method}-{scene}.npz"
    if not path.exists():
        cube = bench.oracle.read_scene(DATA / bench.oracle.SCENES[scene])
        values, scores, _ = bench.oracle.reference(method, cube, 31)
        np.savez(path, values=values, scores=scores.astype(np.float32))
    with np.load(path) as kept:
        return kept["values"], kept["scores"]


def bench_accuracy(bench: Bench) -> list[Goal]:
    rows, errors, correlations = [], [], []
    for method, scene in ((method, scene) for method in ("kpca", "isomap") for scene in bench.oracle.SCENES):
        expected = reference(bench, method, scene)
        for device, count in ((device, count) for device in bench.devices for count in (10, 30)):
            inputs = {"image": f"/data/sets/{bench.oracle.SCENES[scene]}", "components": count}
            result = bench.server.run(method, inputs, device)
            report, scores = result.report, result.raster("image").reshape(count, -1).T
            error, correlation = bench.oracle.errors(report["eigenvalues"], scores, *expected)
            errors.append(error)
            correlations.append(correlation)
            figures = (f"{error:.1e}", f"{1 - correlation:.1e}", f"{report['timings']['total']:.3f}")
            rows.append((method, scene, count, device, report.get("precision", "float32"), report["passes"], *figures))
    header = ("Method", "Scene", "Components", "Device", "Precision", "Passes", "Error", "1 - correlation", "Seconds")
    print_table("Whole scenes against float64 scikit-learn", header, rows)
    return [Goal("eigenvalue error", max(errors), 1e-4, at_most=True), Goal("correlation", min(correlations), 0.9999)]


def main() -> None:
    parts = {"kpca": bench_kpca, "isomap": bench_isomap, "pca": bench_pca, "cpu": bench_cpu, "accuracy": bench_accuracy}
    pines = tifffile.imread(ROOT / "samples/indian_pines/image.tif")
    pines = np.ascontiguousarray((pines if pines.shape[2] == 200 else np.moveaxis(pines, 0, 2)), np.float32)
    with tempfile.TemporaryDirectory() as name:
        folder, goals = Path(name, "bench"), []
        folder.mkdir()
        served = {"bench": folder} | ({"sets": DATA} if DATA.is_dir() else {})
        with harness().Server(Path(name, "server"), served) as server:
            devices = ["cpu", "cuda"] if server.has_gpu() else ["cpu"]
            bench = Bench(server, folder, devices, importlib.import_module("reduction_oracle"), pines.reshape(-1, 200))
            for part in sys.argv[1:] or parts:
                if part in ("kpca", "isomap") and "cuda" not in devices:
                    skip(part, "needs a GPU")
                elif part == "accuracy" and not DATA.is_dir():
                    skip(part, "needs SWATHD_TEST_DATA")
                else:
                    goals += parts[part](bench)
    print_goals(goals)


if __name__ == "__main__":
    main()
