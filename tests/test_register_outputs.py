"""The moved rasters and the preview, against SciPy and NumPy under the matrix that the report gives."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image
from raster_forms import FORMS, save_envi, save_tiff
from register_scenes import ground, mapped, placed, register, similarity, view
from scipy import ndimage

SCENE = ground((90, 110, 5), 20)
SHAPE = (70, 64)
TARGET = view(SCENE, similarity(1.2, 160, SHAPE, (52, 47)), SHAPE).astype("f4")
KERNELS = {
    "bilinear": lambda d: np.maximum(1 - d, 0),
    "cubic": lambda d: np.select([d < 1, d < 2], [1.5 * d**3 - 2.5 * d**2 + 1, -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2]),
}


def sources(result, shape=SCENE.shape[:2]):
    """The target's position under each pixel of the reference."""
    return mapped(np.linalg.inv(np.vstack([result.report["matrix"], [0, 0, 1]])), shape)


def nearest(plane, x, y, outside):
    inside = (x >= 0) & (y >= 0) & (x < plane.shape[1]) & (y < plane.shape[0])
    return np.where(inside, plane[(y * inside).astype(int), (x * inside).astype(int)], outside).astype(plane.dtype)


def filtered(plane, x, y, kernel, stretch):
    """The weighted mean of all the valid pixels, wherever the nearest is valid."""
    across = kernel(abs(x.reshape(-1, 1) - 0.5 - np.arange(plane.shape[1])) / stretch)
    down = kernel(abs(y.reshape(-1, 1) - 0.5 - np.arange(plane.shape[0])) / stretch)
    sums, totals = (
        ((down @ part) * across).sum(1).reshape(x.shape) for part in (np.nan_to_num(plane), ~np.isnan(plane))
    )
    valid = ~np.isnan(nearest(plane, x, y, np.nan))
    return np.divide(sums, totals, out=np.full(x.shape, np.nan), where=valid)


@pytest.mark.parametrize("scale", [1.2, 0.3])
@pytest.mark.parametrize("resampling", ["nearest", "bilinear", "cubic"])
def test_resampling(server, folder, device, resampling, scale):
    shape = (int(70 / scale), int(60 / scale))
    target = view(SCENE, similarity(scale, -75, shape, (50, 45)), shape).astype("f4")
    target[20:31, 25:40] = target[40:50, 10:22, 3] = np.nan
    result = register(server, folder, device, SCENE, target, resampling=resampling)
    x, y = sources(result)
    image, stretch = result.raster("image"), max(1 / result.report["scale"], 1)
    assert (image.dtype, len(image)) == (np.float32, 5)
    for band, plane in zip(image, np.moveaxis(target, 2, 0), strict=True):
        kernel = KERNELS.get(resampling)
        expected = filtered(plane, x, y, kernel, stretch) if kernel else nearest(plane, x, y, np.nan)
        np.testing.assert_allclose(band, expected, rtol=1e-5)


def test_bilinear_is_scipys(server, folder, device):
    result = register(server, folder, device, SCENE, TARGET)
    x, y = sources(result)
    expected = ndimage.map_coordinates(TARGET[..., 0], (y - 0.5, x - 0.5), order=1, cval=np.nan)
    inside = ~np.isnan(expected)
    assert inside.mean() > 0.5
    np.testing.assert_allclose(result.raster("image")[0][inside], expected[inside], rtol=1e-5)


@pytest.mark.parametrize("form", ["bsq.img", "bil.dat", "fortran.npy", "v7.mat", "deflate-tiled-planar.tif"])
def test_every_layout_gives_the_same_image(server, folder, device, form):
    FORMS[form]((folder / form).path, TARGET)
    first, second = (register(server, folder, device, SCENE, target) for target in (TARGET, folder / form))
    np.testing.assert_array_equal(first.raster("image"), second.raster("image"))


def test_the_grid_is_the_references_and_the_bands_the_targets(server, folder, device):
    save_tiff((folder / "reference.tif").path, SCENE, extratags=placed(32633, (5e5, 4e6), 30))
    stored = np.nan_to_num(TARGET, nan=-1).round().astype("i2")
    keys = {"wavelength": "{450, 550, 650, 850, 1600}", "band_names": "{b, g, r, n, s}", "bbl": "{1, 1, 1, 1, 0}"}
    keys |= {"data_ignore_value": -1, "data_gain_values": "{2, 2, 2, 2, 2}"}
    save_envi((folder / "target.img").path, stored, **keys)
    inputs = {"resampling": "nearest", "compress": True}
    result = register(server, folder, device, folder / "reference.tif", folder / "target.img", **inputs)
    moved, reference, target = (
        server.run("inspect", {"image": image}).report
        for image in (result.href("image"), folder / "reference.tif", folder / "target.img")
    )
    for key in ("width", "height", "crs", "transform"):
        assert moved[key] == reference[key]
    for key in ("wavelengths", "band_names", "bad_bands"):
        assert moved[key] == target[key]
    values = np.where(stored[..., 0] == -1, np.nan, 2.0 * stored[..., 0])
    np.testing.assert_array_equal(result.raster("image")[0], nearest(values, *sources(result), np.nan))


@pytest.mark.parametrize(("fill", "dtype"), [(-9999, "i2"), (0, "u2"), (-3.4e38, "f4")])
def test_customary_fill_is_resampled_as_if_it_were_tagged(server, folder, device, fill, dtype):
    target = np.nan_to_num(TARGET, nan=fill).astype(dtype)
    target[:20, :20] = fill
    untagged, named = (register(server, folder, device, SCENE, target, **inputs) for inputs in ({}, {"nodata": fill}))
    assert untagged.report["untagged_fill"] == pytest.approx(fill)
    assert np.nanmin(untagged.raster("image")) > 500
    assert np.isclose(untagged.raster("image"), named.raster("image"), atol=2, equal_nan=True).mean() > 0.999


def test_one_dropped_pixel_is_not_blended_into_its_neighbours(server, folder, device):
    target = TARGET.copy()
    target[41, 43] = -9999
    assert np.nanmin(register(server, folder, device, SCENE, target).raster("image")) > 500


def test_other_fill_is_data_until_nodata_names_it(server, folder, device):
    target = np.nan_to_num(TARGET, nan=-5)
    target[:20, :20] = -5
    unnamed, named = (register(server, folder, device, SCENE, target, **inputs) for inputs in ({}, {"nodata": -5}))
    assert np.nanmin(unnamed.raster("image")) == pytest.approx(-5)
    assert "`nodata`" in unnamed.report["warnings"][0]
    assert np.nanmin(named.raster("image")) > 500
    assert named.report["warnings"] == []


def test_also_moves_integers_whole_and_interpolates_floats(server, folder, device):
    random = np.random.default_rng(0)
    integers = [random.integers(0, np.iinfo(dtype).max, SHAPE, dtype) for dtype in ("u1", "i1", "u4", "i8")]
    tagged, thermal = random.integers(-9, 9, SHAPE, "i2"), random.normal(290, 5, SHAPE)
    save_tiff((folder / "tagged.tif").path, tagged[..., None], nodata="-9")
    result = register(server, folder, device, SCENE, TARGET, also=[*integers, folder / "tagged.tif", thermal])
    x, y = sources(result)
    pictures = {"preview", "reference_preview", "image_preview"}
    assert set(result.outputs) == {"image", *pictures, "report", *(f"also_{n}" for n in range(1, 7))}
    for number, (plane, nodata) in enumerate([*((plane, None) for plane in integers), (tagged, "-9")], 1):
        with tifffile.TiffFile(io.BytesIO(result.content(f"also_{number}"))) as file:
            assert file.pages[0].tags.valueof(42113) == nodata
            np.testing.assert_array_equal(file.asarray(), nearest(plane, x, y, int(nodata or 0)), strict=True)
    np.testing.assert_allclose(result.raster("also_6"), filtered(thermal, x, y, KERNELS["bilinear"], 1), rtol=1e-5)


def test_also_keeps_class_names(server, folder, device):
    labels = np.random.default_rng(0).integers(0, 3, (*SHAPE, 1), "u1")
    save_envi((folder / "labels.img").path, labels, class_names="{none, wheat, oats}")
    result = register(server, folder, device, SCENE, TARGET, ["also_1"], also=[folder / "labels.img"])
    with tifffile.TiffFile(io.BytesIO(result.content("also_1"))) as file:
        assert 'name="CLASS_2" sample="0">oats' in file.pages[0].tags.valueof(42112)


def test_also_of_another_pixel_size_follows_its_georeferencing(server, folder, device):
    coarse = np.arange(35 * 32, dtype="u2").reshape(35, 32, 1)
    save_tiff((folder / "target.tif").path, TARGET, extratags=placed(32633, (5e5, 4e6), 30))
    save_tiff((folder / "coarse.tif").path, coarse, extratags=placed(32633, (5e5 + 30, 4e6), 60))
    save_tiff((folder / "elsewhere.tif").path, coarse, extratags=placed(32633, (6e5, 4e6), 60))
    result = register(server, folder, device, SCENE, folder / "target.tif", also=[folder / "coarse.tif"])
    x, y = sources(result)
    np.testing.assert_array_equal(result.raster("also_1"), nearest(coarse[..., 0], (x - 1) / 2, y / 2, 0))
    for target, also, phrase in [
        ("target.tif", ["elsewhere.tif"], "outside the target"),
        ("reference.npy", ["coarse.tif"], "32 x 35"),
        ("target.tif", ["coarse.tif"] * 17, "limit is 16"),
    ]:
        inputs = {"reference": folder / "reference.npy", "target": folder / target, "also": [folder / a for a in also]}
        problem = server.refuse("register", inputs, device)
        assert problem["field"] == "also"
        assert phrase in problem["detail"]


def test_the_preview_is_a_chequerboard(server, folder, device):
    """The target is the reference's negative, so that the squares can be told apart."""
    scene = ground((128, 128, 1), 21)
    result = register(server, folder, device, scene, 2000 - scene, ["preview"])
    picture = np.array(Image.open(io.BytesIO(result.content("preview"))))
    for row, column in np.ndindex(8, 8):
        square = (slice(16 * row, 16 * row + 16), slice(16 * column, 16 * column + 16))
        correlation = np.corrcoef(picture[square].ravel(), scene[square].ravel())[0, 1]
        assert correlation * (-1) ** (row + column) > 0.7


@pytest.mark.parametrize(("name", "sign"), [("reference_preview", 1), ("image_preview", -1)])
def test_each_image_has_a_picture_of_its_own(server, folder, device, name, sign):
    scene = ground((128, 128, 1), 21)
    result = register(server, folder, device, scene, 2000 - scene, [name])
    picture = np.array(Image.open(io.BytesIO(result.content(name))))
    assert sign * np.corrcoef(picture.ravel(), scene.ravel())[0, 1] > 0.9


@pytest.mark.parametrize(("name", "mode"), [("a.png", "RGB"), ("a.png", "L"), ("a.jpg", "RGB"), ("a.jpg", "L")])
def test_pictures_read_as_pillow_reads_them(server, folder, name, mode):
    path = (folder / name).path
    Image.fromarray((SCENE[..., :3] / 4 - 125).clip(1, 255).astype("u1")).convert(mode).save(path)
    expected = np.atleast_3d(Image.open(path))
    result = register(server, folder, "cpu", expected, folder / name, resampling="nearest")
    np.testing.assert_allclose(result.raster("image").reshape(-1, 90, 110), np.moveaxis(expected, 2, 0), atol=2)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert "cut short" in server.refuse("inspect", {"image": folder / name})["detail"]
