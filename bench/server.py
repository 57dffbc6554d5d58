#!/usr/bin/env python3
"""The service's own costs with 100,000 jobs stored, beside pygeoapi with next to none. It needs wrk.

The servers and the load share two cores. The stored jobs really run first, which takes a few minutes.
"""

import argparse
import contextlib
import http.client
import importlib
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import server_peer
from common import ROOT, Goal, harness, peak_megabytes, print_goals, print_table, timed

CONNECTIONS = 16
PAGE = 20
COMMITS_PER_JOB = 2  # its acceptance and its outcome
# The requests are made once, so that wrk spends little of the shared cores.
WRK_SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
  local body = arguments[1] ~= "" and arguments[1] or nil
  for i = 2, #arguments do requests[i - 1] = wrk.format(body and "POST" or "GET", arguments[i], nil, body) end
end
function request() turn = turn + 1; return requests[turn % #requests + 1] end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(99), e.status + e.connect + e.read + e.write)
end
"""


@dataclass
class Client:
    url: str
    seconds: int
    headers: dict[str, str] = field(default_factory=dict)

    def hammer(self, paths: Sequence[str], order: Any = None) -> tuple[float, float]:
        """Requests a second, and the 99th percentile in milliseconds. An order is submitted, not waited for."""
        headers = self.headers | ({"Prefer": "respond-async", "Content-Type": "application/json"} if order else {})
        with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
            print(WRK_SCRIPT, file=script, flush=True)
            command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{self.seconds}", "--timeout=30", f"-s{script.name}"]
            command += [f"-H{name}: {value}" for name, value in headers.items()]
            command += [self.url, "--", json.dumps(order) if order else "", *paths]
            count, duration, slow, errors = map(float, subprocess.check_output(command).splitlines()[-1].split())
        assert not errors, f"{errors:.0f} of {count:.0f} requests to {self.url} failed"
        return 1e6 * count / duration, slow / 1000

    def latency(self, path: str, order: Any = None, runs: int = 200) -> tuple[float, Any]:
        """Median milliseconds of one request at a time, and the last reply."""
        body = json.dumps(order).encode() if order else None
        with contextlib.closing(http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=120)) as link:

            def ask() -> bytes:
                link.request("POST" if order else "GET", path, body, self.headers)
                response = link.getresponse()
                assert response.status == 200, response.read()
                return response.read()

            seconds, reply = timed(ask, runs)
        return 1000 * seconds, json.loads(reply)


@dataclass
class Figures:
    polls: float
    poll_p99: float
    submissions: float
    tiny: float
    page: float
    megabytes: float


def sync_milliseconds(folder: Path) -> float:
    """What one commit's sync costs there: a few pages, written over a file's own blocks."""
    with tempfile.TemporaryFile(dir=folder) as file:

        def write() -> None:
            os.pwrite(file.fileno(), bytes(16384), 0)

        return 1000 * timed(lambda: os.fdatasync(file.fileno()), 200, prepare=write)[0]


@contextlib.contextmanager
def transfers(server: Any) -> Iterator[list[float]]:
    """Keeps one upload and one download of 1 GB going, and gives the seconds that each one takes."""
    large, seconds, done = server.folder / "large", list[float](), threading.Event()
    with large.open("wb") as file:
        file.truncate(10**9)
    curl = ["curl", "-sf", "-o", os.devnull, "-H", f"Authorization: Bearer {server.token}"]

    def repeat(*arguments: str) -> None:
        while not done.is_set():
            start = time.perf_counter()
            subprocess.run([*curl, *arguments], check=True)
            seconds.append(time.perf_counter() - start)

    download = server.url + server.upload("down", large)
    upload = ("-T", str(large), f"{server.url}/files/up?overwrite=true")
    threads = [threading.Thread(target=repeat, args=arguments) for arguments in ((download,), upload)]
    for thread in threads:
        thread.start()
    try:
        yield seconds
    finally:
        done.set()
        for thread in threads:
            thread.join()


def measure_swathd(jobs: int, seconds: int, with_transfers: bool) -> tuple[Figures, float]:
    """Also gives the milliseconds that a tiny job's syncs take."""
    with harness().Server(data={"samples": ROOT / "samples"}, arguments=["--gpus=none"]) as server:
        load = importlib.import_module("load")
        start = time.perf_counter()
        stored = load.run_tiny_jobs(server, jobs)
        print(f"ran {jobs} jobs, at {jobs / (time.perf_counter() - start):.0f} a second", flush=True)
        client = Client(server.url, seconds, {"Authorization": f"Bearer {server.token}"})
        polled = random.Random(1).sample(stored, min(jobs, 1000))
        polls, poll_p99 = client.hammer(polled)
        page, listed = client.latency("/jobs")
        assert len(listed["jobs"]) == PAGE
        tiny = client.latency(load.TINY_PATH, load.TINY_ORDER)[0]
        syncs = COMMITS_PER_JOB * sync_milliseconds(server.state)
        if with_transfers:
            with transfers(server) as times:
                rate, slow = client.hammer(polled)
            print(f"beside an upload and a download of 1 GB: {rate:.0f} polls a second, p99 {slow:.2f} ms;", end=" ")
            print(f"a transfer took {min(times):.1f} to {max(times):.1f} s", flush=True)
        submissions = client.hammer([load.TINY_PATH], load.TINY_ORDER)[0]
        return Figures(polls, poll_p99, submissions, tiny, page, peak_megabytes(server.process.pid)), syncs


def measure_peer(programs: Path, layout: Sequence[str], seconds: int) -> Figures:
    """Its memory is that of one idle process, though it runs several."""
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    with server_peer.serve(programs, layout) as (url, master):
        client = Client(url, seconds, headers)
        client.latency(server_peer.PATH, server_peer.ORDER, 1)
        megabytes = peak_megabytes(master)
        polls, poll_p99 = client.hammer([f"/jobs/{client.latency('/jobs', runs=1)[1]['jobs'][0]['jobID']}"])
        page = client.latency("/jobs")[0]
        tiny = client.latency(server_peer.PATH, server_peer.ORDER, PAGE)[0]
    with server_peer.serve(programs, layout) as (url, _):
        client = Client(url, 1, headers)  # it slows as its store fills
        client.latency("/jobs", runs=PAGE)
        submissions = client.hammer([server_peer.PATH], server_peer.ORDER)[0]
    return Figures(polls, poll_p99, submissions, tiny, page, megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000, help="how many to store first")
    parser.add_argument("--seconds", type=int, default=10, help="of each load")
    parser.add_argument("--python", default=sys.executable, help="for pygeoapi, whose 0.23 needs 3.12")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--no-transfers", action="store_true", help="leave out the polls beside large transfers")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    programs, version = (None, "(not run)") if options.no_peer else server_peer.install(options.python)
    ours, syncs = measure_swathd(options.jobs, options.seconds, not options.no_transfers)
    peers = [measure_peer(programs, layout, options.seconds) for layout in server_peer.LAYOUTS] if programs else []
    rows = [
        (title, f"{getattr(ours, name):.5g}", f"{best(getattr(peer, name) for peer in peers):.4g}" if peers else "")
        for title, name, best in (
            ("Status polls a second", "polls", max),
            ("Their 99th percentile, ms", "poll_p99", min),
            ("Submissions a second", "submissions", max),
            (f"A tiny job, ms (swathd's syncs take {syncs:.2f})", "tiny", min),
            ("First page of the job list, ms", "page", min),
            ("Memory, MB", "megabytes", min),
        )
    ]
    header = ("", f"swathd, {options.jobs} jobs stored", f"pygeoapi {version}, at its best")
    print_table(f"The service, on two cores with {CONNECTIONS} connections", header, rows)
    print_goals(
        [
            Goal("Status polls", ours.polls, 40_000, "/s"),
            Goal("Status polls, p99", ours.poll_p99, 2, " ms", at_most=True),
            Goal("Durable submissions", ours.submissions, 2000, "/s"),
            Goal("A tiny job, beyond its syncs", ours.tiny - syncs, 4, " ms", at_most=True),
            Goal("First page of the job list", ours.page, 0.8, " ms", at_most=True),
            Goal("The daemon's peak memory", ours.megabytes, 30, " MB", at_most=True),
        ]
    )


if __name__ == "__main__":
    main()
