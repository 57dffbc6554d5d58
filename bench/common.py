"""Timing, tables and the daemon, as every benchmark uses them."""

import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SWATHD_BUILD", ROOT / "build")).resolve()

T = TypeVar("T")


def harness() -> Any:
    """The tests' harness module, whose Server starts the real daemon."""
    sys.path.insert(0, str(ROOT / "tests"))
    return importlib.import_module("harness")


def skip(what: str, why: str) -> None:
    print(f"skipped {what}: {why}", flush=True)


def peer(name: str) -> Any:
    """A peer's module, or None, saying so, where it is not installed."""
    try:
        return importlib.import_module(name)
    except ImportError:
        skip(name, "not installed")
        return None


def timed(
    work: Callable[[], T], runs: int = 5, warm: int = 1, prepare: Callable[[], None] = lambda: None
) -> tuple[float, T]:
    """Median seconds of `work`, and its last result. It must wait for the GPU itself. `prepare` is not timed."""
    seconds = []
    for _ in range(warm + runs):
        prepare()
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[warm:]), result


def program(name: str, *arguments: object) -> Any:
    """Runs one of the C benchmarks, and returns the JSON that it prints."""
    command = [str(BUILD / "bench" / name), *map(str, arguments)]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "GOMP_SPINCOUNT": "10000"}  # as a worker's
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout)


def peak_megabytes(pid: int) -> float:
    """The most resident memory that a running process has had."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints a Markdown table with aligned columns."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for row in cells:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
    sys.stdout.flush()


@dataclass(frozen=True)
class Goal:
    """A figure that should be at least its target, or with `at_most`, no more than it."""

    name: str
    measured: float
    target: float
    unit: str = ""
    at_most: bool = False

    @property
    def met(self) -> bool:
        return self.measured <= self.target if self.at_most else self.measured >= self.target


def print_goals(goals: Sequence[Goal]) -> None:
    rows = [
        (
            goal.name,
            f"{goal.measured:.4g}{goal.unit}",
            f"{'at most' if goal.at_most else 'at least'} {goal.target:g}{goal.unit}",
            "met" if goal.met else "MISSED",
        )
        for goal in goals
    ]
    print_table("Goals", ("Goal", "Measured", "Target", ""), rows)
