"""Every sample of every form arrives in its place, however the strips are cut."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tifffile
from programs import BUILD
from raster_forms import FORMS, TYPES, holds, random_cube, save_erdas, save_hdf5, save_tiff


def assert_read_exactly(paths, cube, rows=7):
    command = [BUILD / "tests/unit/raster-dump", str(rows), *paths]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "GOMP_SPINCOUNT": "0"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    for path in paths:
        for way in ("whole", "overlapping", "concurrent"):
            read = np.fromfile(f"{path}.{way}").reshape(cube.shape)
            assert np.array_equal(read, cube.astype("f8"), equal_nan=True), f"{path.name}, read {way}"


def save_all(folder, cube):
    names = [name for name in FORMS if holds(name, cube.dtype)]
    for name in names:
        FORMS[name](folder / name, cube)
    return [folder / name for name in names]


@pytest.mark.parametrize("seed", range(2 * len(TYPES)))
def test_random_cubes_in_every_form(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(2, 70), rng.integers(2, 70), rng.choice([1, 2, 3, 4, 11]))
    cube = random_cube(shape, TYPES[seed % len(TYPES)], seed)
    assert_read_exactly(save_all(tmp_path, cube), cube, rng.integers(1, 34))


@pytest.mark.parametrize("shape", [(1, 1, 5), (1, 40, 2), (40, 1, 2), (610, 515, 2)])
def test_thin_cubes_and_one_that_threads_share(tmp_path, shape):
    cube = random_cube(shape, "f4")
    paths = [path for path in save_all(tmp_path, cube) if min(shape) > 1 or "pixels" not in path.name]
    assert_read_exactly(paths, cube, 150)


@pytest.mark.slow
def test_arrays_that_are_unpacked_in_several_blocks(tmp_path):
    cube = np.arange(1300.0 * 901 * 2).reshape(1300, 901, 2) // 7 % 251  # which compresses quickly
    names = ["v7.mat", "v73-bands-by-pixels.mat", "chunked-first.h5"]
    for name in names:
        FORMS[name](tmp_path / name, cube)
    assert_read_exactly([tmp_path / name for name in names], cube, 150)


def test_booleans(tmp_path):
    mask = random_cube((20, 33, 1)) > 30000
    np.save(tmp_path / "mask.npy", mask[:, :, 0])
    scipy.io.savemat(tmp_path / "mask.mat", {"mask": mask[:, :, 0]})
    save_tiff(tmp_path / "mask.tif", mask)
    save_hdf5(tmp_path / "mask.h5", mask)
    assert_read_exactly([tmp_path / f"mask.{extension}" for extension in ("npy", "mat", "tif", "h5")], mask)


@pytest.mark.parametrize(("dtype", "bits", "bands"), [("u1", 8, 5), ("i2", 16, 3), ("u1", 4, 1)])
def test_erdas(tmp_path, dtype, bits, bands):
    cube = random_cube((21, 34, bands), dtype) >> (4 if bits == 4 else 0)
    ways = {"a.lan": {}, "old.lan": {"old": True}, "big.gis": {"order": ">"}}
    for name, way in ways.items():
        save_erdas(tmp_path / name, cube, bits, **way)
    assert_read_exactly([tmp_path / name for name in ways], cube)


@pytest.mark.parametrize("version", ["6.1_SOL2", "6.5.1_GLNX86", "7.4_GLNX86"])
def test_what_matlab_wrote(tmp_path, version):
    """SciPy's own samples: doubles that are stored as bytes, big-endian on Solaris, and compressed from 7."""
    sample = Path(scipy.io.matlab.__file__).parent / f"tests/data/test3dmatrix_{version}.mat"
    if not sample.exists():
        pytest.skip("needs SciPy's test data")
    cube = np.arange(1, 25).reshape((2, 3, 4), order="F")
    assert_read_exactly([Path(shutil.copy(sample, tmp_path))], cube, 1)


@pytest.mark.parametrize(("dtype", "planar"), [("u1", False), ("i2", True), ("i4", False), ("f4", True)])
def test_a_mask_marks_no_data(tmp_path, dtype, planar):
    cube, valid = random_cube((40, 50, 3), dtype), random_cube((40, 50), seed=1) > 20000
    save_tiff(tmp_path / "masked.tif", cube, planar, tile=(16, 32), metadata=None)
    tifffile.imwrite(tmp_path / "masked.tif", valid, append=True, subfiletype=4, photometric=4, metadata=None)
    assert_read_exactly([tmp_path / "masked.tif"], np.where(valid[:, :, None], cube, np.nan))


def test_absent_tiles_are_no_data(tmp_path):
    tile = random_cube((16, 16), "f4")
    tiles = iter([tile, None])
    options = {"shape": (16, 32), "dtype": "f4", "tile": (16, 16), "extratags": [(42113, "s", 0, "-1")]}
    tifffile.imwrite(tmp_path / "sparse.tif", tiles, **options)
    assert_read_exactly([tmp_path / "sparse.tif"], np.hstack([tile, tile * np.nan])[:, :, None])


@pytest.mark.skipif(not shutil.which("gdal_translate"), reason="needs gdal_translate")
@pytest.mark.parametrize("bands", [1, 5])
def test_what_gdal_writes(tmp_path, bands):
    cube = random_cube((150, 131, bands)) // 16
    save_tiff(tmp_path / "source.tif", cube)
    forms = {
        "lzw.tif": "-co COMPRESS=LZW -co PREDICTOR=2",
        "float.tif": "-ot Float32 -co COMPRESS=ZSTD -co PREDICTOR=3 -co TILED=YES -co BLOCKYSIZE=64",
        "packbits.tif": "-co COMPRESS=PACKBITS -co INTERLEAVE=BAND",
        "lerc.tif": "-co COMPRESS=LERC -co TILED=YES -co BLOCKXSIZE=64 -co BLOCKYSIZE=64",
        "twelve-bits.tif": "-co NBITS=12",
        "cog.tif": "-of COG -co BLOCKSIZE=64",
        "tiles.jp2": "-of JP2OpenJPEG -co REVERSIBLE=YES -co QUALITY=100 -co BLOCKXSIZE=64 -co BLOCKYSIZE=64",
        "bare.j2k": "-of JP2OpenJPEG -co REVERSIBLE=YES -co QUALITY=100",
        "gdal.img": "-of ENVI -co INTERLEAVE=BIL",
    }
    for name, options in forms.items():
        subprocess.run(["gdal_translate", "-q", *options.split(), "source.tif", name], cwd=tmp_path, check=True)
    assert_read_exactly([tmp_path / name for name in forms], cube, 23)
