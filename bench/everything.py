"""Every process through HTTP, from request to stored result, beside its fastest peer from file to file.

Both sides write the same outputs and sync them. A row's name begins with its part, device and process. The parts are
shapes, forms, tiny, first (the first job after a start), eight (jobs at once) and large (10 GB). Files lie in TMPDIR,
and need 15 GB. Rows are added to --results as they finish, so the table can be made over several runs or hosts.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import everything_meters as meters
import torch
from common import harness, print_table
from everything_cases import CASES, Case, Stage
from everything_files import Files
from everything_rows import Row, rows

Record = dict[str, Any]
FITS = ("pca", "mnf", "kpca", "isomap", "register")


@dataclass(frozen=True)
class Bench:
    server: Any
    folder: Path  # served as /data/bench
    options: argparse.Namespace
    gpu_before: int | None

    def stage(self, device: str) -> Stage:
        files = Files(self.folder / "peer", device, not self.options.eager)
        return Stage(self.folder, files, partial(run_job, self.server, device))


def run_job(server: Any, device: str, process: str, inputs: dict[str, Any]) -> Any:
    named = {key: f"/data/bench/{value.name}" if isinstance(value, Path) else value for key, value in inputs.items()}
    return server.run(process, named, device)


def median_seconds(work: Callable[[], Any], tidy: Callable[[Any], object], budget: float) -> float:
    """Of up to nine runs, as fit the budget."""
    seconds: list[float] = []
    while len(seconds) < 9 and sum(seconds) < budget:
        start = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - start)
        tidy(answer)
    return statistics.median(seconds)


def together(works: list[Callable[[], Any]], threads: int) -> list[Any]:
    if threads == 1:
        return [work() for work in works]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda work: work(), works))


def stored_bytes(result: Any) -> int:
    heads = (result.server.request("HEAD", result.href(name)) for name in result.outputs if name != "report")
    return sum(int(head.headers["Content-Length"]) for head in heads)


def time_ours(bench: Bench, row: Row, case: Case) -> Record:
    count, results = 8 if row.part == "eight" else 1, []
    work = partial(together, [partial(run_job, bench.server, row.device, row.process, case.inputs)] * count, count)

    def delete(finished: list[Any]) -> None:
        record["timings"] = finished[0].report["timings"]
        for result in finished:
            result.server.request("DELETE", f"/jobs/{result.job}")

    gpu_before = bench.gpu_before if row.device == "cuda" else None
    memory = meters.worker_megabytes(lambda: results.extend(work()), bench.server.workers(), gpu_before)
    record: Record = {"memory": memory, "figure": case.figure(case.answer(results[0]))}
    read, written, operations = (
        count * amount for amount in (case.read, stored_bytes(results[0]), int(case.operations))
    )
    delete(results)
    if row.part == "first":
        with harness().Server(data={"bench": bench.folder}) as server:
            first = partial(together, [partial(run_job, server, row.device, row.process, case.inputs)], 1)
            record["seconds"] = median_seconds(first, delete, 1e-9)
    else:
        record["seconds"] = median_seconds(work, delete, bench.options.seconds)
    device = "cpu" if row.process == "inspect" else row.device  # it sends nothing to a GPU
    record["floor"], record["bound"] = meters.floor(
        bench.folder, device, read, written, operations, row.process in FITS
    )
    return record


def first_call_seconds(row: Row, folder: Path, name: str, passes: int) -> float:
    """In a new process that has imported its libraries and opened its device, and does not stop to compile."""
    harness()
    torch.ones(1, device=row.device).item()
    stage = Stage(folder, Files(folder / "peer", row.device, False), lambda *_: None)
    case = CASES[row.process](stage, row.scene, row.components)
    if case.solver:
        case.solver.passes = passes
    return median_seconds(case.peers[name], lambda _: None, 1e-9)


def time_peer(bench: Bench, row: Row, case: Case, name: str) -> Record:
    """Eight jobs run in turn or on threads, whichever is quicker; those that keep a model can only take turns."""
    work, clear, answers = case.peers[name], bench.stage(row.device).files.clear, []
    case.teach()
    memory = meters.own_megabytes(lambda: answers.append(case.figure(work())), row.device)
    clear()
    if row.part == "first":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds = pool.apply(
                first_call_seconds, (row, bench.folder, name, case.solver.passes if case.solver else 0)
            )
    else:
        count = 8 if row.part == "eight" else 1
        ways = (partial(together, [work] * count, threads) for threads in {1, 1 if "train" in row.process else count})
        seconds = min(median_seconds(way, lambda _: clear(), bench.options.seconds) for way in ways)
    return {"name": name, "seconds": seconds, "memory": memory, "figure": answers[0]}


def measure(bench: Bench, row: Row) -> Record:
    torch.compiler.reset()  # after eight shapes it would stop compiling
    case = CASES[row.process](bench.stage(row.device), row.scene, row.components)
    os.sync()
    record = {"name": row.name, "measure": case.measure, "ours": time_ours(bench, row, case)}
    found = [time_peer(bench, row, case, name) for name in case.peers if not bench.options.no_peers]
    # A registration that is wrong by pixels is no peer.
    right = [peer for peer in found if row.process != "register" or peer["figure"] < 2]
    if row.device == "cuda":
        torch.cuda.empty_cache()
    return record | {"peer": min(right, key=lambda peer: peer["seconds"], default=None)}


def cells(record: Record, tuned: Record | None) -> list[str]:
    ours, peer = record["ours"], record["peer"]
    share, ratio = ours["floor"] / ours["seconds"], peer["seconds"] / ours["seconds"] if peer else 0
    cliff = tuned["ours"]["floor"] / tuned["ours"]["seconds"] / share if tuned else 0
    sides = (ours, peer) if peer else (ours,)
    misses = ["peer"] * (bool(peer) and ratio < 2 and share < 0.8) + ["cliff"] * (cliff > 2)
    return [
        record["name"],
        f"{1000 * ours['seconds']:.1f}",
        f"{1000 * peer['seconds']:.1f} {peer['name']}" if peer else "",
        f"{ratio:.1f}" if peer else "",
        f"{share:.0%} {ours['bound']}",
        f"{cliff:.1f}" if tuned else "",
        " / ".join(f"{side['figure']:.6g}" for side in sides) + f" {record['measure']}",
        *(" / ".join(f"{side['memory'][kind]:.0f}" for side in sides) for kind in (0, 1)),
        ", ".join(misses),
    ]


def print_records(records: dict[str, Record]) -> None:
    table = []
    tuned: dict[tuple[str, str], Record | None] = {}
    for row in (row for device in ("cuda", "cpu") for row in rows(device)):
        if row.part == "shapes":
            tuned.setdefault((row.device, row.process), records.get(row.name))
        if row.name in records:
            table.append(cells(records[row.name], tuned[row.device, row.process] if row.part == "shapes" else None))
    header = ("Job", "swathd, ms", "Fastest peer, ms", "Ratio", "Of the floor", "Cost over the first shape's")
    print_table("swathd / peer", (*header, "Accuracy", "Host MB", "GPU MB", "Misses"), sorted(table, key=group))


def group(line: list[str]) -> list[str]:
    return line[0].split()[:3]


def run(options: argparse.Namespace, records: dict[str, Record]) -> int:
    """Returns how many rows failed."""
    gpu_before, failures = meters.gpu_bytes_of_others() if torch.cuda.is_available() else None, 0
    with ExitStack() as stack:
        folder = options.scenes or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "peer").mkdir(parents=True, exist_ok=True)
        server = stack.enter_context(harness().Server(data={"bench": folder}))
        bench = Bench(server, folder, options, gpu_before)
        for row in (row for device in (["cuda"] if server.has_gpu() else []) + ["cpu"] for row in rows(device)):
            if not re.search(options.only, row.name):
                continue
            try:
                records[row.name] = measure(bench, row)
            except Exception:
                failures += 1
                print(f"{row.name} failed: {traceback.format_exc(-3)}", flush=True)
                continue
            print(" | ".join(cells(records[row.name], None)[:5]), flush=True)
            if options.results:
                with options.results.open("a") as results:
                    print(json.dumps(records[row.name]), file=results)
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run the rows whose names match this regular expression")
    parser.add_argument("--results", type=Path, help="add each row to this file, as a line of JSON")
    parser.add_argument("--merge", type=Path, nargs="+", help="run nothing, and print the newest rows of these files")
    parser.add_argument("--scenes", type=Path, help="keep the scenes in this folder, for later runs")
    parser.add_argument("--seconds", type=float, default=1, help="repeat each side of a row for about so long")
    parser.add_argument("--eager", action="store_true", help="spare the peers torch.compile, for a quick look")
    parser.add_argument("--no-peers", action="store_true", help="time swathd alone")
    options = parser.parse_args()
    lines = (line for path in options.merge or () for line in path.read_text().splitlines())
    records = {record["name"]: record for record in map(json.loads, lines)}
    failures = 0 if options.merge else run(options, records)
    print_records(records)
    raise SystemExit(f"{failures} rows failed" if failures else 0)


if __name__ == "__main__":
    main()
