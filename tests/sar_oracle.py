"""The preprocessing of chips, and the reading of a model file, written from docs/sar.md in NumPy."""

import csv
import io
import json
import math

import numpy as np
import safetensors.numpy
from PIL import Image
from scipy.ndimage import gaussian_filter


def read_folder(path):
    """The chips of a folder of class folders, as arrays, and their classes."""
    files = sorted(path.glob("*/*"))
    return [np.array(Image.open(file), np.float32) for file in files], np.array([file.parent.name for file in files])


def corner(chip, crop, center):
    at, last = (np.array(chip.shape) - crop) // 2, np.array(chip.shape) - crop
    for _ in range(4 if center else 0):
        square = chip[at[0] : at[0] + crop, at[1] : at[1] + crop].astype(float)
        weights = np.clip(square - square.mean() - square.std(), 0, square.std())
        if not weights.any():
            break
        move = np.array([weights.sum(1), weights.sum(0)]) @ (np.arange(crop) - (crop - 1) / 2) / weights.sum()
        at = np.clip(at + np.floor(move + 0.49).astype(int), 0, last)
    return at


def windows(chips, settings, shift):
    """`settings` are a model's, or a report's inputs."""
    crop, deviation = settings["crop"], settings["despeckle"]
    radius = math.ceil(3 * deviation)
    cut, side = [], crop + 2 * (shift + radius)
    for chip in chips:
        row, column = corner(chip, crop, settings["center"])
        cut.append(np.pad(chip, shift + radius, "reflect")[row : row + side, column : column + side])
    cut = np.array(cut, np.float32)
    cut = gaussian_filter(np.sign(cut) * np.abs(cut) ** settings["power"], deviation, radius=radius, axes=(1, 2))
    return cut[:, radius : side - radius, radius : side - radius]


def vectors(cut, settings):
    """A row for each copy of each window, with a window's copies together."""
    crop, normalization = settings["crop"], settings["normalization"]
    s = (cut.shape[1] - crop) // 2
    starts = [(s, s), (s, 0), (s, 2 * s), (0, s), (2 * s, s)] if s else [(0, 0)]
    rows = np.stack([cut[:, y : y + crop, x : x + crop] for y, x in starts], 1).reshape(-1, crop * crop)
    if normalization == "standard":
        rows -= rows.mean(1, keepdims=True)
    return rows if normalization == "none" else rows / np.linalg.norm(rows, axis=1, keepdims=True)


def load_model(content):
    """The settings and the tensors."""
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return json.loads(header["__metadata__"]["settings"]), safetensors.numpy.load(content)


def predictions(result):
    return list(csv.DictReader(io.StringIO(result.content("predictions").decode(), newline="")))
