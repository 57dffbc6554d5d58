"""Splits, cross-validation and the accuracy figures."""

import numpy as np
import pytest
from labelled_scene import fields, request, save
from scipy import ndimage, spatial
from sklearn import metrics


def train(server, inputs, device=None):
    return server.run("cube-cnn-train", inputs, device)


def assert_figures_match(report, truth, found):
    numbers = report["classes"]
    assert report["test_pixels"] == len(truth)
    assert report["confusion"] == metrics.confusion_matrix(truth, found, labels=numbers).tolist()
    assert report["overall_accuracy"] == pytest.approx(metrics.accuracy_score(truth, found))
    assert report["kappa"] == pytest.approx(metrics.cohen_kappa_score(truth, found))
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, found, labels=numbers, zero_division=np.nan
    )
    assert report["average_accuracy"] == pytest.approx(np.nanmean(recall))
    for name, expected in {"precision": precision, "recall": recall, "f1": f1}.items():
        np.testing.assert_allclose(np.array([entry[name] for entry in report["per_class"]], float), expected)


def assert_baseline_matches(report, labels, split):
    """Ties may go either way."""
    distances = spatial.distance.cdist(np.argwhere(split == 2), np.argwhere(split == 1), "sqeuclidean")
    nearest = distances == distances.min(1, keepdims=True)
    right = labels[split == 2][:, None] == labels[split == 1]
    least, most = (right | ~nearest).all(1).mean(), (right & nearest).any(1).mean()
    assert least - 1e-9 <= report["nearest_label_accuracy"] <= most + 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_a_random_split_is_stratified_and_its_figures_are_right(server, folder, device, seed):
    rng = np.random.default_rng(seed)
    cube, labels = fields(seed, numbers=(2, 7, 300, 9000), noise=4)
    labels[rng.random(labels.shape) < 0.3] = 0
    labels[0, :3] = 5, 5, 6
    fraction = [0.01, 0.1, 0.33, 0.95][seed]
    result = train(server, request(folder, cube, labels, split="random", train_fraction=fraction, seed=seed), device)
    split = result.raster("split")
    np.testing.assert_array_equal(split > 0, labels > 0)
    for entry in result.report["per_class"]:
        count = (labels == entry["class"]).sum()
        assert entry["training_pixels"] == (split[labels == entry["class"]] == 1).sum()
        assert entry["training_pixels"] == max(1, min(count - 1, int(fraction * count + 0.5)))
    assert_figures_match(result.report, labels[split == 2], result.raster("classes")[split == 2])
    assert_baseline_matches(result.report, labels, split)


def test_train_per_class_implies_a_random_split(server, folder):
    cube, labels = fields(0)
    labels[0, :7] = 4
    report = train(server, request(folder, cube, labels, train_per_class=20)).report
    assert report["split"]["kind"] == "random"
    assert [entry["training_pixels"] for entry in report["per_class"]] == [20, 20, 20, 4]


@pytest.mark.parametrize(("size", "gap"), [(10, 3), (7, 0), (15, 7)])
def test_blocks_are_whole_and_keep_their_gap(server, folder, device, size, gap):
    cube, labels = fields(size, (70, 83), noise=3)
    labels[np.random.default_rng(0).random(labels.shape) < 0.5] = 0
    result = train(server, request(folder, cube, labels, split="blocks", block_size=size, gap=gap), device)
    split = result.raster("split")
    block = np.arange(70)[:, None] // size * 100 + np.arange(83) // size
    np.testing.assert_array_equal(split == 1, np.isin(block, block[split == 1]) & (labels > 0))
    np.testing.assert_array_equal(split == 2, ~ndimage.maximum_filter(split == 1, 2 * gap + 1) & (labels > 0))
    assert 0 <= (split == 1).sum() - 0.4 * (labels > 0).sum() < size * size
    assert_figures_match(result.report, labels[split == 2], result.raster("classes")[split == 2])
    assert_baseline_matches(result.report, labels, split)


def test_by_default_all_labels_train(server, folder, device):
    cube, labels = fields(0)
    labels[:4] = 0
    result = train(server, request(folder, cube, labels), device)
    np.testing.assert_array_equal(result.raster("split"), labels > 0)
    report = result.report
    assert report["overall_accuracy"] is report["confusion"] is None
    assert report["training_accuracy"] == pytest.approx((result.raster("classes") == labels)[4:].mean())
    assert report["training_accuracy"] > 0.95


def test_held_out_labels_never_steer_training(server, folder, device):
    cube, labels = fields(1, noise=2)
    inputs = request(folder, cube, labels, split="random", train_fraction=0.2)
    by_split = train(server, inputs, device)
    split = by_split.raster("split")
    inputs = request(folder, cube, labels * (split == 1))
    wrong = np.where(split == 2, labels % 3 + 2, 0)
    misled = train(server, {**inputs, "test_labels": save(folder / "wrong.npy", wrong)}, device)
    assert by_split.content("model") == train(server, inputs, device).content("model") == misled.content("model")
    assert misled.report["classes"] == [1, 2, 3, 4]
    assert any("Class 4 has no pixel to train on" in warning for warning in misled.report["warnings"])
    assert_figures_match(misled.report, wrong[split == 2], misled.raster("classes")[split == 2])


def test_test_labels_that_also_train_are_left_out(server, folder):
    cube, labels = fields(2)
    training = labels * (np.arange(37) < 20)
    report = train(server, request(folder, cube, training, test_labels=save(folder / "all.npy", labels))).report
    assert (report["training_pixels"], report["test_pixels"]) == (30 * 20, 30 * 17)
    assert any("600 pixels" in warning for warning in report["warnings"])


def test_a_test_image_is_scored_and_mapped(server, folder, device):
    other, truth = fields(4, (20, 21), noise=2)
    testing = {"test_image": save(folder / "b.npy", other), "test_labels": save(folder / "b_gt.npy", truth)}
    result = train(server, request(folder, *fields(3), **testing), device)
    assert result.raster("classes").shape == (30, 37)
    assert result.report["nearest_label_accuracy"] is None
    assert_figures_match(result.report, truth.ravel(), result.raster("test_classes").ravel())


def test_repeats_are_the_runs_of_consecutive_seeds(server, folder, device):
    inputs = request(folder, *fields(5, noise=4), split="random", seed=10)
    report = train(server, {**inputs, "repeats": 3}, device).report
    runs = report["repeats"]["runs"]
    alone = [train(server, {**inputs, "seed": seed}, device).report for seed in (10, 11, 12)]
    for name in ("seed", "nearest_label_accuracy"):
        assert [run[name] for run in runs] == [run[name] for run in alone]
    accuracies = [run["overall_accuracy"] for run in runs]
    assert accuracies == pytest.approx([run["overall_accuracy"] for run in alone], abs=0.02)
    assert len(set(accuracies)) == 3
    assert report["overall_accuracy"] == accuracies[0]
    assert report["repeats"]["mean"]["overall_accuracy"] == pytest.approx(np.mean(accuracies))
    assert report["repeats"]["deviation"]["overall_accuracy"] == pytest.approx(np.std(accuracies, ddof=1))


def test_auto_takes_rings_for_noisy_fields_and_3x3_for_texture(server, folder, device):
    rng = np.random.default_rng(6)
    cube, labels = fields(6, (60, 60), side=20, noise=10)
    scattered = labels * (rng.random(labels.shape) < 0.15)
    report = train(server, request(folder, cube, scattered, steps=450), device).report
    estimates = report["cross_validation"]
    assert report["context"] == "rings"
    assert estimates["accuracy"] == estimates["rings"] > estimates["3x3"] + 0.1

    # The class is which neighbour is the brighter, and means over squares hide that.
    cube = rng.normal(size=(60, 60, 1))
    labels = (1 + (np.roll(cube, 1, 1) > np.roll(cube, -1, 1))[..., 0]) * (scattered > 0)
    report = train(server, request(folder, cube, labels, steps=450, augment=False), device).report
    assert report["context"] == "3x3"
    assert report["cross_validation"]["3x3"] > 0.85 > 0.65 > report["cross_validation"]["rings"]


def test_cross_validation_is_not_fooled_by_fields_that_only_differ(server, folder, device):
    """Each field has its own spectrum and an arbitrary class, so nothing carries over between fields."""
    cube, field = fields(7, (48, 48), numbers=range(1, 65), side=6, noise=0.1)
    labels = np.random.default_rng(7).integers(1, 3, 65)[field]
    labels[::6] = labels[:, ::6] = 0
    report = train(server, request(folder, cube, labels, steps=900, hidden=64), device).report
    assert report["training_accuracy"] > 0.95
    assert report["cross_validation"]["accuracy"] < 0.75
