"""PCA, MNF, KPCA and ISOMAP of real scenes, against float64 references. The matrices of whole scenes are too slow
for the references here, so a mask picks some of their pixels; bench/reduction.py checks them whole."""

import functools

import numpy as np
import pytest
import reduction_oracle as oracle
from reduction_checks import METHODS, assert_close, assert_matches, save, scores_of

# Above 4096 pixels KPCA takes its short cuts.
MASKED_TO = {"kpca": 4500, "isomap": 1500}


@functools.cache
def prepared(path, method):
    cube = oracle.read_scene(path)
    ranks = np.random.default_rng(0).permutation(cube[..., 0].size).reshape(cube.shape[:2])
    mask = ranks < MASKED_TO.get(method, ranks.size)
    return mask, oracle.reference(method, np.where(mask[..., None], cube, np.nan), 31)[:2]


@pytest.mark.parametrize("scene", ["enmap", *(pytest.param(s, marks=pytest.mark.slow) for s in ("pines", "jasper"))])
@pytest.mark.parametrize("method", METHODS)
def test_real_scenes(server, device, data, folder, method, scene):
    image = data(oracle.SCENES[scene])
    mask, expected = prepared(image.path, method)
    inputs = {"image": image} | ({} if mask.all() else {"mask": save(folder, mask.astype(np.uint8))})
    for count in (10, 30):
        result = server.run(method, inputs | {"components": count}, device)
        assert_matches(result, expected, mask.ravel())
        assert np.isnan(scores_of(result)[~mask.ravel()]).all()
        assert result.report["pixels"] == mask.sum()
        assert len(result.report["dropped_bands"]) == (6 if scene == "enmap" else 0)
        if method in MASKED_TO:
            assert result.report["exact"] is True
            assert max(result.report["residuals"]) <= 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_devices_give_the_same_picture_and_share_models(server, device, data, folder, method):
    image = data(oracle.SCENES["pines"])
    inputs = {"image": image, "mask": save(folder, prepared(image.path, method)[0].astype(np.uint8))}
    on_cpu, result = (server.run(method, inputs | {"components": 6}, kind) for kind in ("cpu", device))
    assert_close(scores_of(result), scores_of(on_cpu), 0.02)
    for model, kind in ((on_cpu, device), (result, "cpu"), (result, device)):
        projected = server.run("project", inputs | {"model": model.href("model")}, kind)
        assert_close(scores_of(projected), scores_of(on_cpu), 0.02)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_half_precision_is_checked_to_the_last_row(server, device, folder, seed):
    """Two spectra fill the bottom of the scene, and their rounding errors add up."""
    random = np.random.default_rng(seed)
    pixels = random.normal(size=(6000, 4)) * np.linspace(0.5, 0.15, 4)
    pixels[4200:] = random.normal(0, 1.2, (2, 4))[random.integers(0, 2, 1800)]
    report = server.run("kpca", {"image": save(folder, pixels.reshape(60, 100, 4)), "components": 3}, device).report
    np.testing.assert_allclose(report["eigenvalues"], oracle.kpca(oracle.standardised(pixels), 3)[0], rtol=7e-5)


@pytest.mark.slow
def test_half_precision_is_used_only_where_it_is_enough(server, device, data, folder):
    cube = oracle.read_scene(data(oracle.SCENES["pines"]).path)[:70, :70]
    pixels = oracle.standardised(cube.reshape(-1, 200))
    inputs = {"image": save(folder, cube), "components": 5}
    for extra, precision in (({}, "float16"), ({"gamma": 2e-5}, "float32"), ({"precision": "float32"}, "float32")):
        result = server.run("kpca", inputs | extra, device)
        assert result.report["precision"] == (precision if device == "cuda" else "float32")
        assert_matches(result, oracle.kpca(pixels, 6, gamma=extra.get("gamma")))
    many = server.run("kpca", inputs | {"components": 64}, device)
    np.testing.assert_allclose(many.report["eigenvalues"], oracle.kpca(pixels, 64)[0], rtol=1e-4)
    wide = np.concatenate([cube, cube[..., 1:] + cube[..., :-1]], axis=2)
    result = server.run("kpca", inputs | {"image": save(folder, wide)}, device)
    assert result.report["precision"] == ("float16" if device == "cuda" else "float32")
    assert_matches(result, oracle.kpca(oracle.standardised(wide.reshape(-1, 399)), 6))
    # These fail the first sample of rows by chance, and pass a larger one.
    doubtful = server.run("kpca", {"image": data(oracle.SCENES["pines"]), "components": 50}, device)
    assert doubtful.report["precision"] == ("float16" if device == "cuda" else "float32")
    # Where spectra repeat, so do their rounding errors.
    coarse = cube[..., [25, 50]] // 200
    result = server.run("kpca", {"image": save(folder, coarse), "components": 5}, device)
    assert_matches(result, oracle.kpca(oracle.standardised(coarse.reshape(-1, 2)), 6))
