"""A file that cannot be read rightly gets a message that names the field and the cause."""

import gzip
import io
import shutil
import struct
import zipfile
import zlib

import numpy as np
import pytest
import scipy.io
import tifffile
from raster_checks import assert_figures
from raster_forms import FORMS, random_cube, save_envi, save_tiff

CUBE = random_cube((40, 50, 3))


def assert_refused(server, image, status, words):
    problem = server.refuse("inspect", {"image": image})
    assert words in problem["detail"]
    assert (problem["status"], problem["field"]) == (status, "image")
    assert "/proc/" not in problem["detail"]


@pytest.mark.parametrize("name", FORMS)
def test_a_file_cut_short(server, folder, name):
    file = folder / name
    FORMS[name](file.path, CUBE)
    whole = file.path.read_bytes()
    for length in (len(whole) - 20, len(whole) // 2, 20):
        file.path.write_bytes(whole[:length])
        assert_refused(server, file, 422, file.address)


@pytest.mark.parametrize("name", ["deflate.tif", "deflate-tiled-planar.tif", "v7.mat", "v73.mat", "chunked-first.h5"])
def test_damaged_compressed_samples(server, folder, name):
    file = folder / name
    FORMS[name](file.path, CUBE // 4096)
    damaged = bytearray(file.path.read_bytes())
    damaged[-1500:-1300] = bytes(range(200))
    file.path.write_bytes(damaged)
    assert_refused(server, file, 422, "damaged")


def test_how_a_compressed_matlab_variable_ends(server, folder):
    """Some versions of MATLAB leave out the stream's end. Damage can hide it too, and then shifts the samples."""
    cube, plain, file = random_cube((41, 35, 3), "i2"), io.BytesIO(), folder / "a.mat"
    scipy.io.savemat(plain, {"cube": cube})
    header, element = plain.getvalue()[:128], plain.getvalue()[128:]

    def save(stream):
        file.path.write_bytes(header + struct.pack("<II", 15, len(stream)) + stream)
        return file

    def endless(content):
        packer = zlib.compressobj()
        return packer.compress(content) + packer.flush(zlib.Z_SYNC_FLUSH)

    whole = zlib.compress(element)
    for stream in (whole, whole[:-4], endless(element)):
        assert_figures(server.run("inspect", {"image": save(stream)}).report, cube)
    for stream in (whole[:-1] + bytes([whole[-1] ^ 1]), endless(element[:999] + b"ab" + element[999:])):
        assert_refused(server, save(stream), 422, "damaged")


@pytest.mark.parametrize(
    "name", ["bsq.img", "fortran.npy", "v5.mat", "line-records.nc", "plain.tif", "deflate-tiled-planar.tif"]
)
def test_scrambled_headers_never_harm_the_worker(server, folder, name):
    FORMS[name]((folder / name).path, CUBE)
    file = folder / name.replace(".img", ".hdr")
    whole = np.frombuffer(file.path.read_bytes(), "u1")
    rng = np.random.default_rng(1)
    for _ in range(40):
        scrambled = whole.copy()
        scrambled[rng.integers(4, min(260, whole.size), 2)] = rng.choice([0, 1, 48, 57, 123, 127, 255], 2)
        file.path.write_bytes(scrambled.tobytes())
        reply = server.execute("inspect", {"image": file})
        assert reply.status in (200, 400, 413, 422), reply.content


@pytest.mark.parametrize(
    ("keys", "status", "words"),
    [
        ({"samples": None}, 422, '"samples" is missing'),
        ({"lines": "4O"}, 422, '"lines" holds "4O"'),
        ({"lines": -40}, 422, "whole number"),
        ({"lines": 41}, 422, "has 12000 bytes, and its header calls for 12300"),
        ({"Lines": 20}, 422, '"lines" twice'),
        ({"data_type": 1}, 422, "2 times the data"),
        ({"data_type": 6}, 422, '"data type" is 6'),
        ({"byte_order": 2}, 422, "0 or 1"),
        ({"wavelength": "{1, 2}"}, 422, "has 2 values, and needs 3"),
        ({"band_names": "{a, b, c", "bbl": "{1, 1, 1}"}, 422, "no closing brace"),
        ({"map_info": "{UTM, 1}"}, 422, '"map info"'),
        ({"file_type": "TIFF"}, 422, "Name the image file itself"),
        ({"file_compression": 1}, 422, '"file compression"'),
        ({"samples": 2**32, "lines": 2**32}, 413, "limits"),
    ],
)
def test_bad_envi_headers(server, folder, keys, status, words):
    save_envi((folder / "a.img").path, CUBE, **keys)
    assert_refused(server, folder / "a.hdr", status, words)


def test_envi_pairs_that_are_incomplete_or_ambiguous(server, folder):
    save_envi((folder / "a.img").path, CUBE)
    shutil.copy((folder / "a.img").path, (folder / "a.dat").path)
    assert_refused(server, folder / "a.hdr", 400, "a.img or a.dat")
    (folder / "a.dat").path.rename((folder / "b.dat").path)
    assert_refused(server, folder / "b.dat", 422, "needs its .hdr")
    shutil.copy((folder / "a.hdr").path, (folder / "c.hdr").path)
    assert_refused(server, folder / "c.hdr", 422, "such as c.img")
    shutil.copy((folder / "a.hdr").path, (folder / "a.img.hdr").path)
    assert_refused(server, folder / "a.img", 400, "two headers")


def test_a_header_does_not_reach_data_outside_the_served_folder(server, folder, tmp_path):
    save_envi(tmp_path / "a.img", CUBE)
    shutil.copy(tmp_path / "a.hdr", folder.path)
    (folder / "a.img").path.symlink_to(tmp_path / "a.img")
    assert_refused(server, folder / "a.hdr", 422, "not beside it")


def save_bomb(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.tif", "small")
    forged = bytearray(path.read_bytes())
    for size_at in (22, forged.index(b"PK\1\2") + 24):
        struct.pack_into("<I", forged, size_at, 4_000_000_000)
    path.write_bytes(forged)


def save_vast_tiff(path):
    tifffile.imwrite(path, CUBE[:16, :16, 0], tile=(16, 16))
    with tifffile.TiffFile(path, mode="r+b") as file:
        tags = file.pages[0].tags
        for side in ("Width", "Length"):
            tags["Image" + side].overwrite(1_000_000, dtype="I")
            tags["Tile" + side].overwrite(8192, dtype="I")
        for name in ("TileOffsets", "TileByteCounts"):
            tags[name].overwrite([0] * 123**2, dtype="I")


def save_cut_archive(path, kind):
    (path.parent / "in").mkdir()
    save_tiff(path.parent / "in/a.tif", random_cube((200, 200, 3)))
    shutil.move(shutil.make_archive(path.parent / "whole", kind, path.parent / "in"), path)
    path.write_bytes(path.read_bytes()[:100_000])


def save_tiff_that_names_a_file(path):
    item = '<Item name="OVERVIEW_FILE" domain="OVERVIEWS">other.tif</Item>'
    save_tiff(path, CUBE, extratags=[(42112, "s", 0, f"<GDALMetadata>{item}</GDALMetadata>")])


def save_npz(path):
    buffer = io.BytesIO()
    np.savez(buffer, cube=CUBE, labels=CUBE[:, :, 0])
    path.write_bytes(buffer.getvalue())


@pytest.mark.parametrize(
    ("name", "save", "status", "words"),
    [
        ("empty.tif", lambda path: path.touch(), 422, "is empty"),
        ("page.tif", lambda path: path.write_text("<html>Not found</html>"), 422, "not a raster of a known format"),
        ("vrt.tif", lambda path: path.write_text('<VRTDataset rasterXSize="1"/>'), 422, "virtual raster"),
        ("pages.tif", lambda path: tifffile.imwrite(path, random_cube((6, 7, 8))), 422, "several pages"),
        ("complex.tif", lambda path: save_tiff(path, CUBE.astype("c8")), 422, "CFloat32"),
        ("vast.tif", save_vast_tiff, 413, "1000000 x 1000000"),
        ("overviews.tif", save_tiff_that_names_a_file, 422, "names another file"),
        ("complex.npy", lambda path: np.save(path, CUBE.astype("c8")), 422, "c8"),
        ("objects.npy", lambda path: np.save(path, CUBE.astype(object)), 422, "|O"),
        ("vector.npy", lambda path: np.save(path, CUBE.ravel()), 422, "1-dimensional"),
        ("batch.npy", lambda path: np.save(path, CUBE[None]), 422, "4-dimensional"),
        ("nothing.npy", lambda path: np.save(path, CUBE[:0]), 422, "no pixels"),
        ("several.npz", save_npz, 400, "2 rasters, such as cube.npy and labels.npy"),
        ("vector.mat", lambda path: scipy.io.savemat(path, {"v": [1, 2], "z": CUBE * 1j}), 400, "are: v (1 x 2"),
        ("a.tif.gz", lambda path: path.write_bytes(gzip.compress(bytes(999))), 422, "no tar archive"),
        ("bomb.zip", save_bomb, 413, "expands to more than"),
        ("cut.zip", lambda path: save_cut_archive(path, "zip"), 422, "damaged"),
        ("cut.tar", lambda path: save_cut_archive(path, "tar"), 422, "cut"),
        ("cut.tgz", lambda path: save_cut_archive(path, "gztar"), 422, "cut"),
        ("folder", lambda path: path.mkdir(), 400, "holds no"),
    ],
)
def test_other_bad_files(server, folder, name, save, status, words):
    save((folder / name).path)
    assert_refused(server, folder / name, status, words)


def test_a_tiff_has_no_variables(server, folder):
    save_tiff((folder / "a.tif").path, CUBE)
    assert_refused(server, (folder / "a.tif").address + "#cube", 400, "no variables")


def test_real_jpeg_2000_cut_short(server, data, folder):
    scene = data("registration/sentinel2/tgt_S2A_20160529T153631_T33UUU_sub.jp2")
    (folder / "cut.jp2").path.write_bytes(scene.path.read_bytes()[:300_000])
    assert_refused(server, folder / "cut.jp2", 422, "cut short")
