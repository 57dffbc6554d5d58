"""{"stack": [...]} joins rasters into one cube."""

import numpy as np
import pytest
from raster_checks import assert_figures, assert_preview_shows, inspect
from raster_forms import FORMS, placed, random_cube, save_envi, save_tiff

CUBE = random_cube((33, 41, 6))


def save_bands(folder, cube, **options):
    files = [folder / f"B{band + 1}.tif" for band in range(cube.shape[2])]
    for band, file in enumerate(files):
        save_tiff(file.path, cube[:, :, band : band + 1], **options)
    return files


def test_bands_keep_their_order_names_and_place(server, folder):
    files = save_bands(folder, CUBE, extratags=placed())[::-1]
    result = inspect(server, {"stack": [{"href": files[0]}, *files[1:]]})
    assert_figures(result.report, CUBE[:, :, ::-1])
    assert_preview_shows(result, CUBE[:, :, ::-1])
    assert result.report["band_names"] == ["B6", "B5", "B4", "B3", "B2", "B1"]
    assert (result.report["crs"], result.report["type"]) == ("EPSG:32633", "uint16")
    assert result.report["inputs"]["image"] == {"stack": [file.address for file in files]}


@pytest.mark.parametrize(("other", "joint"), [("u2", "uint16"), ("i2", "float32"), ("i4", "float64")])
def test_members_differ_in_format_type_bands_and_coding(server, folder, other, joint):
    extra = random_cube((33, 41, 3), other, seed=1)
    save_envi((folder / "a.img").path, CUBE[:, :, :2], "bil", data_gain_values="{2, 3}", wavelength="{500, 600}")
    save_tiff((folder / "b.tif").path, extra, nodata=str(extra[0, 0, 0]))
    FORMS["v7.mat"]((folder / "c.mat").path, CUBE[:, :, 2])
    result = inspect(server, {"stack": [folder / "a.hdr", folder / "b.tif", (folder / "c.mat").address + "#cube"]})
    parts = [CUBE[:, :, :2] * [2.0, 3.0], np.where(extra == extra[0, 0, 0], np.nan, extra), CUBE[:, :, 2]]
    assert_figures(result.report, np.dstack(parts))
    assert_preview_shows(result, np.dstack(parts))
    assert (result.report["type"], result.report["wavelengths"]) == (joint, [500, 600, None, None, None, None])


def test_a_stack_is_calibrated_and_an_output_is_stacked(server, folder):
    files = save_bands(folder, CUBE)
    calibrated = server.run("calibrate", {"scene": {"stack": files[:2]}, "gain": 0.5})
    report = inspect(server, {"stack": [calibrated.href("image"), files[2]]}).report
    assert_figures(report, CUBE[:, :, :3] * [0.5, 0.5, 1])


def test_members_too_many_to_unpack_in_memory(server, folder):
    """Each is small, but together they pass the 64 MiB that are kept in memory."""
    plane = random_cube((256, 264, 1), "f8")
    FORMS["v7.mat"]((folder / "a.mat").path, plane[:, :, 0])
    report = inspect(server, {"stack": [folder / "a.mat"] * 128}).report
    assert report["mean"] == pytest.approx([plane.mean()] * 128)


def test_bad_stacks(server, folder):
    first, second = save_bands(folder, CUBE[:, :, :2], extratags=placed())
    save_tiff((folder / "small.tif").path, CUBE[1:, :, :1])
    save_tiff((folder / "moved.tif").path, CUBE[:, :, :1], extratags=placed(left=400030))
    cases = [
        ([first, folder / "small.tif"], 400, "small.tif is 41 x 32 pixels"),
        ([first, folder / "moved.tif"], 400, "moved.tif covers other ground"),
        ([first, folder / "absent.tif"], None, "absent.tif"),
        ([], 400, "lists the addresses"),
        ([{"stack": [second]}], 400, "an address"),
        ([first] * 1001, 413, "limit is 1000"),
    ]
    for members, status, words in cases:
        problem = server.execute("inspect", {"image": {"stack": members}}).problem(status)
        assert (problem["field"], words in problem["detail"]) == ("image", True), problem
    problem = server.refuse("project", {"image": first, "model": {"stack": [first]}})
    assert (problem["field"], "stack(" in problem["detail"]) == ("model", True)
    assert inspect(server, {"stack": [folder / "small.tif"] * 1000}).report["bands"] == 1000


def test_a_bare_list_is_told_of_stacks(server, folder):
    np.save((folder / "a.npy").path, np.eye(3))
    assert '{"stack": [...]}' in server.refuse("inspect", {"image": [folder / "a.npy"] * 2})["detail"]
