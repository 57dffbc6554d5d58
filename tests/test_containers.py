"""HDF5 and netCDF: which variable is the raster, which axis is which, and what the file says of it."""

import ctypes
import ctypes.util
import shutil
import subprocess

import h5py
import numpy as np
import pytest
import scipy.io
from raster_checks import assert_figures, assert_preview_shows, inspect
from raster_forms import placed, random_cube, save_erdas, save_mat73, save_netcdf, save_tiff

CUBE = random_cube((19, 24, 21), "i2")
FIRST = CUBE.transpose(2, 0, 1)


def save(location, arrays, attributes=None):
    with h5py.File(location.path, "w") as file:
        file.update(arrays)
        for name, own in (attributes or {}).items():
            file[name].attrs.update(own)
    return location


def assert_reads(server, image, cube):
    result = inspect(server, image)
    assert_figures(result.report, cube)
    assert_preview_shows(result, cube)
    return result.report


@pytest.mark.parametrize("samples", [CUBE, FIRST, CUBE.transpose(0, 2, 1), FIRST[None]])
def test_wavelengths_show_where_the_bands_are(server, folder, samples):
    microns, good = np.linspace(0.4, 2.4, 21), np.arange(21) != 4
    arrays = {"site/data": samples, "site/meta/Wavelength": microns, "site/meta/good_wavelengths": good}
    report = assert_reads(server, save(folder / "a.h5", arrays, {"site/meta/Wavelength": {"units": "um"}}), CUBE)
    assert report["wavelengths"] == pytest.approx(1000 * microns)
    assert (report["format"], report["bad_bands"], report["warnings"]) == ("HDF5", [5], [])


def test_bands_that_nothing_marks_are_asked_for(server, folder):
    first, last = save(folder / "first.h5", {"cube": FIRST}), save(folder / "last.h5", {"cube": CUBE})
    assert "#cube:bands_first" in server.refuse("inspect", {"image": first})["detail"]
    assert_reads(server, first.address + "#cube:bands_first", CUBE)
    assert_reads(server, last.address + "#bands_last", CUBE)
    np.save((folder / "a.npy").path, FIRST)
    scipy.io.savemat((folder / "a.mat").path, {"cube": FIRST}, do_compression=True)
    for name in ("a.npy", "a.mat"):
        assert_reads(server, (folder / name).address + "#bands_first", CUBE)


@pytest.mark.parametrize("cube", [CUBE[:, :19], CUBE[:, :, :4]])
@pytest.mark.parametrize("place", ["first", "last"])
def test_a_telling_shape_is_followed_and_reported(server, folder, cube, place):
    file = save(folder / "a.h5", {"cube": cube.transpose(2, 0, 1) if place == "first" else cube})
    assert f"taken to be the {place}" in assert_reads(server, file, cube)["warnings"][0]


@pytest.mark.parametrize("form", ["plain", "compressed", "hdf5"])
@pytest.mark.parametrize(
    ("cube", "cause"),
    [(CUBE * 1j, "is complex"), (np.stack([CUBE, CUBE], 3), "has more than three axes"), ({"data": CUBE}, "struct")],
)
def test_a_matrix_does_not_stand_in_for_a_cube_that_is_not_read(server, folder, form, cube, cause):
    file, plane = folder / "a", CUBE[:, :, 0]
    if form == "hdf5" and cause == "struct":
        save_mat73(file.path, {"gt": plane})
        with h5py.File(file.path, "r+") as opened:
            opened["cube/data"] = CUBE.T
    elif form == "hdf5":
        save(file, {"cube": cube, "gt": plane})
    else:
        with file.path.open("wb") as stream:
            scipy.io.savemat(stream, {"cube": cube, "gt": plane}, do_compression=form == "compressed")
    detail = server.refuse("inspect", {"image": file})["detail"]
    assert cause in detail
    assert "add #gt" in detail
    assert_reads(server, file.address + "#gt", plane[:, :, None])


def test_a_cube_in_a_cell_array_of_version_7_3_is_noticed(server, folder):
    file, plane = folder / "a.mat", CUBE[:, :, 0]
    save_mat73(file.path, {"gt": plane})
    with h5py.File(file.path, "r+") as opened:
        cell = opened.create_dataset("#refs#/a", data=CUBE.T)
        opened.create_dataset("cubes", data=[[cell.ref]], dtype=h5py.ref_dtype).attrs["MATLAB_class"] = b"cell"
    assert "cell array" in server.refuse("inspect", {"image": file})["detail"]
    assert_reads(server, file.address + "#gt", plane[:, :, None])


def test_small_unread_variables_leave_a_matrix_the_image(server, folder):
    plane = CUBE[:, :, 0]
    scipy.io.savemat((folder / "a.mat").path, {"notes": {"site": "x"}, "gains": np.eye(2) * 1j, "band": plane})
    assert_reads(server, folder / "a.mat", plane[:, :, None])
    assert "gains is complex" in server.refuse("inspect", {"image": (folder / "a.mat").address + "#gains"})["detail"]


def test_dimensions_named_as_counts(server, folder):
    file = save(folder / "a.h5", {"cube": CUBE}, {"cube": {"DIMENSION_LABELS": ["nrows", "ncols", "nbands"]}})
    assert assert_reads(server, file, CUBE)["warnings"] == []


def test_npy_that_looks_bands_first_is_reported(server, folder):
    file = folder / "a.npy"
    np.save(file.path, random_cube((3, 64, 70), "u1"))
    assert "add #bands_first" in inspect(server, file).report["warnings"][0]
    assert inspect(server, file.address + "#bands_last").report["warnings"] == []


def test_an_esri_header_is_named_as_the_cause(server, folder):
    (folder / "a.hdr").path.write_text("BYTEORDER I\nLAYOUT BIL\nNROWS 2\nNCOLS 2\n")
    (folder / "a.bil").path.write_bytes(bytes(4))
    assert "ESRI" in server.refuse("inspect", {"image": folder / "a.bil"})["detail"]


def test_scale_offset_and_fill(server, folder):
    cube = CUBE[:, :, :3].copy()
    cube[2:5, 3] = -1
    coding = {"scale_factor": np.float32(0.5), "add_offset": 7.0, "_FillValue": np.int16(-1)}
    file = save(folder / "a.h5", {"cube": cube}, {"cube": coding})
    assert_reads(server, file, np.where(cube == -1, np.nan, cube * 0.5 + 7))


def test_several_variables_are_listed_and_picked(server, folder):
    plane = CUBE[:, :, 0]
    file = save(folder / "a.h5", {"a/cube": CUBE[:, :, :3], "b/other": CUBE[:, :, 3:5], "lat": plane, "text": "x"})
    assert "a/cube (19 x 24 x 3), b/other (19 x 24 x 2). Pick" in server.refuse("inspect", {"image": file})["detail"]
    for name in ("b/other", "/b/other", "other"):
        assert_reads(server, f"{file.address}#{name}", CUBE[:, :, 3:5])
    assert_reads(server, save(folder / "b.h5", {"lat": -plane, "lon": -plane, "ndvi": plane}), plane[:, :, None])


@pytest.mark.parametrize(("rising", "on_the_ground"), [(True, True), (False, True), (True, False)])
def test_coordinates_place_the_raster_north_up(server, folder, rising, on_the_ground):
    cube = CUBE[:, :, :2]
    names = ("lat", "lon") if on_the_ground else ("y", "x")
    order = slice(None, None, -1 if rising else 1)
    with scipy.io.netcdf_file((folder / "a.nc").path, "w") as file:
        centres = {"band": [500, 600], names[0]: (49.75 - np.arange(19) / 2)[order], names[1]: 10.5 + np.arange(24)}
        for name, values in centres.items():
            file.createDimension(name, None if name == "band" else len(values))
            file.createVariable(name, "f4", [name])[:] = values
        file.variables["band"].units = "nm"
        file.createVariable("cube", "i2", list(centres))[:] = cube[order].transpose(2, 0, 1)
    report = assert_reads(server, folder / "a.nc", cube if on_the_ground else cube[order])
    expected = ("EPSG:4326", [10, 1, 0, 50, 0, -0.5]) if on_the_ground else (None, None)
    assert (report["crs"], report["transform"], report["wavelengths"]) == (*expected, [500, 600])


def save_gridded(location, arrays, rows, name="lat", **attributes):
    """Arrays of rows x columns, or of bands x rows x columns. `attributes` are those of the rows' coordinates."""
    with scipy.io.netcdf_file(location.path, "w") as file:
        axes = {"band": np.arange(3.0), name: rows, "lon": 10.5 + np.arange(24)}
        for axis, values in axes.items():
            file.createDimension(axis, len(values))
            file.createVariable(axis, values.dtype, [axis])[:] = values
        for key, value in attributes.items():
            setattr(file.variables[name], key, value)
        for key, samples in arrays.items():
            file.createVariable(key, "i2", list(axes)[-samples.ndim :])[:] = samples
    return location


def test_an_array_with_no_way_up_is_refused_beside_one_that_was_turned(server, folder):
    classes = np.repeat([1, 2], [10, 9])[:, None] * np.ones(24, "i2")
    image = save_gridded(folder / "a.nc", {"cube": FIRST[:3], "classes": classes}, 40.0 + np.arange(19))
    bare = folder / "a.npy"
    np.save(bare.path, classes)
    for process, inputs in [
        ("svm-train", {"image": image, "labels": bare}),
        ("pca", {"image": image, "mask": bare}),
        ("register", {"reference": image, "target": image, "also": [bare]}),
        ("inspect", {"image": {"stack": [bare, image]}}),
    ]:
        assert "which way up" in server.refuse(process, inputs)["detail"]
    assert_reads(server, {"stack": [image, image.address + "#classes"]}, np.dstack([CUBE[:, :, :3], classes])[::-1])


def test_a_square_with_x_first_matches_only_its_like(server, folder):
    square, image = CUBE[:, :19, :3], folder / "a.nc"
    save_netcdf(image.path, square, "xyb")
    np.save((folder / "a.npy").path, square[:, :, 0].T)
    assert "x, then y" in server.refuse("pca", {"image": image, "mask": folder / "a.npy"})["detail"]
    assert_reads(server, {"stack": [image, image]}, np.dstack([square, square]))


@pytest.mark.parametrize(
    ("name", "attributes", "crs", "top"),
    [
        ("y", {"units": "degrees_north", "scale_factor": -0.5, "add_offset": 49.75}, "EPSG:4326", 50),
        ("lat", {"scale_factor": -0.5, "add_offset": 4999.75}, None, 5000),
        ("rlat", {"units": "degrees", "standard_name": "grid_latitude"}, None, None),
    ],
)
def test_coordinates_are_unpacked_and_only_latitudes_are_wgs84(server, folder, name, attributes, crs, top):
    file = save_gridded(folder / "a.nc", {"cube": FIRST[:3]}, np.arange(19, dtype="i2"), name, **attributes)
    report = assert_reads(server, file, CUBE[:, :, :3])
    assert (report["crs"], report["transform"]) == (crs, top and [10, 1, 0, top, 0, -0.5])


def test_band_variables_count_together_towards_the_limit_on_expansion(server, folder):
    with h5py.File((folder / "a.h5").path, "w") as file:
        for band in range(50):
            file.create_dataset(f"Band{band + 1}", (10000, 10000), "u1", chunks=(100, 100))
    assert "10000 times" in server.refuse("inspect", {"image": folder / "a.h5"})["detail"]


@pytest.mark.skipif(not shutil.which("gdal_translate"), reason="needs gdal_translate")
@pytest.mark.parametrize(("options", "is_placed"), [("NC", True), ("NC4 -co COMPRESS=DEFLATE", True), ("NC4", False)])
def test_netcdf_that_gdal_writes(server, folder, options, is_placed):
    cube = CUBE[:, :, :12]
    save_tiff((folder / "a.tif").path, cube, nodata=str(cube[0, 0, 0]), extratags=placed() if is_placed else [])
    command = f"gdal_translate -q -of netCDF -co FORMAT={options} a.tif a.nc"
    subprocess.run(command.split(), cwd=folder.path, check=True)
    clean = inspect(server, folder / "a.tif").report
    report = assert_reads(server, folder / "a.nc", np.where(cube == cube[0, 0, 0], np.nan, cube))
    assert (report["format"], report["crs"], report["transform"]) == ("netCDF", clean["crs"], clean["transform"])


@pytest.mark.parametrize(("mode", "dtype", "code"), [(0x20, "u8", 11), (0x1000, "u2", 8)], ids=["CDF-5", "netCDF-4"])
def test_what_the_netcdf_library_writes(server, folder, mode, dtype, code):
    """With dimensions that have no coordinates, a single time, and a header longer than is first read."""
    name = ctypes.util.find_library("netcdf")
    if not name:
        pytest.skip("needs libnetcdf")
    cube = random_cube(CUBE.shape, dtype)
    samples = np.ascontiguousarray(cube.transpose(2, 0, 1)[None])
    library, file, variable = ctypes.CDLL(name), ctypes.c_int(), ctypes.c_int()
    assert library.nc_create(bytes((folder / "a.nc").path), mode, ctypes.byref(file)) == 0
    for axis, length in zip(("time", "k", "number_of_lines", "pixels_per_line"), samples.shape, strict=True):
        assert library.nc_def_dim(file, axis.encode(), ctypes.c_size_t(length), None) == 0
    assert library.nc_put_att_text(file, -1, b"history", ctypes.c_size_t(70_000), b"x" * 70_000) == 0
    assert library.nc_def_var(file, b"cube", code, 4, (ctypes.c_int * 4)(0, 1, 2, 3), ctypes.byref(variable)) == 0
    assert library.nc_enddef(file) == library.nc_put_var(file, variable, samples.tobytes()) == 0
    assert library.nc_close(file) == 0
    report = assert_reads(server, folder / "a.nc", cube)
    assert (report["format"], report["warnings"]) == ("netCDF", [])


def test_erdas_is_placed_by_its_header(server, folder):
    save_erdas((folder / "a.lan").path, CUBE, corner=(1015, 4985), cell=30)
    assert assert_reads(server, folder / "a.lan", CUBE)["transform"] == [1000, 30, 0, 5000, 0, -30]
    (folder / "a.lan").path.write_bytes((folder / "a.lan").path.read_bytes()[:-10])
    assert "cut short" in server.refuse("inspect", {"image": folder / "a.lan"})["detail"]


@pytest.mark.parametrize("matlab", [False, True])
def test_no_other_file_is_reached_through_hdf5(server, folder, matlab):
    other, raw, file = save(folder / "other.h5", {"cube": CUBE}), folder / "other.raw", folder / "a.h5"
    raw.path.write_bytes(CUBE.tobytes())
    save_mat73(file.path, {}) if matlab else save(file, {})
    with h5py.File(file.path, "r+") as opened:
        opened["linked"] = h5py.ExternalLink(str(other.path), "cube")
        opened["soft"] = h5py.SoftLink("/linked")
        opened.create_dataset("raw", CUBE.shape, "i2", external=[(str(raw.path), 0, CUBE.nbytes)])
        layout = h5py.VirtualLayout(CUBE.shape, "i2")
        layout[:] = h5py.VirtualSource(str(other.path), "cube", CUBE.shape)
        opened.create_virtual_dataset("virtual", layout)
    for name in ("", "linked", "soft", "raw", "virtual"):
        detail = server.refuse("inspect", {"image": f"{file.address}#{name}:bands_last"})["detail"]
        assert "Its real arrays are: none" in detail


def test_hdf5_that_cannot_be_read(server, folder):
    with h5py.File((folder / "lzf.h5").path, "w") as file:
        file.create_dataset("cube", data=CUBE[:, :, :3], compression="lzf")
    assert "Save it with gzip" in server.refuse("inspect", {"image": folder / "lzf.h5"})["detail"]
    with h5py.File((folder / "loop.h5").path, "w") as file:
        file["a"] = file["b"] = file["/"]
    assert server.refuse("inspect", {"image": folder / "loop.h5"})["status"] == 413
