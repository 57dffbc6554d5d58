#!/usr/bin/env python3
"""SAR target recognition on MSTAR, and the pixel SVM, beside scikit-learn and PyTorch with LIBSVM.

SWATHD_TEST_DATA must hold sar/mstar10_jpeg, and for `pixels` hyperspectral/indian_pines.
"""

import argparse
import importlib
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import Goal, harness, peer, print_goals, print_table, program, skip, timed
from PIL import Image
from sar_peers import SKLEARN, Features, torch_features
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

DATA = Path(os.environ.get("SWATHD_TEST_DATA", "."))
MSTAR = {"chips": "/data/sets/sar/mstar10_jpeg/train", "test_chips": "/data/sets/sar/mstar10_jpeg/test"}
# The inputs, and the goals for accuracy and for milliseconds on an H100.
ROWS: dict[str, tuple[dict[str, Any], float, float]] = {
    "PCA": ({"shift": 0}, 98.0, 35),
    "LDA": ({"features": "lda", "shift": 0}, 89, 13),
    "NMF": ({"features": "nmf", "shift": 0}, 97.6, 100),
    "Defaults": ({}, 99.3, 150),
}


@dataclass
class Bench:
    server: Any
    folder: Path
    devices: list[str]
    peers: bool
    oracle: Any
    training: tuple[list[Any], Any]
    test: tuple[list[Any], Any]
    windows: dict[tuple[str, int], Any] = field(default_factory=dict)  # by part and margin


def time_ours(bench: Bench, device: str, report: Any, windows: list[Any]) -> tuple[float, float]:
    """With the settings that a job resolved."""
    labels = [np.searchsorted(report["classes"], part[1]).astype(np.int32) for part in (bench.training, bench.test)]
    path, inputs = bench.folder / "windows", report["inputs"]
    path.write_bytes(b"".join(array.tobytes() for array in windows + labels))
    sizes = (len(windows[0]), len(windows[1]), len(report["classes"]))
    basis = (list(SKLEARN).index(inputs["features"]), report.get("lda_scores", report["components"]))
    form = [inputs[name] for name in ("iterations", "crop", "shift")] + [report["c"], inputs["gamma_scale"]]
    rounds = program("sar_in_memory", device, path, 8 if device == "cuda" else 4, *sizes, *basis, *form)
    return statistics.median(one["seconds"] for one in rounds[1:]), rounds[-1]["accuracy"]


def time_peer(
    bench: Bench, features: Features, training: Any, test: Any, warm: int, report: Any
) -> tuple[float, float]:
    labels = bench.training[1].repeat(len(training) // len(bench.training[1]))
    making, (x, t) = timed(lambda: features(training, labels, test), 1, warm)
    svm = SVC(C=report["c"], gamma=report["inputs"]["gamma_scale"] / (x.shape[1] * x.var()))
    fitting, predicted = timed(lambda: svm.fit(x, labels).predict(t), 1, 0)
    return making + fitting, float((predicted == bench.test[1]).mean())


def time_row(bench: Bench, inputs: dict[str, Any], torch: Any) -> dict[str, tuple[float, float]]:
    report = bench.server.run("sar-train", {**MSTAR, **inputs}, bench.devices[-1]).report
    settings, kind = report["inputs"], report["inputs"]["features"]
    for part, margin in (("training", settings["shift"]), ("test", 0)):
        if (part, margin) not in bench.windows:
            bench.windows[part, margin] = bench.oracle.windows(getattr(bench, part)[0], settings, margin)
    windows = [bench.windows["training", settings["shift"]], bench.windows["test", 0]]
    found = {f"swathd {device}": time_ours(bench, device, report, windows) for device in bench.devices}
    if bench.peers:
        training, test = (bench.oracle.vectors(part, settings) for part in windows)
        found["scikit-learn"] = time_peer(bench, SKLEARN[kind], training, test, kind != "nmf", report)
    if torch:
        pinned = [torch.from_numpy(part).pin_memory() for part in (training, test)]
        found["PyTorch + LIBSVM"] = time_peer(
            bench, torch_features(torch, "cuda")[kind], pinned[0], pinned[1], 1, report
        )
    return found


def bench_memory(bench: Bench) -> list[Goal]:
    torch = peer("torch") if bench.peers and "cuda" in bench.devices else None
    results = {name: time_row(bench, inputs, torch) for name, (inputs, _, _) in ROWS.items()}
    table = [
        [name, *(f"{1000 * seconds:.1f} ms, {100 * accuracy:.2f}%" for seconds, accuracy in found.values())]
        for name, found in results.items()
    ]
    print_table("Fit and predict, in memory", ["", *results["PCA"]], table)
    goals = []
    for name, found in results.items():
        seconds, accuracy = found[f"swathd {bench.devices[-1]}"]
        goals.append(Goal(f"{name}, accuracy", 100 * accuracy, ROWS[name][1], "%"))
        if "cuda" in bench.devices:
            goals.append(Goal(f"{name}, in memory", 1000 * seconds, ROWS[name][2], " ms", at_most=True))
        if bench.peers:
            goals.append(
                Goal(f"{name}, CPU against scikit-learn", found["scikit-learn"][0] / found["swathd cpu"][0], 3, "x")
            )
    return goals


def bench_http(bench: Bench) -> list[Goal]:
    chip = bench.server.upload("chip.jpeg", min((DATA / "sar/mstar10_jpeg/test").glob("*/*")))
    table, times = [], {}
    for device in bench.devices:
        run = partial(bench.server.run, device=device)
        model = run("sar-train", MSTAR).href("model")
        jobs = {
            "train and test": (partial(run, "sar-train", MSTAR), 3),
            "the same, with 3 c and 3 gamma": (
                partial(run, "sar-train", {**MSTAR, "c": [1, 10, 100], "gamma": [10, 30, 100]}),
                1,
            ),
            "recognise the test chips": (
                partial(run, "sar-recognize", {"chips": MSTAR["test_chips"], "model": model}),
                3,
            ),
            "recognise one chip": (partial(run, "sar-recognize", {"chips": chip, "model": model}), 41),
        }
        for name, (work, runs) in jobs.items():
            times[name, device], result = timed(work, runs, warm=runs > 1)
            phases = [f"{1000 * result.report['timings'][key]:.1f}" for key in ("read", "compute", "write", "sync")]
            table.append([name, device, f"{1000 * times[name, device]:.1f}", *phases])
    print_table("Request to reply, ms", ["", "Device", "Total", "Read", "Compute", "Write", "Sync"], table)
    return [
        Goal("The default job", times["train and test", bench.devices[-1]], 0.7, " s", at_most=True),
        Goal("One chip", 1000 * times["recognise one chip", bench.devices[-1]], 10, " ms", at_most=True),
    ]


def gpu_gigabytes() -> float:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.run(query, check=True, capture_output=True).stdout.split())) * 2**20 / 1e9


def write_copies(folder: Path, chips: Any, count: int) -> None:
    """Moved copies of chips of 80 x 80 pixels, with fresh speckle."""
    rng = np.random.default_rng(len(chips))
    folder.mkdir(parents=True)
    for i, (y, x) in enumerate(rng.integers(2, 7, (count, 2))):
        pixels = chips[i % len(chips), y : y + 72, x : x + 72] * rng.uniform(0.6, 1.4, (72, 72))
        Image.fromarray(np.minimum(pixels, 255).astype(np.uint8)).save(folder / f"{i}.jpeg")


def bench_large(bench: Bench) -> list[Goal]:
    """A worker keeps the GPU memory that it has used, so what a new one holds afterwards is its peak."""
    if "cuda" not in bench.devices:
        skip("100,000 chips", "no GPU")
        return []
    cut = bench.oracle.windows(bench.training[0], {"crop": 80, "center": True, "power": 1, "despeckle": 0}, 0)
    labels = bench.training[1]
    with multiprocessing.Pool() as pool:
        pool.starmap(
            write_copies, [(bench.folder / "large" / name, cut[labels == name], 10_000) for name in set(labels)]
        )
    before = gpu_gigabytes()
    with harness().Server(data=bench.server.data) as server:
        inputs = {**MSTAR, "chips": "/data/made/large"}
        seconds, result = timed(lambda: server.run("sar-train", inputs, "cuda"), 1, 0)
        used, report = gpu_gigabytes() - before, result.report
    row = [
        f"{seconds:.1f}",
        f"{report['timings']['read']:.1f}",
        report["support_vectors"],
        f"{report['overall_accuracy']:.2%}",
    ]
    print_table(
        "100,000 training chips, on a new worker", ["Seconds", "Of which reading", "Support vectors", "Accuracy"], [row]
    )
    return [Goal("100,000 chips, GPU memory", used, 8, " GB", at_most=True)]


def bench_pixels(bench: Bench) -> list[Goal]:
    names = [f"hyperspectral/indian_pines/Indian_pines_{part}.npy" for part in ("corrected", "gt")]
    spectra, labels = np.load(DATA / names[0]).reshape(-1, 200), np.load(DATA / names[1]).ravel()

    def libsvm(trains: Any) -> Any:
        x = StandardScaler().fit(spectra[trains]).transform(spectra)
        return SVC(C=100).fit(x[trains], labels[trains]).predict(x)

    table = []
    for fraction in (0.1, 0.4):
        inputs = {"image": f"/data/sets/{names[0]}", "labels": f"/data/sets/{names[1]}", "train_fraction": fraction}
        runs = [timed(partial(bench.server.run, "svm-train", inputs, device), 3) for device in bench.devices]
        result = runs[-1][1]
        row = [
            fraction,
            f"{result.report['overall_accuracy']:.2%}",
            *(f"{1000 * seconds:.0f} ms" for seconds, _ in runs),
        ]
        if bench.peers:
            seconds, classes = timed(partial(libsvm, result.raster("split").ravel() == 1), 1, 0)
            row += [f"{1000 * seconds:.0f} ms", f"{(classes == result.raster('classes').ravel()).mean():.2%}"]
        table.append(row)
    header = [
        "Share trained",
        "Accuracy",
        *bench.devices,
        *(["scikit-learn, in memory", "Agreement"] if bench.peers else []),
    ]
    print_table("svm-train on Indian Pines, with its map, request to reply", header, table)
    return []


def main() -> None:
    parts = {"memory": bench_memory, "http": bench_http, "large": bench_large, "pixels": bench_pixels}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Maximum number of iterations")
    with (
        tempfile.TemporaryDirectory() as folder,
        harness().Server(data={"sets": DATA.resolve(), "made": Path(folder)}) as server,
    ):
        oracle = importlib.import_module("sar_oracle")
        training, test = (oracle.read_folder(DATA / "sar/mstar10_jpeg" / part) for part in ("train", "test"))
        devices = ["cpu", "cuda"] if server.has_gpu() else ["cpu"]
        bench = Bench(server, Path(folder), devices, not arguments.no_peers, oracle, training, test)
        print_goals([goal for part in arguments.parts for goal in parts[part](bench)])


if __name__ == "__main__":
    main()
