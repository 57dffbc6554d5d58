"""Jobs with ranks, and their processes. Benchmarks use it too, so it needs no pytest."""

import contextlib
from pathlib import Path

from harness import Result, monitored_job


def order(server, process, inputs, outputs=None, wait=True, **run):
    """The reply to a request whose "run" holds the keywords."""
    body = {"inputs": inputs, "response": "document", "run": run, "outputs": {name: {} for name in outputs or ()}}
    headers = {"Prefer": None if wait else "respond-async"}
    return server.request("POST", f"/processes/{process}/execution", json=body, headers=headers)


def spread(server, process, inputs, outputs=None, **run):
    reply = order(server, process, inputs, outputs, **run).expect(200)
    return Result(server, monitored_job(reply), reply.json())


def start(server, process, inputs, **run):
    return order(server, process, inputs, wait=False, **run).expect(201).json()["jobID"]


def launched(server):
    """{process id: rank} of all that runs one of the server's jobs; the launchers' rank is None."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (folder / "cmdline").read_bytes().split(b"\0")
            if b"--rank" in words and any(word.startswith(bytes(server.state.resolve())) for word in words):
                variables = dict(entry.partition(b"=")[::2] for entry in (folder / "environ").read_bytes().split(b"\0"))
                found[int(folder.name)] = int(variables[b"PMIX_RANK"]) if b"PMIX_RANK" in variables else None
    return found


def process_of(server, rank):
    return next(process for process, number in launched(server).items() if number == rank)
