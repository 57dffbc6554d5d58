"""Every process gives one result for a scene, whatever its form, its absent bands or its untagged fill."""

import numpy as np
import pytest
from labelled_scene import QUICK, fields, save
from raster_forms import FORMS, save_envi, save_erdas, save_tiff
from register_scenes import ground

CUBE, LABELS = fields(5, (24, 31), bands=12)
CUBE = CUBE.astype("i2")
SVM = {"c": 10, "gamma": 0.1}
# One for each reader, and for each layout in which readers hand over their strips.
SOME_FORMS = ["bil.dat", "fortran-big.npy", "v7.mat", "v73-bands-by-pixels.mat", "chunked-first.h5"]
SOME_FORMS += ["line-records.nc", "deflate-tiled-planar.tif", "erdas.lan", "stack"]
APPLIED = {"project": "image", "svm-classify": "classes", "cube-cnn-classify": "classes"}


def save_form(folder, name, cube):
    if name == "stack":
        return {"stack": [save(folder / f"{band}.tif", cube[:, :, band]) for band in range(cube.shape[2])]}
    FORMS.get(name, save_erdas)((folder / name).path, cube)
    return folder / name


def train_all(server, device, image, labels):
    """By the process that applies the model."""
    return {
        "project": server.run("pca", {"image": image, "components": 3}, device),
        "svm-classify": server.run("svm-train", {"image": image, "labels": labels, **SVM}, device),
        "cube-cnn-classify": server.run("cube-cnn-train", {"image": image, "labels": labels, **QUICK}, device),
    }


@pytest.fixture(scope="module")
def clean(server, device):
    return train_all(server, device, *upload(server, CUBE, LABELS))


def upload(server, *arrays):
    for index, array in enumerate(arrays):
        path = server.folder / f"forms-{index}.npy"
        np.save(path, array)
        yield server.upload(f"forms/{index}.npy", path)


def apply(server, device, process, trained, image):
    return server.run(process, {"image": image, "model": trained[process].href("model")}, device)


def outputs_of_the_rest(server, device, image):
    orders = [(method, {"image": image, "components": 2}) for method in ("mnf", "kpca", "isomap")]
    orders.append(("calibrate", {"scene": image, "gain": 0.25, "offset": 3}))
    return [server.run(process, inputs, device, ["image"]).raster("image") for process, inputs in orders]


@pytest.fixture(scope="module")
def clean_rest(server, device):
    return outputs_of_the_rest(server, device, *upload(server, CUBE))


@pytest.mark.parametrize("name", SOME_FORMS)
def test_every_process_gives_the_clean_result(server, device, folder, clean, clean_rest, name):
    image = save_form(folder, name, CUBE)
    trained = train_all(server, device, image, save(folder / "labels.npy", LABELS))
    for process, output in APPLIED.items():
        assert trained[process].content("model") == clean[process].content("model"), process
        assert np.array_equal(
            apply(server, device, process, clean, image).raster(output), clean[process].raster(output)
        )
    assert all(map(np.array_equal, outputs_of_the_rest(server, device, image), clean_rest))


@pytest.mark.parametrize("name", ["v7.mat", "chunked-first.h5", "stack"])
def test_register_gives_the_clean_result(server, device, folder, name):
    scene = ground((110, 110, 3), 1).astype("i2")
    inputs = {"reference": save(folder / "reference.npy", scene[:100, :100])}
    targets = save(folder / "clean.npy", scene[7:, 4:]), save_form(folder, name, scene[7:, 4:].copy())
    plain, other = (server.run("register", inputs | {"target": target}, device) for target in targets)
    assert other.report["matrix"] == plain.report["matrix"]
    assert np.array_equal(other.raster("image"), plain.raster("image"), equal_nan=True)


def save_lacking(folder, way, bands):
    """The scene without those bands, numbered from 0."""
    cube = CUBE.astype("f4" if way == "nan" else "i2")
    cube[:, :, bands] = {"nan": np.nan, "tagged": -5, "untagged": -9999, "flagged": 31000}[way]
    good = ",".join(str(int(band not in bands)) for band in range(12))
    keys = {"tagged": {"data_ignore_value": -5}, "flagged": {"bbl": f"{{{good}}}"}}.get(way, {})
    save_envi((folder / "lacking.img").path, cube, {"nan": "bip", "tagged": "bil"}.get(way, "bsq"), **keys)
    return folder / "lacking.hdr"


@pytest.mark.parametrize("way", ["nan", "tagged", "untagged", "flagged"])
def test_a_model_does_without_an_absent_band_and_names_it(server, device, folder, clean, way):
    averaged = CUBE.astype("f8")
    averaged[:, :, 4] = averaged[:, :, 4].mean()
    stand_in, image = save(folder / "averaged.npy", averaged), save_lacking(folder, way, [4])
    for process, output in APPLIED.items():
        result, expected = (apply(server, device, process, clean, one) for one in (image, stand_in))
        assert (result.report["dropped_bands"], result.report["nodata_pixels"]) == ([5], 0)
        assert "band 5 is flagged bad or wholly no-data" in result.report["warnings"][0]
        np.testing.assert_allclose(result.raster(output), expected.raster(output), atol=1e-2)
    image = save_lacking(folder, way, [0, 4, 11])
    for process in APPLIED:
        problem = server.refuse(process, {"image": image, "model": clean[process].href("model")}, device)
        assert (problem["field"], "bands 1, 5 and 12 are" in problem["detail"]) == ("image", True)


@pytest.mark.parametrize("way", ["tagged", "flagged"])
def test_every_other_process_reports_an_absent_band(server, device, folder, way):
    image, labels = save_lacking(folder, way, [4]), save(folder / "labels.npy", LABELS)
    whole = save(folder / "whole.npy", CUBE)
    trained = train_all(server, device, image, labels)
    results = [*trained.values(), *(apply(server, device, process, trained, whole) for process in APPLIED)]
    results += [server.run(method, {"image": image}, device) for method in ("mnf", "kpca", "isomap")]
    for tiles in (
        {"image": [whole, whole, image], "labels": [labels] * 3},
        {"image": whole, "labels": labels, "test_image": image, "test_labels": labels},
    ):
        results.append(server.run("svm-train", tiles | SVM, device))
    assert results[-1].report["test_pixels"] == LABELS.size
    assert [result.report["dropped_bands"] for result in results] == [[5]] * len(results)
    for process, inputs in (("inspect", {"image": image}), ("calibrate", {"scene": image, "gain": 2})):
        report = server.run(process, inputs).report
        assert (report["empty_bands"], report["bad_bands"]) == (([5], []) if way == "tagged" else ([], [5]))


def test_register_reports_an_absent_band(server, device, folder):
    scene = ground((110, 110, 4), 1).astype("f4")
    reference = save(folder / "reference.npy", scene[:100, :100])
    scene[:, :, 2] = np.nan
    result = server.run("register", {"reference": reference, "target": save(folder / "a.npy", scene[7:, 4:])}, device)
    assert result.report["dropped_bands"] == {"reference": [3], "target": [3]}
    np.testing.assert_allclose(result.report["matrix"], [[1, 0, 4], [0, 1, 7]], atol=0.05)


@pytest.mark.parametrize(
    ("fill", "dtype", "interleave"), [(0, "u2", "bil"), (-9999, "i2", "bsq"), (-3.4e38, "f4", "bip")]
)
def test_untagged_fill_is_no_data(server, device, folder, fill, dtype, interleave):
    outside = np.add.outer(np.arange(24), np.arange(31)) < 12
    outside[15:17, 20:23] = True
    cube = CUBE.astype(dtype)
    cube[20, 3, :11] = cube[21, 3, 1:] = 0  # these two are data
    tagged = save(folder / "tagged.npy", np.where(outside[:, :, None], np.nan, cube).astype("f4"))
    cube[outside] = fill
    save_envi((folder / "a.img").path, cube, interleave)
    labels = save(folder / "labels.npy", LABELS)
    expected, trained = (train_all(server, device, image, labels) for image in (tagged, folder / "a.hdr"))
    for process, output in APPLIED.items():
        for result in (trained[process], apply(server, device, process, expected, folder / "a.hdr")):
            assert np.array_equal(result.raster(output), expected[process].raster(output), equal_nan=True), process
            assert result.report["untagged_fill"] == pytest.approx(fill)
        assert result.report["nodata_pixels"] == outside.sum()
    assert server.run("kpca", {"image": folder / "a.hdr"}, device).report["nodata_pixels"] == outside.sum()


def test_zeros_are_data_in_few_bands_or_beside_a_tagged_value(server, device, folder):
    cube = CUBE.copy()
    cube[:3] = 0
    save_tiff((folder / "tagged.tif").path, cube, nodata="-1")
    for image in (folder / "tagged.tif", save(folder / "two.npy", cube[:, :, :2])):
        report = server.run("pca", {"image": image}, device).report
        assert (report["nodata_pixels"], report["warnings"]) == (0, [])
