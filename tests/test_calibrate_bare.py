"""The calibrate process on rasters that have no MTL."""

import io
import itertools

import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

ENVI_TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13}
AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}
serial = itertools.count()


def save(folder, cube, interleave="bsq", extra=""):
    """Writes [band, row, column] as ENVI."""
    header = folder / f"{next(serial)}.hdr"
    bands, lines, samples = cube.shape
    header.path.write_text(
        f"ENVI\nsamples = {samples}\nlines = {lines}\nbands = {bands}\nheader offset = 0\nbyte order = 0\n"
        f"data type = {ENVI_TYPES[cube.dtype.str[1:]]}\ninterleave = {interleave}\n{extra}\n"
    )
    header.path.with_suffix(".img").write_bytes(cube.transpose(AXES[interleave]).tobytes())
    return header


def numbers(seed, shape, low=0, high=4000, dtype="u2"):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def assert_image(result, expected, atol=1e-6):
    np.testing.assert_allclose(result.raster("image").reshape(expected.shape), expected, rtol=1e-6, atol=atol)


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 40), st.integers(1, 70)),
    dtype=st.sampled_from(sorted(ENVI_TYPES)),
    interleave=st.sampled_from(sorted(AXES)),
    compress=st.booleans(),
    seed=st.integers(0, 999),
)
def test_gains_on_any_raster(server, device, folder, shape, dtype, interleave, compress, seed):
    random = np.random.default_rng(seed)
    cube = numbers(seed, shape, 0 if dtype[0] == "u" else -20, 30, dtype)
    gain, offset = random.uniform(-2, 2, (2, shape[0]))
    bands = random.integers(1, shape[0] + 1, shape[0] + 1)
    scene = save(folder, cube, interleave, "data ignore value = 7")
    inputs = {"scene": scene, "gain": gain, "offset": offset, "bands": bands, "nodata": 9, "compress": compress}
    expected = np.where((cube == 7) | (cube == 9), np.nan, gain[:, None, None] * cube + offset[:, None, None])
    assert_image(server.run("calibrate", inputs, device), expected[np.unique(bands) - 1])


@pytest.mark.parametrize("layout", [{"rowsperstrip": 1}, {"rowsperstrip": 1203}, {"tile": (256, 256)}])
def test_many_strips(server, device, folder, layout):
    cube = numbers(0, (3, 1203, 1501), high=50)
    options = {"photometric": "minisblack", "planarconfig": "separate", "compressionargs": {"level": 1}}
    tifffile.imwrite(folder.path / "a.tif", cube, compression="zlib", **options, **layout)
    inputs = {"scene": folder / "a.tif", "gain": 0.25, "offset": -3}
    plain, packed, again = (server.run("calibrate", {**inputs, "compress": on}, device) for on in (False, True, True))
    assert np.array_equal(plain.raster("image"), 0.25 * cube - 3)
    assert np.array_equal(packed.raster("image"), 0.25 * cube - 3)
    assert packed.content("image") == again.content("image")
    assert len(packed.content("image")) < len(plain.content("image")) / 2
    with tifffile.TiffFile(io.BytesIO(packed.content("image"))) as tiff:
        assert (tiff.pages[0].compression, tiff.pages[0].predictor) == (8, 1)


def test_wide_samples_keep_their_precision(server, device, folder):
    cube = numbers(0, (1, 5, 9), 2_000_000_000, 2_000_000_100, "i4")
    result = server.run("calibrate", {"scene": save(folder, cube), "gain": 1, "offset": -2e9}, device)
    assert_image(result, cube - 2e9)


def test_what_is_not_finite_is_no_data(server, device, folder):
    cube = np.array([[[np.nan, np.inf, -np.inf, 3e38, 0, 1]]], "f4")
    result = server.run("calibrate", {"scene": save(folder, cube), "gain": 10}, device)
    assert_image(result, np.array([np.nan] * 4 + [0, 10]))


def test_bands_keep_their_names_and_wavelengths(server, device, folder):
    extra = "band names = {a<b, Red edge, c}\nwavelength units = Micrometers\nwavelength = {0.5, 0.7055, 0.9}"
    cube = numbers(0, (3, 4, 5))
    inputs = {"scene": save(folder, cube, extra=extra), "gain": [1, 2, 3], "bands": [3, "red edge"]}
    result = server.run("calibrate", {**inputs, "quantity": "radiance"}, device)
    assert_image(result, cube[1:] * np.array([2, 3])[:, None, None])
    assert [(band["band"], band["gain"]) for band in result.report["bands"]] == [("2", 2), ("3", 3)]
    described = server.run("inspect", {"image": result.href("image")}).report
    assert described["wavelengths"] == pytest.approx([705.5, 900])
    assert described["quantity"] == "radiance"


@pytest.mark.parametrize("interleave", AXES)
@pytest.mark.parametrize(
    ("dark_lines", "white_lines", "average"), [(300, 300, False), (300, 300, True), (1, 411, False), (7, 300, False)]
)
def test_reference_frames(server, device, folder, interleave, dark_lines, white_lines, average):
    cube = numbers(0, (6, 300, 211))
    dark, white = numbers(1, (6, dark_lines, 211), 0, 200), numbers(2, (6, white_lines, 211), 3000, 4000, "f4")
    dark[:, :, 5] = white[:, :, 5] = 100  # a dead detector
    white[2, 0, 9] = np.nan
    frames = {"dark": save(folder, dark, "bil"), "white": save(folder, white, "bip")}
    inputs = {"scene": save(folder, cube, interleave), **frames, "average_lines": average, "bands": [2, 3, 6]}
    result = server.run("calibrate", inputs, device)

    dark, white = (
        frame if frame.shape == cube.shape and not average else np.nanmean(frame, 1, keepdims=True)
        for frame in (dark.astype(float), white.astype(float))
    )
    assert_image(result, ((cube - dark) / np.where(white > dark, white - dark, np.nan))[[1, 2, 5]])
    assert result.report["white"] == {"lines": white_lines, "averaged": average or white_lines != 300}
    assert result.report["quantity"] == "reflectance"
    if average:
        assert "3 of 633" in result.report["warnings"][0]


def test_a_folder_stands_for_its_one_raster(server, device, folder):
    cube = numbers(0, (2, 4, 5))
    save(folder, cube)
    assert_image(server.run("calibrate", {"scene": folder, "gain": 2}, device), 2.0 * cube)


def test_calibrating_twice_is_refused(server, folder):
    once = server.run("calibrate", {"scene": save(folder, numbers(0, (2, 4, 5))), "gain": 2})
    problem = server.refuse("calibrate", {"scene": once.href("image"), "gain": 2})
    assert problem["field"] == "scene"
    assert "already calibrated" in problem["detail"]


@pytest.mark.parametrize(
    ("inputs", "field", "cause"),
    [
        ({}, "gain", "bare raster"),
        ({"offset": 1}, "gain", "bare raster"),
        ({"gain": [1, 2]}, "gain", "3 bands"),
        ({"gain": 1, "offset": [1, 2, 3, 4]}, "offset", "4 values"),
        ({"gain": 1, "bands": 4}, "bands", "from 1 to 3"),
        ({"gain": 1, "quantity": "dos1"}, "quantity", "Landsat"),
        ({"dark": "dim"}, "white", "both"),
        ({"dark": "dim", "white": "bright", "gain": 1}, "gain", "Leave out"),
        ({"dark": "dim", "white": "bright", "quantity": "radiance"}, "quantity", "give reflectance"),
        ({"dark": "narrow", "white": "bright"}, "dark", "4 wide"),
        ({"dark": "dim", "white": "two bands"}, "white", "2 bands"),
        ({"dark": "bright", "white": "dim"}, "white", "swapped"),
        ({"dark": "whole bright", "white": "whole dim"}, "white", "swapped"),
    ],
)
def test_refusals(server, folder, inputs, field, cause):
    frames = {
        "dim": np.full((3, 2, 5), 1),
        "bright": np.full((3, 2, 5), 99),
        "whole dim": np.full((3, 4, 5), 1),
        "whole bright": np.full((3, 4, 5), 99),
        "narrow": np.full((3, 2, 4), 1),
        "two bands": np.full((2, 2, 5), 99),
    }
    files = {name: save(folder, frames[inputs[name]].astype("u2")) for name in ("dark", "white") if name in inputs}
    problem = server.refuse("calibrate", {"scene": save(folder, numbers(0, (3, 4, 5))), **inputs, **files})
    assert problem["field"] == field
    assert cause in problem["detail"]
