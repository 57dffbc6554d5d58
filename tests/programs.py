"""The built programs, for tests that run them without the daemon."""

import functools
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SWATHD_BUILD", ROOT / "build")).resolve()


@functools.cache
def describe(worker=BUILD / "swathd-worker"):
    return json.loads(subprocess.check_output([worker, "--describe"]))


def require_device(kind):
    if kind == "cuda" and "cuda_problem" in describe():
        pytest.skip(f"needs a GPU: {describe()['cuda_problem']}")
