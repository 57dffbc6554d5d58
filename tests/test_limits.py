"""Input past each limit is refused, in little memory. bench/limits.py times the same refusals."""

import shutil

import pytest
from harness import Server
from oversized import CASES, forget_peaks, peak_megabytes

# A sanitizer's own memory would swamp the figures.
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its own, so that no earlier job's memory counts."""
    scratch = tmp_path_factory.mktemp("oversized")
    with Server(tmp_path_factory.mktemp("server"), {"scratch": scratch}, ["--gpus", "none"]) as running:
        yield running


@pytest.mark.parametrize("name", CASES)
def test_refused_in_under_200_megabytes(server, folder, name):
    case = CASES[name]
    send = case.prepare(server, folder)
    forget_peaks(server)
    assert case.words in send().problem(case.status)["detail"]
    assert peak_megabytes(server) < 200
    shutil.rmtree(folder.path)
