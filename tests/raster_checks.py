"""Checks that inspect saw the samples of an array, each in its place."""

import io

import numpy as np
from PIL import Image


def inspect(server, image):
    return server.run("inspect", {"image": image})


def assert_figures(report, cube):
    """`cube` has NaN for no-data."""
    assert (report["height"], report["width"], report["bands"]) == cube.shape
    values = np.ma.masked_invalid(cube.astype("f8").reshape(-1, cube.shape[2]))
    assert report["valid_pixels"] == values.count(0).tolist()
    assert report["empty_bands"] == (np.flatnonzero(values.count(0) == 0) + 1).tolist()
    for name in ("min", "max", "mean"):
        expected = getattr(values, name)(0).filled(np.nan)
        np.testing.assert_allclose(np.array(report[name], "f8"), expected, rtol=1e-10, err_msg=name)


def preview_of(result):
    return np.asarray(Image.open(io.BytesIO(result.content("preview"))).convert("RGBA"))


def assert_preview_shows(result, cube):
    """Brighter where the value is higher, pixel for pixel, which no flipped or transposed read would be."""
    picture = preview_of(result)
    shown = picture[:, :, 3] > 0
    for channel, band in enumerate(result.report["preview_bands"]):
        values = cube[:, :, band - 1][shown].astype("f8")
        levels = picture[:, :, channel][shown][np.argsort(values)].astype(int)
        assert np.all(np.diff(levels) >= 0)
        assert len(set(values)) < 2 or levels[-1] - levels[0] > 250
