"""The process reference is generated, and must match the declarations."""

import subprocess
import sys

from harness import BUILD, ROOT


def generate(worker):
    return subprocess.check_output([sys.executable, ROOT / "scripts/document_processes.py", worker], encoding="utf-8")


def test_the_reference_is_current():
    assert (ROOT / "docs/processes.md").read_text("utf-8") == generate(BUILD / "swathd-worker"), (
        "run: scripts/document_processes.py build/swathd-worker > docs/processes.md"
    )


def test_the_reference_shows_ranges_defaults_and_presets():
    assert {
        "| `image` | file | required | A file. |",
        "| `bands` | name or integer; one or a list |  | Names. |",
        "| `steps` | integer, `1` to `100` | `10` | An integer. |",
        "| `rate` | number, at least `0` | `0.5` | A number. |",
        "Setting `preset` to `paper` changes these defaults: `steps` to `20`, `smooth` to `false`.",
        "| `image` | GeoTIFF or zip | A raster. |",
    } <= set(generate(BUILD / "tests/unit/rehearsal-worker").splitlines())
