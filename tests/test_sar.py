"""The mathematics of sar-train and sar-recognize, against NumPy, SciPy and scikit-learn, and on MSTAR."""

import numpy as np
import pytest
import scipy.linalg
from sar_chips import SHAPES, SMALL, chip, chips, classes_of, write
from sar_oracle import load_model, predictions, read_folder, vectors, windows
from scipy.optimize import nnls
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.decomposition import NMF, PCA
from sklearn.metrics import confusion_matrix, precision_score
from sklearn.svm import SVC


def samples_of(files, stored, shift):
    return vectors(windows(files.values(), stored, shift), stored).astype(float)


def train(server, device, folder, files, **inputs):
    """The result, the model's settings and tensors, and the oracle's training vectors."""
    result = server.run("sar-train", {"chips": write(folder / "train", files), **SMALL, **inputs}, device)
    stored, tensors = load_model(result.content("model"))
    return result, stored, tensors, samples_of(files, stored, stored["shift"])


def column(result, name):
    return np.array([row[name] for row in predictions(result)])


@pytest.mark.parametrize(
    "inputs",
    [
        {},
        {"shift": 0, "power": 1, "normalization": "none", "despeckle": 0},
        {"shift": 3, "power": 0.3, "normalization": "standard", "center": False, "crop": 17},
        {"crop": 8, "components": 60, "shift": 9, "despeckle": 0.6},
    ],
    ids=str,
)
def test_pca_and_its_svm_match_scikit_learn(server, device, folder, inputs):
    files, rng = chips(0), np.random.default_rng(1)
    tests = {f"{name}/{i:02}.png": chip(rng, rng.integers(3, 13, 2)) for name in SHAPES for i in range(15)}
    inputs = {"iterations": 14, "test_chips": write(folder / "test", tests), **inputs}
    result, stored, tensors, x = train(server, device, folder, files, **inputs)
    copies, pca = len(x) // len(files), PCA(stored["components"], svd_solver="full").fit(x)
    np.testing.assert_allclose(tensors["mean"], pca.mean_, rtol=1e-4, atol=1e-6)
    scores = (x - pca.mean_) @ tensors["basis"]
    np.testing.assert_allclose(scores.var(0, ddof=1), pca.explained_variance_, rtol=2e-3)
    np.testing.assert_allclose(tensors["training.scores"], scores[::copies], atol=1e-4 * scores.max())

    test_scores = (samples_of(tests, stored, 0) - pca.mean_) @ tensors["basis"]
    expected = (
        SVC(C=10, gamma=2 / (scores.shape[1] * scores.var()))
        .fit(scores, classes_of(files).repeat(copies))
        .predict(test_scores)
    )
    assert (column(result, "nearest") == expected).all()
    assert (column(result, "file") == list(tests)).all()
    report, actual = result.report, classes_of(tests)
    assert report["classes"] == list(SHAPES)
    assert report["confusion"] == confusion_matrix(actual, expected).tolist()
    assert report["overall_accuracy"] == pytest.approx((actual == expected).mean())
    assert [one["precision"] for one in report["per_class"]] == pytest.approx(
        precision_score(actual, expected, average=None)
    )
    assert [(one["training_chips"], one["test_chips"]) for one in report["per_class"]] == [(20, 15)] * 3

    neighbours = np.sort(cdist(scores[::copies], scores[::copies]))[:, 1]
    limit = 1.3 * np.quantile(neighbours, 0.99, method="inverted_cdf")
    assert report["unknown_distance"] == pytest.approx(limit, rel=1e-3)
    assert (
        column(result, "class") == np.where(cdist(test_scores, scores[::copies]).min(1) > limit, "unknown", expected)
    ).all()


@pytest.mark.slow
def test_a_sample_of_many_chips_gives_their_usual_distance(server, device, folder):
    result, _, tensors, x = train(server, device, folder, chips(0, 2750), components=6, shift=0)
    scores = (x - tensors["mean"]) @ tensors["basis"]
    neighbours = KDTree(scores).query(scores, 2)[0][:, 1]
    assert len(scores) > 8192
    assert 0.984 < (neighbours <= result.report["unknown_distance"] / 1.3).mean() < 0.996


def test_lda_solves_the_scatter_eigenproblem(server, device, folder):
    files = dict(list(chips(2).items())[7:])
    result, _, tensors, x = train(server, device, folder, files, features="lda", lda_scores=15)
    scores, labels = (x - tensors["mean"]) @ tensors["basis"], classes_of(files).repeat(5)
    means = np.array([scores[labels == label].mean(0) for label in labels])
    _, directions = scipy.linalg.eigh(np.cov(means.T, bias=True), np.cov((scores - means).T, bias=True))
    expected, found = scores @ directions[:, :-3:-1], scores @ tensors["discriminants"]
    np.testing.assert_allclose(found * np.sign((found * expected).sum(0)), expected, atol=2e-3 * np.abs(expected).max())
    assert (result.report["components"], result.report["lda_scores"]) == (2, 15)
    assert "only 2 discriminants" in result.report["warnings"][0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_nmf_has_unit_bases_and_least_squares_scores(server, device, folder):
    _, _, tensors, x = train(server, device, folder, chips(3), features="nmf", components=6, shift=0, iterations=2000)
    basis, scores = tensors["basis"].astype(float), tensors["training.scores"]
    assert basis.min() >= 0
    np.testing.assert_allclose(np.linalg.norm(basis, axis=0), 1, rtol=1e-5)
    np.testing.assert_allclose(scores, [nnls(basis, row)[0] for row in x], atol=5e-3)
    assert np.linalg.norm(x - scores @ basis.T) < 1.01 * NMF(6, init="nndsvda", max_iter=500).fit(x).reconstruction_err_


@pytest.mark.parametrize("features", ["pca", "lda", "nmf"])
def test_a_model_repeats_exactly_and_runs_on_either_device(server, device, folder, features):
    rng = np.random.default_rng(4)
    tests = {f"{name}/{i}.png": chip(rng, shape, offset=(6, -6)) for name, shape in SHAPES.items() for i in range(5)}
    inputs = {"features": features, "test_chips": write(folder / "test", tests)}
    first, second = (train(server, device, folder, chips(4), **inputs)[0] for _ in range(2))
    assert first.content("model") == second.content("model")
    for other in {"cpu", device}:
        again = server.run("sar-recognize", {"chips": folder / "test", "model": first.href("model")}, other)
        assert (column(again, "nearest") == classes_of(tests)).all()
        np.testing.assert_allclose(
            column(again, "score").astype(float), column(first, "score").astype(float), atol=1e-3
        )


@pytest.mark.parametrize("features", ["pca", "lda"])
def test_a_search_learns_nothing_from_the_held_out_chips(server, device, folder, features):
    """The labels mean nothing, so only a leak, of a chip's copies or through the discriminants, beats chance."""
    rng, down = np.random.default_rng(5), np.ones((24, 1))
    files = {
        f"{name}/{i:02}.png": (rng.integers(1, 255, 24) * down).astype(np.uint8) for name in "ab" for i in range(45)
    }
    files = {name: pixels // 2 + pixels.T[::-1] // 2 if features == "lda" else pixels for name, pixels in files.items()}
    inputs = (
        {"features": "lda", "shift": 0, "lda_scores": 80, "power": 0.1, "despeckle": 0}
        if features == "lda"
        else {"components": 20, "despeckle": 0}
    )
    result, *_ = train(server, device, folder, files, c=[10, 100], test_chips=folder / "train", **inputs)
    assert result.report["overall_accuracy"] > 0.95
    assert 0.3 < result.report["cross_validation"]["accuracy"] < 0.7


def test_a_search_keeps_the_best(server, device, folder):
    result, *_ = train(server, device, folder, chips(6), c=[1e-4, 10], gamma=[1e5, 5])
    assert (result.report["cross_validation"]["accuracy"], result.report["gamma"]) == (1, 5)
    assert result.report["cross_validation"]["candidates"][2]["accuracy"] < 0.5


@pytest.mark.parametrize("features", ["pca", "lda", "nmf"])
def test_a_search_whose_folds_lack_a_class(server, device, folder, features):
    files = dict(list(chips(6, each=1).items())[:2])
    inputs = {"chips": write(folder, files), "test_chips": folder, "crop": 24, "c": [10, 100], "features": features}
    report = server.run("sar-train", inputs, device).report
    assert (report["cross_validation"]["accuracy"], report["overall_accuracy"]) == (0, 1)


def test_few_or_repeated_chips(server, device, folder):
    files = chips(7, each=2)
    files |= {name.replace("/", "/copy"): pixels for name, pixels in files.items()}
    result = server.run(
        "sar-train", {"chips": write(folder, files), "crop": 24, "shift": 0, "test_chips": folder}, device
    )
    assert (result.report["components"], result.report["overall_accuracy"], result.report["unknown_chips"]) == (5, 1, 0)
    assert "only 5 components" in result.report["warnings"][0]


@pytest.mark.parametrize("features", ["pca", "nmf"])
@pytest.mark.parametrize("value", [0, 9])
def test_chips_that_are_all_alike_are_refused(server, device, folder, features, value):
    files = dict.fromkeys(chips(0, each=3), np.full((24, 24), value, np.uint8))
    problem = server.refuse("sar-train", {"chips": write(folder, files), "crop": 24, "features": features}, device)
    assert "all alike" in problem["detail"]


@pytest.mark.slow
def test_the_basis_of_a_large_set_comes_from_an_even_sample(server, device, folder):
    rng = np.random.default_rng(8)
    files = {
        f"{name}/{i:03}.png": chip(rng, np.multiply(shape, 9), (256, 256))
        for name, shape in SHAPES.items()
        for i in range(140)
    }
    inputs = {"chips": write(folder, files), "crop": 256, "components": 4}
    result = server.run("sar-train", inputs, device)
    stored, tensors = load_model(result.content("model"))
    assert (result.report["training_chips"], result.report["basis_chips"]) == (420, 210)
    scores = (samples_of(dict(list(files.items())[::11]), stored, 0) - tensors["mean"]) @ tensors["basis"]
    np.testing.assert_allclose(tensors["training.scores"][::11], scores, atol=1e-4)


@pytest.fixture(scope="module")
def mstar(data):
    return {"chips": data("sar/mstar10_jpeg/train"), "test_chips": data("sar/mstar10_jpeg/test")}


@pytest.mark.slow
@pytest.mark.parametrize(("features", "accuracy"), [("pca", 0.98), ("lda", 0.89), ("nmf", 0.976)])
def test_mstar_without_shifts(server, device, mstar, features, accuracy):
    result = server.run("sar-train", {**mstar, "features": features, "shift": 0}, device)
    assert result.report["overall_accuracy"] >= accuracy


@pytest.mark.slow
def test_mstar_with_the_defaults(server, device, folder, mstar, data):
    trained = server.run("sar-train", mstar, device)
    assert (trained.report["training_chips"], trained.report["test_chips"]) == (2746, 2425)
    assert trained.report["overall_accuracy"] >= 0.993
    assert trained.report["unknown_chips"] <= 0.015 * 2425

    def recognise(chips):
        return server.run("sar-recognize", {"chips": chips, "model": trained.href("model")}, device)

    arrays, labels = read_folder(mstar["test_chips"].path)
    moves = np.random.default_rng(0).choice([-6, 6], (len(arrays), 2))
    moved = {f"{labels[i]}/{i}.png": np.roll(arrays[i], moves[i], (0, 1)).astype(np.uint8) for i in range(0, 2425, 2)}
    assert recognise(write(folder / "moved", moved)).report["overall_accuracy"] >= 0.98
    ground = {f"{i}.png": pixels[:64, :64].astype(np.uint8) for i, pixels in enumerate(arrays) if len(pixels) > 170}
    assert recognise(write(folder / "ground", ground)).report["unknown_chips"] >= 0.99 * len(ground)

    originals = predictions(recognise(data("sar/mstar_phoenix")))
    assert [row["class"] for row in originals] == ["BMP2", "BMP2", "BMP2", "BTR70", "", "T72"]
    assert originals[4]["status"] == "too-small"
