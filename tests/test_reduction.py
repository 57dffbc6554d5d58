"""The behaviour of pca, mnf, kpca, isomap and project, on small made-up scenes."""

import functools
import hashlib
import json

import numpy as np
import pytest
import reduction_oracle as oracle
import safetensors
import safetensors.numpy
import scipy.sparse.csgraph
import tifffile
from harness import Server, wait_until
from raster_forms import save_tiff
from reduction_checks import METHODS, assert_close, assert_matches, mixtures, save, scores_of
from sklearn.neighbors import kneighbors_graph


def rows_of(cube):
    return cube.reshape(-1, cube.shape[2]).astype(float)


def with_signs_of(scores, expected):
    return expected * np.sign((scores * expected).sum(0))


@pytest.mark.parametrize("method", METHODS)
def test_fit_and_project_another_scene(server, device, folder, method):
    cube, other = mixtures(), mixtures(9, 31, seed=1)
    other[2, 3, 4] = np.nan
    expected = oracle.reference(method, cube, 4)
    result = server.run(method, {"image": save(folder, cube), "components": 4}, device)
    assert_matches(result, expected)
    assert result.content("preview").startswith(b"\x89PNG")
    assert result.report["warnings"] == []

    projected = server.run("project", {"image": save(folder, other, "other"), "model": result.href("model")}, device)
    wanted = expected[2](np.nan_to_num(rows_of(other))) * np.sign((scores_of(result) * expected[1]).sum(0))
    wanted[2 * 31 + 3] = np.nan
    assert_close(scores_of(projected), wanted)
    assert projected.report["nodata_pixels"] == 1

    again = server.run(method, {"image": folder / "scene.npy", "components": 4}, device)
    assert again.content("image") == result.content("image")


@pytest.mark.parametrize("method", METHODS)
def test_signs_are_fixed(server, device, folder, method):
    result = server.run(method, {"image": save(folder, mixtures()), "components": 8}, device)
    tensors = safetensors.numpy.load(result.content("model"))
    vectors = tensors["weights" if method in ("pca", "mnf") else "vectors"]
    assert (vectors.max(0) > -vectors.min(0)).all()


@pytest.mark.parametrize("method", METHODS)
def test_no_data_masks_and_useless_bands_do_no_harm(server, device, folder, method):
    cube = mixtures()
    mask = np.ones(cube.shape[:2], np.float32)
    mask[:4, :9], mask[10, 10] = 0, np.nan
    cube[20, 5:9, 3], cube[21, 0, 0] = np.nan, np.inf
    valid = (mask == 1) & np.isfinite(cube).all(2)
    expected = oracle.reference(method, np.where(valid[..., None], cube, np.nan), 4)
    cube[mask != 1] = 1e9
    spoiled = np.insert(cube, [2, 7], [np.nan, 0.1], axis=2)
    spoiled[0, 20, 2] = 5  # a stray value does not bring a band to life
    result = server.run(
        method, {"image": save(folder, spoiled), "mask": save(folder, mask, "mask"), "components": 4}, device
    )
    assert_matches(result, expected, valid.ravel())
    assert np.isnan(scores_of(result)[~valid.ravel()]).all()
    assert (result.report["dropped_bands"], result.report["constant_bands"]) == ([3], [9])


@pytest.mark.parametrize("method", ["pca", "mnf"])
def test_a_scene_of_several_strips_far_from_zero(server, device, folder, method):
    cube = mixtures(1100, 1000, 8).astype(float) + 1e6
    cube[500:800, 17] = np.nan
    result = server.run(method, {"image": save(folder, cube), "components": 3}, device)
    assert_matches(result, oracle.reference(method, cube, 3), ~np.isnan(cube[..., 0]).ravel())


def test_share_of_variance_and_standardizing(server, device, folder):
    cube = mixtures()
    for share in (0.5, 0.99, 0.9999):
        result = server.run("pca", {"image": save(folder, cube), "components": share, "standardize": True}, device)
        expected = oracle.pca(oracle.standardised(rows_of(cube)), share)
        assert result.report["components"] == len(expected[0])
        assert_matches(result, expected)
        ratios = result.report["explained_variance_ratio"]
        assert sum(ratios[:-1]) < share <= sum(ratios)


@pytest.mark.parametrize("solver", ["lanczos", "jacobi"])
@pytest.mark.parametrize(
    ("inputs", "settings"),
    [
        ({"gamma": 0.3}, {"gamma": 0.3}),
        ({"gamma": 1e-6, "standardize": False}, {"gamma": 1e-6}),
        ({"kernel": "polynomial"}, {"kernel": "poly"}),
        (
            {"kernel": "poly", "degree": 2, "coef0": 4, "gamma": 1e-7, "standardize": False},
            {"kernel": "poly", "degree": 2, "coef0": 4, "gamma": 1e-7},
        ),
        ({"kernel": "linear"}, {"kernel": "linear"}),
    ],
)
def test_kernels_and_solvers(server, device, folder, solver, inputs, settings):
    cube = mixtures()
    pixels = oracle.standardised(rows_of(cube)) if inputs.get("standardize", True) else rows_of(cube)
    image = save(folder, cube)
    result = server.run("kpca", inputs | {"image": image, "components": 3, "solver": solver}, device)
    assert_matches(result, oracle.kpca(pixels, 3, **settings))
    assert max(result.report["residuals"]) <= 1e-5
    projected = server.run("project", {"image": image, "model": result.href("model")}, device)
    assert_close(scores_of(projected), scores_of(result))
    if solver == "jacobi":
        assert result.report["solver"] == ("jacobi" if device == "cuda" else "lapack")
        assert bool(result.report["warnings"]) == (device == "cpu")


def test_kpca_is_the_same_however_much_of_its_matrix_the_server_can_keep(server, folder):
    """The matrix takes 48 MB, so these servers keep all of it, half and none."""
    inputs = {"image": save(folder, mixtures(60, 75, 30)), "components": 3}
    expected = server.run("kpca", inputs, "cpu").content("image")
    for memory in ("200M", "40M"):
        with Server(data={"scratch": folder.path.parent}, arguments=[f"--memory={memory}"]) as small:
            assert small.run("kpca", inputs, "cpu").content("image") == expected


@pytest.mark.parametrize("planar", [False, True])
def test_a_compressed_scene_gives_the_same_whether_or_not_it_stays_decoded(server, device, folder, planar):
    """It has two strips, and the smaller server cannot spare its 36 MB."""
    cube = np.resize(mixtures(61, 300, 30), (1000, 300, 30)).astype("f4")
    save_tiff((folder / "packed.tif").path, cube, planar, compression="zlib", compressionargs={"level": 1})
    inputs = {"image": folder / "packed.tif", "components": 3}
    found = server.run("pca", inputs, device)
    assert_close(
        found.raster("image"), server.run("pca", inputs | {"image": save(folder, cube)}, device).raster("image")
    )
    with Server(data={"scratch": folder.path.parent}, arguments=["--memory=500M"]) as small:
        assert small.run("pca", inputs, device).content("image") == found.content("image")


def test_rare_fill_is_reported_alike_whether_or_not_the_scene_is_kept(server, device, folder):
    """Each strip's first pixel is looked at, and these two begin strips of the second pass only."""
    cube = np.random.default_rng(0).integers(100, 104, (1500, 1024, 4), "u2")
    cube[[512, 1024], 0] = 0
    reports = []
    for name, compression in (("plain.tif", None), ("packed.tif", "zlib")):
        save_tiff((folder / name).path, cube, False, compression=compression, rowsperstrip=4)
        reports.append(server.run("pca", {"image": folder / name, "components": 4}, device).report)
    assert reports[0]["warnings"] == reports[1]["warnings"]
    assert reports[0]["nodata_pixels"] == reports[1]["nodata_pixels"] == 2


def test_nystrom_extends_the_components_of_its_landmarks(server, device, folder):
    cube = mixtures()
    result = server.run("kpca", {"image": save(folder, cube), "components": 3, "landmarks": 150}, device)
    assert (result.report["exact"], result.report["landmarks"]) == (False, 150)
    landmarks = safetensors.numpy.load(result.content("model"))["points"].astype(float)
    pixels = oracle.standardised(rows_of(cube))
    chosen = np.abs(pixels[:, None] - landmarks).max(2).argmin(0)
    assert np.array_equal(chosen // 4, np.arange(150))
    values, _, project = oracle.kpca(pixels[chosen], 3)
    np.testing.assert_allclose(result.report["eigenvalues"], 4 * values, rtol=1e-4)
    assert_close(scores_of(result), with_signs_of(scores_of(result), project(pixels)))


def test_landmark_isomap_triangulates_over_the_whole_graph(server, device, folder):
    cube = mixtures()
    result = server.run("isomap", {"image": save(folder, cube), "components": 3, "landmarks": 100}, device)
    assert (result.report["exact"], result.report["graph_pixels"]) == (False, 600)
    model = safetensors.numpy.load(result.content("model"))
    pixels = oracle.standardised(rows_of(cube))
    chosen = np.abs(pixels[:, None] - model["points"][model["landmarks"]]).max(2).argmin(0)
    graph = kneighbors_graph(pixels, 15, mode="distance")
    squares = scipy.sparse.csgraph.dijkstra(graph, directed=False, indices=chosen).T ** 2
    centring = np.eye(100) - 1 / 100
    values, vectors = (part[..., ::-1][..., :3] for part in np.linalg.eigh(-centring @ squares[chosen] @ centring / 2))
    expected = (squares[chosen].mean(0) - squares) @ vectors / np.sqrt(values) / 2
    np.testing.assert_allclose(result.report["eigenvalues"], 6 * values, rtol=1e-4)
    assert_close(scores_of(result), with_signs_of(scores_of(result), expected))


@pytest.mark.parametrize("method", ["kpca", "isomap"])
def test_enough_landmarks_are_exact(server, device, folder, method):
    result = server.run(method, {"image": save(folder, mixtures()), "components": 2, "landmarks": 5000}, device)
    assert (result.report["exact"], result.report["landmarks"]) == (True, None)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "rows"), [("kpca", 251), ("isomap", 126)])
def test_past_the_limit_it_uses_landmarks_and_says_so(server, folder, method, rows):
    sheet = np.random.default_rng(0).uniform(0, 1, (rows, 200, 2)) * [3, 1]
    inputs = {"image": save(folder, sheet), "components": 1, "standardize": False}
    result = server.run(method, inputs, "cpu")
    assert result.report["exact"] is False
    assert "approximate" in result.report["warnings"][0]
    assert abs(np.corrcoef(scores_of(result)[:, 0], sheet[..., 0].ravel())[0, 1]) > 0.95


def test_a_disconnected_graph_is_joined(server, device, folder):
    cube = mixtures()
    cube[:8, :, :4] += 9000
    cube[8:12, :, 4:8] += 7000
    cube[12:14, :, 8:] -= 8000
    result = server.run("isomap", {"image": save(folder, cube), "components": 3}, device)
    assert result.report["graph_components"] == 4
    assert "disconnected" in result.report["warnings"][0]
    assert_matches(result, oracle.reference("isomap", cube, 3))


def test_repeated_spectra_share_their_scores(server, device, folder):
    """100 spectra on a line, each repeated more often than it has neighbours, are 100 components."""
    places = np.random.default_rng(0).permutation(np.repeat(np.arange(100.0), 6))
    cube = (places[:, None] * [3, 4]).reshape(20, 30, 2)
    inputs = {"image": save(folder, cube), "components": 1, "neighbors": 4, "standardize": False}
    result = server.run("isomap", inputs, device)
    assert result.report["graph_components"] == 100
    expected = 5 * (places[:, None] - places.mean())
    assert_close(scores_of(result), with_signs_of(scores_of(result), expected), 1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_any_small_shape(server, device, folder, seed):
    random = np.random.default_rng(seed)
    cube = random.normal(size=(random.integers(5, 20), random.integers(5, 20), random.integers(3, 9)))
    for method in METHODS:
        result = server.run(method, {"image": save(folder, cube), "components": 2}, device)
        expected = oracle.reference(method, cube, 3)
        np.testing.assert_allclose(result.report["eigenvalues"], expected[0][:2], rtol=1e-4)


def test_outputs_keep_the_georeferencing_and_name_the_model(server, device, data, tmp_path):
    image = data(oracle.SCENES["enmap"])
    inputs = {"image": image, "landmarks": 400, "compress": True}
    result = server.run("kpca", inputs, device)
    source, reduced = (server.run("inspect", {"image": name}).report for name in (image, result.href("image")))
    assert (reduced["crs"], reduced["transform"], reduced["bands"]) == (source["crs"], source["transform"], 10)
    model, blake = result.content("model"), functools.partial(hashlib.blake2b, digest_size=32)
    digest = blake(b"".join(blake(model[at : at + 2**17]).digest() for at in range(0, len(model), 2**17))).hexdigest()
    assert reduced["reduced_by"] == result.report["model_hash"] == digest
    (tmp_path / "image.tif").write_bytes(result.content("image"))
    with tifffile.TiffFile(tmp_path / "image.tif") as tiff:
        assert tiff.pages[0].compression != 1
    only_image = server.run("kpca", inputs, device, outputs=["image", "report"])
    assert only_image.content("image") == result.content("image")


@pytest.mark.parametrize("classifier", ["cube-cnn", "svm"])
def test_classifying_reduced_features(server, device, folder, classifier):
    cube = mixtures(40, 40)
    image, labels = save(folder, cube), save(folder, 1 + (cube[..., 0] > 2000).astype(np.uint8), "labels")
    reduced, other = (server.run(method, {"image": image, "components": 8}, device) for method in ("pca", "mnf"))
    inputs = {"image": reduced.href("image"), "labels": labels, "split": "random", "train_fraction": 0.5}
    quick = {"context": "3x3", "steps": 300} if classifier == "cube-cnn" else {}
    trained = server.run(f"{classifier}-train", inputs | quick, device)
    assert trained.report["overall_accuracy"] > 0.8
    projected = server.run("project", {"image": image, "model": reduced.href("model")}, device)
    server.run(f"{classifier}-classify", {"image": projected.href("image"), "model": trained.href("model")}, device)
    problem = server.refuse(
        f"{classifier}-classify", {"image": other.href("image"), "model": trained.href("model")}, device
    )
    assert reduced.report["model_hash"] in problem["detail"]
    problem = server.refuse("project", {"image": image, "model": trained.href("model")}, device)
    assert problem["field"] == "model"


@pytest.mark.parametrize("method", METHODS)
def test_scenes_with_nothing_to_reduce(server, device, folder, method):
    def refusal(cube, **inputs):
        problem = server.refuse(method, {"image": save(folder, cube)} | inputs, device)
        return problem["field"], problem["detail"]

    cube = mixtures()
    for (field, detail), wanted_field, words in (
        (refusal(cube * np.nan), "image", "no valid pixel"),
        (refusal(cube, mask=save(folder, np.zeros(cube.shape[:2]), "mask")), "image", "mask"),
        (refusal(cube, mask=save(folder, np.ones((5, 5)), "mask")), "mask", "one band"),
        (refusal(np.full_like(cube, 0.1)), "image", "same spectrum"),
        (refusal(cube[:1, :1]), "image", "same spectrum"),
        (refusal(cube[:4, :5], components=20), "components", "rank"),
    ):
        assert field == wanted_field
        assert words in detail


@pytest.mark.parametrize(("method", "rank"), [("pca", 2), ("mnf", 2), ("kpca", 2), ("isomap", 2)])
def test_more_components_than_the_rank(server, device, folder, method, rank):
    """Three spectra span a plane."""
    cube = mixtures()[0, [0, 12, 24]][np.random.default_rng(0).integers(0, 3, (20, 20))]
    problem = server.refuse(method, {"image": save(folder, cube), "components": 5}, device)
    assert problem["field"] == "components"
    assert f"rank of {rank}" in problem["detail"]
    result = server.run(method, {"image": folder / "scene.npy"}, device)
    assert result.report["components"] == rank
    assert np.isfinite(scores_of(result)).all()


@pytest.mark.parametrize(
    ("method", "inputs", "field", "words"),
    [
        ("pca", {"components": 2.5}, "components", "whole number"),
        ("pca", {"components": 0}, "components", "whole number"),
        ("kpca", {"components": 0.9}, "components", ""),
        ("kpca", {"components": 10, "landmarks": 10}, "components", "landmarks"),
        ("kpca", {"max_passes": 1}, "tolerance", "did not converge"),
        ("kpca", {"gamma": 1e-15}, "gamma", "rank is 0"),
        ("kpca", {"kernel": "poly", "degree": 10, "standardize": False}, "degree", "too large"),
        ("isomap", {"max_passes": 1}, "tolerance", "did not converge"),
        ("isomap", {"neighbors": 400}, "neighbors", "only 400 valid pixels"),
    ],
)
def test_impossible_requests(server, device, folder, method, inputs, field, words):
    problem = server.refuse(method, inputs | {"image": save(folder, mixtures(20, 20))}, device)
    assert problem["field"] == field
    assert words in problem["detail"]


def test_limits_and_a_useless_gamma(server, device, folder):
    large = save(folder, mixtures(700, 700, 2), "large")
    assert server.refuse("kpca", {"image": large, "solver": "jacobi"}, device)["field"] == "solver"
    assert server.refuse("isomap", {"image": large, "landmarks": 490000}, device)["field"] == "landmarks"
    assert "side by side" in server.refuse("mnf", {"image": save(folder, mixtures(50, 1))}, device)["detail"]
    result = server.run("kpca", {"image": save(folder, mixtures()), "standardize": False, "tolerance": 0.01}, device)
    assert "gamma" in result.report["warnings"][0]


def test_a_nearly_constant_kernel_is_blamed_on_gamma(server, device, folder):
    cube = mixtures()
    cube /= 1000 * cube.std((0, 1))
    inputs = {"image": save(folder, cube), "standardize": False, "max_passes": 1}
    problem = server.refuse("kpca", inputs, device)
    assert problem["field"] == "gamma"
    assert f"nearer to {1 / rows_of(cube).var(0, ddof=1).sum():.3g}" in problem["detail"]


@pytest.mark.parametrize("method", METHODS)
def test_project_warns_of_other_units(server, device, folder, method):
    cube = mixtures()
    cube[..., 0] = 7
    model = server.run(method, {"image": save(folder, cube), "components": 2}, device).href("model")

    def warnings(other):
        return server.run("project", {"image": save(folder, other, "other"), "model": model}, device).report["warnings"]

    cube[..., 0] = 1e6
    assert warnings(cube) == []
    assert "same units" in warnings(cube * 1e4)[0]


def test_extreme_untagged_fill_does_not_pass_in_silence(server, device, folder):
    cube = mixtures().astype(np.float32)
    cube[0, 0, 1:] = -3.4e38
    assert "tag that value" in server.refuse("pca", {"image": save(folder, cube)}, device)["detail"]
    cube[0, 0] = -1e20
    for method in ("pca", "isomap"):
        report = server.run(method, {"image": save(folder, cube)}, device).report
        assert any("rank is only 1" in warning for warning in report["warnings"])


def test_project_refuses_other_bands_and_damaged_models(server, device, folder):
    image = save(folder, mixtures())
    model = server.run("isomap", {"image": image, "components": 2}, device)
    for cube, words in ((mixtures(bands=11), "11 bands"), (mixtures() * np.nan, "no valid pixel")):
        inputs = {"image": save(folder, cube, "other"), "model": model.href("model")}
        assert words in server.refuse("project", inputs, device)["detail"]

    (folder / "model").path.write_bytes(model.content("model"))
    with safetensors.safe_open((folder / "model").path, "np") as file:
        metadata = file.metadata()
    faults = [("graph.ends", 600), ("graph.starts", -1), ("graph.lengths", -1), ("landmarks", -1)]
    for name, value in [*faults, ("bands.source", 12), ("points", np.nan), ("neighbors", 601), ("method", "tsne")]:
        tensors = {key: array.copy() for key, array in safetensors.numpy.load(model.content("model")).items()}
        settings = json.loads(metadata["settings"])
        if name in tensors:
            tensors[name][3] = value
        else:
            settings[name] = value
        safetensors.numpy.save_file(tensors, (folder / "bad").path, metadata | {"settings": json.dumps(settings)})
        assert server.refuse("project", {"image": image, "model": folder / "bad"}, device)["field"] == "model"


@pytest.mark.slow
def test_cancelling_a_long_fit_keeps_the_worker(server, device, folder):
    small = {"image": save(folder, mixtures(), "small")}
    server.run("pca", small, device)
    workers = server.workers()
    inputs = {"image": save(folder, mixtures(1000, 1000, 4)), "landmarks": 10**6, "precision": "float32"}
    job = server.submit("kpca", inputs, device)
    wait_until(lambda: "components" in server.get(f"/jobs/{job}").get("message", ""), "the solver to start")
    server.request("DELETE", f"/jobs/{job}").expect(200)
    wait_until(lambda: not any(found["running"] for found in server.get("/devices")["devices"]), "the job to stop")
    server.run("pca", small, device)
    assert set(workers) <= set(server.workers())
