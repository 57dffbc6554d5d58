"""The curl examples and the tutorial's commands, run as a user would run them."""

import csv
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import safetensors.numpy
import tifffile
from harness import ROOT, Server
from programs import describe

pytestmark = pytest.mark.slow
EXAMPLES = ROOT / "clients/curl-examples"


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    """The examples use fixed names, so they stay off the shared server."""
    with Server(tmp_path_factory.mktemp("examples")) as running:
        yield running


@pytest.fixture
def shell(own_server, tmp_path):
    environment = os.environ | {"SWATHD_URL": own_server.url, "SWATHD_TOKEN": own_server.token, "no_proxy": "*"}

    def run(*command, status=0):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else done.stdout

    return run


@pytest.fixture
def example(shell):
    return lambda name, *arguments, **options: shell(EXAMPLES / f"{name}.sh", *arguments, **options)


def figures(output):
    return json.JSONDecoder().raw_decode(output)[0]


def is_png(path):
    return path.read_bytes().startswith(b"\x89PNG")


def test_every_process_has_an_example_and_every_example_is_listed_and_run():
    names = {path.stem for path in EXAMPLES.glob("*.sh")}
    assert {process["id"] for process in describe()["processes"]} <= names
    assert names == set(re.findall(r"\(([\w-]+)\.sh\)", (EXAMPLES / "README.md").read_text()))
    assert names - set(re.findall(r'"([\w-]+)"', (ROOT / __file__).read_text())) <= {"common"}


def test_inspect(example, tmp_path):
    assert figures(example("inspect")) == {"width": 145, "height": 145, "bands": 200}
    assert is_png(tmp_path / "inspect.png")


def test_calibrate(example, tmp_path):
    assert figures(example("calibrate"))["date"] == "2001-07-30"
    assert 0.03 < np.nanmean(tifffile.imread(tmp_path / "reflectance.tif")) < 0.3
    assert 285 < np.nanmean(tifffile.imread(tmp_path / "kelvin.tif")) < 315


@pytest.mark.parametrize(
    ("name", "side"), [("pca", 145), ("mnf", 145), ("kpca", 145), ("isomap", 96), ("cluster", 145)]
)
def test_reductions(example, tmp_path, name, side):
    report = figures(example(name))
    image = tifffile.imread(tmp_path / f"{name}.tif")
    assert image.size == side * side * len(report["eigenvalues"])
    assert np.isfinite(image).all()
    assert name != "cluster" or len(report["ranks"]) == 2


def test_project(example, tmp_path):
    example("project")
    assert np.isfinite(tifffile.imread(tmp_path / "projected.tif")).sum() == 145 * 145 * 5


@pytest.mark.parametrize(
    ("train", "classify"), [("cube-cnn-train", "cube-cnn-classify"), ("svm-train", "svm-classify")]
)
def test_classifiers(example, tmp_path, train, classify):
    assert figures(example(train))["overall_accuracy"] > 0.75
    example(classify)
    trained, applied = (tifffile.imread(next(tmp_path.glob(f"*-{name}.tif"))) for name in ("map", "classes"))
    assert (trained == applied).mean() > 0.999


def test_sar(example):
    assert figures(example("sar-train"))["overall_accuracy"] == 1
    rows = list(csv.DictReader(example("sar-recognize").splitlines()))
    assert [row["nearest"] for row in rows] == ["bar"] * 3 + ["block"] * 3 + ["post"] * 3


def test_register(example):
    found = figures(example("register"))
    assert (found["scale"], found["angle"]) == pytest.approx((0.8, 25), rel=0.005)


def test_upload(example, own_server):
    output = example("upload")
    assert all(f"{path.stat().st_size}\t{path.name}" in output for path in (ROOT / "samples/landsat7").iterdir())
    assert "SUN_ELEVATION = 53." in output
    own_server.request("GET", "/files/examples/scene").problem(404)


@pytest.mark.parametrize(("name", "end"), [("poll", f"[{'#' * 25}] 100% successful"), ("events", "successful 100%")])
def test_following_a_job(example, tmp_path, name, end):
    assert end in example(name)
    assert is_png(tmp_path / f"{name}.png")


def test_pipeline(example, tmp_path):
    assert figures(example("pipeline"))["overall_accuracy"] > 0.75
    assert tifffile.imread(tmp_path / "pipeline-map.tif").shape == (145, 145)


def test_cancel(example, own_server):
    assert example("cancel").splitlines() == ["The last job is dismissed", "Jobs still live: 0"]
    assert {job["status"] for job in own_server.get("/jobs?label=too-long")["jobs"]} == {"dismissed"}


def test_a_folder_resumes_without_computing_twice_and_goes_past_a_bad_file(example, own_server, tmp_path):
    scenes = tmp_path / "flight 7"
    scenes.mkdir()
    for band, name in ((1, "a [1].tif"), (2, 'b "é" $(x).TIF')):
        shutil.copy(next((ROOT / "samples/landsat7").glob(f"*_B{band}.TIF")), scenes / name)
    assert example("folder", scenes).count("Saved") == 2

    (tmp_path / "previews/a [1].tif.png").unlink()
    (scenes / "0.tif").write_text("no picture")
    assert "Failed: previews/0.tif.png" in example("folder", scenes, status=1)
    assert [is_png(path) for path in (tmp_path / "previews").iterdir()] == [True, True]
    assert len(own_server.get("/jobs?label=previews")["jobs"]) == 3


def test_a_refusal_shows_its_reason(example, tmp_path):
    (tmp_path / "svm.safetensors").write_text("no model")
    assert '"field":"model"' in example("svm-classify", status=1).replace(" ", "")


def test_the_tutorial(shell, own_server, tmp_path):
    start, *steps = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text())
    assert start.split() == ["scripts/build", "build/swathd"]
    script = "".join(steps).replace("http://127.0.0.1:8642", own_server.url)
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    (tmp_path / ".local/state").mkdir(parents=True)
    (tmp_path / ".local/state/swathd").symlink_to(own_server.state)
    shell("env", f"HOME={tmp_path}", "bash", "-eu", "-o", "pipefail", "-c", script)

    folder = tmp_path / "swathd-tutorial"
    svm, cnn, blocks = (json.loads((folder / f"{name}.json").read_text()) for name in ("svm", "cnn", "blocks"))
    assert svm["report"]["value"]["overall_accuracy"] == pytest.approx(0.8, abs=0.03)
    assert 0.94 < cnn["overall_accuracy"] < cnn["nearest_label_accuracy"]
    assert blocks["overall_accuracy"] == pytest.approx(0.73, abs=0.02)
    assert all(is_png(folder / f"{name}.png") for name in ("scene", "svm", "cnn"))
    labels = tifffile.imread(ROOT / "samples/indian_pines/labels.tif")
    assert (tifffile.imread(folder / "map.tif") == labels)[labels > 0].mean() > 0.94
    assert "conv.weight" in safetensors.numpy.load_file(folder / "model.safetensors")
