"""The built programs, for tests that run them without the daemon."""

import functools
import json
import os
import subprocess

import pytest
from harness import BUILD


@functools.cache
def describe(worker=BUILD / "swathd-worker"):
    return json.loads(subprocess.check_output([worker, "--describe"]))


def require_device(kind):
    if kind == "cuda" and "cuda_problem" in describe():
        give_up = pytest.fail if os.environ.get("SWATHD_REQUIRE_GPU") == "1" else pytest.skip
        give_up(f"needs a GPU: {describe()['cuda_problem']}")
