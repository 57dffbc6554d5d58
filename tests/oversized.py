"""An input just past each limit of docs/limits.md, or far past it, for test_limits.py and bench/limits.py."""

import gzip
import io
import json
import os
import struct
import tarfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import tifffile
from raster_forms import envi_header, placed, save_tiff
from sar_chips import encoded, phoenix

ENTRIES = 200_000
CHIP = encoded(np.random.default_rng(0).integers(0, 256, (24, 24), np.uint8), "JPEG")


def numbered(index):
    """Names of one length, whose digits all have the same sum, and so the same tar checksum."""
    return f"{index:06}{999_999 - index:06}"


def tar_blocks(count, content=b"", pattern="{}.jpg"):
    member = tarfile.TarInfo(pattern.format(numbered(0)))
    member.size = len(content)
    before, _, after = (member.tobuf() + content + bytes(-len(content) % 512)).partition(numbered(0).encode())
    yield from (before + numbered(index).encode() + after for index in range(count))
    yield bytes(1024)


def save_tar(path, count, content=b""):
    whole = b"".join(tar_blocks(count, content))
    path.write_bytes(gzip.compress(whole, 1) if path.suffix == ".gz" else whole)


def save_zip(path, count, content=b"", pattern="{}.jpg", size=None):
    """Written by hand, since zipfile is slow. `size` is what each member claims to expand to."""
    index, length = [], len(pattern.format(numbered(0)))
    sizes = (len(content), len(content) if size is None else size)
    common = struct.pack("<5H3I2H", 20, 0, 0, 0, 33, zlib.crc32(content), *sizes, length, 0)
    with path.open("wb") as file:
        for number in range(count):
            name, at = pattern.format(numbered(number)).encode(), number * (30 + length + len(content))
            index.append(b"PK\1\2\x14\0" + common + bytes(10) + struct.pack("<I", at) + name)
            file.write(b"PK\3\4" + common + name + content)
        start, index_size = file.tell(), file.write(b"".join(index))
        file.write(struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, index_size, start))
        file.write(struct.pack("<4sIQI", b"PK\6\7", 0, start + index_size, 1))
        file.write(struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 0xFFFF, 0xFFFF, index_size, start, 0))


def save_folder(path, count, content=b"", each=5000):
    """Folders of `each` chips, which are links to one file: those are far quicker to make."""
    for first in range(0, count, each):
        inner = path / numbered(first)
        inner.mkdir(parents=True)
        (inner / "0.jpg").write_bytes(content)
        descriptor = os.open(inner, os.O_RDONLY)
        for index in range(1, min(each, count - first)):
            os.link("0.jpg", f"{index}.jpg", src_dir_fd=descriptor, dst_dir_fd=descriptor)
        os.close(descriptor)


def save_expanding_tar(path):
    member = tarfile.TarInfo("a.tif")
    member.size = 1 << 30
    path.write_bytes(gzip.compress(member.tobuf()) + gzip.compress(bytes(1 << 24)) * 64)


def save_vast_tiff(path, side=1_000_000):
    """182 kB, with a million pixels a side. It has no tiles, which TIFF allows."""
    tifffile.imwrite(path, np.zeros((16, 16), np.uint16), tile=(16, 16))
    with tifffile.TiffFile(path, mode="r+b") as file:
        tags = file.pages[0].tags
        for axis in ("Width", "Length"):
            tags["Image" + axis].overwrite(side, dtype="I")
            tags["Tile" + axis].overwrite(8192, dtype="I")
        for name, kind in {"TileOffsets": "Q", "TileByteCounts": "I"}.items():
            tags[name].overwrite([0] * (side // 8192 + 1) ** 2, dtype=kind)


def save_unwritten_hdf5(path, shape, chunks):
    with h5py.File(path, "w") as file:
        file.create_dataset("cube", shape, "f4", chunks=chunks)


def save_variables(path, count):
    with h5py.File(path, "w") as file:
        first = file.create_dataset("first", data=np.eye(3))
        for index in range(count - 1):
            file[f"v{index}"] = first


def save_sparse(path, start, size):
    path.write_bytes(start)
    os.truncate(path, size)


def save_npy_header(path, *shape):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
    path.write_bytes(stream.getvalue())


def save_model(path, size):
    header = json.dumps({"__metadata__": {"kind": "sar", "format_version": "1", "settings": "{}"}}).encode()
    save_sparse(path, struct.pack("<Q", len(header)) + header, size)


def save_labelled(path, classes):
    np.save(path, (np.arange(256 * 256).reshape(256, 256) % classes + 1).astype(np.uint16))


def save_vast_labels(path):
    np.lib.format.open_memmap(path, "w+", "u2", (20_000, 20_000))[0] = np.arange(20_000)


def save_long_netcdf_header(path):
    attribute = struct.pack(">3I4s2I", 12, 1, 1, b"a", 2, 1 << 24)
    save_sparse(path, b"CDF\1" + bytes(12) + attribute, 1 << 25)


def save_shapefile(path, count):
    """Of features that are all null."""
    for part, size in ((path, 100 + 12 * count), (path.with_suffix(".shx"), 100 + 8 * count)):
        save_sparse(part, struct.pack(">i20xi", 9994, size // 2) + struct.pack("<2i", 1000, 1), size)
    table = struct.pack("<4BI2H20x11sc4x2B14x", 3, 99, 1, 1, count, 65, 2, b"code", b"N", 1, 0)
    save_sparse(path.with_suffix(".dbf"), table + b"\r", 65 + 2 * count)


def save_two_classes(path, content, count=1):
    for name in ("a", "b"):
        save_folder(path / name, count, content)


@dataclass(frozen=True)
class Case:
    """`prepare` takes the server and a fresh folder, and returns the function that sends the request."""

    prepare: Callable
    words: str
    status: int = 413


def job(process, fields, name, save, words, **inputs):
    """A job that is given one saved file, as each of `fields`."""

    def prepare(server, folder):
        save((folder / name).path)
        return lambda: server.execute(process, {**dict.fromkeys(fields.split(), folder / name), **inputs}, "cpu")

    return Case(prepare, words)


def image(name, save, words):
    return job("inspect", "image", name, save, words)


def shapes(name, save, words):
    def prepare(server, folder):
        save_tiff((folder / "image.tif").path, np.ones((9, 9, 3), "u1"), extratags=placed())
        return job("svm-train", "labels", name, save, words, image=folder / "image.tif").prepare(server, folder)

    return Case(prepare, words)


def request(method, path, make_body, words, status=413, headers=None):
    def prepare(server, _):
        body = make_body()
        return lambda: server.request(method, path, body, headers=headers)

    return Case(prepare, words, status)


def order(make_body, words, status=413):
    return request("POST", "/processes/calibrate/execution", make_body, words, status)


VAST_UPLOAD = {"Content-Length": str(1 << 60), "Expect": "100-continue"}
LONG_STACK = {"inputs": {"scene": {"stack": ["/files"] * 1001}}}
LONG_LIST = {"inputs": {"scene": "/files", "bands": [1] * 10_001}}

CASES = {
    "request size": order(lambda: b" " * (60 << 20), "4 MiB"),
    "request size, chunked": order(lambda: [b" " * (1 << 20)] * 60, "4 MiB"),
    "request nesting": order(lambda: b'{"inputs":' * 101 + b"1" + b"}" * 101, "100 deep"),
    "request values": order(lambda: b'{"a": [' + b"{}," * 1_390_000 + b"{}]}", "200000 values"),
    "values in an input": order(lambda: json.dumps(LONG_LIST).encode(), "10000 values", 400),
    "upload size": request("PUT", "/files/vast", lambda: None, "MB", 507, VAST_UPLOAD),
    "raster side": image("a.tif", save_vast_tiff, "1000000 x 1000000"),
    "raster bands": image("a.hdr", lambda path: path.write_text(envi_header((9, 9, 8193), "u1")), "8193 bands"),
    "raster row": image("a.npy", lambda path: save_npy_header(path, 1, 500_000, 537), "1 GiB"),
    "raster size": image("a.npy", lambda path: save_npy_header(path, 500_000, 500_000, 2), "1 TiB"),
    "TIFF expansion": image("a.tif", lambda path: save_vast_tiff(path, 400_000), "10000 times"),
    "HDF5 side": image("a.h5", lambda path: save_unwritten_hdf5(path, (10**6, 10**6), (9, 9)), "1000000 x 1000000"),
    "HDF5 expansion": image("a.h5", lambda path: save_unwritten_hdf5(path, (10**5, 10**5), (1, 1)), "10000 times"),
    "HDF5 chunk": image("a.h5", lambda path: save_unwritten_hdf5(path, (20000, 20000), (20000, 20000)), "1 GiB"),
    "variables": image("a.h5", lambda path: save_variables(path, 10_001), "10000 variables"),
    "netCDF header": image("a.nc", save_long_netcdf_header, "16 MiB"),
    "members of a stack": order(lambda: json.dumps(LONG_STACK).encode(), "limit is 1000"),
    "GeoJSON size": shapes("a.json", lambda path: save_sparse(path, b'{"type"', 1 << 29), "256 MiB"),
    "features": shapes("a.shp", lambda path: save_shapefile(path, 2_000_001), "2000000 features"),
    "ENVI header": image("a.hdr", lambda path: save_sparse(path, b"ENVI\n", 1 << 30), "4194304"),
    "bands to reduce": job("pca", "image", "a.npy", lambda path: np.save(path, np.ones((9, 9, 4097), "u1")), "4096"),
    "folder entries": image("a", lambda path: save_folder(path, ENTRIES - 39), "200000 entries"),
    "folder levels": image("a", lambda path: (path / ("d/" * 33)).mkdir(parents=True), "32 levels"),
    "zip entries": image("a.zip", lambda path: save_zip(path, ENTRIES + 1), "200000 entries"),
    "zip index": image("a.zip", lambda path: save_zip(path, 20_000, pattern="{}" + "n" * 1700), "32 MiB"),
    "tar entries": image("a.tar", lambda path: save_tar(path, ENTRIES + 1), "200000 entries"),
    "tar.gz entries": image("a.tar.gz", lambda path: save_tar(path, ENTRIES + 1), "200000 entries"),
    "archive levels": image("a.zip", lambda path: save_zip(path, 1, pattern="d/" * 33 + "{}"), "32 levels"),
    "zip expansion": image("a.zip", lambda path: save_zip(path, 9, b"a", size=20_000_000), "more than 100 MB"),
    "tar.gz expansion": image("a.tar.gz", save_expanding_tar, "expands to more than"),
    "CNN classes": job("cube-cnn-train", "image labels", "a.npy", lambda path: save_labelled(path, 1025), "1024"),
    "SVM classes": job("svm-train", "image labels", "a.npy", lambda path: save_labelled(path, 257), "256"),
    "classes in a large raster": job("svm-train", "image labels", "a.npy", save_vast_labels, "256"),
    "chip classes": job("sar-train", "chips", "a", lambda path: save_folder(path, 257, CHIP, 1), "256"),
    "chips' crops": job(
        "sar-train", "chips", "a", lambda path: save_two_classes(path, CHIP, 15_300), "limit of 8", crop=256, shift=0
    ),
    "chip side": job(
        "sar-train", "chips", "a", lambda path: save_two_classes(path, phoenix(np.ones((9, 4097)))), "4096"
    ),
    "MTL length": job("calibrate", "scene", "a_MTL.txt", lambda path: save_sparse(path, b"A = 1", 1 << 30), "1048576"),
    "MTL keys": job("calibrate", "scene", "a_MTL.txt", lambda path: path.write_text("A = 1\n" * 4097), "4096 keys"),
    "model size": job("sar-recognize", "chips model", "a", lambda path: save_model(path, (2 << 30) + 1), "2147483648"),
}


def processes(server):
    return [Path(f"/proc/{pid}") for pid in (server.process.pid, *server.workers())]


def forget_peaks(server):
    for process in processes(server):
        (process / "clear_refs").write_text("5")


def peak_megabytes(server):
    """The most resident memory that the daemon and each worker have had since forget_peaks, added up."""
    peaks = ((process / "status").read_text().partition("VmHWM:")[2].split()[0] for process in processes(server))
    return sum(map(int, peaks)) * 1024 / 1e6
