"""Pairs of real images with a known transform, pairs with none, and swathd's answer to each."""

import functools
import json
import os
import queue
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from common import BUILD, peer
from numpy.typing import NDArray

os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
os.environ.setdefault("OPENCV_IO_ENABLE_JASPER", "1")
cv2 = peer("cv2")
DATA = Path(os.environ.get("SWATHD_TEST_DATA", "data"))
Array = NDArray[Any]


def read(path: Path) -> Array:
    """Rows x columns x bands, in float32."""
    image = np.load(path) if path.suffix == ".npy" else cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    return np.ascontiguousarray(np.atleast_3d(image), np.float32)


def pines() -> Array:
    return read(DATA / "hyperspectral/indian_pines/Indian_pines_corrected.npy")


@functools.cache
def sentinel(name: str) -> Array:
    return read(next((DATA / "registration/sentinel2").glob(f"{name}_*.jp2")))


@dataclass(frozen=True)
class Scene:
    """Two square images. `offset` takes a position in the first to the same ground in the second."""

    name: str
    first: Array
    second: Array
    offset: tuple[float, float] = (0, 0)

    def error(self, found: Array, true: Array, scale: float) -> float:
        """Of a map from the first image, where `true` is that from the second."""
        return error(found, true @ translation(*self.offset), scale, len(self.first))


def two_dates(row: int = 900, column: int = 700) -> Scene:
    """By their georeferencing the second date lies 449 rows down and 544 columns left."""
    first = sentinel("ref")[row : row + 1024, column : column + 1024]
    second = sentinel("tgt")[row + 449 : row + 1473, column - 544 : column + 480]
    return Scene("Sentinel-2, two dates", first, second, (0.65, -1.75))


def by_groups(image: Array, work: Callable[[Array], Array]) -> Array:
    """OpenCV takes up to four bands at once."""
    return np.dstack([work(np.ascontiguousarray(image[..., band : band + 4])) for band in range(0, image.shape[2], 4)])


def blurred(image: Array, scale: float) -> Array:
    """As a sensor with pixels 1 / scale times as large would see it."""
    return image if scale >= 1 else by_groups(image, lambda group: cv2.GaussianBlur(group, (0, 0), 0.4 / scale))


def moved(image: Array, scale: float, degrees: float, shift: Array) -> tuple[Array, Array]:
    """The image on its own canvas, with NaN around it, and the 3 x 3 map to it, with (0, 0) at the corner."""
    side = len(image)
    matrix = cv2.getRotationMatrix2D(((side - 1) / 2, (side - 1) / 2), degrees, scale)
    matrix[:, 2] += shift
    # With NaN as its border value, OpenCV 5 blanks whole runs of 8 pixels, so the outside is marked here.
    options = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REPLICATE}
    target = by_groups(image, lambda group: cv2.warpAffine(group, matrix, (side, side), **options))
    inside = np.pad(np.ones((side - 4, side - 4), np.uint8), 2)
    target[cv2.warpAffine(inside, matrix, (side, side), flags=cv2.INTER_NEAREST) == 0] = np.nan
    return target, from_centres(matrix)


def from_centres(matrix: Array) -> Array:
    """OpenCV counts from the centre of the first pixel."""
    return np.asarray(translation(0.5, 0.5) @ np.vstack([matrix, [0, 0, 1]]) @ translation(-0.5, -0.5))


def translation(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def error(found: Array, true: Array, scale: float, side: int) -> float:
    """The root mean square over the middle 80% of the overlap, in pixels of the coarser image."""
    steps = np.linspace(-0.4, 0.4, 5) * side / max(scale, 1) + side / 2
    points = np.array([(x, y, 1) for x in steps for y in steps]).T
    return float(np.sqrt((((found[:2] - true[:2]) @ points) ** 2).sum(0).mean()) / max(scale, 1))


def patch(image: Array, corner: Array, footprint: int, side: int) -> Array:
    crop = image[corner[0] : corner[0] + footprint, corner[1] : corner[1] + footprint]
    kind = cv2.INTER_AREA if side < footprint else cv2.INTER_CUBIC
    return by_groups(crop, lambda group: cv2.resize(group, (side, side), interpolation=kind))


def unrelated_pairs(count: int, seed: int) -> Iterator[tuple[str, Array, Array]]:
    """Crops of any size that share no ground. Most come from one landscape, which makes them the hardest to tell."""
    random = np.random.default_rng(seed)
    dates = [sentinel("ref")[:2700, 544:], sentinel("tgt")[449:3149, :1856]]
    bands = sorted((DATA / "landsat/l7_c1_039028").glob("*_B[1-57].TIF"))
    landsat = np.dstack([read(path) for path in bands])
    photograph = read(DATA / "registration/salton_sea/salton_sea_roi_3.2015.jpg")
    cube = pines()
    kinds = [("Sentinel-2", *dates)] * 3 + [
        ("Sentinel-2", dates[0], dates[0]),
        ("Landsat", landsat, landsat),
        ("Indian Pines", cube, cube),
        ("photograph", photograph, photograph),
        ("two sensors", cube, dates[0]),
        ("two sensors", landsat, photograph),
        ("two sensors", dates[1], landsat),
    ]
    for index in range(count):
        name, *images = kinds[index % len(kinds)]
        if name != "two sensors":
            cut = int(len(images[0]) * random.uniform(0.4, 0.6))
            images = [images[0][: cut - 2], images[1][cut + 2 :]]
        crops = []
        for image in images:
            most = min(*image.shape[:2], 1024)
            footprint = int(most if random.random() < 0.3 else np.exp(random.uniform(np.log(20), np.log(most))))
            corner = random.integers(0, np.array(image.shape[:2]) - footprint + 1)
            side = footprint if random.random() < 0.7 else int(np.exp(random.uniform(np.log(20), np.log(most))))
            crops.append(np.rot90(patch(image, corner, footprint, side), int(random.integers(4))))
        first = random.integers(2)
        yield name, crops[first], crops[1 - first]


class Swathd:
    """Registers arrays through bench/register_pairs, on up to `slots` streams at once."""

    def __init__(self, device: str, slots: int) -> None:
        ours, theirs = zip(*(socket.socketpair() for _ in range(slots)), strict=True)
        numbers = [end.fileno() for end in theirs]
        command = [str(BUILD / "bench/register_pairs"), device, *map(str, numbers)]
        self.process = subprocess.Popen(command, pass_fds=numbers, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
        self.idle: queue.LifoQueue[TextIO] = queue.LifoQueue()
        for end, other in zip(ours, theirs, strict=True):
            with end, other:
                self.idle.put(end.makefile("rw"))

    def __enter__(self) -> "Swathd":
        return self

    def __exit__(self, *_: object) -> None:
        while not self.idle.empty():
            self.idle.get().close()
        self.process.wait()

    def register(
        self, reference: Array, target: Array, method: str = "auto", memory: str = "resident", rounds: int = 1
    ) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/reference.npy", np.ascontiguousarray(reference))
            np.save(f"{folder}/target.npy", np.ascontiguousarray(target))
            channel = self.idle.get()
            try:
                print(f"{folder}/reference.npy {folder}/target.npy", method, memory, rounds, file=channel, flush=True)
                return json.loads(channel.readline())
            finally:
                self.idle.put(channel)
