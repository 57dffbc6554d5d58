"""inspect, and through it the readers: figures, metadata, previews, archives and real scenes."""

import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tifffile
from harness import Server
from PIL import Image
from raster_checks import assert_figures, assert_preview_shows, inspect, preview_of
from raster_forms import AXES, ENVI_TYPES, FORMS, TYPES, envi_header, random_cube, save_envi, save_tiff

CUBE = random_cube((9, 14, 3))


@pytest.mark.parametrize("name", FORMS)
def test_every_form(server, folder, name):
    cube = random_cube((37, 52, 6), "f4")
    cube[3, 4], cube[5, 6, 0], cube[:, :, 4] = np.nan, np.inf, np.nan
    FORMS[name]((folder / name).path, cube)
    before = sorted(folder.path.iterdir())
    result = inspect(server, folder / name)
    assert_figures(result.report, cube)
    assert_preview_shows(result, cube)
    assert preview_of(result)[3, 4, 3] == 0
    assert [result.report[key] for key in ("type", "crs", "wavelengths", "warnings")] == ["float32", None, None, []]
    assert sorted(folder.path.iterdir()) == before


@pytest.mark.parametrize(
    ("dtype", "bands", "nodata"), [("u1", 3, "7"), ("i2", 45, "-32768"), ("u2", 33, "65535"), ("i1", 32, "7.5")]
)
@pytest.mark.parametrize("planar", [False, True])
def test_small_integers_by_the_block(server, folder, planar, dtype, bands, nodata):
    """Only a scene of so many pixels is summed in blocks, and some of these hold nothing but no-data."""
    cube = random_cube((401, 353, bands), dtype)
    cube[::3, ::5] = cube[100:150] = cube[:, :, 1] = int(float(nodata))
    save_tiff((folder / "a.tif").path, cube, planar, nodata)
    assert_figures(inspect(server, folder / "a.tif").report, np.where(cube == float(nodata), np.nan, cube))


@pytest.mark.parametrize("interleave", AXES)
def test_a_scene_of_many_strips(server, folder, interleave):
    cube = random_cube((1021, 1013, 19))
    save_envi((folder / "a.img").path, cube, interleave)
    result = inspect(server, folder / "a.img")
    assert_figures(result.report, cube)
    assert_preview_shows(result, cube)


def test_means_do_not_depend_on_the_threads(tmp_path):
    np.save(tmp_path / "a.npy", random_cube((700, 900, 5), "f8"))
    means = []
    for threads in (1, 2):
        with Server(data={"here": tmp_path}, arguments=[f"--threads={threads}"]) as server:
            means.append(inspect(server, "/data/here/a.npy").report["mean"])
    assert means[0] == means[1]


def test_a_saturated_band_does_not_overflow_its_sum(server, folder):
    save_envi((folder / "a.img").path, np.full((500, 600, 1), 65535, "u2"))
    assert inspect(server, folder / "a.img").report["mean"] == [65535]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("planar", [False, True])
def test_every_type(server, folder, dtype, planar):
    cube = random_cube((120, 101, 9), dtype)
    cube[::3, ::5] = 7
    save_tiff((folder / "a.tif").path, cube, planar, nodata="7")
    report = inspect(server, folder / "a.tif").report
    assert report["type"] == cube.dtype.name
    assert_figures(report, np.where(cube == 7, np.nan, cube))


@pytest.mark.parametrize(
    ("declared", "fill"),
    [("-3.4e38", -3.4e38), ("-3.40282346639e+38", -3.4028235e38), ("-3.402823e+38", -3.4028235e38), ("0.1", 0.1)],
)
def test_float_no_data_matches(server, folder, declared, fill):
    cube = random_cube((8, 9, 2), "f4")
    cube[2:4] = fill
    save_tiff((folder / "a.tif").path, cube, nodata=declared)
    save_envi((folder / "b.img").path, cube, data_ignore_value=declared)
    cube[2:4] = np.nan
    for name in ("a.tif", "b.img"):
        assert_figures(inspect(server, folder / name).report, cube)


def test_geotiff_metadata(server, folder):
    items = [("SCALE", 0, 'role="scale"', -2), ("OFFSET", 0, 'role="offset"', 5), ("wavelength", 1, "", 0.55)]
    items += [
        ("wavelength_units", 1, "", "Micrometers"),
        ("DESCRIPTION", 2, 'role="description"', "red"),
        ("bbl", 2, "", 0),
    ]
    text = "".join(f'<Item name="{name}" sample="{band}" {role}>{value}</Item>' for name, band, role, value in items)
    tags = [
        (42112, "s", 0, f'<GDALMetadata><Item name="SWATHD_QUANTITY">radiance</Item>{text}</GDALMetadata>'),
        (33550, "d", 3, (30, 20, 0)),
        (33922, "d", 6, (0, 0, 0, 400000, 5000000, 0)),
        (34735, "H", 16, (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, 32633)),
    ]
    save_tiff((folder / "a.tif").path, CUBE, extratags=tags)
    report = inspect(server, folder / "a.tif").report
    assert_figures(report, CUBE * np.array([-2.0, 1, 1]) + [5, 0, 0])
    assert (report["crs"], report["transform"]) == ("EPSG:32633", [400000, 30, 0, 5000000, 0, -20])
    assert (report["wavelengths"], report["band_names"]) == ([None, 550, None], [None, None, "red"])
    assert (report["quantity"], report["bad_bands"]) == ("radiance", [3])


def test_sidecars_of_a_gis(server, folder):
    save_tiff((folder / "a.tif").path, CUBE[:, :, :1])
    (folder / "a.tfw").path.write_text("2\n0\n0\n-2\n101\n199\n")
    band = f'<PAMRasterBand band="1"><NoDataValue>{CUBE[0, 0, 0]}</NoDataValue></PAMRasterBand>'
    (folder / "a.tif.aux.xml").path.write_text(f"<PAMDataset>{band}</PAMDataset>")
    report = inspect(server, folder / "a.tif").report
    assert (report["nodata"], report["transform"]) == ([CUBE[0, 0, 0]], [100, 2, 0, 200, 0, -2])


def test_envi_metadata(server, folder):
    keys = {
        "description": "{by hand,\n bands = 99\n}",
        "band_names": "{ blue,\n near infrared, été }",
        "bbl": "{1.0, 0.0, 1.0,}",
        "data_gain_values": "{1, 0.5, 2}",
        "data_offset_values": "{0, 0, -3}",
        "map_info": "{UTM, 2, 1, 400030, 5000000, 30, 30, 33, North, WGS-84}",
    }
    save_envi((folder / "a.img").path, CUBE, **keys)
    report = inspect(server, folder / "a.hdr").report
    assert_figures(report, CUBE * np.array([1, 0.5, 2]) + [0, 0, -3])
    assert (report["band_names"], report["bad_bands"]) == (["blue", "near infrared", "été"], [2])
    assert (report["crs"], report["transform"]) == ("EPSG:32633", [400000, 30, 0, 5000000, 0, -30])


@pytest.mark.parametrize(
    ("listed", "unit", "expected"),
    [
        ("{470, 555, 650}", "Nanometers", [470, 555, 650]),
        ("{0.47, 0.555, 0.65}", "Micrometers", [470, 555, 650]),
        ("{0.47, 0.555, 0.65}", "Unknown", [470, 555, 650]),
        ("{470, 555, 650}", None, [470, 555, 650]),
        ("{20000, 18000, 16000}", "Wavenumber", [500, 1e7 / 18000, 625]),
        ("{1, 2, 3}", None, None),
        ("{470, 555, 650}", "Index", None),
    ],
)
def test_wavelengths_choose_true_colour(server, folder, listed, unit, expected):
    save_envi((folder / "a.img").path, CUBE, wavelength=listed, wavelength_units=unit)
    report = inspect(server, folder / "a.img").report
    assert report["wavelengths"] == (expected and pytest.approx(expected))
    assert report["preview_bands"] == ([3, 2, 1] if expected else [1, 2, 3])


@pytest.mark.parametrize(
    ("data", "header"), [("a", "a.hdr"), ("a.img", "a.img.hdr"), ("A.BIL", "A.HDR"), ("a.1 é.cube", "a.1 é.hdr")]
)
@pytest.mark.parametrize(
    "retype",
    [str, str.upper, lambda text: "\ufeff" + text.replace("\n", " \r\n;lines = 1\r\n").replace(" = ", "\t=").strip()],
)
def test_envi_names_and_spellings(server, folder, data, header, retype):
    (folder / data).path.write_bytes(CUBE.transpose(AXES["bil"]).tobytes())
    (folder / header).path.write_bytes(retype(envi_header(CUBE.shape, CUBE.dtype, interleave="bil")).encode())
    for name in (data, header):
        assert_figures(inspect(server, folder / name).report, CUBE)


def test_what_an_envi_header_leaves_open_is_reported(server, folder):
    (folder / "a.img").path.write_bytes(CUBE.transpose(AXES["bsq"]).tobytes() + bytes(5))
    (folder / "a.hdr").path.write_text(envi_header(CUBE.shape, CUBE.dtype))
    report = inspect(server, folder / "a.img").report
    assert_figures(report, CUBE)
    assert re.search("no interleave.* 5 bytes more", report["warnings"][0])


def test_a_matlab_variable_is_picked_by_name(server, folder):
    variables = {"first": CUBE, "second": CUBE[::-1, :5], "truth": CUBE[:, :, 1], "wavelengths": [0.4, 0.5, 0.6]}
    scipy.io.savemat((folder / "a.mat").path, variables)
    address = (folder / "a.mat").address
    report = inspect(server, address + "#second").report
    assert_figures(report, variables["second"])
    assert report["wavelengths"] == pytest.approx([400, 500, 600])
    assert_figures(inspect(server, address + "#truth").report, CUBE[:, :, 1:2])
    assert "first (9 x 14 x 3), second (9 x 5 x 3). Pick" in server.refuse("inspect", {"image": address})["detail"]
    assert re.search("named third.*truth", server.refuse("inspect", {"image": address + "#third"})["detail"])


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
@pytest.mark.parametrize("name", ["bil.dat", "fortran.npy", "v73.mat", "planar-big.tif", "deflate-tiled.tif"])
def test_archives(server, tmp_path, kind, name):
    (tmp_path / "in/scene").mkdir(parents=True)
    FORMS[name](tmp_path / "in/scene" / name, CUBE)
    (tmp_path / "in/scene" / f"._{name}").write_text("a Mac's leftovers")
    archive = Path(shutil.make_archive(tmp_path / "archive", kind, tmp_path / "in"))
    result = inspect(server, server.upload("formats/" + archive.name, archive))
    assert_figures(result.report, CUBE)
    assert_preview_shows(result, CUBE)


def test_a_replaced_archive_of_the_same_size_is_read_afresh(server, folder, tmp_path):
    for rows in range(1, 10):
        save_tiff(tmp_path / "a.tif", CUBE[:rows])
        with tarfile.open((folder / "a.tar").path, "w") as archive:
            archive.add(tmp_path / "a.tif", f"{rows}.tif")
        assert_figures(inspect(server, folder / "a.tar").report, CUBE[:rows])


def test_members_cannot_leave_their_archive(server, folder, tmp_path):
    save_tiff(tmp_path / "a.tif", CUBE)
    with zipfile.ZipFile((folder / "a.zip").path, "w") as archive:
        archive.write(tmp_path / "a.tif", "a.tif")
        for name in ("../escaped.tif", "x/../../../escaped.tif"):
            archive.writestr(name, "text")
    assert "leads out of the archive" in server.refuse("inspect", {"image": folder / "a.zip"})["detail"]
    assert not list(server.folder.rglob("escaped.tif"))


def test_a_large_preview_is_thinned(server, folder):
    cube = random_cube((2100, 3000, 1), "f4")
    np.save((folder / "a.npy").path, cube)
    result = inspect(server, folder / "a.npy")
    assert_figures(result.report, cube)
    assert_preview_shows(result, cube[::3, ::3])
    assert "preview_bands" not in server.run("inspect", {"image": folder / "a.npy"}, outputs=["report"]).report


def test_named_classes_are_drawn_in_colour(server, folder):
    save_envi((folder / "a.img").path, np.arange(12, dtype="u1").reshape(3, 4, 1), class_names="{none, corn}")
    colours = preview_of(inspect(server, folder / "a.img")).reshape(12, 4)
    assert colours[:, 3].tolist() == [0] + [255] * 11
    assert len(np.unique(colours, axis=0)) == 12
    assert np.all(np.ptp(colours[1:, :3], axis=1) > 50)


@pytest.mark.slow
@pytest.mark.parametrize(("fortran", "limit"), [(False, 200e6), (True, 700e6)])
def test_memory_does_not_follow_the_scene(tmp_path, fortran, limit):
    shape = (8000, 1000, 80)
    cube = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "u2", shape, fortran)
    cube[::8, 16, 40] = np.arange(1000) + 1
    cube[-1, -1, -1] = 9
    del cube
    with Server(data={"here": tmp_path}) as server:
        result = inspect(server, "/data/here/a.npy")
        statuses = [Path(f"/proc/{worker}/status").read_text() for worker in server.workers()]
        assert result.report["max"] == [0] * 40 + [1000] + [0] * 38 + [9]
        assert result.report["mean"][40] == pytest.approx(500500 / 8e6)
        assert np.flatnonzero(preview_of(result)[:, :, 1].max(0) != preview_of(result)[0, 0, 1]).tolist() == [2]
    (tmp_path / "a.npy").unlink()
    assert max(int(re.search(r"(?:VmHWM|VmRSS):\s*(\d+)", status)[1]) for status in statuses) * 1e3 < limit


def load_envi(header):
    keys = dict(re.findall(r"^([a-z ]+?) *= *(\S+)", header.read_text(), re.MULTILINE))
    shape = [int(keys[key]) for key in ("lines", "samples", "bands")]
    dtype = {code: name for name, code in ENVI_TYPES.items()}[int(keys["data type"])]
    (data,) = (path for path in map(header.with_suffix, ("", ".img", ".raw")) if path.exists())
    axes = AXES[keys["interleave"]]
    cube = np.fromfile(data, dtype).reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
    return data, np.where(cube == float(keys.get("data ignore value", "nan")), np.nan, cube)


@pytest.mark.parametrize("name", ["envi_aviris_ng_radiance", "envi_aviris_pycoal", "envi_emit", "corn_kernel"])
def test_real_envi(server, data, name):
    folder = data(f"hyperspectral/{name}")
    headers = sorted(folder.path.glob("*.hdr"))
    assert headers
    for header in headers:
        samples, cube = load_envi(header)
        for path in (header, samples):
            result = inspect(server, folder / path.name)
            assert_figures(result.report, cube)
            assert_preview_shows(result, cube)
            assert (result.report["crs"] is not None) == ("map info" in header.read_text())


@pytest.mark.parametrize(
    ("name", "variable", "load"),
    [
        ("hyperspectral/indian_pines/Indian_pines_corrected.npy", "", np.load),
        ("hyperspectral/indian_pines/Indian_pines_gt.npy", "", np.load),
        ("hyperspectral/indian_pines/Indian_pines_gt.mat", "", lambda path: np.load(path.with_suffix(".npy"))),
        (
            "hyperspectral/jasper_ridge/jasperRidge2_R198.mat",
            "",
            lambda path: scipy.io.loadmat(path)["Y"].T.reshape(100, 100, 198, order="F"),
        ),
        (
            "hyperspectral/muufl_crop/an_hsi_image_sub_for_demo.mat",
            "",
            lambda path: scipy.io.loadmat(path)["hsi_img_sub"],
        ),
        ("registration/salton_sea/salton_sea_roi.mat", "#I", lambda path: scipy.io.loadmat(path)["I"]),
        ("hyperspectral/enmap_potsdam/labels/enmap_potsdam_tile_128_0.tif", "", tifffile.imread),
        (
            "registration/sentinel2/tgt_S2A_20160529T153631_T33UUU_sub.jp2",
            "",
            lambda path: np.asarray(Image.open(path)),
        ),
    ],
)
def test_real_arrays(server, data, name, variable, load):
    cube = np.atleast_3d(load(data(name).path))
    result = inspect(server, data(name).address + variable)
    assert_figures(result.report, cube)
    step = -(-max(cube.shape[:2]) // 1024)
    assert_preview_shows(result, cube[::step, ::step])


def test_real_enmap(server, data):
    tile = data("hyperspectral/enmap_potsdam/images/enmap_potsdam_tile_160_96.tif")
    cube = np.moveaxis(tifffile.imread(tile.path), 0, 2).astype("f8")
    report = inspect(server, tile).report
    assert_figures(report, np.where(cube == -32768, np.nan, cube * 1e-4))
    assert (len(report["empty_bands"]), report["wavelengths"][0], report["crs"]) == (6, 418.24, "EPSG:32633")


def test_real_neon(server, data):
    pytest.importorskip("imagecodecs")
    crop = data("hyperspectral/neon_harv/2018_HARV_6_726000_4699000_image_crop_hyperspectral_2018.tif")
    report = inspect(server, crop).report
    assert_figures(report, tifffile.imread(crop.path))
    assert report["nodata"][0] == float(np.float32(-3.4e38))
