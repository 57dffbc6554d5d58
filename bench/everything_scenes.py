"""Synthetic scenes and chips with known classes, of any shape, saved in the forms that users bring."""

import functools
import importlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import tifffile
from PIL import Image
from scipy import ndimage

FIELD = 6  # a field's side, in pixels
FRESH_BYTES = 20e6  # a larger scene repeats its rows
SUFFIXES = {"bip": ".bip", "bil": ".bil", "bsq": ".bsq", "npy": ".npy", "mat": ".mat", "deflate": ".tif"}


@dataclass(frozen=True)
class Scene:
    """Square fields, each of one class, whose int16 spectra vary smoothly and have noise."""

    rows: int
    columns: int
    bands: int
    classes: int = 16
    form: str = "bip"

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}x{self.bands} {self.form}"

    @property
    def pixels(self) -> int:
        return self.rows * self.columns

    @property
    def size(self) -> int:
        return 2 * self.pixels * self.bands

    def truth(self) -> Any:
        return np.resize(fresh_rows(self.rows, self.columns, self.bands, self.classes)[1], (self.rows, self.columns))

    def cube(self) -> Any:
        fresh = fresh_rows(self.rows, self.columns, self.bands, self.classes)[0]
        cube = np.resize(fresh, (self.rows, self.columns, self.bands))
        if self.form == "mat":  # which lies by columns, where repeated rows would compress to nothing
            cube += np.random.default_rng(0).integers(-8, 9, cube.shape, np.int16)
        return cube

    def path(self, folder: Path) -> Path:
        path = folder / f"{self.rows}-{self.columns}-{self.bands}-{self.classes}-{self.form}{SUFFIXES[self.form]}"
        if path.exists():
            return path
        if self.form in ("bip", "bil"):
            save(path, fresh_rows(self.rows, self.columns, self.bands, self.classes)[0], self.form, self.rows)
        else:
            save(path, self.cube(), self.form)
        return path

    def labels(self, folder: Path, per_class: int) -> Path:
        """So many pixels of each class, at random."""
        truth, random = self.truth(), np.random.default_rng(1)
        labels = np.zeros_like(truth)
        for number in range(1, self.classes + 1):
            labels.flat[random.permutation(np.flatnonzero(truth == number))[:per_class]] = number
        path = folder / f"{self.path(folder).stem}-labels.tif"
        tifffile.imwrite(path, labels)
        return path


@functools.lru_cache(2)
def fresh_rows(rows: int, columns: int, bands: int, classes: int) -> tuple[Any, Any]:
    rows = min(rows, int(FRESH_BYTES / (2 * columns * bands)))
    random, orders = np.random.default_rng(bands), np.arange(min(bands, 80))
    centres = random.standard_normal((classes, len(orders)), np.float32)  # first, so the same at any size
    grid = (-(-rows // FIELD), -(-columns // FIELD))
    fields = random.permutation(grid[0] * grid[1]).reshape(grid) % classes
    truth = fields.repeat(FIELD, 0).repeat(FIELD, 1)[:rows, :columns]
    waves = np.cos(np.pi * np.outer(orders, np.arange(bands) + 0.5) / bands) * 300 / (1 + orders[:, None]) ** 0.8
    amounts = centres[truth]
    amounts += 0.8 * random.standard_normal(amounts.shape, np.float32)
    cube = (amounts.reshape(-1, len(orders)) @ waves.astype(np.float32) + 4000).astype(np.int16)
    cube += random.integers(-8, 9, cube.shape, np.int16)
    return cube.reshape(rows, columns, bands), (truth + 1).astype(np.uint8)


def save(path: Path, cube: Any, form: str, rows: int = 0) -> None:
    """A form that lies by rows can repeat the cube's, to make so many."""
    forms = importlib.import_module("raster_forms")
    if form == "npy":
        np.save(path, cube)
    elif form == "mat":
        scipy.io.savemat(path, {"cube": cube}, do_compression=True)
    elif form == "deflate":
        forms.save_tiff(path, cube, True, compression="zlib", predictor=True, tile=(256, 256), maxworkers=16)
    else:
        stored, shape = np.ascontiguousarray(cube.transpose(forms.AXES[form])), (rows or len(cube), *cube.shape[1:])
        with path.open("wb") as file:
            for row in range(0, shape[0], len(cube)):
                stored[: shape[0] - row if rows else None].tofile(file)
        path.with_suffix(".hdr").write_text(forms.envi_header(shape, cube.dtype, interleave=form, byte_order=0))


def terrain(side: int, bands: int) -> Any:
    """A square scene with detail at every scale, for registration."""
    random = np.random.default_rng(side)
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 1 / side
    layers = np.fft.irfft2(np.fft.rfft2(random.normal(size=(12, side, side))) / frequency, (side, side))
    layers = np.moveaxis(layers / layers.std(), 0, 2).astype(np.float32)
    mixing = random.normal(0, 300, (12, bands)) / (1 + np.arange(12)[:, None])
    return layers @ mixing.astype(np.float32) + 4000


def chips(folder: Path, classes: int, per_class: int, seed: int) -> Path:
    """A folder of 96 x 96 JPEG chips for each class: its own bright scatterers, slightly turned, under speckle."""
    root = folder / f"chips-{classes}-{per_class}-{seed}"

    def write(number: int) -> None:
        (root / f"class{number:03}").mkdir(parents=True)
        points, random = np.random.default_rng(number).normal(0, 8, (2, 14)), np.random.default_rng([number, seed])
        for index, turn in enumerate(random.normal(0, 0.3, per_class)):
            turned = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) @ points
            target = np.zeros((96, 96))
            target[tuple((turned + 48).astype(int).clip(0, 95))] = 2000
            chip = (15 + ndimage.gaussian_filter(target, 1.5)) * random.rayleigh(1, target.shape)
            Image.fromarray(chip.clip(0, 255).astype(np.uint8)).save(root / f"class{number:03}/{index}.jpg")

    if not root.exists():
        with ThreadPoolExecutor() as pool:
            list(pool.map(write, range(classes)))
    return root
