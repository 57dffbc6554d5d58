"""Made-up ground, and views of it by SciPy. Positions follow GDAL: (0, 0) is the outer corner."""

import numpy as np
from scipy import ndimage


def ground(shape, seed, grain=1.0):
    """Detail at every scale, about 1000 give or take 100, mixed into correlated bands."""
    random = np.random.default_rng(seed)
    fields = sum(
        size * ndimage.gaussian_filter(random.normal(size=shape), (grain * size, grain * size, 0)) for size in (1, 3, 9)
    )
    bands = fields @ (random.normal(1, 0.7, (shape[2], shape[2])) / np.arange(1, shape[2] + 1)[:, None])
    return 1000 + 100 * (bands - bands.mean((0, 1))) / bands.std((0, 1))


def similarity(scale, degrees, shape, centre):
    """From a target of that shape to the reference, where its middle lands on `centre`."""
    c, s = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    matrix = np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])
    matrix[:2, 2] = centre - matrix[:2, :2] @ [shape[1] / 2, shape[0] / 2]
    return matrix


def mapped(matrix, shape):
    """Where the centre of each pixel goes, as x and y."""
    rows, columns = np.indices(shape) + 0.5
    return np.tensordot(np.asarray(matrix)[:2], [columns, rows, np.ones(shape)], 1)


def view(scene, matrix, shape, positions=None):
    """The target that `matrix` takes to the scene, blurred if its pixels are larger, and NaN beyond the scene."""
    x, y = mapped(matrix, shape) if positions is None else positions
    scale = 1 if matrix is None else np.sqrt(np.linalg.det(matrix))
    blurred = ndimage.gaussian_filter(scene, (0.4 * scale, 0.4 * scale, 0)) if scale > 1.05 else scene
    bands = [ndimage.map_coordinates(band, (y - 0.5, x - 0.5), cval=np.nan) for band in np.moveaxis(blurred, 2, 0)]
    return np.dstack(bands)


def distance(found, true, shape):
    """The root mean square over the target, in pixels of the coarser image."""
    apart = mapped(found, shape) - mapped(true, shape)
    return np.sqrt((apart**2).sum(0).mean() / max(np.linalg.det(true), 1))


def placed(epsg, corner, pixel):
    """GeoTIFF tags, for tifffile."""
    kind, key = (2, 2048) if epsg == 4326 else (1, 3072)
    keys = (1, 1, 0, 3, 1024, 0, 1, kind, 1025, 0, 1, 1, key, 0, 1, epsg)
    return [(33550, "d", 3, (pixel, pixel, 0)), (33922, "d", 6, (0, 0, 0, *corner, 0)), (34735, "H", 16, keys)]


def register(server, folder, device, reference, target, outputs=None, **inputs):
    """An array among the inputs is saved first."""

    def saved(name, value):
        if not isinstance(value, np.ndarray):
            return value
        np.save((folder / f"{name}.npy").path, value)
        return folder / f"{name}.npy"

    inputs |= {"reference": saved("reference", reference), "target": saved("target", target)}
    if "also" in inputs:
        inputs["also"] = [saved(f"also{index}", value) for index, value in enumerate(inputs["also"])]
    return server.run("register", inputs, device, outputs)
