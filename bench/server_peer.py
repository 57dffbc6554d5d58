"""pygeoapi at its best: under gunicorn, with a fresh and nearly empty job store for each figure."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from common import BUILD, harness

# Python 3.12 gets the 0.23 series, and Python 3.11 the last release that runs on it.
PACKAGES = ["pygeoapi<0.24", "gunicorn"]
PATH = "/processes/hello-world/execution"
ORDER = {"inputs": {"name": "swath"}}
LAYOUTS = [["--workers=2"], ["--workers=1", "--threads=4"], ["--workers=2", "--threads=4"]]


def install(python: str) -> tuple[Path, str]:
    """Makes the virtual environment if need be. Returns its folder of programs, and pygeoapi's version."""
    programs = BUILD / "pygeoapi" / "bin"
    if not (programs / "gunicorn").exists():
        subprocess.run([python, "-m", "venv", "--clear", programs.parent], check=True)
        subprocess.run([programs / "pip", "install", "--quiet", *PACKAGES], check=True)
    question = [str(programs / "python"), "-c", "import pygeoapi; print(pygeoapi.__version__)"]
    return programs, subprocess.check_output(question, text=True).strip()


def write_settings(folder: Path, url: str) -> dict[str, str]:
    """JSON is YAML too. Returns the environment that names the files."""
    manager = {"name": "TinyDB", "connection": str(folder / "jobs.db"), "output_dir": str(folder)}
    about = {"title": "Peer", "description": "Peer", "keywords": [], "url": url}
    settings = {
        "server": {"url": url, "encoding": "utf-8", "languages": ["en-US"], "manager": manager}
        | {"limits": {"default_items": 20, "max_items": 1000}, "pretty_print": False},
        "logging": {"level": "ERROR"},
        "metadata": {"identification": about},
        "resources": {"hello-world": {"type": "process", "processor": {"name": "HelloWorld"}}},
    }
    (folder / "settings.yml").write_text(json.dumps(settings))
    (folder / "openapi.yml").write_text("{}")
    return {"PYGEOAPI_CONFIG": str(folder / "settings.yml"), "PYGEOAPI_OPENAPI": str(folder / "openapi.yml")}


@contextlib.contextmanager
def serve(programs: Path, layout: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Gives the server's address and gunicorn's process id. Requests wait until a worker has started."""
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [str(programs / "gunicorn"), *layout, "--preload", "--log-level=error"]
        command += [f"--bind=fd://{listener.fileno()}", "pygeoapi.flask_app:APP"]
        environment = {**os.environ, "HOME": folder, **write_settings(Path(folder), url)}
        process = subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()], start_new_session=True)
        try:
            yield url, process.pid
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(harness().PATIENCE)
