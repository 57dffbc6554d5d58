"""Saves a rows x columns x bands array in each of the forms that swathd reads."""

import struct

import h5py
import numpy as np
import scipy.io
import tifffile

ENVI_TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
TYPES = [*ENVI_TYPES, "i1"]
AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
AXIS_NAMES = {"y": "y", "x": "x", "b": "band"}
MATLAB_CLASSES = {"float32": "single", "float64": "double"}


def random_cube(shape, dtype="u2", seed=0):
    """Values that use every byte of the type."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.normal(100, 300, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def envi_header(shape, dtype, **keys):
    """In a key, `_` stands for a space. None leaves the key out."""
    rows, columns, bands = shape
    usual = {"samples": columns, "lines": rows, "bands": bands, "data_type": ENVI_TYPES[np.dtype(dtype).str[1:]]}
    entries = (usual | keys).items()
    return "ENVI\n" + "".join(f"{key.replace('_', ' ')} = {value}\n" for key, value in entries if value is not None)


def save_envi(path, cube, interleave="bsq", order="<", offset=0, **keys):
    """Writes the data at `path`, and the header beside it."""
    samples = cube.transpose(AXES[interleave]).astype(cube.dtype.newbyteorder(order))
    path.write_bytes(b"\x07" * offset + samples.tobytes())
    keys = {"interleave": interleave, "byte_order": int(order == ">"), "header_offset": offset} | keys
    path.with_suffix(".hdr").write_text(envi_header(cube.shape, cube.dtype, **keys))


def save_tiff(path, cube, planar=False, nodata=None, **options):
    layout = {"photometric": "minisblack"}
    if cube.shape[2] > 1:
        layout["planarconfig"] = "separate" if planar else "contig"
    if nodata is not None:
        options["extratags"] = [*options.get("extratags", []), (42113, "s", 0, nodata)]
    samples = cube[:, :, 0] if cube.shape[2] == 1 else cube.transpose(AXES["bsq" if planar else "bip"])
    tifffile.imwrite(path, samples, **(layout | options))


def placed(left=400000, top=5000000, pixel=30, epsg=32633):
    """The tags that put a TIFF on the ground."""
    keys = (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, epsg)
    return [(33550, "d", 3, (pixel, pixel, 0)), (33922, "d", 6, (0, 0, 0, left, top, 0)), (34735, "H", 16, keys)]


def save_npy(path, cube, fortran=False, order="<"):
    np.save(path, np.array(cube, cube.dtype.newbyteorder(order), order="F" if fortran else "C"))


def save_mat73(path, variables, **options):
    """MATLAB 7.3 is HDF5 behind a 512-byte header, with each array's axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            stored = file.create_dataset(name, data=array.T, **options)
            stored.attrs["MATLAB_class"] = np.bytes_(MATLAB_CLASSES.get(array.dtype.name, array.dtype.name))
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(116) + bytes(8) + b"\x00\x02IM")


def save_mat7(path, variables):
    scipy.io.savemat(path, variables, do_compression=True)


def save_mat73_compressed(path, variables):
    save_mat73(path, variables, compression="gzip")


def save_pixel_list(path, cube, bands_first, save=scipy.io.savemat):
    rows, columns, bands = cube.shape
    pixels = cube.reshape(rows * columns, bands, order="F")
    sides = {"nRow": np.full((1, 1), float(rows)), "nCol": np.full((1, 1), float(columns))}
    save(path, {"Y": pixels.T if bands_first else pixels, **sides})


def save_hdf5(path, cube, axes="yxb", order="<", **options):
    """`axes` lists y, x and b, the slowest first. They are named as h5py names them."""
    with h5py.File(path, "w") as file:
        samples = cube.transpose(["yxb".index(axis) for axis in axes]).astype(cube.dtype.newbyteorder(order))
        if "chunks" in options:
            options["chunks"] = tuple(np.minimum(options["chunks"], samples.shape))
        stored = file.create_dataset("scene/cube", data=samples, **options)
        for dimension, axis in zip(stored.dims, axes, strict=True):
            dimension.label = AXIS_NAMES[axis]


def save_netcdf(path, cube, axes="byx", unlimited=False, version=1):
    """Classic netCDF, which marks unsigned integers with an attribute and has none of 64 bits."""
    samples = cube.transpose(["yxb".index(axis) for axis in axes])
    names = [AXIS_NAMES[axis] for axis in axes]
    with scipy.io.netcdf_file(path, "w", version=version) as file:
        for name, length in zip(names, samples.shape, strict=True):
            file.createDimension(name, None if unlimited and name == names[0] else length)
        file.createVariable("index", "i2", names[:1])[:] = np.arange(len(samples))
        signed = samples.view(cube.dtype.str.replace("u", "i"))
        stored = file.createVariable("cube", signed.dtype, names)
        stored[:] = signed
        if cube.dtype.kind == "u":
            stored._Unsigned = "true"


def save_erdas(path, cube, bits=None, order="<", corner=(0, 0), cell=0, old=False):
    """A 128-byte header, then BIL. `corner` is the centre of the first pixel."""
    rows, columns, bands = cube.shape
    packing = {8: 0, 4: 1, 16: 2}[bits or 8 * cube.itemsize]
    header = struct.pack(order + "6s2h6x2" + "if"[old], b"HEADER" if old else b"HEAD74", packing, bands, columns, rows)
    samples = cube.transpose(AXES["bil"]).astype(cube.dtype.newbyteorder(order))
    if bits == 4:
        samples = samples[:, :, ::2] << 4 | samples[:, :, 1::2]
    path.write_bytes(header.ljust(112, b"\0") + struct.pack(order + "4f", *corner, cell, cell) + samples.tobytes())


def holds(name, dtype):
    """Whether the form of that name can store the type."""
    dtype = np.dtype(dtype)
    if name.endswith(".nc"):
        return dtype.kind == "f" or dtype.itemsize < 8
    return dtype != "i1" or name.endswith((".npy", ".mat", ".tif", ".h5"))


FORMS = {
    "bsq.img": save_envi,
    "bil.dat": lambda path, cube: save_envi(path, cube, "bil", ">"),
    "bip.raw": lambda path, cube: save_envi(path, cube, "bip", offset=13),
    "c.npy": save_npy,
    "c-big.npy": lambda path, cube: save_npy(path, cube, order=">"),
    "fortran.npy": lambda path, cube: save_npy(path, cube, fortran=True),
    "fortran-big.npy": lambda path, cube: save_npy(path, cube, fortran=True, order=">"),
    "v5.mat": lambda path, cube: scipy.io.savemat(path, {"cube": cube, "note": "text", "gain": 2.0}),
    "v7.mat": lambda path, cube: save_mat7(path, {"cube": cube}),
    "v73.mat": lambda path, cube: save_mat73_compressed(path, {"cube": cube}),
    "bands-by-pixels.mat": lambda path, cube: save_pixel_list(path, cube, bands_first=True),
    "pixels-by-bands.mat": lambda path, cube: save_pixel_list(path, cube, bands_first=False),
    "v73-plain.mat": lambda path, cube: save_mat73(path, {"cube": cube}),
    "v73-bands-by-pixels.mat": lambda path, cube: save_pixel_list(path, cube, True, save_mat73_compressed),
    "v7-pixels-by-bands.mat": lambda path, cube: save_pixel_list(path, cube, False, save_mat7),
    "bands-last.h5": save_hdf5,
    "bands-middle-big.h5": lambda path, cube: save_hdf5(path, cube, "ybx", ">"),
    "columns-first.h5": lambda path, cube: save_hdf5(path, cube, "xby"),
    "chunked-last.h5": lambda path, cube: save_hdf5(path, cube, chunks=(7, 9, 2), compression="gzip", shuffle=True),
    "chunked-first.h5": lambda path, cube: save_hdf5(path, cube, "byx", ">", chunks=(2, 20, 9), compression="gzip"),
    "chunked-planes.h5": lambda path, cube: save_hdf5(path, cube, "byx", chunks=(1, 8, 999), fletcher32=True),
    "bands-first.nc": save_netcdf,
    "bands-last.nc": lambda path, cube: save_netcdf(path, cube, "yxb", version=2),
    "band-records.nc": lambda path, cube: save_netcdf(path, cube, unlimited=True),
    "line-records.nc": lambda path, cube: save_netcdf(path, cube, "ybx", unlimited=True),
    "plain.tif": save_tiff,
    "planar-big.tif": lambda path, cube: save_tiff(path, cube, True, rowsperstrip=3, byteorder=">", bigtiff=True),
    "tiled.tif": lambda path, cube: save_tiff(path, cube, tile=(16, 32)),
    "tiled-planar.tif": lambda path, cube: save_tiff(path, cube, True, tile=(32, 16), byteorder=">"),
    "deflate.tif": lambda path, cube: save_tiff(path, cube, compression="zlib", rowsperstrip=5, byteorder=">"),
    "deflate-one-strip.tif": lambda path, cube: save_tiff(path, cube, True, compression="zlib", rowsperstrip=9999),
    "deflate-tiled.tif": lambda path, cube: save_tiff(path, cube, compression="zlib", tile=(16, 16)),
    "deflate-tiled-planar.tif": lambda path, cube: save_tiff(path, cube, True, compression="zlib", tile=(16, 48)),
}
