"""The Cube CNN beside its peers.

    python bench/cube_cnn.py [step] [classify] [pines] [blocks] [shapes] [large]

step      one training step of the paper's network
classify  a 1015 x 1015 x 200 cube, resident and from file to file
pines     default training on 10% of Indian Pines, from request to reply
blocks    the same on blocks with a gap, beside an RBF SVM
shapes    networks that no kernel was tuned to
large     host memory while classifying a 20 GB cube, which lies in TMPDIR
"""

import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cube_cnn_peers as peers
import numpy as np
import safetensors.numpy
import tifffile
from common import ROOT, Goal, harness, peak_megabytes, peer, print_goals, print_table, program, timed
from sklearn.svm import SVC

PINES = ROOT / "samples/indian_pines"
REQUEST = {"image": "/data/samples/indian_pines/image.tif", "labels": "/data/samples/indian_pines/labels.tif"}
SIDE = 1015
PAPER = (200, 20, 100, 16, 100)  # bands, filters, hidden, classes, batch


@dataclass(frozen=True)
class Bench:
    server: Any
    folder: Path  # served as /data/bench
    devices: list[str]  # the fastest last
    cube: Any
    labels: Any

    def train(self, device: str, **inputs: object) -> Any:
        return self.server.run("cube-cnn-train", {**REQUEST, **inputs}, device)


def resident(device: str, shape: tuple[int, ...] = PAPER, networks: int = 1) -> Any:
    return program(
        "cube_cnn_resident", device, PINES / "image.tif", SIDE if device == "cuda" else 145, *shape, networks
    )


def bench_step(bench: Bench) -> list[Goal]:
    samples, classes = peers.training_set(bench.cube, bench.labels)
    torch = peer("torch")
    seconds = {}
    for device in bench.devices:
        seconds[f"swathd, {device}"] = resident(device)["step_seconds"]
        if torch:
            seconds[f"PyTorch, {device}"] = peers.torch_step_seconds(torch, samples, classes, device)
    if "cuda" in bench.devices and (jax := peer("jax")):
        seconds["JAX, cuda"] = peers.jax_step_seconds(jax, samples, classes)
    print_table(
        "A training step", ("", "microseconds"), [(name, f"{time * 1e6:.1f}") for name, time in seconds.items()]
    )
    return [Goal("Training step", seconds["swathd, cuda"] * 1e6, 22, " us", True)] if "cuda" in bench.devices else []


def classify_on(bench: Bench, device: str, model: Any) -> dict[str, float]:
    """Pixels a second. The CPU gets a fifth of the rows."""
    cube = np.tile(bench.cube, (7, 7, 1))[: SIDE if device == "cuda" else SIDE // 5].astype(np.int16)
    pixels = cube.shape[0] * cube.shape[1]
    np.save(bench.folder / "cube.npy", cube)
    inputs = {"image": "/data/bench/cube.npy", "model": model.href("model")}
    seconds, result = timed(lambda: bench.server.run("cube-cnn-classify", inputs, device), 3)
    ours = resident(device)
    rates = {
        "swathd, resident": ours["paper_pixels_per_second"],
        "swathd, resident, rings and smoothing": ours["rings_pixels_per_second"],
        "swathd, file to file through HTTP, synced": pixels / seconds,
    }
    if torch := peer("torch"):
        theirs = peers.TorchClassifier(torch, safetensors.numpy.load(model.content("model")), device)
        buffer = torch.empty(cube.shape, dtype=torch.int16, pin_memory=device == "cuda")
        seconds, classes = timed(partial(theirs.file_to_file, bench.folder / "cube.npy", buffer), 3)
        if (classes == result.raster("classes")).mean() < 0.995:
            sys.exit("PyTorch gives another map")
        rates["PyTorch, file to file, not synced"] = pixels / seconds
        rates["PyTorch, resident and already standardised"] = (
            pixels / timed(partial(theirs.run, theirs.prepare(buffer)), 3)[0]
        )
    return rates


def bench_classify(bench: Bench) -> list[Goal]:
    model = bench.train(bench.devices[-1], preset="paper", epochs=10)
    rates = {device: classify_on(bench, device, model) for device in bench.devices}
    rows = [(name, *(f"{rates[device][name] / 1e6:.3g}" for device in rates)) for name in rates["cpu"]]
    print_table("Classifying, Mpixel/s", ("", *rates), rows)
    return [Goal("Resident cube", rates["cuda"]["swathd, resident"] / 1e6, 100, " Mpixel/s")] if "cuda" in rates else []


def bench_pines(bench: Bench) -> list[Goal]:
    rows, goals = [], []
    for device in bench.devices:
        runs = [timed(partial(bench.train, device, split="random", seed=seed), 1, 0) for seed in range(5)]
        accuracies = [100 * result.report["overall_accuracy"] for _, result in runs]
        nearest = statistics.mean(100 * result.report["nearest_label_accuracy"] for _, result in runs)
        seconds = [time for time, _ in runs]
        together = timed(partial(bench.train, device, split="random", repeats=5), 1, 0)[0] if device == "cuda" else None
        rows.append(
            (
                device,
                f"{statistics.mean(accuracies):.2f} +- {statistics.stdev(accuracies):.2f}",
                f"{nearest:.2f}",
                f"{statistics.median(seconds):.3f}",
                f"{max(seconds):.3f}",
                f"{together:.3f}" if together else "",
            )
        )
        goals += [
            Goal(f"Indian Pines, {device}", statistics.mean(accuracies), 99, "%"),
            Goal(f"Slowest request, {device}", max(seconds), 0.5 if device == "cuda" else 30, " s", True),
        ]
    header = ("", "accuracy, %", "nearest label, %", "median, s", "slowest, s", "all five as repeats, s")
    print_table("Indian Pines, 10% random, seeds 0 to 4", header, rows)
    return goals


def bench_blocks(bench: Bench) -> list[Goal]:
    spectra = (bench.cube - bench.cube.mean((0, 1))) / bench.cube.std((0, 1))
    results = [bench.train(bench.devices[-1], split="blocks", seed=seed) for seed in range(10)]

    def svm_accuracy(c: float, result: Any) -> float:
        split = result.raster("split")
        svm = SVC(C=c).fit(spectra[split == 1], bench.labels[split == 1])
        return float(svm.score(spectra[split == 2], bench.labels[split == 2]))

    columns = {
        name: [result.report[key] for result in results]
        for name, key in (("swathd", "overall_accuracy"), ("nearest label", "nearest_label_accuracy"))
    }
    with ThreadPoolExecutor() as pool:
        columns |= {f"SVM, C = {c}": list(pool.map(partial(svm_accuracy, c), results)) for c in (10, 100, 1000)}
    means = {name: 100 * statistics.mean(column) for name, column in columns.items()}
    rows = [
        (seed, result.report["context"], *(f"{100 * column[seed]:.1f}" for column in columns.values()))
        for seed, result in enumerate(results)
    ]
    print_table(
        "Indian Pines, blocks, %",
        ("seed", "context", *columns),
        [*rows, ("mean", "", *(f"{mean:.1f}" for mean in means.values()))],
    )
    return [
        Goal("Blocks, against the best SVM", means["swathd"], max(means[name] for name in means if "SVM" in name), "%")
    ]


def bench_shapes(bench: Bench) -> list[Goal]:
    shapes = [
        PAPER,
        (6, 20, 100, 5, 100),
        (72, 20, 100, 11, 100),
        (103, 20, 100, 9, 32),
        (224, 32, 128, 200, 256),
        (425, 20, 100, 16, 100),
    ]
    rows = []
    for shape, networks in [*((shape, 1) for shape in shapes), (PAPER, 6), (PAPER, 30)]:
        found = resident(bench.devices[-1], shape, networks)
        rates = (f"{found[f'{name}_pixels_per_second'] / 1e6:.3g}" for name in ("paper", "smoothed", "rings"))
        rows.append((*shape, networks, f"{found['step_seconds'] * 1e6:.1f}", *rates))
    header = (
        "bands",
        "filters",
        "hidden",
        "classes",
        "batch",
        "networks",
        "us a step",
        "Mpixel/s",
        "smoothed",
        "rings",
    )
    print_table(f"Other shapes, {bench.devices[-1]}", header, rows)
    return []


def bench_large(bench: Bench) -> list[Goal]:
    """ENVI BIL, 5075 x 5075 x 200 in float32. A fresh daemon, so that the peak is this job's."""
    strip = np.ascontiguousarray(np.tile(bench.cube, (1, 35, 1)).transpose(0, 2, 1))
    with (bench.folder / "large.img").open("wb") as file:
        for _ in range(35):
            file.write(strip.data)
    keys = {"samples": 5075, "lines": 5075, "bands": 200, "data type": 4, "interleave": "bil", "byte order": 0}
    (bench.folder / "large.hdr").write_text("ENVI\n" + "".join(f"{key} = {value}\n" for key, value in keys.items()))
    (bench.folder / "model").write_bytes(bench.train(bench.devices[-1], context="rings").content("model"))
    with harness().Server(data={"bench": bench.folder}) as server:
        inputs = {"image": "/data/bench/large.hdr", "model": "/data/bench/model"}
        seconds, result = timed(partial(server.run, "cube-cnn-classify", inputs), 1, 0)
        peak, report = max(map(peak_megabytes, server.workers())), result.report
    (bench.folder / "large.img").unlink()
    row = (report["device"], f"{seconds:.1f}", f"{report['timings']['read']:.1f}", f"{peak:.0f}")
    print_table("A 20.6 GB cube, rings and smoothing", ("", "seconds", "of them reading", "peak MB"), [row])
    return [Goal("Memory for 20 GB", peak, 2000, " MB", True)]


def main() -> None:
    parts = {
        "pines": bench_pines,
        "blocks": bench_blocks,
        "step": bench_step,
        "classify": bench_classify,
        "shapes": bench_shapes,
        "large": bench_large,
    }
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    cube = tifffile.imread(PINES / "image.tif").astype(np.float32)
    with (
        tempfile.TemporaryDirectory(prefix="swathd-bench-") as folder,
        harness().Server(data={"bench": Path(folder), "samples": ROOT / "samples"}) as server,
    ):
        devices = ["cpu", "cuda"] if server.has_gpu() else ["cpu"]
        bench = Bench(server, Path(folder), devices, cube, tifffile.imread(PINES / "labels.tif"))
        print_goals([goal for name in sys.argv[1:] or parts for goal in parts[name](bench)])


if __name__ == "__main__":
    main()
