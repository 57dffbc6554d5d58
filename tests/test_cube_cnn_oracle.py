"""The Cube CNN's arithmetic, against NumPy."""

import numpy as np
import pytest
from cnn_oracle import LAYERS, Model, assert_map_matches
from labelled_scene import fields, request, save
from sklearn.decomposition import PCA


def classify(server, image, trained, device, **inputs):
    result = server.run("cube-cnn-classify", {"image": image, "model": trained.href("model"), **inputs}, device)
    return result.raster("classes"), result.raster("confidence")


@pytest.mark.parametrize("seed", range(12))
def test_any_shape_classifies_as_numpy_does(server, folder, device, seed):
    rng = np.random.default_rng(seed)
    bands = int(rng.choice([1, 2, 6, 7, 20, 33, 103]))
    shape = [(1, 40), (41, 1), (2, 13)][seed] if seed < 3 else tuple(rng.integers(7, 50, 2))
    numbers = np.sort(rng.choice(np.arange(1, 400), rng.integers(2, 9), replace=False))
    cube, labels = fields(seed, shape, bands, numbers, side=3, noise=1)
    cube[rng.random(shape) < 0.1, rng.integers(bands)] = np.nan
    options = {
        "context": ["3x3", "rings"][seed % 2],
        "smoothing": seed % 3 > 0,
        "activation": rng.choice(["relu", "tanh"]),
        "filters": rng.integers(1, 30),
        "hidden": rng.integers(1, 70),
        "kernel_length": rng.integers(1, bands + 1),
        "batch": rng.integers(1, 50),
    }
    inputs = request(folder, cube, labels, **options)
    trained = server.run("cube-cnn-train", inputs, device)
    classes, confidence = classify(server, inputs["image"], trained, device)
    assert_map_matches(Model(trained.content("model")), cube, classes.reshape(shape), confidence.reshape(shape))
    np.testing.assert_array_equal(trained.raster("classes"), classes)


@pytest.mark.slow
@pytest.mark.parametrize("context", ["3x3", "rings"])
def test_a_scene_of_many_strips_has_no_seams(server, folder, device, context):
    """Most of the wide file's bands are no-data, which keeps its strips short and the oracle quick."""
    cube, labels = fields(1, (90, 500), 3, noise=0.7)
    cube[40:43, 100:300] = np.nan
    wide = np.full((90, 500, 700), np.nan)
    wide[..., [5, 300, 699]] = cube
    labels[::2] = 0
    inputs = request(folder, wide, labels, context=context, kernel_length=2)
    trained = server.run("cube-cnn-train", inputs, device)
    assert len(trained.report["dropped_bands"]) == 697
    assert trained.report["training_accuracy"] > 0.7
    assert_map_matches(Model(trained.content("model")), wide, *classify(server, inputs["image"], trained, device))
    inputs["image"].path.unlink()


@pytest.mark.parametrize(
    ("optimizer", "schedule", "activation", "context", "rate"),
    [
        ("sgd", "constant", "tanh", "3x3", 0.1),
        ("sgd", "cosine", "relu", "rings", 0.1),
        ("adamw", "cosine", "tanh", "rings", 0.002),
        ("adamw", "constant", "relu", "3x3", 0.002),
        ("sgd", "plateau", "tanh", "3x3", 2.2),
    ],
)
def test_training_descends_as_numpy_does(server, folder, device, optimizer, schedule, activation, context, rate):
    """A batch of all samples makes their order irrelevant, and a negligible step shows the first weights."""
    cube, labels = fields(2, (50, 55), 24, (1, 2, 3, 4), side=12, noise=1)
    labels *= (np.arange(50)[:, None] % 5 == 0) & (np.arange(55) % 6 == 0)
    steps, decay, label_smoothing = 7, 0.03, 0.1
    options = {"optimizer": optimizer, "schedule": schedule, "activation": activation, "context": context}
    inputs = request(folder, cube, labels, **options, batch=100, kernel_length=7, augment=False, weight_decay=decay)
    model = Model(server.run("cube-cnn-train", {**inputs, "steps": 1, "learning_rate": 1e-9}, device).content("model"))
    trained = server.run("cube-cnn-train", {**inputs, "steps": steps, "learning_rate": rate}, device)

    start = dict(model.weights)
    samples = model.samples(cube)[labels > 0]
    first, second, losses, stalls = dict.fromkeys(LAYERS, 0), dict.fromkeys(LAYERS, 0), [], 0
    for step in range(steps):
        loss, gradients = model.loss_and_gradients(samples, labels[labels > 0] - 1, label_smoothing)
        factor = {"constant": 1, "cosine": (1 + np.cos(np.pi * step / steps)) / 2, "plateau": 0.9**stalls}[schedule]
        for name, direction in gradients.items():
            first[name] = 0.9 * first[name] + 0.1 * direction
            second[name] = 0.999 * second[name] + 0.001 * direction**2
            adam = first[name] / (1 - 0.9 ** (step + 1)) / (np.sqrt(second[name] / (1 - 0.999 ** (step + 1))) + 1e-8)
            change = (adam if optimizer == "adamw" else direction) + decay * model.weights[name]
            model.weights[name] = model.weights[name] - rate * factor * change
        stalls += step < steps - 1 and loss >= min(losses, default=np.inf)
        losses.append(loss)

    assert schedule != "plateau" or stalls > 0
    np.testing.assert_allclose([point["loss"] for point in trained.report["loss_curve"]], losses, rtol=0.01)
    for name, found in Model(trained.content("model")).weights.items():
        assert np.linalg.norm(found - model.weights[name]) < 0.05 * np.linalg.norm(model.weights[name] - start[name]), (
            name
        )


def test_the_model_holds_the_scene_s_statistics_and_components(server, folder, device):
    rng = np.random.default_rng(3)
    cube = (rng.normal(size=(40, 50, 9)) * 1.5 ** np.arange(9)) @ rng.normal(size=(9, 9)) + 300
    model = Model(server.run("cube-cnn-train", request(folder, cube, fields(0, (40, 50))[1]), device).content("model"))
    spectra = cube.reshape(-1, 9)
    np.testing.assert_allclose(model.tensors["bands.mean"], spectra.mean(0), rtol=1e-5)
    np.testing.assert_allclose(model.tensors["bands.deviation"], spectra.std(0), rtol=1e-5)
    standardised = (spectra - spectra.mean(0)) / spectra.std(0)
    expected = PCA(6, whiten=True).fit_transform(standardised)
    np.testing.assert_allclose(abs(standardised @ model.tensors["guide"].T), abs(expected), atol=0.01)


def test_a_model_runs_on_either_device_and_another_scene(server, folder, device):
    cube, labels = fields(4)
    other, truth = fields(5, (25, 64))
    image = save(folder / "other.tif", other.round().astype(np.int16))
    for trainer, classifier in {("cpu", device), (device, "cpu")}:
        trained = server.run("cube-cnn-train", request(folder, cube, labels, context="3x3"), trainer)
        for smoothing in (False, True):
            classes, confidence = classify(server, image, trained, classifier, smoothing=smoothing)
            assert_map_matches(Model(trained.content("model")), other.round(), classes, confidence, smoothing)
        assert (classes == truth).mean() > 0.9
