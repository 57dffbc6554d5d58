"""The Cube CNN as users run it: real scenes, tiles, models and refusals."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy
import tifffile
from cnn_oracle import Model, assert_map_matches
from harness import wait_until
from labelled_scene import QUICK, fields, request, save, save_envi


def train(server, inputs, device=None):
    return server.run("cube-cnn-train", inputs, device)


def unzip(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: tifffile.imread(io.BytesIO(archive.read(name))) for name in archive.namelist()}


@pytest.fixture(scope="module")
def pines(samples):
    return {"image": samples / "indian_pines/image.tif", "labels": samples / "indian_pines/labels.tif"}


@pytest.mark.slow
def test_defaults_on_indian_pines(server, pines, device):
    result = train(server, {**pines, "split": "random"}, device)
    labels, classes = tifffile.imread(pines["labels"].path), result.raster("classes")
    held_out = result.raster("split") == 2
    assert result.report["device"] == device
    assert result.report["context"] == "rings"
    assert classes.min() > 0
    assert result.report["overall_accuracy"] == pytest.approx((classes == labels)[held_out].mean())
    assert result.report["overall_accuracy"] > 0.985 > result.report["nearest_label_accuracy"]
    assert result.content("preview").startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_paper_preset(server, pines, device):
    result = train(server, {**pines, "preset": "paper", "train_fraction": 0.8, "epochs": 20}, device)
    model, inputs = Model(result.content("model")), result.report["inputs"]
    shapes = [model.tensors[f"{layer}.weight"].shape for layer in ("conv", "hidden", "output")]
    assert shapes == [(20, 9, 19), (100, 920), (16, 100)]
    assert [model.settings[name] for name in ("context", "smoothing", "activation")] == ["3x3", False, "tanh"]
    names = ("optimizer", "learning_rate", "schedule", "batch", "weight_decay", "label_smoothing", "augment")
    assert [inputs[name] for name in names] == ["sgd", 0.04, "plateau", 100, 0, 0, False]
    assert result.report["steps"] == 20 * 82
    assert result.report["overall_accuracy"] > 0.8


def test_enmap_tiles_with_dead_bands(server, data, device):
    tiles = data("hyperspectral/enmap_potsdam")
    result = train(server, {"image": tiles / "images", "labels": tiles / "labels", **QUICK, "steps": 200}, device)
    assert len(result.report["dropped_bands"]) == 6
    maps = unzip(result.content("classes"))
    labels = {path.name: tifffile.imread(path) for path in (tiles / "labels").path.iterdir()}
    assert maps.keys() == labels.keys()
    right = np.concatenate([(maps[name] == labels[name])[labels[name] > 0] for name in labels])
    assert result.report["training_accuracy"] == pytest.approx(right.mean())
    assert right.mean() > 0.55

    image = tiles / "images" / min(labels)
    classified = server.run("cube-cnn-classify", {"image": image, "model": result.href("model")}, device)
    np.testing.assert_array_equal(classified.raster("classes"), maps[min(labels)])
    source, mapped = (server.run("inspect", {"image": file}).report for file in (image, classified.href("classes")))
    assert source["crs"]
    assert (mapped["crs"], mapped["transform"]) == (source["crs"], source["transform"])
    counts = {entry["class"]: entry["pixels"] for entry in classified.report["per_class"] if entry["pixels"]}
    assert counts == dict(zip(*np.unique(maps[min(labels)], return_counts=True), strict=True))


def test_a_calibrated_landsat_scene_of_six_bands(server, samples, folder, device):
    reflectance, radiance = (
        server.run("calibrate", {"scene": samples / "landsat7", "quantity": name}, device)
        for name in ("reflectance", "radiance")
    )
    cube = np.moveaxis(reflectance.raster("image"), 0, -1)
    greenness = (cube[..., 3] - cube[..., 2]) / (cube[..., 3] + cube[..., 2])
    labels = save(folder / "labels.npy", 1 + (greenness > np.median(greenness)))
    inputs = {
        "image": reflectance.href("image"),
        "labels": labels,
        "steps": 300,
        "train_fraction": 0.5,
        "smoothing": False,
    }
    result = train(server, inputs, device)
    assert result.report["kernel_length"] == 6
    assert result.report["overall_accuracy"] > 0.9
    assert_map_matches(Model(result.content("model")), cube, result.raster("classes"))
    problem = server.refuse("cube-cnn-classify", {"image": radiance.href("image"), "model": result.href("model")})
    assert problem["field"] == "image"
    assert "radiance" in problem["detail"]


def test_tiles_as_lists_folders_or_archives_give_one_model(server, folder, device):
    tiles = [fields(seed, (12 + seed, 30 - seed)) for seed in range(20)]
    images = [save(folder / f"images/scene_{i:02}.tif", cube) for i, (cube, _) in enumerate(tiles)]
    labels = [save(folder / f"labels/{i:02}_mask.npy", truth) for i, (_, truth) in enumerate(tiles)]
    with zipfile.ZipFile((folder / "labels.zip").path, "w") as archive:
        for file in labels:
            archive.write(file.path, file.path.name)
    forms = [(images, labels), (folder / "images", folder / "labels"), (folder / "images", folder / "labels.zip")]
    results = [train(server, {"image": a, "labels": b, **QUICK, "split": "random"}, device) for a, b in forms]
    assert len({result.content("model") for result in results}) == 1
    maps, splits = (unzip(results[1].content(name)) for name in ("classes", "split"))
    right = np.concatenate(
        [(maps[f"scene_{i:02}.tif"] == truth)[splits[f"scene_{i:02}.tif"] == 2] for i, (_, truth) in enumerate(tiles)]
    )
    assert results[1].report["overall_accuracy"] == pytest.approx(right.mean())
    assert right.mean() > 0.85

    labels[7].path.rename(labels[7].path.with_name("27_mask.npy"))
    problem = server.refuse("cube-cnn-train", {"image": folder / "images", "labels": folder / "labels"})
    assert problem["field"] == "labels"
    assert "scene_07.tif has no labels" in problem["detail"]


def test_samples_beyond_their_memory_train_in_turns(server, folder, device):
    cube, labels = fields(0, (60, 70), 40, range(1, 9), side=10)
    inputs = request(folder, cube, labels, steps=240)
    whole, in_turns = train(server, inputs, device), train(server, {**inputs, "sample_memory": 1}, device)
    assert whole.content("model") != in_turns.content("model")
    assert in_turns.report["training_pixels"] == labels.size
    assert in_turns.report["training_accuracy"] > 0.97


def test_many_turns_leave_the_folds_enough_steps(server, folder):
    inputs = request(folder, *fields(0, (200, 200), 40, range(1, 9), side=20), steps=240, sample_memory=1)
    assert train(server, inputs).report["cross_validation"]["accuracy"] > 0.9


def test_a_scene_in_other_units_gets_a_warning(server, folder):
    model = train(server, request(folder, *fields(1))).href("model")
    for factor, warnings in [(1, 0), (1e-4, 1), (10, 1)]:
        cube = fields(2)[0] * factor
        cube[:20] = np.nan
        result = server.run("cube-cnn-classify", {"image": save(folder / "next.npy", cube), "model": model})
        assert sum("same units" in text for text in result.report["warnings"]) == warnings


def test_jobs_at_once_give_what_they_give_alone(server, folder, device):
    inputs = request(folder, *fields(0, bands=60, noise=2), split="random")

    def model(seed):
        return train(server, {**inputs, "seed": seed}, device).content("model")

    alone = [model(seed) for seed in range(3)]
    assert len(set(alone)) == 3
    with ThreadPoolExecutor(9) as pool:
        assert list(pool.map(model, [0, 1, 2] * 3)) == alone * 3


def test_no_data_and_bad_bands_stay_out(server, folder, device):
    cube, labels = fields(1)
    cube[:5, :10] = -9999
    cube[..., 3] = -9999
    cube[..., 4] = 17
    cube[..., 8] = np.random.default_rng(0).normal(0, 1e30, labels.shape)
    image = save_envi(folder / "scene.hdr", cube, data_ignore_value=-9999, bbl=[int(band != 8) for band in range(12)])
    result = train(server, {**request(folder, cube, labels, split="random"), "image": image}, device)
    assert result.report["dropped_bands"] == [4, 9]
    assert any(warning.startswith("50 labelled pixels") for warning in result.report["warnings"])
    np.testing.assert_array_equal(result.raster("split") == 0, cube[..., 0] == -9999)
    assert_map_matches(Model(result.content("model")), np.where(cube == -9999, np.nan, cube), result.raster("classes"))
    assert result.report["overall_accuracy"] > 0.85


@pytest.mark.parametrize("fill", [0, -9999, -32768, 65535, -3.4e38])
def test_untagged_fill_stays_out_of_the_statistics(server, folder, device, fill):
    cube, labels = fields(1)
    spectra = cube[:, :25].reshape(-1, cube.shape[2]).astype(float)
    cube[:, 25:], labels[:, 25:] = fill, 0
    result = train(server, request(folder, cube, labels), device)
    tensors = Model(result.content("model")).tensors
    np.testing.assert_allclose(tensors["bands.mean"], spectra.mean(0), rtol=1e-5)
    np.testing.assert_allclose(tensors["bands.deviation"], spectra.std(0), rtol=1e-5)
    assert [text for text in result.report["warnings"] if f"hold only fill, such as {fill:g}," in text]


def test_a_stray_no_data_value_does_not_flatten_its_band(server, folder):
    cube, labels = fields(1)
    deviation = cube[..., 2].std()
    cube[3, 4, 2] = -3.4e38
    model = Model(train(server, request(folder, cube, labels)).content("model"))
    assert model.tensors["bands.deviation"][2] == pytest.approx(deviation, rel=0.01)


@pytest.mark.parametrize(("nodata", "warnings"), [("255", 1), ("0", 0)])
def test_labels_numbered_from_0_get_a_warning(server, folder, nodata, warnings):
    cube, labels = fields(1, numbers=(0, 1, 2))
    tifffile.imwrite((folder / "tagged.tif").path, labels, extratags=[(42113, "s", 0, nodata)])
    result = train(server, {**request(folder, cube, labels), "labels": folder / "tagged.tif"})
    assert sum("if 0 is a class" in text for text in result.report["warnings"]) == warnings


def test_an_image_that_both_trains_and_tests_gets_a_warning(server, folder):
    first, second = request(folder / "a", *fields(1)), request(folder / "b", *fields(2))
    inputs = {**first, "test_image": second["image"], "test_labels": second["labels"]}
    assert train(server, inputs).report["warnings"] == []
    both = {name: [first[name], second[name]] for name in ("image", "labels")}
    (warning,) = train(server, {**inputs, **both}).report["warnings"]
    assert "b/image.npy is given more than once" in warning


@pytest.mark.parametrize("name", ["gap", "block_size"])
def test_a_setting_of_blocks_is_not_ignored_by_a_random_split(server, folder, name):
    problem = server.refuse("cube-cnn-train", request(folder, *fields(1), train_fraction=0.3, **{name: 7}))
    assert problem["field"] == name


def test_a_running_training_reports_progress_and_can_be_cancelled(server, folder, device):
    job = server.submit("cube-cnn-train", request(folder, *fields(0), steps=10_000_000, context="3x3"), device)
    wait_until(lambda: server.get(f"/jobs/{job}").get("message") == "training", "training to begin")
    assert server.request("DELETE", f"/jobs/{job}").expect(200).json()["status"] == "dismissed"
    assert train(server, request(folder, *fields(0)), device).report["training_accuracy"] > 0.9


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"labels": lambda labels: labels[:-1]}, "labels", "37 x 29"),
        ({"labels": lambda labels: (labels == 2) * 2}, "labels", "single class"),
        ({"labels": lambda labels: labels * 0}, "labels", "no class"),
        ({"labels": lambda labels: labels + 0.5}, "labels", "whole"),
        ({"labels": lambda labels: np.arange(labels.size).reshape(labels.shape)}, "labels", "limit of 1024"),
        ({"image": lambda labels: np.full((*labels.shape, 4), np.nan)}, "image", "no data"),
        ({"image": lambda labels: np.where(labels == 1, 1.0, np.nan)}, "labels", "lie on no-data"),
        ({"image": "/files/absent.tif"}, "image", "absent.tif"),
        ({"test_labels": lambda labels: labels}, "test_labels", "No labelled pixel is left"),
        ({"test_labels": lambda labels: labels, "split": "random"}, "test_labels", "not both"),
        ({"test_image": lambda labels: labels}, "test_labels", "needs"),
        ({"test_image": lambda labels: labels, "test_labels": lambda labels: labels}, "test_image", "1 bands"),
        ({"split": "blocks", "gap": 40}, "split", "lower `gap`"),
        ({"split": "none", "train_fraction": 0.5}, "train_fraction", "needs a split"),
        ({"split": "blocks", "train_per_class": 5}, "train_per_class", "random"),
        ({"train_fraction": 0.5, "train_per_class": 5}, "train_per_class", "not both"),
        ({"repeats": 2}, "repeats", "held-out"),
        ({"kernel_length": 13}, "kernel_length", "12 usable bands"),
        ({"optimizer": "sgd", "learning_rate": 100}, "learning_rate", "diverged"),
        ({"context": "5x5"}, "context", "rings"),
        (
            {"filters": 256, "hidden": 4096, "kernel_length": 1, "split": "random", "repeats": 30},
            "repeats",
            "180 networks",
        ),
    ],
)
def test_training_refuses(server, folder, device, change, field, words):
    cube, labels = fields(0)
    inputs = request(folder, cube, labels)
    for name, value in change.items():
        inputs[name] = save(folder / f"changed_{name}.npy", value(labels)) if callable(value) else value
    problem = server.refuse("cube-cnn-train", inputs, device)
    assert problem["field"] == field
    assert words in problem["detail"]


def test_other_bands_are_refused_by_name(server, folder):
    cube, labels = fields(0)
    wavelengths = list(range(400, 1000, 50))

    def scene(name, values, lengths, **keys):
        return save_envi(folder / f"{name}.hdr", values, wavelength=lengths, wavelength_units="Nanometers", **keys)

    model = train(server, {**request(folder, cube, labels), "image": scene("a", cube, wavelengths)}).href("model")
    for image, words in [
        (scene("fewer", cube[..., 1:], wavelengths[1:]), ["11 bands", "has 12"]),
        (scene("shifted", cube, [*wavelengths[:4], 620, *wavelengths[5:]]), ["Band 5", "620 nm", "600 nm"]),
        (scene("flagged", cube, wavelengths, bbl=[1, 0, 0] + [1] * 9), ["bands 2 and 3", "flagged bad"]),
        (scene("empty", cube * np.nan, wavelengths), ["no pixel to classify"]),
    ]:
        problem = server.refuse("cube-cnn-classify", {"image": image, "model": model})
        assert problem["field"] == "image"
        assert all(word in problem["detail"] for word in words), problem
    testing = {"test_image": folder / "flagged.hdr", "test_labels": folder / "labels.npy"}
    assert train(server, request(folder, cube, labels, **testing)).report["dropped_bands"] == [2, 3]
    unstated = server.run("cube-cnn-classify", {"image": folder / "image.npy", "model": model})
    assert (unstated.raster("classes") == labels).mean() > 0.9


@pytest.mark.parametrize(
    ("settings", "tensors"),
    [
        ({"kernel_length": 99}, {}),
        ({"hidden": 25}, {}),
        ({"classes": [3, 2, 1]}, {}),
        ({"context": "auto"}, {}),
        ({}, {"bands.source": np.arange(1, 13, dtype=np.int32)}),
        ({}, {"bands.deviation": np.zeros(12, np.float32)}),
        ({}, {"output.bias": np.float32([0, 1e9, 0])}),
    ],
)
def test_a_damaged_model_is_refused(server, folder, settings, tensors):
    inputs = request(folder, *fields(0), context="3x3", steps=1)
    model = Model(train(server, inputs).content("model"))
    metadata = {**model.metadata, "settings": json.dumps({**model.settings, **settings})}
    safetensors.numpy.save_file({**model.tensors, **tensors}, (folder / "model.safetensors").path, metadata)
    problem = server.refuse("cube-cnn-classify", {"image": inputs["image"], "model": folder / "model.safetensors"})
    assert (problem["status"], problem["field"]) == (422, "model")
