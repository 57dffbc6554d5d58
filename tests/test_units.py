"""Runs the C unit tests: a program for each tests/unit/test_*.c."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD
from programs import require_device

SOURCES = sorted((Path(__file__).parent / "unit").glob("test_*.c"))
COMPARES = r"(assert_backends_agree|trial_compare)\("
SLOW = {"test_registration": pytest.mark.slow}
CASES = [pytest.param(source.stem, "cpu", marks=SLOW.get(source.stem, ())) for source in SOURCES] + [
    (source.stem, "cuda") for source in SOURCES if re.search(COMPARES, source.read_text())
]


@pytest.mark.parametrize(("program", "kind"), CASES)
def test_unit_program(program, kind):
    require_device(kind)
    environment = os.environ | {"SWATHD_TEST_DEVICE": kind, "OPENBLAS_NUM_THREADS": "1", "GOMP_SPINCOUNT": "0"}
    result = subprocess.run(
        [BUILD / "tests/unit" / program], env=environment, capture_output=True, text=True, timeout=600, check=False
    )
    output = result.stdout + result.stderr
    assert result.returncode == 0, output
    if "[  SKIPPED ]" in output:
        pytest.skip(f"this machine lacks what a case of {program} needs")
