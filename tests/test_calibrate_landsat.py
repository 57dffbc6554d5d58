"""The calibrate process on Landsat scenes."""

import html
import io
import re
import shutil
import tarfile

import numpy as np
import pytest
import tifffile
from landsat_oracle import Scene, read_tiff
from PIL import Image

RASTERS = ("image", "thermal", "panchromatic")
SETS = [
    "l5_oldmtl_090081",
    "l5_pre_090081",
    "l7_c1_039028",
    "l7_c2_107068",
    "l7_oldmtl_090081",
    "l7_pre_090081",
    "l7_pre_marburg",
    "l8_c2_089074",
    "l8_pre_040028",
    "l8_riotoa_139045",
]
LEVEL_1_MTLS = [
    "LE07_L1TP_112066_20020218_20170221_01_T1_MTL.txt",
    "LE07_L1TP_114081_20210220_20210220_02_RT_MTL.txt",
    "LE07_L1TP_160031_20110416_20161210_01_T1_MTL.TXT",
    "LM01_L1GS_001010_19720908_20200909_02_T2_MTL.xml",
    "LM03_L1GS_001001_19780510_20200907_02_T2_MTL.xml",
    "LM05_L1GS_001001_19850524_20210918_02_T2_MTL.xml",
    "LM50490251987214PAC00_MTL.txt",
    "LO80900842013284ASA00_MTL.txt",
    "mss_MTL.txt",
]
LEVEL_2 = [
    "l7_level2_090084",
    "l7_level2_090084/LE07_L2SP_090084_20210331_20210426_02_T1_MTL.xml",
    "mtl_only/LC08_L2SP_005009_20150710_20200908_02_T2_MTL.json",
    "mtl_only/LC09_L2SP_010065_20220129_20220131_02_T1_MTL.txt",
    "mtl_only/LC09_L2SP_010065_20220129_20220131_02_T1_MTL.xml",
    "mtl_only/LT04_L2SP_002026_19830110_20200918_02_T1_MTL.xml",
]


def mtl_of(folder, extension="*"):
    return folder / min(folder.path.glob(f"*_MTL.{extension}")).name


def rasters(result):
    return {name: result.content(name) for name in RASTERS if name in result.outputs}


def edit(mtl, pattern, replacement):
    text, count = re.subn(pattern, replacement, mtl.path.read_text())
    assert count
    mtl.path.write_text(text)


def assert_matches_oracle(result, mtl, quantity):
    expected = Scene(mtl.path).outputs(quantity)
    assert set(result.outputs) == {*expected, "preview", "report"}
    for name, stack in expected.items():
        # Two formulas for the sun's distance differ in the fifth decimal.
        from_date = result.report["sun_distance_source"] == "date" and name != "thermal" and quantity != "radiance"
        tolerance = (2e-5 if from_date else 4e-7) * np.nanmax(stack)
        values = result.raster(name)
        assert values.dtype == np.float32
        np.testing.assert_allclose(values, stack.squeeze(), rtol=0, atol=tolerance)


@pytest.fixture
def scene(samples, folder):
    """A copy of the Landsat 7 sample, to alter."""
    for path in next(samples.path.rglob("*_MTL.txt")).parent.glob("LE07*"):
        shutil.copyfile(path, folder.path / path.name)
    return folder


def band_file(scene, band):
    return next(scene.path.glob(f"*_B{band}.TIF"))


def test_every_real_set_is_tested(data):
    root = data("landsat").path
    present = {str(path.relative_to(root)) for path in (*root.iterdir(), *root.glob("mtl_only/*"))}
    assert present <= {*SETS, *LEVEL_2, "mtl_only", *(f"mtl_only/{name}" for name in LEVEL_1_MTLS)}


@pytest.mark.parametrize("quantity", ["radiance", "reflectance", "dos1"])
@pytest.mark.parametrize("name", SETS)
def test_real_scenes(server, device, data, name, quantity):
    folder = data(f"landsat/{name}")
    if name == "l7_pre_marburg":
        pytest.importorskip("imagecodecs", reason="the oracle needs imagecodecs to read LZW")
    result = server.run("calibrate", {"scene": folder, "quantity": quantity}, device)
    assert_matches_oracle(result, mtl_of(folder), quantity)


@pytest.mark.parametrize("quantity", ["radiance", "reflectance"])
@pytest.mark.parametrize("name", LEVEL_1_MTLS)
def test_every_mtl_with_made_up_bands(server, device, data, folder, name, quantity):
    mtl = folder / name
    shutil.copyfile(data(f"landsat/mtl_only/{name}").path, mtl.path)
    oracle, random = Scene(mtl.path), np.random.default_rng(1)
    for band in oracle.bands:
        top = int(oracle.constant("QUANTIZE_CAL_MAX", band))
        tifffile.imwrite(oracle.path(band), random.integers(0, top + 1, (19, 23)).astype(np.min_scalar_type(top)))
    assert_matches_oracle(server.run("calibrate", {"scene": mtl, "quantity": quantity}, device), mtl, quantity)


def test_landsat_9(server, device, data, folder):
    """A Landsat 8 scene, relabelled and stripped of K1 and K2, gets those of a real Landsat 9 MTL."""
    shutil.copytree(data("landsat/l8_c2_089074").path, folder.path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    real = Scene(data("landsat/mtl_only/LC09_L2SP_010065_20220129_20220131_02_T1_MTL.txt").path)
    edit(mtl_of(folder, "txt"), "LANDSAT_8", "LANDSAT_9")
    edit(mtl_of(folder, "txt"), "K[12]_CONSTANT.*", "")
    bands = server.run("calibrate", {"scene": folder, "bands": "thermal"}, device).report["bands"]
    assert [(band["k1"], band["k2"]) for band in bands] == [
        (real.constant("K1_CONSTANT", band), real.constant("K2_CONSTANT", band)) for band in (10, 11)
    ]


def test_agrees_with_rio_toa(server, device, data):
    folder = data("landsat/l8_pre_040028")
    result = server.run("calibrate", {"scene": folder}, device)
    kelvin, reflectance = result.raster("thermal"), result.raster("image")
    expected = read_tiff(folder.path / "expected_LC8_brightemp_B10.TIF")
    np.testing.assert_allclose(kelvin, np.where(expected > 0, expected, np.nan), rtol=0, atol=2e-4)
    expected = read_tiff(folder.path / "expected_LC8_reflct_B1.TIF")
    np.testing.assert_allclose(np.floor(65535 * np.nan_to_num(reflectance)), expected, rtol=0, atol=1)

    folder = data("landsat/l8_riotoa_139045")
    reflectance = server.run("calibrate", {"scene": folder}, device).raster("image")
    expected = read_tiff(folder.path / "expected_LC81390452014295LGN00_B5_refl.TIF")
    np.testing.assert_allclose(54999.16 * np.nan_to_num(reflectance), expected, rtol=0, atol=1.1)


def test_known_temperature(server, device, data):
    result = server.run("calibrate", {"scene": data("landsat/l7_c1_039028"), "bands": "6_VCID_1"}, device)
    assert result.raster("thermal")[300, 300] == pytest.approx(259.98, abs=0.01)


@pytest.mark.parametrize("satellite", ["l5", "l7"])
def test_old_and_new_mtls_agree(server, device, data, satellite):
    old, new = (
        server.run("calibrate", {"scene": data(f"landsat/{satellite}_{age}_090081"), "quantity": "radiance"}, device)
        for age in ("oldmtl", "pre")
    )
    assert old.outputs == new.outputs
    for name in rasters(old):
        np.testing.assert_array_equal(old.raster(name), new.raster(name))
    assert (old.report["sun_distance_source"], new.report["sun_distance_source"]) == ("date", "MTL")
    assert old.report["sun_distance"] == pytest.approx(new.report["sun_distance"], abs=1e-4)


@pytest.mark.parametrize("name", ["l7_c2_107068", "l8_c2_089074"])
def test_mtl_forms_agree(server, device, data, folder, name):
    shutil.copytree(data(f"landsat/{name}").path, folder.path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    expected = rasters(server.run("calibrate", {"scene": folder}, device))
    for extension in ("txt", "xml", "json"):
        mtl = mtl_of(folder, extension)
        assert rasters(server.run("calibrate", {"scene": mtl}, device)) == expected
        mtl.path.write_bytes(b"\xef\xbb\xbf" + mtl.path.read_bytes().replace(b"\n", b"\r\n") + bytes(999))
        assert rasters(server.run("calibrate", {"scene": mtl}, device)) == expected


@pytest.mark.parametrize("extension", ["tar", "tar.gz"])
@pytest.mark.parametrize("inside", ["", "./", "scene/"])
def test_archives(server, device, scene, extension, inside):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz" if extension == "tar.gz" else "w") as archive:
        for path in scene.path.iterdir():
            archive.add(path, inside + path.name)
    from_archive = server.run("calibrate", {"scene": server.upload(f"scene.{extension}", packed.getvalue())}, device)
    assert rasters(from_archive) == rasters(server.run("calibrate", {"scene": scene}, device))


def test_names_in_another_case(server, device, scene):
    expected = rasters(server.run("calibrate", {"scene": scene}, device))
    for path in list(scene.path.iterdir()):
        path.rename(path.with_name(path.name.swapcase()))
    assert rasters(server.run("calibrate", {"scene": scene}, device)) == expected


def test_results_describe_themselves(server, device, data):
    folder = data("landsat/l7_oldmtl_090081")
    result = server.run("calibrate", {"scene": folder}, device)
    for name, band, quantity in [("image", "1", "reflectance"), ("panchromatic", "8", "reflectance")]:
        with (
            tifffile.TiffFile(io.BytesIO(result.content(name))) as ours,
            tifffile.TiffFile(Scene(mtl_of(folder).path).path(band)) as source,
        ):
            tags = ours.pages[0].tags
            assert tags["GDAL_NODATA"].value == "nan"
            assert f'"SWATHD_QUANTITY">{quantity}<' in html.unescape(tags["GDAL_METADATA"].value)
            assert f">B{band} " in tags["GDAL_METADATA"].value
            assert ours.pages[0].compression == 1
            for key in ("ModelPixelScale", "ProjectedCSTypeGeoKey"):
                assert ours.geotiff_metadata[key] == source.geotiff_metadata[key]
    written, original = (
        server.run("inspect", {"image": image}).report
        for image in (result.href("image"), folder / "L71090081_08120090415_B10.TIF")
    )
    assert written["transform"] == original["transform"]
    assert written["wavelengths"] == [485, 560, 660, 830, 1650, 2215]
    assert Image.open(io.BytesIO(result.content("preview"))).convert("RGB").getextrema()[0][1] > 200

    red, thermal = result.report["bands"][2], result.report["bands"][5]
    assert (red["band"], red["name"], red["esun"]) == ("3", "red", 1533)
    assert "Chander" in red["source"]
    numbers = Scene(mtl_of(folder).path).numbers("3")
    np.testing.assert_allclose(result.raster("image")[2], red["gain"] * numbers + red["offset"], atol=1e-7)
    assert (thermal["output"], thermal["quantity"], thermal["k1"]) == ("thermal", "temperature", 666.09)


def test_choosing_bands_and_outputs(server, device, scene):
    whole = server.run("calibrate", {"scene": scene}, device)
    chosen = server.run("calibrate", {"scene": scene, "bands": ["NIR", 1, "red", "B3", 62]}, device)
    assert "panchromatic" not in chosen.outputs
    np.testing.assert_array_equal(chosen.raster("image"), whole.raster("image")[[0, 2, 3]])
    np.testing.assert_array_equal(chosen.raster("thermal"), whole.raster("thermal")[1])
    assert rasters(server.run("calibrate", {"scene": scene, "bands": 6}, device)) == {
        "thermal": whole.content("thermal")
    }
    for name in (*RASTERS, "preview"):
        assert server.run("calibrate", {"scene": scene}, device, [name]).content(name) == whole.content(name)
    assert server.run("calibrate", {"scene": scene}, device, ["report"]).report["bands"] == whole.report["bands"]
    problem = server.execute("calibrate", {"scene": scene, "bands": "red"}, device, ["thermal"]).problem()
    assert problem["field"] == "outputs"


def test_dark_fraction(server, device, data):
    folder = data("landsat/l8_pre_040028")
    result = server.run("calibrate", {"scene": folder, "quantity": "dos1", "dark_fraction": 0.05}, device)
    oracle = Scene(mtl_of(folder).path)
    np.testing.assert_allclose(result.raster("image"), oracle.dos1("1", 0.05), rtol=0, atol=3e-7)
    haze = np.nanmean(oracle.reflectance("1") - oracle.dos1("1", 0.05))
    assert result.report["bands"][0]["haze"] == pytest.approx(haze)


def test_band_of_fill_has_no_dark_object(server, device, scene):
    tifffile.imwrite(band_file(scene, 1), np.zeros((41, 41), np.uint8))
    result = server.run("calibrate", {"scene": scene, "quantity": "dos1", "bands": 1}, device)
    assert np.isnan(result.raster("image")).all()
    assert "no valid pixel" in result.report["warnings"][0]


def test_absent_bands(server, device, scene):
    whole = server.run("calibrate", {"scene": scene}, device).raster("image")
    band_file(scene, 2).unlink()
    result = server.run("calibrate", {"scene": scene}, device)
    np.testing.assert_array_equal(result.raster("image"), whole[[0, 2, 3, 4, 5]])
    assert "2 (green)" in result.report["warnings"][0]
    problem = server.refuse("calibrate", {"scene": scene, "bands": ["red", "green"]}, device)
    assert problem["field"] == "bands"
    assert "_B2.TIF" in problem["detail"]


def test_night(server, device, scene):
    by_day = server.run("calibrate", {"scene": scene}, device).content("thermal")
    edit(mtl_of(scene), "SUN_ELEVATION = .*", "SUN_ELEVATION = -31.5")
    for quantity in ("reflectance", "dos1"):
        problem = server.refuse("calibrate", {"scene": scene, "quantity": quantity}, device)
        assert problem["field"] == "quantity"
        assert "below the horizon" in problem["detail"]
    assert server.run("calibrate", {"scene": scene, "bands": "thermal"}, device).content("thermal") == by_day
    assert server.run("calibrate", {"scene": scene}, device, ["thermal"]).content("thermal") == by_day
    assert "image" in server.run("calibrate", {"scene": scene, "quantity": "radiance"}, device).outputs


def test_gains_serve_where_limits_are_absent(server, device, scene):
    edit(mtl_of(scene), "RADIANCE_MAXIMUM.*", "")
    band = server.run("calibrate", {"scene": scene, "quantity": "radiance"}, device).report["bands"][0]
    assert band["gain"] == Scene(mtl_of(scene).path).constant("RADIANCE_MULT", 1)
    assert "RADIANCE_MULT" in band["source"]


@pytest.mark.parametrize("name", LEVEL_2)
def test_level_2_is_refused(server, data, name):
    problem = server.refuse("calibrate", {"scene": data(f"landsat/{name}")})
    assert problem["field"] == "scene"
    assert "already calibrated" in problem["detail"]


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])


def in_two_cases(path):
    shutil.copyfile(path, path.with_suffix(".Tif"))
    path.rename(path.with_suffix(".tif"))


DAMAGE = {
    "ends inside a GROUP": lambda scene: cut_short(mtl_of(scene).path),
    "no SPACECRAFT_ID": lambda scene: mtl_of(scene).path.write_text("SPACECRAFT_ID = LANDSAT_7", "utf-16"),
    "XML is malformed": lambda scene: mtl_of(scene).path.write_text("<A><B>1</B>"),
    "JSON is malformed": lambda scene: mtl_of(scene).path.write_text('{"A": '),
    "not one of Landsat": lambda scene: edit(mtl_of(scene), "LANDSAT_7", "LANDSAT_10"),
    "not a number": lambda scene: edit(mtl_of(scene), r"(SUN_ELEVATION = \d+)\.", r"\1,"),
    "gives SUN_ELEVATION twice": lambda scene: edit(mtl_of(scene), "SUN_AZIMUTH", "SUN_ELEVATION"),
    "repeats a key": lambda scene: mtl_of(scene).path.write_text('{"SPACECRAFT_ID": "a", "SPACECRAFT_ID": "b"}'),
    "Band 4 could be": lambda scene: in_two_cases(band_file(scene, 4)),
    "no usable SUN_ELEVATION": lambda scene: edit(mtl_of(scene), "SUN_ELEVATION.*", ""),
    "radiance limits or gain for band 6_VCID_1": lambda scene: edit(mtl_of(scene), r"(CAL_MAX_BAND_6\w+).*", r"\1=1"),
    "no Landsat MTL": lambda scene: mtl_of(scene).path.unlink(),
    "several scenes": lambda scene: shutil.copyfile(mtl_of(scene).path, scene.path / "other_MTL.txt"),
    "Band files are missing": lambda scene: [path.unlink() for path in scene.path.glob("*.TIF")],
    "different grids": lambda scene: tifffile.imwrite(band_file(scene, 4), np.ones((41, 40), np.uint8)),
    "has 3 bands": lambda scene: tifffile.imwrite(band_file(scene, 4), np.ones((41, 41, 3), np.uint8)),
    "_B5.TIF": lambda scene: cut_short(band_file(scene, 5)),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damaged_scenes_are_refused(server, device, scene, cause):
    DAMAGE[cause](scene)
    problem = server.refuse("calibrate", {"scene": scene}, device)
    assert problem["field"] == "scene"
    assert cause in problem["detail"]


@pytest.mark.parametrize(
    ("field", "value", "cause"), [("bands", "cirrus", "4 (nir)"), ("bands", 9, "no band"), ("gain", 2, "bare raster")]
)
def test_wrong_inputs_are_refused(server, scene, field, value, cause):
    problem = server.refuse("calibrate", {"scene": scene, field: value})
    assert problem["field"] == field
    assert cause in problem["detail"]
