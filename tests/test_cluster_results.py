"""Ranks give what one machine gives, and what the oracles give."""

import io
import socket

import numpy as np
import pytest
import reduction_oracle as oracle
from cluster_client import spread
from cluster_rigs import require
from harness import Server
from labelled_scene import QUICK, fields
from PIL import Image
from reduction_checks import assert_close, assert_matches, mixtures, save, scores_of
from register_scenes import distance, ground, similarity, view

# The last has more ranks than the three components, and ranks with next to nothing to do.
TEAMS = [
    pytest.param(1, "measured", marks=pytest.mark.slow, id="1"),
    pytest.param(2, "measured", marks=pytest.mark.slow, id="2"),
    pytest.param(3, [1, 4, 2.5], id="3"),
    pytest.param(5, [1e-6, 3, 0.01, 2, 5], marks=pytest.mark.slow, id="5"),
]


@pytest.fixture(autouse=True)
def mpi():
    require("mpirun")


def picture(result):
    return np.asarray(Image.open(io.BytesIO(result.content("preview"))).convert("RGBA"), int)


def assert_same_job(found, expected):
    assert found.outputs == expected.outputs
    assert set(found.report) - set(expected.report) == {"ranks", "balance", "balancing_seconds"}
    assert sorted(found.report["warnings"]) == sorted(expected.report["warnings"])
    assert np.abs(picture(found) - picture(expected)).mean() < 0.1


def holed(cube):
    """Whole rows and scattered pixels of no-data, so that valid pixels lie unevenly among the ranks."""
    cube[3:7] = cube[np.random.default_rng(1).random(cube.shape[:2]) < 0.05] = np.nan
    return cube


@pytest.mark.parametrize(("ranks", "balance"), TEAMS)
@pytest.mark.parametrize("method", ["pca", "kpca", "isomap"])
def test_reductions_match(server, folder, device, method, ranks, balance):
    cube = holed(mixtures(41, 37))
    inputs = {"image": save(folder, cube), "components": 3, "compress": ranks == 3}
    alone = server.run(method, inputs, device)
    shared = spread(server, method, inputs, device=device, ranks=ranks, balance=balance)
    assert_same_job(shared, alone)
    assert_matches(shared, oracle.reference(method, cube, 4), ~np.isnan(cube[..., 0].ravel()))
    assert_close(scores_of(shared), scores_of(alone))
    assert shared.report["pixels"] == alone.report["pixels"]
    assert [rank["device"] for rank in shared.report["ranks"]] == [device] * ranks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "extra"),
    [
        ("mnf", {}),
        ("kpca", {"landmarks": 700}),
        ("kpca", {"landmarks": 200, "solver": "jacobi"}),
        ("isomap", {"landmarks": 150}),
    ],
)
def test_other_fits_match_and_their_models_project(server, folder, device, method, extra):
    cube, mask = holed(mixtures(41, 37)), np.random.default_rng(2).random((41, 37)) < 0.9
    cube[20:] += 900  # which parts ISOMAP's graph
    files = {"image": save(folder, cube), "mask": save(folder, mask.astype("u1"), "mask")}
    alone = server.run(method, {**files, "components": 3, **extra}, device)
    shared = spread(server, method, {**files, "components": 3, **extra}, device=device, ranks=2, balance=[1, 2])
    assert_same_job(shared, alone)
    assert_close(scores_of(shared), scores_of(alone))
    inputs = {**files, "model": shared.href("model")}
    again = spread(server, "project", inputs, device=device, ranks=2, balance="equal" if method == "mnf" else "device")
    assert again.report["pixels"] == alone.report["pixels"]
    assert_close(scores_of(again), scores_of(alone))


@pytest.mark.parametrize(("ranks", "balance"), TEAMS)
def test_registration_matches(server, folder, device, ranks, balance):
    scene, shape = ground((150, 170, 3), 1), (110, 120)
    true = similarity(1.2, 35, shape, (80, 75))
    labels = np.random.default_rng(0).integers(1, 9, shape, np.uint8)
    inputs = {
        "reference": save(folder, scene, "reference"),
        "target": save(folder, view(scene, true, shape), "target"),
        "also": [save(folder, labels, "labels")],
        "compress": ranks == 3,
    }
    alone = server.run("register", inputs, device)
    shared = spread(server, "register", inputs, device=device, ranks=ranks, balance=balance)
    assert_same_job(shared, alone)
    assert distance(shared.report["matrix"], true, shape) < 0.05
    assert distance(shared.report["matrix"], np.vstack([alone.report["matrix"], [0, 0, 1]]), shape) < 1e-3
    assert np.isclose(shared.raster("image"), alone.raster("image"), atol=0.1, equal_nan=True).mean() > 0.9995
    assert (shared.raster("also_1") == alone.raster("also_1")).mean() > 0.999


@pytest.fixture(scope="module")
def networks(server):
    """A model of each context, and a scene for them."""
    cube, labels = fields(0, (90, 37))
    cube[40, 5:20] = np.nan
    address = {}
    for name, array in (("image", cube), ("labels", labels)):
        np.save(content := io.BytesIO(), array)
        address[name] = server.upload(f"cluster/{name}.npy", content.getvalue())
    inputs = {**address, **QUICK, "split": "random"}
    models = {
        name: server.run("cube-cnn-train", {**inputs, "context": name}, "cpu", ["model"]) for name in ("rings", "3x3")
    }
    return cube, address["image"], models


@pytest.mark.parametrize(("ranks", "balance"), TEAMS)
def test_classification_matches_to_the_bit(server, device, networks, ranks, balance):
    cube, image, models = networks
    model = models["3x3" if ranks == 2 else "rings"]
    inputs = {"image": image, "model": model.href("model"), "smoothing": ranks != 2}
    alone = server.run("cube-cnn-classify", inputs, device)
    shared = spread(server, "cube-cnn-classify", inputs, device=device, ranks=ranks, balance=balance)
    assert_same_job(shared, alone)
    assert shared.content("classes") == alone.content("classes")
    np.testing.assert_allclose(shared.raster("confidence"), alone.raster("confidence"), atol=1e-5)
    assert [row["pixels"] for row in shared.report["per_class"]] == list(np.bincount(shared.raster("classes").flat)[1:])
    assert shared.report["nodata_pixels"] == 15
    margin = 2 * (16 + 2)
    for rank in shared.report["ranks"]:
        assert rank["bytes_read"] <= (rank["share"] * len(cube) + margin + 2) * cube[0].nbytes


@pytest.mark.slow
def test_ranks_read_only_their_rows_and_report_their_work(server, folder):
    """Its output has many compressed strips, some of them shared between ranks."""
    cube = np.random.default_rng(0).integers(1, 4000, (400, 512, 8), np.uint16)
    inputs = {"image": save(folder, cube), "components": 2, "compress": True}
    result = spread(server, "pca", inputs, device="cpu", ranks=3, balance=[1, 2, 5])
    assert_close(scores_of(result), scores_of(server.run("pca", inputs, "cpu")))
    ranks = result.report["ranks"]
    assert result.report["balance"] == [1, 2, 5]
    assert [(rank["rank"], rank["share"]) for rank in ranks] == [(0, 1 / 8), (1, 2 / 8), (2, 5 / 8)]
    assert [rank["bytes_read"] for rank in ranks] == [2 * cube.nbytes * part // 8 for part in (1, 2, 5)]
    for rank in ranks:
        assert rank["host"] == socket.gethostname()
        assert min(rank["busy"], rank["waiting"], rank["bytes_sent"]) > 0


@pytest.mark.slow
def test_isomaps_distances_are_spread_over_the_ranks(server, folder):
    inputs = {"image": save(folder, mixtures(80, 75, 4)), "components": 2, "neighbors": 6, "tolerance": 1e-2}
    small, large = spread(server, "isomap", inputs, ["report"], device="cpu", ranks=2, balance=[1, 9]).report["ranks"]
    matrix = 4 * 6000**2
    assert large["peak_memory"] - small["peak_memory"] == pytest.approx(0.8 * matrix, rel=0.25)


@pytest.mark.slow
def test_the_settings_give_devices_and_threads(folder, device):
    """With a GPU, one rank has it and two have the CPU."""
    cube = mixtures(70, 70)
    first = "cuda:0" if device == "cuda" else "cpu"
    with Server(
        data={"scratch": folder.path.parent}, config=f"[cluster]\ndevices = {first} cpu cpu\nthreads = 2, 1"
    ) as own:
        inputs = {"image": save(folder, cube), "components": 3}
        mixed = spread(own, "kpca", inputs, ranks=3, balance="equal")
        assert [(rank["device"], rank["threads"]) for rank in mixed.report["ranks"]] == [
            (device, 2),
            ("cpu", 1),
            ("cpu", 2),
        ]
        assert_matches(mixed, oracle.reference("kpca", cube, 4))
        rated = spread(own, "pca", inputs, ["report"], device="cpu", ranks=2, balance="device").report["ranks"]
        cores = min(own.get("/devices")["devices"][0]["processors"], 2)
        assert rated[0]["share"] == pytest.approx(cores / (cores + 1))


@pytest.mark.slow
def test_kpca_exchanges_the_bytes_that_the_manual_gives(server, folder):
    pixels, bands = 8192, 12
    inputs = {"image": save(folder, mixtures(64, 128, bands)), "components": 3}
    report = spread(server, "kpca", inputs, ["report"], device="cpu", ranks=2, balance="equal").report
    least = (4 * bands * pixels + 2 * 4 * 32 * pixels * report["passes"]) / 2
    for rank in report["ranks"]:
        assert least < rank["bytes_sent"] < least + 0.5e6 * report["passes"]


@pytest.mark.slow
def test_what_only_the_last_rank_sees_counts_for_all(server, folder):
    """Fill lies only in its rows, and so does all of one band's data."""
    model = server.run("pca", {"image": save(folder, mixtures(), "fitted"), "components": 2}, "cpu", ["model"])
    cube = mixtures(seed=1)
    cube[:16, :, 3] = cube[:, :, 5] = np.nan
    cube[-2:] = -9999
    inputs = {"image": save(folder, cube), "model": model.href("model")}
    alone = server.run("project", inputs, "cpu")
    shared = spread(server, "project", inputs, device="cpu", ranks=2, balance="equal")
    assert_same_job(shared, alone)
    assert (shared.report["untagged_fill"], shared.report["dropped_bands"]) == (-9999, [6])
    assert_close(scores_of(shared), scores_of(alone))
    assert [rank["bytes_read"] for rank in shared.report["ranks"]] == [cube.nbytes] * 2


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "warns"), [(slice(32), True), (slice(32, 40), False)])
def test_the_range_warning_counts_pixels_and_not_ranks(server, folder, rows, warns):
    cube = mixtures(40, 25)
    model = server.run("pca", {"image": save(folder, cube, "fitted"), "components": 2}, "cpu", ["model"])
    cube[rows] *= 10
    inputs = {"image": save(folder, cube), "model": model.href("model")}
    report = spread(server, "project", inputs, ["report"], device="cpu", ranks=3, balance=[8, 1, 1]).report
    assert any("deviations" in warning for warning in report["warnings"]) == warns
