"""64 small jobs of eight kinds, one at a time and on concurrent streams, from the first request to the last reply."""

import argparse
import hashlib
import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from common import ROOT, Goal, harness, print_goals, print_table, skip, timed

IMAGE, LABELS = "/data/samples/indian_pines/image.tif", "/data/samples/indian_pines/labels.tif"
CHIPS = "/data/samples/sar"
Order = tuple[str, dict[str, Any]]


def orders(model: str, variant: int) -> list[Order]:
    """One job of each kind on the repository's samples. Most differ by variant, so that a mix-up would show."""
    training = {"image": IMAGE, "labels": LABELS, "split": "random", "seed": variant}
    return [
        ("calibrate", {"scene": "/data/samples/landsat7", "quantity": ("reflectance", "dos1")[variant % 2]}),
        ("pca", {"image": IMAGE, "components": 5 + variant}),
        ("kpca", {"image": IMAGE, "components": 5 + variant}),
        ("register", {"reference": IMAGE, "target": "/data/samples/indian_pines/turned.tif"}),
        ("cube-cnn-train", training | {"steps": 500}),
        ("cube-cnn-classify", {"image": IMAGE, "model": model, "smoothing": variant % 2 == 0}),
        ("svm-train", training),
        ("sar-train", {"chips": f"{CHIPS}/train", "test_chips": f"{CHIPS}/test", "crop": 32 - variant}),
    ]


def fingerprint(result: Any) -> object:
    """Every byte of every output, and every figure of the report."""
    files = {name: hashlib.sha256(result.content(name)).digest() for name in result.outputs if name != "report"}
    return files, {name: value for name, value in result.report.items() if name != "timings"}


def measure(slots: int, options: argparse.Namespace) -> tuple[float, list[object], dict[str, float]] | None:
    """The seconds, each job's fingerprint, and each kind's mean time in the worker."""
    with harness().Server(data={"samples": ROOT / "samples"}, arguments=[f"--slots={slots}"]) as server:
        if options.device == "cuda" and not server.has_gpu():
            return None
        trained = server.run("cube-cnn-train", {"image": IMAGE, "labels": LABELS, "steps": 100}, options.device)
        model = server.upload("model.safetensors", trained.content("model"))
        jobs = [order for variant in range(options.jobs // 8) for order in orders(model, variant)]
        with ThreadPoolExecutor(len(jobs)) as clients:
            seconds, results = timed(
                lambda: list(clients.map(lambda order: server.run(*order, options.device), jobs)), options.runs, warm=2
            )
        totals = [result.report["timings"]["total"] for result in results]
        kinds = {kind: statistics.mean(totals[index::8]) for index, (kind, _) in enumerate(jobs[:8])}
        return seconds, [fingerprint(result) for result in results], kinds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--jobs", type=int, default=64, help="a multiple of 8")
    parser.add_argument("--slots", type=int, nargs="+", default=[8], help="each is compared with 1; 8 is the default")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    measured = {slots: found for slots in (1, *options.slots) if (found := measure(slots, options))}
    if not measured:
        skip("the streams", "no GPU")
        return
    alone, expected, kinds = measured[1]
    rows, goals = [], []
    for slots, (seconds, prints, times) in measured.items():
        differing = sum(found != wanted for found, wanted in zip(prints, expected, strict=True))
        rows.append([slots, f"{seconds:.3f}", f"{alone / seconds:.2f}x", *(f"{1e3 * t:.1f}" for t in times.values())])
        if slots > 1:
            goals.append(Goal(f"{slots} slots against one", alone / seconds, 3, "x"))
            goals.append(Goal(f"Results that differ with {slots} slots", differing, 0, at_most=True))
    title = f"{len(expected)} jobs on {options.device}, and a job's mean milliseconds in the worker"
    print_table(title, ["Slots", "Seconds", "Speed", *kinds], rows)
    print_goals(goals)


if __name__ == "__main__":
    main()
