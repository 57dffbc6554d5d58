"""Labels in every form land on the same pixels."""

import contextlib
import json
import shutil
import sqlite3
import subprocess

import h5py
import numpy as np
import pytest
import scipy.io
from labelled_scene import fields
from raster_forms import placed, save_envi, save_erdas, save_mat73, save_netcdf, save_tiff

LEFT, TOP, PIXEL, SIDE = 400000, 5000000, 30, 6
CUBE, TRUTH = fields(3, (24, 30), bands=5, numbers=(2, 7, 300), noise=0.1)
TRUTH[:SIDE, :SIDE] = 0
NAMES = {2: "water", 7: "forêt", 300: "crops"}
UTM = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32633"}}
needs_gdal = pytest.mark.skipif(not shutil.which("ogr2ogr"), reason="needs GDAL's programs")


@pytest.fixture
def image(folder):
    save_tiff((folder / "image.tif").path, CUBE, extratags=placed(LEFT, TOP, PIXEL))
    return folder / "image.tif"


def order(image, labels, **inputs):
    return {"image": image, "labels": labels, "c": 10, "gamma": 0.1, **inputs}


def assert_labelled(server, image, labels, expected, **inputs):
    """`split` shows which pixels trained, and the classes are far enough apart for the map to show as what."""
    result = server.run("svm-train", order(image, labels, **inputs))
    assert np.array_equal(result.raster("split") > 0, expected > 0)
    assert np.array_equal(result.raster("classes")[expected > 0], expected[expected > 0])
    return result.report


def class_names(report):
    return {entry["class"]: entry["name"] for entry in report["per_class"]}


def feature(kind, coordinates, number):
    properties = {"plot": 1, "code": int(number), "real": float(number), "text": str(number), "name": NAMES[number]}
    return {"type": "Feature", "properties": properties, "geometry": {"type": kind, "coordinates": coordinates}}


def ground(column, row):
    return [LEFT + PIXEL * float(column), TOP - PIXEL * float(row)]


def square(column, row, side=SIDE):
    return [ground(column + side * x, row + side * y) for x, y in [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]]


def polygons():
    corners = [(row, column) for row in range(0, 24, SIDE) for column in range(0, 30, SIDE) if TRUTH[row, column]]
    return [feature("Polygon", [square(column, row)], TRUTH[row, column]) for row, column in corners]


def save_geojson(location, features, crs=UTM):
    location.path.write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))
    return location


def convert(folder, arguments):
    subprocess.run(arguments.split(), cwd=folder.path, check=True, capture_output=True)


def save_flagged_hdf5(path, plane):
    with h5py.File(path, "w") as file:
        file["lat"], file["class"] = plane * 0.5, plane[:, :, 0]
        file["class"].attrs.update(flag_values=[2, 7, 300], flag_meanings="water forêt crops")


RASTERS = {
    "float.tif": lambda path, plane: save_tiff(path, np.where(plane, plane, np.nan).astype("f4")),
    "nodata.tif": lambda path, plane: save_tiff(path, np.where(plane, plane.astype("i4"), -1), nodata="-1"),
    "named.img": lambda path, plane: save_envi(
        path, plane, class_names="{" + ",".join(NAMES.get(number, "") for number in range(301)) + "}"
    ),
    "named.h5": save_flagged_hdf5,
    "long.npy": lambda path, plane: np.save(path, np.asfortranarray(plane[:, :, 0], ">i8")),
    "with-cube.mat": lambda path, plane: scipy.io.savemat(path, {"x": CUBE, "y": plane[:, :, 0] * 1.0, "z": np.eye(4)}),
    "v73.mat": lambda path, plane: save_mat73(path, {"x": CUBE, "y": plane[:, :, 0]}),
    "classic.nc": save_netcdf,
    "erdas.gis": lambda path, plane: save_erdas(path, plane.astype("i2")),
}


@pytest.mark.parametrize("name", RASTERS)
def test_rasters(server, folder, image, name):
    RASTERS[name]((folder / name).path, TRUTH[:, :, None])
    report = assert_labelled(server, image, folder / name, TRUTH)
    assert class_names(report) == (NAMES if name.startswith("named") else dict.fromkeys(NAMES))


def test_rasters_on_other_grids_are_aligned(server, folder, image):
    cropped = np.zeros_like(TRUTH)
    cropped[5:, :-3] = TRUTH[5:, :-3]
    shifted = np.roll(TRUTH, (-5, 3), (0, 1))
    cases = [
        (np.pad(TRUTH, 4, constant_values=9), placed(LEFT - 120, TOP + 120), TRUTH),
        (shifted * (np.arange(24) < 19)[:, None].astype("u2"), placed(LEFT - 90, TOP - 150), cropped),
        (TRUTH.repeat(2, 0).repeat(2, 1), placed(pixel=15), TRUTH),
        (TRUTH[::SIDE, ::SIDE], placed(pixel=PIXEL * SIDE), TRUTH),
    ]
    for labels, tags, expected in cases:
        save_tiff((folder / "labels.tif").path, labels[:, :, None], extratags=tags)
        report = assert_labelled(server, image, folder / "labels.tif", expected)
        assert any("aligned" in warning for warning in report["warnings"])


@needs_gdal
def test_a_raster_in_another_crs_is_aligned(server, folder, image):
    save_tiff((folder / "utm.tif").path, TRUTH[:, :, None], extratags=placed())
    convert(folder, "gdalwarp -t_srs EPSG:4326 -ts 2300 2100 utm.tif degrees.tif")
    assert_labelled(server, image, folder / "degrees.tif", TRUTH)


def test_rasters_that_cannot_be_aligned_are_refused(server, folder, image):
    for plane, tags, words in [
        (TRUTH, placed(LEFT + 9000), "lies outside the image"),
        (TRUTH[1:], [], "30 x 23 pixels"),
        (TRUTH, placed(LEFT + 30)[:2], "has no CRS"),
    ]:
        save_tiff((folder / "labels.tif").path, plane[:, :, None], extratags=tags)
        problem = server.refuse("svm-train", order(image, folder / "labels.tif"))
        assert (problem["field"], words in problem["detail"]) == ("labels", True), problem


@pytest.mark.parametrize("field", ["code", "real", "text"])
def test_polygons(server, folder, image, field):
    assert_labelled(server, image, save_geojson(folder / "a.geojson", polygons()), TRUTH, class_field=field)


@needs_gdal
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b.json", "-f GeoJSON -lco RFC7946=YES"),
        ("b.gpkg", "-t_srs EPSG:3035 -nlt CURVEPOLYGON"),
        ("b.gpkg", "-t_srs EPSG:4326 -dim XYZ --config OGR_SQLITE_JOURNAL WAL"),
        ("b.shp", "-t_srs EPSG:3857 -nlt MULTIPOLYGON"),
        ("b.shp.zip", "-t_srs EPSG:4326"),
    ],
)
def test_polygons_in_any_format_and_crs(server, folder, image, name, options):
    save_geojson(folder / "a.geojson", polygons())
    convert(folder, f"ogr2ogr {options} {name} a.geojson")
    before = sorted(folder.path.iterdir())
    renumbered = np.select([TRUTH == 300, TRUTH == 7, TRUTH == 2], [1, 2, 3])
    report = assert_labelled(server, image, folder / name, renumbered, class_field="name")
    assert class_names(report) == {1: "crops", 2: "forêt", 3: "water"}
    assert sorted(folder.path.iterdir()) == before


def test_points_holes_and_features_that_label_nothing(server, folder, image):
    expected = np.zeros_like(TRUTH)
    rows, columns = np.nonzero((TRUTH > 0) & (np.random.default_rng(0).random(TRUTH.shape) < 0.1))
    rows, columns = rows[rows < 18], columns[rows < 18]
    features = [feature("Point", ground(x + 0.9, y + 0.1), TRUTH[y, x]) for y, x in zip(rows, columns, strict=True)]
    features += [feature("Polygon", [square(0, 18), square(2, 20, 2)], TRUTH[18, 0])]
    features += [feature("Point", ground(-9, 0), 2), feature("Point", ground(1, 1), 2) | {"properties": {}}]
    expected[rows, columns], expected[18:, :6], expected[20:22, 2:4] = TRUTH[rows, columns], TRUTH[18, 0], 0
    report = assert_labelled(server, image, save_geojson(folder / "a.geojson", features), expected, class_field="code")
    assert [text for text in report["warnings"] if "are left out: 1." in text and "outside the image: 1." in text]


def test_one_file_labels_every_tile_and_names_keep_their_numbers(server, folder):
    (folder / "tiles").path.mkdir()
    for name, part, left in [("a", CUBE[:, :12], LEFT), ("b", CUBE[:, 12:], LEFT + 360), ("far", CUBE, 0)]:
        save_tiff((folder / "tiles" / f"{name}.tif").path, part, extratags=placed(left))
    water = [shape for shape in polygons() if shape["properties"]["name"] == "water"]
    training = save_geojson(folder / "train.geojson", [shape for shape in polygons() if shape != water[0]])
    inputs = {"class_field": "name", "test_labels": save_geojson(folder / "test.geojson", water[:1])}
    report = server.run("svm-train", order(folder / "tiles", training, **inputs)).report
    assert (report["training_pixels"], report["test_pixels"]) == (np.count_nonzero(TRUTH) - 36, 36)
    assert report["overall_accuracy"] == 1


@pytest.mark.parametrize("kind", ["Polygon", "Point"])
def test_tiles_find_their_shapes_in_the_order_of_the_file(server, folder, kind):
    """Wrong shapes come first, large and small, so that only the file's order gives the truth."""
    (folder / "tiles").path.mkdir()
    for row, column in np.ndindex(3, 3):
        part = CUBE[8 * row : 8 * row + 8, 10 * column : 10 * column + 10]
        save_tiff((folder / "tiles" / f"{row}{column}.tif").path, part, extratags=placed(*ground(10 * column, 8 * row)))
    points = [(ground(column + 0.5, row + 0.5), TRUTH[row, column]) for row, column in np.argwhere(TRUTH)]
    wrong = [feature("Polygon", [square(6, 0, 24)], 2), *(feature("Point", at, 7) for at, _ in points)]
    right = polygons() if kind == "Polygon" else [feature("Point", at, number) for at, number in points]
    labels = save_geojson(folder / "a.geojson", wrong + right)
    report = server.run("svm-train", order(folder / "tiles", labels, class_field="code")).report
    assert report["training_pixels"] == np.count_nonzero(TRUTH)
    counts = {entry["class"]: entry["training_pixels"] for entry in report["per_class"]}
    assert counts == {number: np.count_nonzero(number == TRUTH) for number in NAMES}


def test_shapes_in_another_format_are_told_which_are_read(server, folder, image):
    (folder / "a.kml").path.write_text("<kml></kml>")
    assert "GeoJSON, a GeoPackage" in server.refuse("svm-train", order(image, folder / "a.kml"))["detail"]


def test_names_are_not_matched_with_bare_numbers(server, folder, image):
    """By their bytes, crops would be 1 and water 3: the reverse of the raster's numbers."""
    np.save((folder / "a.npy").path, np.searchsorted([0, *NAMES], TRUTH) * (np.arange(24) < 12)[:, None])
    inputs = {"class_field": "name", "test_labels": save_geojson(folder / "a.geojson", polygons()[-10:])}
    problem = server.refuse("svm-train", order(image, folder / "a.npy", **inputs))
    assert (problem["field"], "cannot be matched" in problem["detail"]) == ("test_labels", True)


def test_shapes_that_are_refused(server, folder, image):
    def refusal(labels, picture=image, **inputs):
        problem = server.refuse("svm-train", order(picture, labels, **inputs))
        return f"{problem['field']}: {problem['detail']}"

    good = save_geojson(folder / "good.geojson", polygons())
    assert refusal(good).startswith("class_field: Set `class_field`")
    assert "Its fields are: plot, code, real, text, name." in refusal(good, class_field="klass")
    np.save((folder / "bare.npy").path, CUBE)
    assert "not georeferenced" in refusal(good, folder / "bare.npy", class_field="code")
    half = polygons()[0] | {"properties": {"code": 1.5}}
    for features, crs, words in [
        (polygons(), None, "longitude and latitude"),
        ([feature("LineString", square(0, 0), 2)], UTM, "is a line"),
        ([half], UTM, "class 1.5"),
        ([half | {"geometry": None}], UTM, "no feature with both"),
    ]:
        assert words in refusal(save_geojson(folder / "bad.geojson", features, crs), class_field="code")
    (folder / "cut.geojson").path.write_bytes(good.path.read_bytes()[:-300])
    assert refusal(folder / "cut.geojson", class_field="code").startswith("labels: ")


@needs_gdal
def test_layers_and_parts(server, folder, image):
    save_geojson(folder / "a.geojson", polygons())
    convert(folder, "ogr2ogr -select code -nln train a.gpkg a.geojson")
    convert(folder, "ogr2ogr -update -limit 1 -nln test a.gpkg a.geojson")
    assert "train, test. Pick one" in server.refuse("svm-train", order(image, folder / "a.gpkg"))["detail"]
    assert_labelled(server, image, (folder / "a.gpkg").address + "#train", TRUTH)
    convert(folder, "ogr2ogr -select code a.shp a.geojson")
    (folder / "a.prj").path.unlink()
    assert "has no CRS" in assert_labelled(server, image, folder / "a.shp", TRUTH)["warnings"][0]
    (folder / "a.shp").path.write_bytes((folder / "a.shp").path.read_bytes()[:-50])
    assert "cut short" in server.refuse("svm-train", order(image, folder / "a.shp"))["detail"]
    (folder / "a.dbf").path.unlink()
    assert "a.dbf is not beside it" in server.refuse("svm-train", order(image, folder / "a.shp"))["detail"]


@needs_gdal
def test_no_file_that_labels_name_is_opened(server, folder, image):
    """Each of these would train, if the file that it names were read."""
    save_geojson(folder / "a.geojson", polygons())
    convert(folder, "ogr2ogr -select code other.shp a.geojson")
    crs = {"type": "name", "properties": {"name": str((folder / "other.prj").path)}}
    source = f"<SrcDataSource>{(folder / 'other.shp').path}</SrcDataSource>"
    (folder / "a.vrt").path.write_text(
        f'<OGRVRTDataSource><OGRVRTLayer name="other">{source}</OGRVRTLayer></OGRVRTDataSource>'
    )
    convert(folder, "ogr2ogr -select code -nln shapes -lco SPATIAL_INDEX=NO a.gpkg a.geojson")
    with contextlib.closing(sqlite3.connect((folder / "a.gpkg").path)) as database:
        table = f"CREATE VIRTUAL TABLE outside USING VirtualDbf(''{(folder / 'other.dbf').path}'', ''UTF-8'')"
        database.executescript(f"""
            ALTER TABLE shapes RENAME TO own;
            CREATE VIEW shapes AS SELECT fid, geom, outside.code AS code FROM own JOIN outside ON fid = PKUID;
            PRAGMA writable_schema = ON;
            INSERT INTO sqlite_master VALUES ('table', 'outside', 'outside', 0, '{table}');""")
    for labels in (save_geojson(folder / "b.geojson", polygons(), crs), folder / "a.vrt", folder / "a.gpkg"):
        server.refuse("svm-train", order(image, labels, class_field="code"))
