"""Saves a rows x columns x bands array in each of the forms that swathd reads."""

import h5py
import numpy as np
import scipy.io
import tifffile

ENVI_TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
TYPES = [*ENVI_TYPES, "i1"]
AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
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


def save_pixel_list(path, cube, bands_first):
    rows, columns, bands = cube.shape
    pixels = cube.reshape(rows * columns, bands, order="F")
    scipy.io.savemat(path, {"Y": pixels.T if bands_first else pixels, "nRow": float(rows), "nCol": float(columns)})


FORMS = {
    "bsq.img": save_envi,
    "bil.dat": lambda path, cube: save_envi(path, cube, "bil", ">"),
    "bip.raw": lambda path, cube: save_envi(path, cube, "bip", offset=13),
    "c.npy": save_npy,
    "c-big.npy": lambda path, cube: save_npy(path, cube, order=">"),
    "fortran.npy": lambda path, cube: save_npy(path, cube, fortran=True),
    "fortran-big.npy": lambda path, cube: save_npy(path, cube, fortran=True, order=">"),
    "v5.mat": lambda path, cube: scipy.io.savemat(path, {"cube": cube, "note": "text", "gain": 2.0}),
    "v7.mat": lambda path, cube: scipy.io.savemat(path, {"cube": cube}, do_compression=True),
    "v73.mat": lambda path, cube: save_mat73(path, {"cube": cube}, compression="gzip"),
    "bands-by-pixels.mat": lambda path, cube: save_pixel_list(path, cube, bands_first=True),
    "pixels-by-bands.mat": lambda path, cube: save_pixel_list(path, cube, bands_first=False),
    "plain.tif": save_tiff,
    "planar-big.tif": lambda path, cube: save_tiff(path, cube, True, rowsperstrip=3, byteorder=">", bigtiff=True),
    "tiled.tif": lambda path, cube: save_tiff(path, cube, tile=(16, 32)),
    "tiled-planar.tif": lambda path, cube: save_tiff(path, cube, True, tile=(32, 16), byteorder=">"),
    "deflate.tif": lambda path, cube: save_tiff(path, cube, compression="zlib", rowsperstrip=5, byteorder=">"),
    "deflate-one-strip.tif": lambda path, cube: save_tiff(path, cube, True, compression="zlib", rowsperstrip=9999),
    "deflate-tiled.tif": lambda path, cube: save_tiff(path, cube, compression="zlib", tile=(16, 16)),
    "deflate-tiled-planar.tif": lambda path, cube: save_tiff(path, cube, True, compression="zlib", tile=(16, 48)),
}
