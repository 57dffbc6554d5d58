"""svm-train and svm-classify, against LIBSVM through scikit-learn."""

import itertools
import json

import numpy as np
import pytest
import safetensors.numpy
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from labelled_scene import QUICK, fields, save, save_envi
from sar_oracle import load_model
from sklearn.metrics import cohen_kappa_score, confusion_matrix
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


def scene(folder, cube, labels):
    return {"image": save(folder / "image.npy", cube), "labels": save(folder / "labels.npy", labels)}


def dual_objectives(vectors, weights, starts, kernel, gamma):
    """Of each pair, in float64, from weights in LIBSVM's arrangement."""
    found = []
    for a, b in itertools.combinations(range(len(starts) - 1), 2):
        rows = np.r_[starts[a] : starts[a + 1], starts[b] : starts[b + 1]]
        w = np.r_[weights[b - 1, starts[a] : starts[a + 1]], weights[a, starts[b] : starts[b + 1]]]
        x, w = vectors[rows][w != 0].astype(float), w[w != 0]
        matrix = pairwise_kernels(x - x.mean(0), metric=kernel, filter_params=True, gamma=gamma)
        found.append(w @ matrix @ w / 2 - np.abs(w).sum())
    return np.array(found)


def assert_matches_libsvm(result, cube, labels):
    """Trains LIBSVM as the report says that swathd was, and returns it with the features that it saw."""
    report, inputs = result.report, result.report["inputs"]
    x, y = cube.reshape(labels.size, -1).astype(float), labels.ravel()
    trains = result.raster("split").ravel() == 1
    x = StandardScaler().fit(x[trains]).transform(x) if inputs["standardize"] else x
    x = x - x[trains].mean(0) if inputs["kernel"] == "linear" else x
    weights = dict(zip(report["classes"], inputs.get("class_weights", itertools.repeat(1)), strict=False))
    gamma = inputs.get("gamma", [1 / (x.shape[1] * x[trains].var())])[0]
    peer = SVC(C=report["c"], kernel=inputs["kernel"], gamma=gamma, decision_function_shape="ovo")
    peer.set_params(class_weight="balanced" if inputs["balanced"] else weights).fit(x[trains], y[trains])
    kernel = (inputs["kernel"], gamma)
    expected = dual_objectives(peer.support_vectors_, peer.dual_coef_, np.r_[0, peer.n_support_.cumsum()], *kernel)
    _, tensors = load_model(result.content("model"))
    stored = dual_objectives(tensors["svm.vectors"], tensors["svm.weights"], tensors["svm.class_start"], *kernel)
    np.testing.assert_allclose(stored, expected, rtol=1e-4)
    np.testing.assert_allclose(report["dual_objectives"], expected, rtol=1e-4)
    some = slice(None, None, -(-labels.size // 4000))
    assert (result.raster("classes").ravel()[some] == peer.predict(x[some])).mean() >= 0.998
    return peer, x


@pytest.fixture(scope="module")
def pines(data):
    image = data("hyperspectral/indian_pines/Indian_pines_corrected.npy")
    labels = data("hyperspectral/indian_pines/Indian_pines_gt.npy")
    return {"image": image, "labels": labels}, np.load(image.path), np.load(labels.path)


UNEQUAL = [0.2 * 1.3**i for i in range(16)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "inputs",
    [
        {},
        {"c": 1e5},
        {"c": 1e5, "standardize": False},
        {"c": 1e5, "standardize": False, "gamma": 1e-7, "class_weights": UNEQUAL},
        {"c": 1, "balanced": True},
        {"kernel": "linear", "c": 1, "class_weights": UNEQUAL},
        {"kernel": "linear", "c": 1e5, "standardize": False, "train_fraction": 0.04},
    ],
    ids=str,
)
def test_indian_pines_matches_libsvm(server, device, pines, inputs):
    files, cube, labels = pines
    assert_matches_libsvm(server.run("svm-train", {**files, "train_fraction": 0.1, **inputs}, device), cube, labels)


@pytest.mark.parametrize(
    ("side", "inputs"),
    [
        (45, {"c": 1e5, "gamma": 0.5}),
        (60, {"c": 10}),
        (78, {"c": 10}),
        pytest.param(120, {"c": 3}, marks=pytest.mark.slow),
        (100, {"kernel": "linear", "c": 1}),
    ],
    ids=str,
)
def test_pairs_up_to_and_beyond_a_working_set_match_libsvm(server, device, folder, side, inputs):
    cube, labels = fields(1, (side, side), bands=5, noise=0.7)
    result = server.run("svm-train", {**scene(folder, cube, labels), **inputs}, device)
    assert_matches_libsvm(result, cube, labels)


def test_any_small_problem_matches_libsvm(server, device, folder):
    @settings(max_examples=20, deadline=None, derandomize=True, database=None)
    @given(
        st.integers(1, 40),
        st.lists(st.floats(0.1, 10), min_size=2, max_size=19),
        st.sampled_from([0.01, 1, 30]),
        st.sampled_from(["rbf", "linear"]),
    )
    def check(bands, weights, c, kernel):
        cube, labels = fields(bands, (21, 25), bands + 1, tuple(range(1, len(weights) + 1)), side=3, noise=0.6)
        cube[0, :4] = cube[0, 4]  # equal spectra of different classes
        inputs = {"c": c, "kernel": kernel, "class_weights": weights, "tolerance": 1e-5}
        result = server.run("svm-train", {**scene(folder, cube, labels), **inputs}, device)
        assert_matches_libsvm(result, cube, labels)

    check()


def test_many_confused_classes_vote_as_in_libsvm(server, device, folder):
    cube, labels = fields(4, (27, 30), 3, tuple(range(1, 41)), side=2, noise=1.5)
    result = server.run("svm-train", {**scene(folder, cube, labels), "c": 1, "tolerance": 1e-6}, device)
    assert (result.raster("classes") != labels).mean() > 0.3  # so many pixels have no class that wins every pair
    assert_matches_libsvm(result, cube, labels)


def test_the_report_and_the_confidence(server, device, folder):
    cube, labels = fields(2, numbers=(4, 9, 300), noise=1.2)
    files = scene(folder, cube, labels)
    trained = server.run("svm-train", {**files, "train_fraction": 0.3, "c": 1}, device)
    peer, x = assert_matches_libsvm(trained, cube, labels)
    tests, classes = trained.raster("split") == 2, trained.raster("classes")
    assert trained.report["confusion"] == confusion_matrix(labels[tests], classes[tests]).tolist()
    assert trained.report["kappa"] == pytest.approx(cohen_kappa_score(labels[tests], classes[tests]))
    assert trained.report["cross_validation"] is None
    ab, ac, bc = peer.decision_function(x).T
    margins = np.stack([np.minimum(ab, ac), np.minimum(-ab, bc), np.minimum(-ac, -bc)])
    margin = np.take_along_axis(margins, np.searchsorted([4, 9, 300], classes.ravel())[None], 0)[0]
    for other in {"cpu", device}:
        mapped = server.run("svm-classify", {"image": files["image"], "model": trained.href("model")}, other)
        assert (mapped.raster("classes") == classes).all()
        np.testing.assert_allclose(mapped.raster("confidence").ravel(), 1 / (1 + np.exp(-2 * margin)), atol=3e-3)
        assert [one["pixels"] for one in mapped.report["per_class"]] == np.unique(classes, return_counts=True)[
            1
        ].tolist()


def test_splits_are_the_cube_cnns_and_repeat_exactly(server, device, folder):
    cube, labels = fields(3, (48, 48), noise=1)
    inputs = {**scene(folder, cube, labels), "split": "blocks", "block_size": 12, "gap": 1, "seed": 5, "repeats": 2}
    first, second = (server.run("svm-train", inputs, device) for _ in range(2))
    network = server.run("cube-cnn-train", {**inputs, **QUICK, "context": "3x3"}, "cpu")
    assert (first.raster("split") == network.raster("split")).all()
    assert first.content("model") == second.content("model")
    runs = first.report["repeats"]["runs"]
    assert [run["seed"] for run in runs] == [5, 6]
    assert runs[0]["dual_objectives"] != runs[1]["dual_objectives"]


def test_a_search_holds_out_whole_tiles(server, device, folder):
    tiles = [fields(seed, (12, 18), noise=1.3) for seed in range(3)]
    grid = {"c": [0.1, 3, 300], "gamma": [1e-6, 1e-4]}
    inputs = {
        "image": [save(folder / f"image{i}.npy", cube) for i, (cube, _) in enumerate(tiles)],
        "labels": [save(folder / f"labels{i}.npy", labels) for i, (_, labels) in enumerate(tiles)],
        "standardize": False,
    }
    result = server.run("svm-train", {**inputs, **grid}, device)
    x, y = np.array([cube.reshape(-1, 12) for cube, _ in tiles]), np.array([labels.ravel() for _, labels in tiles])

    def accuracy(c, gamma, held):
        return (
            SVC(C=c, gamma=gamma)
            .fit(np.vstack(np.delete(x, held, 0)), np.delete(y, held, 0).ravel())
            .score(x[held], y[held])
        )

    candidates = result.report["cross_validation"]["candidates"]
    assert [(one["c"], one["gamma"]) for one in candidates] == list(itertools.product(*grid.values()))
    for one in candidates:
        assert one["accuracy"] == pytest.approx(
            np.mean([accuracy(one["c"], one["gamma"], held) for held in range(3)]), abs=0.002
        )
    best = max(candidates, key=lambda one: one["accuracy"])
    direct = server.run("svm-train", {**inputs, "c": best["c"], "gamma": best["gamma"]}, device)
    assert result.content("model") == direct.content("model")


def test_no_data_bad_bands_and_a_class_that_never_trains(server, device, folder):
    cube, labels = fields(4, numbers=(1, 2, 3, 4))
    cube[labels == 2, 3] = np.nan
    cube[:, :, 5] = 7
    cube[:, :, 0] = -1e30
    image = save_envi(folder / "image.hdr", cube, bbl=[0] + [1] * 11)
    trained = server.run("svm-train", {"image": image, "labels": save(folder / "labels.npy", labels)}, device)
    assert trained.report["dropped_bands"] == [1]
    assert any("Class 2 has no pixel" in warning for warning in trained.report["warnings"])
    mapped = server.run("svm-classify", {"image": image, "model": trained.href("model")}, device)
    assert (mapped.raster("classes") == np.where(labels == 2, 0, labels)).all()
    assert (np.isnan(mapped.raster("confidence")) == (labels == 2)).all()


def test_a_scene_in_other_units_gets_a_warning(server, folder):
    cube, labels = fields(4)
    model = server.run("svm-train", {**scene(folder, cube, labels), "standardize": False}).href("model")
    for factor, warnings in ((1, 0), (1e-4, 1)):
        mapped = server.run("svm-classify", {"image": save(folder / "other.npy", cube * factor), "model": model})
        assert len(mapped.report["warnings"]) == warnings


def test_a_scene_of_several_strips(server, device, folder):
    cube, labels = fields(5, (1700, 1300), bands=3, side=100, noise=0.05)
    tifffile.imwrite((folder / "image.tif").path, cube, photometric="minisblack", planarconfig="contig")
    inputs = {"image": folder / "image.tif", "labels": save(folder / "labels.npy", labels), "train_per_class": 20}
    assert (server.run("svm-train", inputs, device).raster("classes") == labels).all()


@pytest.mark.parametrize(
    ("inputs", "field", "words"),
    [
        ({"class_weights": [1, 2]}, "class_weights", "3 classes"),
        ({"kernel": "linear", "gamma": 1}, "gamma", "no `gamma`"),
        ({"c": list(range(1, 22)), "gamma": list(range(1, 22))}, "c", "400"),
        ({"c": 0}, "c", ""),
        ({"c": [1, 2], "train_per_class": 1}, "c", "too little"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_inputs(server, folder, inputs, field, words):
    problem = server.refuse("svm-train", {**scene(folder, *fields(6)), **inputs})
    assert problem["field"] == field
    assert words in problem["detail"]


def test_one_class_and_wild_values_are_refused(server, folder):
    cube, labels = fields(6)
    assert server.refuse("svm-train", scene(folder, cube, labels * (labels == 1)))["field"] == "labels"
    cube[3, 3, 1] = -3.4e38
    assert "Band 2 has values beyond" in server.refuse("svm-train", scene(folder, cube, labels))["detail"]


def test_a_model_that_does_not_fit_is_refused(server, folder):
    cube, labels = fields(7)
    files = scene(folder, cube, labels)
    trained = server.run("svm-train", files)
    network = server.run("cube-cnn-train", {**files, **QUICK, "context": "3x3"}, "cpu")

    def refusal(model, image=files["image"]):
        return server.refuse("svm-classify", {"image": image, "model": model})["detail"]

    assert "of kind cube-cnn" in refusal(network.href("model"))
    assert "has 5 bands" in refusal(trained.href("model"), save(folder / "fewer.npy", cube[:, :, :5]))
    for name, value in (("svm.class_start", 10**6), ("bands.source", 12), ("svm.weights", np.nan)):
        stored, tensors = load_model(trained.content("model"))
        tensors[name][1] = value
        metadata = {"kind": "svm", "format_version": "1", "settings": json.dumps(stored)}
        detail = refusal(server.upload("damaged-svm", safetensors.numpy.save(tensors, metadata)))
        assert "impossible" in detail or "not finite" in detail
