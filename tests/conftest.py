"""Fixtures that all tests share: one daemon, its devices and its data folders."""

import os
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, Location, Server
from stand_in import StandIn

TEST_DATA = Path(os.environ["SWATHD_TEST_DATA"]).resolve() if os.environ.get("SWATHD_TEST_DATA") else None


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The real daemon and worker, with /data/scratch, /data/samples and /data/sets."""
    folders = {"scratch": tmp_path_factory.mktemp("scratch"), "samples": ROOT / "samples", "sets": TEST_DATA}
    present = {name: path for name, path in folders.items() if path and path.is_dir()}
    with Server(tmp_path_factory.mktemp("server"), present) as running:
        yield running


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request, server):
    if request.param == "cuda" and not server.has_gpu():
        reason = f"needs a GPU: {server.get('/devices')['cuda_problem']}"
        if os.environ.get("SWATHD_REQUIRE_GPU") == "1":
            pytest.fail(reason)
        pytest.skip(reason)
    return request.param


@pytest.fixture(scope="session")
def data():
    """Finds a file or folder of the larger test data."""

    def find(name):
        if not TEST_DATA or not (TEST_DATA / name).exists():
            reason = f"needs {name} in the folder that SWATHD_TEST_DATA names"
            if os.environ.get("CI"):
                pytest.fail(reason)
            pytest.skip(reason)
        return Location(TEST_DATA, "/data/sets") / name

    return find


@pytest.fixture(scope="session")
def samples():
    """The repository's own samples."""
    return Location(ROOT / "samples", "/data/samples")


@pytest.fixture
def folder(server):
    """A fresh folder that the server reads."""
    scratch = Location(server.data["scratch"], "/data/scratch")
    return scratch / Path(tempfile.mkdtemp(dir=scratch.path)).name


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """The daemon with a stand-in for its worker and no GPU, shared by one module's tests."""
    with StandIn(tmp_path_factory.mktemp("service")) as running:
        yield running
