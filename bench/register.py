#!/usr/bin/env python3
"""Registration beside OpenCV's SIFT and a PyTorch HYFM: range, false successes, speed, and a pair of whole scenes.

SWATHD_TEST_DATA must hold Indian Pines, registration/ and landsat/l7_c1_039028.
"""

import argparse
import functools
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import register_cases as cases
from common import Goal, harness, peak_megabytes, peer, print_goals, print_table, timed
from register_cases import Array, Scene, Swathd

TOLERANCE = 2  # pixels of the coarser image
PINES_SCALES = "1/16 1/12 1/8 1/4 1/2 1 2 3 4 6 8 12"
SENTINEL_SCALES = "1/64 1/48 1/32 1/24 1/16 1/3 1 3 8 16 32 48 64"
PEER_ANGLES = 6


def targets(scene: Scene, scale: float, angles: int) -> Iterator[Any]:
    """For each angle, a function that makes the target and the true map to it."""
    random, side = np.random.default_rng([7, round(1000 * scale)]), len(scene.first)
    source = cases.blurred(scene.second, scale)
    # Along the axes, OpenCV's cubic would itself move every pixel by up to 0.07.
    for degrees in 7 + np.arange(angles) * 360 / angles:
        yield functools.partial(cases.moved, source, scale, degrees, random.uniform(-0.05, 0.05, 2) * side)


def our_error(ours: Swathd, scene: Scene, scale: float, method: str, make: Any) -> float:
    """NaN for a refusal."""
    target, true = make()
    answer = ours.register(scene.first, target, method)
    return scene.error(np.array(answer["to_target"]), true, scale) if answer["matched"] else np.nan


def peer_error(name: str, device: str, scene: Scene, scale: float, make: Any) -> float:
    import register_peers

    target, true = make()
    found = getattr(register_peers, name)(*map(register_peers.torch.from_numpy, (scene.first, target)), device)
    return np.nan if found is None else scene.error(found, true, scale)


def tally(errors: Array) -> str:
    wrong = (errors >= TOLERANCE).sum()
    return f"{(errors < TOLERANCE).sum()}/{len(errors)}" + (f", {wrong} wrong" if wrong else "")


def sweep(options: Any, scene: Scene, scales: str, goal: tuple[float, float]) -> list[Goal]:
    rows, errors = [], {}
    for text in options.scales or scales.split():
        scale = float(Fraction(text))

        def run(work: Any, angles: int, scale: float = scale) -> Array:
            return np.array(list(options.pool.map(work, targets(scene, scale, angles))))

        ours = functools.partial(our_error, options.ours, scene, scale)
        own = errors[scale] = run(functools.partial(ours, "auto"), options.angles)
        others = [run(functools.partial(ours, "hyfm"), PEER_ANGLES)]
        others += [
            run(functools.partial(peer_error, name, options.device, scene, scale), PEER_ANGLES)
            for name in options.peers
        ]
        rows.append([text, tally(own), f"{np.nanmax([*own, 0]):.3f}", *map(tally, others)])
    header = ["Scale", "swathd", "Worst error", "swathd, hyfm", *options.peers]
    print_table(f"{scene.name}: angles within {TOLERANCE} pixels; the rest are refused or wrong", header, rows)
    inside = np.concatenate([own for scale, own in errors.items() if goal[0] <= scale <= goal[1]])
    wrong = sum(int((own >= TOLERANCE).sum()) for own in errors.values())
    goals = [
        Goal(
            f"{scene.name}: passed from {Fraction(goal[0])} to {goal[1]}", 100 * (inside < TOLERANCE).mean(), 100, "%"
        ),
        Goal(f"{scene.name}: false successes at any scale", wrong, 0, at_most=True),
    ]
    if scene.first is scene.second and not options.scales:
        worst = max(np.nan_to_num(errors[scale], nan=np.inf).max() for scale in (0.5, 1, 2))
        goals.append(Goal(f"{scene.name}: worst error from 1/2 to 2", worst, 0.05, " pixel", at_most=True))
    return goals


def pines(options: Any) -> list[Goal]:
    cube = cases.pines()
    return sweep(options, Scene("Indian Pines", cube, cube), PINES_SCALES, (1 / 8, 6))


def sentinel(options: Any) -> list[Goal]:
    return sweep(options, cases.two_dates(), SENTINEL_SCALES, (1 / 32, 32))


def unrelated(options: Any) -> list[Goal]:
    def answer(pair: tuple[str, Array, Array]) -> Any:
        return options.ours.register(*pair[1:], options.transform) | {"kind": pair[0]}

    answers = list(options.pool.map(answer, cases.unrelated_pairs(options.pairs, options.seed)))
    rows = []
    for kind in [*sorted({own["kind"] for own in answers}), "all"]:
        own = [one for one in answers if kind in (one["kind"], "all")]
        scores = np.percentile([one["score"] for one in own], [50, 90, 99, 100]).round()
        rows.append(
            [
                kind,
                len(own),
                sum(one["matched"] for one in own),
                *scores,
                np.round(np.mean([one["confidence"] > 0.9 for one in own]), 3),
            ]
        )
    header = ["From", "Pairs", "Accepted", "Median score", "90%", "99%", "Highest", "Share with confidence over 0.9"]
    print_table("Unrelated pairs", header, rows)
    return [
        Goal(
            f"False successes in {len(answers)} unrelated pairs",
            sum(one["matched"] for one in answers),
            0,
            at_most=True,
        )
    ]


def speed(options: Any) -> list[Goal]:
    gains = np.random.default_rng(0).random(200, np.float32)
    cube = cases.two_dates().first * gains + 0.1 * np.tile(cases.pines(), (8, 8, 1))[:1024, :1024]
    scene, (target, true) = Scene("cube", cube, cube), cases.moved(cube, 2, 30, np.zeros(2))
    rows, goals = [], []
    for memory, goal in (("pinned", 42), ("resident", 20)) if options.device == "cuda" else (("resident", 0),):
        answer = options.ours.register(cube, target, "auto", memory, 6)
        ours = statistics.median(answer["seconds"][1:])
        results = [("swathd", ours, np.array(answer["to_target"]))]
        for name in options.peers:
            import register_peers

            pair = [register_peers.torch.from_numpy(image) for image in (cube, target)]
            pair = [image.pin_memory() if memory == "pinned" else image.to(options.device) for image in pair]
            results.append((name, *timed(functools.partial(getattr(register_peers, name), *pair, options.device))))
        for name, seconds, found in results:
            error = np.nan if found is None else scene.error(found, true, 2)
            rows.append([memory, name, f"{1e3 * seconds:.1f}", f"{seconds / ours:.1f}x", f"{error:.3f}"])
        goals += [Goal(f"1024 x 1024 x 200, {memory}", 1e3 * ours, goal, " ms", at_most=True)] if goal else []
    print_table("Finding the transform, 1024 x 1024 x 200", ["Memory", "By", "ms", "Over swathd", "Error"], rows)
    return goals


def gpu_megabytes() -> float:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return float(subprocess.check_output(query).split()[0]) * 2**20 / 1e6


def save_scenes(folder: Path, side: int) -> Array:
    """Four bands of made-up ground with detail at every scale, and the same turned by 30 degrees."""
    random, cv2 = np.random.default_rng(0), cases.cv2
    scene = np.full((side, side, 4), 3000, np.uint16)
    for grain in (3, 11, 47, 199, 797):
        noise = random.integers(0, 4000, (side // grain, side // grain, 4), np.uint16)
        scene += cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)
    matrix = cv2.getRotationMatrix2D((0.48 * side, 0.51 * side), 30, 1.1)
    np.save(folder / "reference.npy", scene)
    np.save(folder / "target.npy", cv2.warpAffine(scene, matrix, (side, side), flags=cv2.INTER_CUBIC))
    return cases.from_centres(matrix)


def scenes(options: Any) -> list[Goal]:
    """The GPU's figure is the growth of all that is in use on it, which the worker's pool keeps at its peak."""
    side, on_gpu = 10000, options.device == "cuda"
    with tempfile.TemporaryDirectory() as folder:
        true, before = save_scenes(Path(folder), side), gpu_megabytes() if on_gpu else 0
        with harness().Server(data={"scenes": Path(folder)}) as server:
            inputs = {name: f"/data/scenes/{name}.npy" for name in ("reference", "target")} | {"nodata": 0}
            report = server.run("register", inputs, options.device).report
            host, device = max(map(peak_megabytes, server.workers())), gpu_megabytes() - before if on_gpu else 0
    error = cases.error(np.linalg.inv(np.vstack([report["matrix"], [0, 0, 1]])), true, 1.1, side)
    timings = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in report["timings"].items())
    print(f"\nTwo scenes of {side} x {side} x 4, file to file, in a new worker: {error:.3f} pixel off; {timings}")
    return [
        Goal(f"Whole scenes: {name} memory", used / 1e3, 8, " GB", at_most=True)
        for name, used in (("host", host), ("GPU", device))
        if used
    ]


PARTS = {part.__name__: part for part in (speed, scenes, pines, sentinel, unrelated)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--scales", nargs="+", help="as in 1/8, in place of the usual ones")
    parser.add_argument("--angles", type=int, default=72)
    parser.add_argument("--pairs", type=int, default=500, help="unrelated pairs")
    parser.add_argument(
        "--seed", type=int, default=1, help="of the unrelated pairs; the thresholds were set on 100-104"
    )
    parser.add_argument(
        "--affine",
        dest="transform",
        action="store_const",
        const="affine",
        default="auto",
        help="for the unrelated pairs",
    )
    parser.add_argument("--threads", type=int, default=8, help="cases at once")
    parser.add_argument("--peers", nargs="*", choices=("sift", "hyfm"), default=["sift", "hyfm"])
    options = parser.parse_args()
    if not cases.cv2:
        raise SystemExit("The test pairs are made with OpenCV: pip install opencv-python-headless")
    options.peers = options.peers if options.peers and peer("torch") else []
    slots = options.threads if options.device == "cuda" else 1
    with Swathd(options.device, slots) as options.ours, ThreadPoolExecutor(options.threads) as options.pool:
        for part in options.parts:
            print_goals(PARTS[part](options))


if __name__ == "__main__":
    main()
