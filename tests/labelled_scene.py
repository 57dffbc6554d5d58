"""Made-up scenes of square fields, each of one class."""

import numpy as np
import tifffile

QUICK = {"steps": 60, "batch": 32, "hidden": 24, "filters": 8, "learning_rate": 0.01}


def fields(seed, shape=(30, 37), bands=12, numbers=(1, 2, 3), side=6, noise=0.3):
    """A float32 cube and its labels. A class has the same spectrum whatever the seed."""
    rng = np.random.default_rng(seed)
    grid = (-(-shape[0] // side), -(-shape[1] // side))
    indices = rng.permutation(np.arange(grid[0] * grid[1]) % len(numbers)).reshape(grid)
    indices = indices.repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]]
    spectra = np.random.default_rng(bands).normal(size=(len(numbers), bands))
    cube = 1000 + 100 * (spectra[indices] + noise * rng.normal(size=(*shape, bands)))
    return cube.astype(np.float32), np.array(numbers, np.uint16)[indices]


def save(location, array):
    """As .npy or, by the name, a TIFF. Returns the location."""
    location.path.parent.mkdir(parents=True, exist_ok=True)
    if location.path.suffix == ".npy":
        np.save(location.path, array)
    else:
        tifffile.imwrite(
            location.path, array, photometric="minisblack", planarconfig="contig" if array.ndim == 3 else None
        )
    return location


def save_envi(location, cube, **keys):
    """A float32 BIL cube; `location` names the header, whose further keys have underscores for spaces."""
    cube.astype("<f4").transpose(0, 2, 1).tofile(location.path.with_suffix(".img"))
    rows, columns, bands = cube.shape
    header = {"samples": columns, "lines": rows, "bands": bands, "data_type": 4, "interleave": "bil", "byte_order": 0}
    lines = [
        f"{key.replace('_', ' ')} = "
        + ("{" + ", ".join(map(str, value)) + "}" if isinstance(value, list) else str(value))
        for key, value in {**header, **keys}.items()
    ]
    location.path.write_text("\n".join(["ENVI", *lines, ""]))
    return location


def request(folder, cube, labels, **inputs):
    """The inputs of a quick training."""
    return {"image": save(folder / "image.npy", cube), "labels": save(folder / "labels.npy", labels), **QUICK, **inputs}
