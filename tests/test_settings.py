"""The settings file, and what the table of settings prints."""

import configparser
import re
import subprocess

import pytest
from harness import BUILD, ROOT
from stand_in import StandIn


def swathd(*arguments):
    return subprocess.run([BUILD / "swathd", *arguments], capture_output=True, text=True, timeout=60, check=False)


def read(tmp_path, text):
    """--version reads the settings, and starts nothing."""
    (tmp_path / "swathd.conf").write_text(text)
    return swathd(f"--config={tmp_path}/swathd.conf", "--version")


def test_file_as_an_editor_saves_it_and_options_override_it(tmp_path):
    for name in ("my scenes", "old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "which").write_text(name)
    config = """\ufeff[server]
        slots = 7   # a remark
        gpus: none
        listen = 127.0.0.1:1
        store = large
        [data scenes]
        path = my scenes
        [data moved]
        path = old""".replace("\n", "\r\n")
    with StandIn(tmp_path, f"--data=moved={tmp_path}/new", gpus=1, config=config) as service:
        assert [(device["id"], device["slots"]) for device in service.get("/devices")["devices"]] == [("cpu", 7)]
        assert not service.url.endswith(":1")
        assert (tmp_path / "large/store.format").exists()
        assert service.request("GET", "/data/scenes/which").content == b"my scenes"
        assert service.request("GET", "/data/moved/which").content == b"new"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[server]\n\nslot = 2", 'line 3: [server] has no setting "slot"'),
        ("slots = 2", "line 1: slots belongs under [server]"),
        ("[server]\ndisk = 2G", "line 2: disk belongs under [quota]"),
        ("[server]\nslots\nslot = 1", "line 2: Write [section] or key = value"),
        ("[server]\nslots = 1\nslots = 2", "line 3: [server] slots is given twice"),
        ("[server]\nslots = 1.5", "line 2: [server] slots must be a whole number from 1 to 64"),
        ("[server]\nslots = none", "from 1 to 64"),
        ("[server]\nidle = 3 weeks", "must be a time"),
        ("[server]\nidle = 99999d", "must be a time"),
        ("[server]\nstore =", "has no value"),
        ("[server]\ntls_key = key.pem", "both tls_certificate and tls_key"),
        ("[quota]\ndisk = -1G", "must be a size"),
        ("[quota]\ndisk = 9999999T", "must be a size"),
        ("[data a/b]\npath = .", "letters, digits"),
        (f"[data {'n' * 60}]\npath = .", "at most 48 characters"),
        ("[data a]\npath = absent", "cannot read the folder"),
        ("[data a]\nusers = ana", "[data a] needs a path"),
        ("[data a]\npath = .\nusers = ,", "line 3: [data a] users names nobody"),
        pytest.param(f"[server]\nstore = {'x' * 9000}", "line 2: A line is text of less than", id="long"),
    ],
)
def test_wrong_file(tmp_path, text, message):
    outcome = read(tmp_path, text)
    assert (outcome.returncode, outcome.stdout) == (2, "")
    assert message in outcome.stderr


@pytest.mark.parametrize("name", ["absent", "."])
def test_unreadable_file(tmp_path, name):
    assert "Cannot read the settings file" in swathd(f"--config={tmp_path / name}").stderr


def test_printed_file_is_valid_and_names_what_the_docs_name(tmp_path):
    printed = swathd("--print-config").stdout
    assert read(tmp_path, printed).returncode == 0
    defaults = re.sub(r"(?m)^;(\w+ = [a-z0-9])", r"\1", printed)
    assert "\nidle = 10m\n" in defaults
    assert read(tmp_path, defaults).returncode == 0
    parsed = configparser.ConfigParser()
    parsed.read_string(re.sub("(?m)^;", "", printed))
    documented = re.findall(r"(?m)^\| `([a-z_]+)` \|", (ROOT / "docs/settings.md").read_text())
    assert [key for section in parsed.sections() for key in parsed[section]] == documented


def test_the_reference_is_current():
    reference = swathd("--print-reference").stdout
    assert "| `idle` | `TIME` | `10m` |" in reference
    assert (ROOT / "docs/settings.md").read_text().endswith(reference), "run scripts/document_settings"
