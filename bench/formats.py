#!/usr/bin/env python3
"""Times `inspect` on one uint16 cube in each of the forms that are hard to read, at two sizes.

The figures are the CPU time and peak memory of the daemon and its worker, with one thread. It needs three times the
larger cube's size under $TMPDIR.
"""

import argparse
import importlib
from functools import partial
from typing import Any

import numpy as np
from common import print_table
from limits import Send, job, measure

forms = importlib.import_module("raster_forms")
WIDTH, BANDS = 1000, 50
SAVERS = {
    "ENVI": ("a.img", forms.save_envi),
    ".npy, Fortran order": ("a.npy", partial(forms.save_npy, fortran=True)),
    ".mat version 5": ("a.mat", forms.FORMS["v5.mat"]),
    ".mat version 7, compressed": ("a.mat", forms.FORMS["v7.mat"]),
    ".mat version 7.3, compressed": ("a.mat", forms.FORMS["v73.mat"]),
    "HDF5, chunked": ("a.h5", partial(forms.save_hdf5, axes="byx", chunks=(10, 200, 200))),
    "netCDF, classic": ("a.nc", forms.save_netcdf),
    "TIFF, tiles of 256": ("a.tif", partial(forms.save_tiff, planar=True, tile=(256, 256))),
    "TIFF, tiles of 16": ("a.tif", partial(forms.save_tiff, planar=True, tile=(16, 16))),
    "TIFF, tiles of 16, deflate": ("a.tif", partial(forms.save_tiff, planar=True, tile=(16, 16), compression="zlib")),
}


def prepare(form: str, megabytes: int, server: Any, folder: Any) -> Send:
    name, save = SAVERS[form]
    shape = (megabytes * 10**6 // (2 * WIDTH * BANDS), WIDTH, BANDS)
    save((folder / name).path, np.random.default_rng(0).integers(1000, 1256, shape, np.uint16))
    return job(server, "inspect", image=folder / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000], help="the cube's sizes")
    parser.add_argument("--only", default="", metavar="TEXT", help="the forms whose names hold this")
    arguments = parser.parse_args()
    rows = []
    for form in (form for form in SAVERS if arguments.only in form):
        for megabytes in arguments.megabytes:
            cost = measure(partial(prepare, form, megabytes), 200)
            rows.append([form, megabytes, f"{cost.seconds:.2f}", f"{megabytes / cost.seconds:.0f}", f"{cost.peak:.0f}"])
    print_table("inspect", ["Form", "MB", "CPU seconds", "MB a second", "Peak MB"], rows)


if __name__ == "__main__":
    main()
