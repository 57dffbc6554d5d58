"""Calibration beside its peers: the kernel, one large band, a full DEFLATE scene and a small one.

    python bench/calibrate.py [kernel] [band] [scene] [small]

Our times are a client's, from request to reply. swathd sends its output to the disk as it goes, so its time before
the last sync includes some that the peers' does not. Inputs and outputs lie in TMPDIR, and need 5 GB.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from common import ROOT, Goal, harness, peak_megabytes, peer, print_goals, print_table, program, skip, timed

SIDE = 10_000
SCENE_SHAPE = (7000, 8000)
GAIN, OFFSET = np.float32(0.7787), np.float32(-6.98)
CORES = len(os.sched_getaffinity(0))
FILE_HEADER = ("", "before sync, s", "with sync, s")


@dataclass(frozen=True)
class Bench:
    server: Any
    folder: Path  # served as /data/bench
    devices: list[str]
    cupy: Any


@dataclass(frozen=True)
class Timing:
    before_sync: float
    with_sync: float

    def row(self, name: str) -> tuple[str, ...]:
        return name, f"{self.before_sync:.4f}", f"{self.with_sync:.4f}"


def radiance(numbers: Any) -> Any:
    return np.where(numbers > 0, numbers * GAIN + OFFSET, np.float32("nan"))


def check_agree(name: str, values: Any, expected: Any) -> None:
    """Compares every seventh row, which crosses every strip."""
    if values.shape != expected.shape or not np.allclose(values[::7], expected[::7], 1e-6, 1e-5, equal_nan=True):
        sys.exit(f"{name} gives other values")


def time_ours(server: Any, run: Callable[[], Any], runs: int, check: Callable[[Any], None] | None = None) -> Timing:
    """The first run warms up, and is the one checked."""
    before_sync, with_sync = [], []
    for index in range(runs + 1):
        start = time.perf_counter()
        result = run()
        with_sync.append(time.perf_counter() - start)
        before_sync.append(with_sync[-1] - result.report["timings"]["sync"])
        if check and index == 0:
            check(result)
        server.request("DELETE", f"/jobs/{result.job}")
    return Timing(statistics.median(before_sync[1:]), statistics.median(with_sync[1:]))


def cupy_kernel(cupy: Any) -> Any:
    return cupy.ElementwiseKernel("uint8 q, float32 g, float32 b", "float32 l", 'l = q ? g * q + b : nanf("")')


def cupy_kernel_seconds(cupy: Any) -> float:
    kernel, repeats = cupy_kernel(cupy), 50
    numbers = cupy.asarray(np.random.default_rng(0).integers(0, 256, (SIDE, SIDE), np.uint8))
    values = cupy.empty(numbers.shape, cupy.float32)

    def work() -> None:
        for _ in range(repeats):
            kernel(numbers, GAIN, OFFSET, values)
        cupy.cuda.Device().synchronize()

    return timed(work, runs=3)[0] / repeats


def bench_kernel(bench: Bench) -> list[Goal]:
    rows, goals = [], []
    for device in bench.devices:
        figures = program("calibrate_kernel", device)
        if device == "cuda" and bench.cupy:
            seconds = cupy_kernel_seconds(bench.cupy)
            figures["CuPy, uint8 to radiance"] = {"seconds": seconds, "bytes_per_second": 5 * SIDE**2 / seconds}
        for name, figure in figures.items():
            rate = figure["bytes_per_second"]
            share = 100 * rate / figures["copy"]["bytes_per_second"]
            rows.append((device, name, f"{1e3 * figure['seconds']:.3f}", f"{rate / 1e9:.0f}", f"{share:.0f}%"))
            if device == "cuda" and name == "uint8 to radiance":
                goals.append(Goal("Calibration kernel, share of copy bandwidth", share, 80, "%"))
    print_table("The kernel on a resident 10,000 x 10,000 band", ("", "", "ms", "GB/s", "of a copy"), rows)
    return goals


def cupy_peers(cupy: Any, source: Path) -> dict[str, Callable[[], Any]]:
    """The pinned buffers are made once, outside the timing, and the file is read straight into one."""
    kernel, cupyx = cupy_kernel(cupy), peer("cupyx")
    numbers, values = cupyx.empty_pinned((SIDE, SIDE), np.uint8), cupyx.empty_pinned((SIDE, SIDE), np.float32)
    on_device = cupy.empty((SIDE, SIDE), cupy.uint8)

    def pinned() -> Any:
        tifffile.imread(source, out=numbers)
        on_device.set(numbers)
        kernel(on_device, GAIN, OFFSET).get(out=values)
        cupy.cuda.Device().synchronize()
        return values

    return {
        "CuPy": lambda: kernel(cupy.asarray(tifffile.imread(source)), GAIN, OFFSET).get(),
        "CuPy, pinned": pinned,
    }


def sync_seconds(paths: list[Path]) -> float:
    start = time.perf_counter()
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
    return time.perf_counter() - start


def time_peer(name: str, compute: Callable[[], Any], target: Path, expected: Any) -> Timing:
    """Each run writes a new file, since ext4 flushes one that is overwritten."""
    seconds, _ = timed(lambda: tifffile.imwrite(target, compute()), 3, prepare=lambda: target.unlink(missing_ok=True))
    timing = Timing(seconds, seconds + sync_seconds([target]))
    check_agree(name, tifffile.memmap(target, mode="r"), expected)
    target.unlink()
    return timing


def bench_band(bench: Bench) -> list[Goal]:
    source = bench.folder / "band.tif"
    tifffile.imwrite(source, np.random.default_rng(0).integers(0, 256, (SIDE, SIDE), np.uint8))
    expected = radiance(tifffile.imread(source))
    peers: dict[str, Callable[[], Any]] = {
        "The same files with no arithmetic": lambda: (tifffile.imread(source), expected)[1],
        "NumPy": lambda: radiance(tifffile.imread(source)),
        **(cupy_peers(bench.cupy, source) if bench.cupy else {}),
    }
    seconds = {name: time_peer(name, work, bench.folder / "peer.tif", expected) for name, work in peers.items()}
    rows = [timing.row(name) for name, timing in seconds.items()]

    inputs = {"scene": "/data/bench/band.tif", "quantity": "radiance", "gain": GAIN, "offset": OFFSET, "nodata": 0}
    ours = {}
    for device in bench.devices:
        run = partial(bench.server.run, "calibrate", inputs, device)
        ours[device] = time_ours(
            bench.server,
            partial(run, ["image", "report"]),
            3,
            lambda result: check_agree("swathd", result.raster("image"), expected),
        )
        rows.append(ours[device].row(f"swathd, {device}"))
        rows.append(time_ours(bench.server, run, 2).row(f"swathd, {device}, with a preview"))
    print_table("One 10,000 x 10,000 band of bytes to float32, file to file", FILE_HEADER, rows)
    return [
        Goal(f"One band on {device}, speed over {name}", seconds[name].with_sync / timing.with_sync, 2, "x")
        for name in seconds
        if name.startswith("CuPy")
        for device, timing in ours.items()
    ]


def make_band(number: int) -> Any:
    """Terrain with a power-law spectrum and sensor noise, inside a slanted footprint."""
    random, side = np.random.default_rng(number), 1000
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 1 / side
    terrain = np.fft.irfft2(np.fft.rfft2(random.normal(size=(side, side))) / frequency**1.3)
    tile = (80 + 25 * terrain / terrain.std() + random.normal(0, 1.5, terrain.shape)).clip(1, 255).astype(np.uint8)
    band = np.tile(tile, (SCENE_SHAPE[0] // side, SCENE_SHAPE[1] // side))
    for index, row in enumerate(band):
        left = 1400 - index // 5
        row[:left] = row[left + 6600 :] = 0
    return band


def make_scene(folder: Path) -> list[Path]:
    """A Landsat 5 scene, tiled and compressed as Collection 2 is."""
    folder.mkdir()
    paths = [folder / f"B{number}.TIF" for number in range(1, 8)]
    lines = ['SPACECRAFT_ID = "LANDSAT_5"', 'SENSOR_ID = "TM"']
    for number, path in enumerate(paths, 1):
        values = {"RADIANCE_MULT": GAIN, "RADIANCE_ADD": OFFSET, "FILE_NAME": path.name}
        lines += [f"{key}_BAND_{number} = {value}" for key, value in values.items()]
    (folder / "scene_MTL.txt").write_text("\n".join(lines))

    def write(number: int) -> None:
        tifffile.imwrite(paths[number - 1], make_band(number), tile=(256, 256), compression="zlib", predictor=True)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write, range(1, 8)))
    return paths


def time_gdal_calc(bands: list[Path], at_once: int, expected: Any) -> Timing:
    targets = [band.with_name(f"peer_{band.name}") for band in bands]
    formula = f"where(A > 0, A * float32({GAIN}) + float32({OFFSET}), float32(nan))"

    def calculate(band: Path, target: Path) -> None:
        options = ["--quiet", "--type=Float32", "--NoDataValue=nan", f"--calc={formula}", f"--outfile={target}"]
        subprocess.run(["gdal_calc.py", "-A", str(band), *options], check=True)

    def clear() -> None:
        for target in targets:
            target.unlink(missing_ok=True)

    with ThreadPoolExecutor(at_once) as pool:
        seconds, _ = timed(lambda: list(pool.map(calculate, bands, targets)), 2, 0, clear)
    timing = Timing(seconds, seconds + sync_seconds(targets))
    check_agree("gdal_calc.py", tifffile.imread(targets[-1]), expected)
    clear()
    return timing


def bench_scene(bench: Bench) -> list[Goal]:
    bands = make_scene(bench.folder / "scene")
    expected = radiance(make_band(7))
    rows, ours, goals = [], {}, []
    for device in bench.devices:
        # A daemon of its own, so that the peak is this job's.
        with harness().Server(data={"bench": bench.folder}) as server:
            inputs = {"scene": "/data/bench/scene", "quantity": "radiance"}
            ours[device] = time_ours(
                server,
                partial(server.run, "calibrate", inputs, device),
                2,
                lambda result: check_agree("swathd", result.raster("image")[-1], expected),
            )
            peak = max(peak_megabytes(worker) for worker in server.workers())
        rows.append((*ours[device].row(f"swathd, {device}, with a preview"), f"{peak:.0f}"))
        if device == "cpu":
            goals.append(Goal("Full scene on cpu, the worker's peak memory", peak, 512, " MB", at_most=True))
    if shutil.which("gdal_calc.py"):
        in_turn, at_once = (time_gdal_calc(bands, count, expected) for count in (1, CORES))
        rows.append((*in_turn.row("gdal_calc.py, band after band"), ""))
        rows.append((*at_once.row(f"gdal_calc.py, {min(CORES, len(bands))} bands at once"), ""))
        lead = in_turn.with_sync / ours["cpu"].with_sync
        goals.append(Goal("Full scene on cpu, speed over gdal_calc.py", lead, 3, "x"))
    else:
        skip("gdal_calc.py", "not installed")
    megabytes = sum(band.stat().st_size for band in bands) / 1e6
    title = f"Seven 7000 x 8000 DEFLATE bands ({megabytes:.0f} MB) to radiance, {CORES} cores"
    print_table(title, (*FILE_HEADER, "peak memory, MB"), rows)
    return goals


def bench_small(bench: Bench) -> list[Goal]:
    mtl = next((ROOT / "samples").rglob("*_MTL.txt")).relative_to(ROOT / "samples")
    rows = []
    for device in bench.devices:
        run = partial(bench.server.run, "calibrate", {"scene": f"/data/samples/{mtl}"}, device)
        rows.append(time_ours(bench.server, run, 9).row(f"swathd, {device}"))
    print_table("The 41 x 41 Landsat 7 sample: nine bands, three rasters and a preview", FILE_HEADER, rows)
    return []


def main() -> None:
    parts = {"kernel": bench_kernel, "band": bench_band, "scene": bench_scene, "small": bench_small}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    with (
        tempfile.TemporaryDirectory(prefix="swathd-bench-") as folder,
        harness().Server(data={"bench": Path(folder), "samples": ROOT / "samples"}) as server,
    ):
        if server.has_gpu():
            bench = Bench(server, Path(folder), ["cpu", "cuda"], peer("cupy"))
        else:
            skip("cuda and CuPy", "no GPU")
            bench = Bench(server, Path(folder), ["cpu"], None)
        print_goals([goal for name in sys.argv[1:] or parts for goal in parts[name](bench)])


if __name__ == "__main__":
    main()
