#!/usr/bin/env python3
"""Times the refusal of input past each limit, and compares each kind of input at its usual size and at ten times that.

The figures are the CPU time and peak memory of the daemon and its worker together, so a busy machine changes them
little. Each comes from a new daemon, with one thread and no GPU. It needs about 6 GB under $TMPDIR.
"""

import argparse
import contextlib
import importlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from common import ROOT, Goal, harness, print_goals, print_table

tests = harness()
oversized, sar_chips, scenes = map(importlib.import_module, ("oversized", "sar_chips", "labelled_scene"))
MTL = next((ROOT / "samples/landsat7").glob("*_MTL.txt"))
# Growth passes when it is within this factor of what the job needs. Less than these amounts counts as these.
SLACK, LEAST_SECONDS, LEAST_MEGABYTES = 1.5, 0.005, 20

Send = Callable[[], Any]
Prepare = Callable[[Any, Any], Send]


@dataclass(frozen=True)
class Cost:
    wall: float
    seconds: float
    peak: float
    added: float  # to the memory that the daemon and worker had before


def cpu_seconds(server: Any) -> float:
    """From each process's own clock, as clock_getcpuclockid names it."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in (server.process.pid, *server.workers()))


@contextlib.contextmanager
def new_server() -> Iterator[tuple[Any, Any]]:
    with tempfile.TemporaryDirectory() as data:
        options = {"data": {"bench": Path(data)}, "arguments": ["--gpus", "none"], "config": "[server]\nthreads = 1\n"}
        with tests.Server(**options) as server:
            yield server, tests.Location(Path(data), "/data/bench")


def measure(prepare: Prepare, status: int) -> Cost:
    """Only the first run counts, at either size: a repeat finds its memory and the disk in another state."""
    with new_server() as (server, folder):
        send = prepare(server, folder)
        oversized.forget_peaks(server)
        before, start, start_cpu = oversized.peak_megabytes(server), time.perf_counter(), cpu_seconds(server)
        send().expect(status)
        wall, seconds = time.perf_counter() - start, cpu_seconds(server) - start_cpu
        peak = oversized.peak_megabytes(server)
        return Cost(wall, seconds, peak, peak - before)


def job(server: Any, process: str, **inputs: Any) -> Send:
    return partial(server.execute, process, inputs, "cpu")


def cube(folder: Any, shape: tuple[int, int], bands: int, classes: int = 9) -> dict[str, Any]:
    """A uint16 scene and its labels: one piece, repeated down the rows."""
    piece, labels = scenes.fields(0, (min(shape[0], 145), shape[1]), bands, range(1, classes + 1))
    rows = np.arange(shape[0]) % len(piece)
    image = scenes.save(folder / "image.tif", piece.astype(np.uint16)[rows])
    return {"image": image, "labels": scenes.save(folder / "labels.tif", labels[rows])}


def on_cube(process: str, server: Any, folder: Any, shape: tuple[int, int], bands: int, classes: int = 9) -> Send:
    """A classifier trains on 30 pixels of each class, and then maps the scene."""
    inputs = cube(folder, shape, bands, classes)
    if not process.endswith("-train"):
        return job(server, process, image=inputs["image"])
    settings = {"steps": 100, "context": "rings"} if process == "cube-cnn-train" else {}
    return job(server, process, **inputs, **settings, split="random", train_per_class=30)


def by_rows(process: str, size: int, server: Any, folder: Any) -> Send:
    return on_cube(process, server, folder, (size, 340), 103)


def by_bands(process: str, size: int, server: Any, folder: Any) -> Send:
    return on_cube(process, server, folder, (145, 145), size)


def by_classes(process: str, size: int, server: Any, folder: Any) -> Send:
    return on_cube(process, server, folder, (145, 145), 103, size)


def landsat(folder: Any) -> Any:
    shutil.copytree(MTL.parent, folder.path, dirs_exist_ok=True)
    return folder / MTL.name


def landsat_rows(size: int, server: Any, folder: Any) -> Send:
    mtl = landsat(folder)
    piece = np.random.default_rng(0).integers(1, 256, (100, 7700), np.uint8)
    tifffile.imwrite(next(folder.path.glob("*_B1.TIF")), np.tile(piece, (size // 100, 1)), rowsperstrip=1)
    # The output fills new pages of the cache. A virtual machine's host may have taken those back, and they then cost
    # five times as much, so at either size they are touched first.
    np.ones((size, 7700), np.float64)
    return job(server, "calibrate", scene=mtl, bands=1, quantity="dos1")


def mtl_keys(size: int, server: Any, folder: Any) -> Send:
    mtl, text = landsat(folder), MTL.read_text()
    mtl.path.write_text("".join(f"NOTE_{i} = {i:040}\n" for i in range(size - text.count("="))) + text)
    return job(server, "calibrate", scene=mtl)


def files_beside(size: int, server: Any, folder: Any) -> Send:
    oversized.save_folder(folder.path, size, each=size)
    return job(server, "calibrate", scene=landsat(folder / oversized.numbered(0)))


def listing(size: int, server: Any, folder: Any) -> Send:
    oversized.save_folder(folder.path, size, each=size)

    def read_all_pages() -> Any:
        page = (folder / oversized.numbered(0)).address
        while page:
            reply = server.request("GET", page)
            page = next((link["href"] for link in reply.json()["links"] if link["rel"] == "next"), None)
        return reply

    return read_all_pages


def tiles(folder: Any, count: int) -> dict[str, list[Any]]:
    image, labels = scenes.fields(0, (32, 32), 12)
    return {
        field: [scenes.save(folder / field / f"{i}.tif", array) for i in range(count)]
        for field, array in {"image": image, "labels": labels}.items()
    }


def tile_folders(size: int, server: Any, folder: Any) -> Send:
    return job(server, "cube-cnn-train", **{field: folder / field for field in tiles(folder, size)}, **scenes.QUICK)


def tile_lists(size: int, server: Any, folder: Any) -> Send:
    return job(server, "cube-cnn-train", **tiles(folder, size), **scenes.QUICK)


def request_values(size: int, server: Any, folder: Any) -> Send:
    return job(server, "calibrate", scene=landsat(folder), bands=[{"value": "red"}] * size)


def chips(folder: Any, count: int, classes: int, side: int = 64) -> Any:
    """Each class is a pattern of its own under speckle, and has up to 300 different chips."""
    rng = np.random.default_rng(0)
    for label in range(classes):
        pattern, inner = rng.uniform(10, 60, (8, 8)).repeat(side // 8, 0).repeat(side // 8, 1), folder.path / str(label)
        inner.mkdir(parents=True)
        for i in range(count // classes):
            if i < 300:
                pixels = rng.rayleigh(pattern).clip(0, 255).astype(np.uint8)
                (inner / f"{i}.jpg").write_bytes(sar_chips.encoded(pixels, "JPEG"))
            else:
                os.link(inner / f"{i % 300}.jpg", inner / f"{i}.jpg")
    return folder


def recognise(server: Any, folder: Any, source: Any, side: int) -> Send:
    model = server.run("sar-train", {"chips": chips(folder / "train", 200, 10, side), "crop": side, "shift": 0}, "cpu")
    return job(server, "sar-recognize", chips=source, model=model.href("model"))


def training_chips(size: int, server: Any, folder: Any) -> Send:
    return job(server, "sar-train", chips=chips(folder, size, 10), shift=0)


def chip_classes(size: int, server: Any, folder: Any) -> Send:
    return job(server, "sar-train", chips=chips(folder, 30 * size, size), shift=0)


def unseen_chips(size: int, server: Any, folder: Any) -> Send:
    return recognise(server, folder, chips(folder / "test", size, 10), 64)


def archive(name: str, size: int, server: Any, folder: Any) -> Send:
    (oversized.save_zip if name.endswith(".zip") else oversized.save_tar)((folder / name).path, size, oversized.CHIP)
    return recognise(server, folder, folder / name, 24)


@dataclass(frozen=True)
class Kind:
    """`time` and `memory` are the factors by which the job's own needs grow, for ten times the input."""

    name: str
    usual: int
    prepare: Callable[[int, Any, Any], Send]
    time: int = 10
    memory: int = 10


KINDS = [
    Kind("Landsat rows: calibrate a band", 7700, landsat_rows, memory=1),
    Kind("scene rows: inspect", 610, partial(by_rows, "inspect"), memory=1),
    Kind("scene rows: pca", 610, partial(by_rows, "pca"), memory=1),
    Kind("scene rows: svm-train", 610, partial(by_rows, "svm-train")),
    Kind("scene rows: cube-cnn-train", 610, partial(by_rows, "cube-cnn-train")),
    Kind("bands: inspect", 200, partial(by_bands, "inspect")),
    Kind("bands: pca", 200, partial(by_bands, "pca"), 100, 100),  # the covariance of each pair of bands
    Kind("bands: svm-train", 200, partial(by_bands, "svm-train")),
    Kind("bands: cube-cnn-train", 200, partial(by_bands, "cube-cnn-train")),
    Kind("classes: svm-train", 16, partial(by_classes, "svm-train"), 100, 100),  # an SVM for each pair of classes
    Kind("classes: cube-cnn-train", 16, partial(by_classes, "cube-cnn-train")),
    Kind("classes: sar-train", 10, chip_classes, 100, 100),
    Kind("chips: sar-train", 2750, training_chips),
    Kind("chips: sar-recognize", 2500, unseen_chips),
    Kind("archive entries: zip", 10_000, partial(archive, "a.zip")),
    Kind("archive entries: tar", 10_000, partial(archive, "a.tar")),
    Kind("archive entries: tar.gz", 10_000, partial(archive, "a.tar.gz")),
    Kind("files in a folder: beside an MTL", 6000, files_beside),
    Kind("files in a folder: listed by GET", 6000, listing),
    Kind("files in a folder: labelled tiles", 200, tile_folders),
    Kind("MTL keys", 400, mtl_keys),
    Kind("request size: values", 1000, request_values),
    Kind("request size: addresses of tiles", 200, tile_lists),
]


def refusals(wanted: str) -> list[Goal]:
    costs = {name: measure(case.prepare, case.status) for name, case in oversized.CASES.items() if wanted in name}
    if not costs:
        return []
    rows = [(name, f"{cost.seconds:.3f}", f"{cost.wall:.3f}", f"{cost.peak:.0f}") for name, cost in costs.items()]
    print_table("Refusals", ("Past the limit on", "CPU s", "Wall s", "Peak MB"), rows)
    return [
        Goal("Slowest refusal, in CPU time", max(cost.seconds for cost in costs.values()), 1, " s", at_most=True),
        Goal("Largest refusal", max(cost.peak for cost in costs.values()), 200, " MB", at_most=True),
    ]


def growth(wanted: str) -> list[Goal]:
    rows, excesses = [], []
    for kind in (kind for kind in KINDS if wanted in kind.name):
        usual, large = (measure(partial(kind.prepare, kind.usual * times), 200) for times in (1, 10))
        slower = large.seconds / max(usual.seconds, LEAST_SECONDS)
        larger = max(large.added, LEAST_MEGABYTES) / max(usual.added, LEAST_MEGABYTES)
        excesses.append((slower / kind.time, larger / kind.memory))
        seconds = (f"{usual.seconds:.3f}", f"{large.seconds:.3f}", f"{slower:.1f} ({kind.time})")
        megabytes = (f"{usual.added:.0f}", f"{large.added:.0f}", f"{larger:.1f} ({kind.memory})")
        rows.append((kind.name, kind.usual, *seconds, *megabytes))
    if not rows:
        return []
    header = ("Input", "Usual", "CPU s", "x10", "Growth (need)", "Added MB", "x10", "Growth (need)")
    print_table("Ten times the usual size", header, rows)
    return [
        Goal(f"Worst growth in {name}, over the job's need", max(figures), SLACK, at_most=True)
        for name, figures in zip(("time", "memory"), zip(*excesses, strict=True), strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("refusals", "growth"), help="by default, both")
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows whose names hold this")
    arguments = parser.parse_args()
    parts = [part for part in (refusals, growth) if arguments.part in (None, part.__name__)]
    print_goals([goal for part in parts for goal in part(arguments.only)])


if __name__ == "__main__":
    main()
