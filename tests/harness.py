"""Starts the real daemon and talks to it over HTTP. Benchmarks use it too, so it needs no pytest."""

from __future__ import annotations

import contextlib
import copy
import http.client
import io
import json
import os
import re
import select
import shutil
import signal
import ssl
import subprocess
import tempfile
import time
import urllib.parse
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SWATHD_BUILD", ROOT / "build")).resolve()
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")
PATIENCE = 60.0

T = TypeVar("T")
Json = Any


def wait_until(condition: Callable[[], T], what: str, seconds: float = PATIENCE) -> T:
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value


@dataclass(frozen=True)
class Location:
    """A file or folder, by its path here and by its address on the server."""

    path: Path
    address: str

    def __truediv__(self, name: str) -> Location:
        return Location(self.path / name, f"{self.address}/{urllib.parse.quote(name)}")


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message
    content: bytes

    def json(self) -> Json:
        return json.loads(self.content)

    def expect(self, status: int) -> Reply:
        assert self.status == status, f"status {self.status}, not {status}: {self.content[:2000]!r}"
        return self

    def problem(self, status: int | None = None) -> Json:
        """The problem document, which has that status, or else any 4xx. Its "field" may be None."""
        expected = self.status == status if status else 400 <= self.status < 500
        assert expected, f"status {self.status}, not {status or '4xx'}: {self.content[:2000]!r}"
        assert self.headers["Content-Type"] == "application/problem+json"
        problem = {"field": None, **self.json()}
        assert problem["status"] == self.status
        assert problem["type"]
        assert problem["detail"]
        return problem


@dataclass(frozen=True)
class Result:
    """A successful job."""

    server: Server
    job: str
    document: Json

    @property
    def outputs(self) -> list[str]:
        return list(self.document)

    @property
    def report(self) -> Json:
        if "report" in self.document:
            return self.document["report"]["value"]
        return self.server.get(f"/jobs/{self.job}/results/report")

    @property
    def log(self) -> str:
        return self.server.log_of(self.job)

    def href(self, name: str) -> str:
        return str(self.document[name]["href"])

    def content(self, name: str) -> bytes:
        return self.server.request("GET", self.href(name)).expect(200).content

    def raster(self, name: str) -> Any:
        import tifffile

        return tifffile.imread(io.BytesIO(self.content(name)))


class Server:
    """A daemon on a free port, as a context manager. Leaving it fails on an unclean exit or a sanitizer's report.

    `data` maps names to --data folders, and `config` is the text of a settings file.
    Without `folder`, the state lies in a temporary one.
    """

    def __init__(
        self,
        folder: Path | None = None,
        data: Mapping[str, Path] | None = None,
        arguments: Sequence[str] = (),
        program: Path = BUILD / "swathd",
        environment: Mapping[str, str] | None = None,
        config: str | None = None,
    ) -> None:
        self.temporary = folder is None
        self.folder = folder or Path(tempfile.mkdtemp(prefix="swathd-test-"))
        self.state = self.folder / "state"
        self.log_path = self.folder / "daemon.log"
        self.data = dict(data or {})
        self.command = [str(program), "--state", str(self.state), "--listen", "127.0.0.1:0", *arguments]
        self.command += [f"--data={name}={path}" for name, path in self.data.items()]
        if config is not None:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / "swathd.conf").write_text(config, "utf-8")
            self.command.append(f"--config={self.folder}/swathd.conf")
        self.environment = {**os.environ, **(environment or {})}
        self.url = self.token = ""
        self.tls: ssl.SSLContext | None = None  # what trusts its certificate, if it has one
        self.process: subprocess.Popen[str]

    def __enter__(self) -> Server:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stop()
        finally:
            if self.temporary:
                shutil.rmtree(self.folder)

    def start(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=subprocess.PIPE, stderr=log, env=self.environment, text=True
            )
        assert self.process.stdout
        with self.process.stdout as output:
            line = output.readline() if select.select([output], [], [], PATIENCE)[0] else ""
        if not line.startswith("listening on "):
            self.kill()
            raise AssertionError(f"the daemon did not start:\n{self.log()}")
        self.url = line.split()[-1]
        self.token = (self.state / "admin.token").read_text().strip()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.kill()
        log = self.log()
        assert not SANITIZER_REPORT.search(log), f"a sanitizer reported:\n{log[-20000:]}"
        assert status == 0, f"the daemon's exit status is {status}:\n{log[-20000:]}"

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def log(self) -> str:
        """What the daemon and its workers have written to standard error."""
        return self.log_path.read_text(errors="replace")

    def workers(self) -> list[int]:
        """The process ids of the daemon's children."""
        found = []
        for status in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if int(status.read_bytes().rpartition(b")")[2].split()[1]) == self.process.pid:
                    found.append(int(status.parent.name))
        return found

    def has_gpu(self) -> bool:
        return any(device["kind"] == "cuda" for device in self.get("/devices")["devices"])

    def add_user(self, name: str) -> Self:
        """The same server, as a new user sees it."""
        user = copy.copy(self)
        user.token = self.request("POST", "/users", json={"name": name}).expect(201).json()["token"]
        return user

    def connect(self) -> http.client.HTTPConnection:
        address = self.url.partition("://")[2]
        if self.tls:
            return http.client.HTTPSConnection(address, timeout=600, blocksize=1 << 20, context=self.tls)
        return http.client.HTTPConnection(address, timeout=600, blocksize=1 << 20)

    def request(
        self,
        method: str,
        path: str,
        body: bytes | BinaryIO | Iterable[bytes] | None = None,
        *,
        json: Json = None,
        headers: Mapping[str, str | None] | None = None,
    ) -> Reply:
        """`path`, or one of the server's URLs, is sent as it is. A header set to None is left out."""
        fields: dict[str, str | None] = {"Authorization": f"Bearer {self.token}"}
        if json is not None:
            body = encode(json)
            fields["Content-Type"] = "application/json"
        sent = {name: value for name, value in {**fields, **(headers or {})}.items() if value is not None}
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path.removeprefix(self.url), body, sent)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path: str) -> Json:
        return self.request("GET", path).expect(200).json()

    def upload(self, name: str, content: bytes | Path) -> str:
        """Stores the file, in place of any other of that name, and returns its address."""
        address = f"/files/{urllib.parse.quote(name)}"
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as body:
            reply = self.request("PUT", f"{address}?overwrite=true", body, headers={"Content-Length": str(size)})
        assert reply.status in (200, 201), reply.content
        return address

    def execute(
        self,
        process: str,
        inputs: Json,
        device: str | None = None,
        outputs: Iterable[str] | None = None,
        *,
        wait: bool = True,
    ) -> Reply:
        """In `inputs`, a Location stands for its address."""
        order = {"inputs": inputs, "response": "document"}
        if device:
            order["run"] = {"device": device}
        if outputs is not None:
            order["outputs"] = {name: {} for name in outputs}
        headers = {"Prefer": None if wait else "respond-async"}
        return self.request("POST", f"/processes/{process}/execution", json=order, headers=headers)

    def run(
        self, process: str, inputs: Json, device: str | None = None, outputs: Iterable[str] | None = None
    ) -> Result:
        reply = self.execute(process, inputs, device, outputs).expect(200)
        return Result(self, monitored_job(reply), reply.json())

    def refuse(self, process: str, inputs: Json, device: str | None = None) -> Json:
        """The 4xx problem document of a request that must fail, at submission or while it runs."""
        problem = self.execute(process, inputs, device).problem()
        for path in (self.state, *self.data.values()):
            assert f"{path.resolve()}/" not in problem["detail"], f"a path of the server shows: {problem}"
        return problem

    def submit(
        self, process: str, inputs: Json, device: str | None = None, outputs: Iterable[str] | None = None
    ) -> str:
        """Queues a job and returns its id."""
        return str(self.execute(process, inputs, device, outputs, wait=False).expect(201).json()["jobID"])

    def wait(self, job: str, statuses: Sequence[str] = ("successful", "failed", "dismissed")) -> Json:
        """The job's status document, once it has one of those statuses."""

        def reached() -> Json:
            status = self.get(f"/jobs/{job}")
            return status if status["status"] in statuses else None

        return wait_until(reached, f"job {job} to be {' or '.join(statuses)}")

    def result(self, job: str) -> Result:
        self.wait(job)
        return Result(self, job, self.get(f"/jobs/{job}/results"))

    def log_of(self, job: str) -> str:
        return self.request("GET", f"/jobs/{job}/log").expect(200).content.decode()


def encode(document: Json) -> bytes:
    def plain(value: Any) -> Json:
        return value.address if isinstance(value, Location) else value.tolist()

    return json.dumps(document, default=plain).encode()


def monitored_job(reply: Reply) -> str:
    """The id of the job that a waiting execution made."""
    match = re.search(r"/jobs/([^/>]+)>; rel=monitor", ", ".join(reply.headers.get_all("Link", [])))
    assert match, "the reply links no job"
    return match[1]
