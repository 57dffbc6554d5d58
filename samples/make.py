#!/usr/bin/env python3
"""Makes the samples that are not real data: the SAR chips, and the turned view of Indian Pines."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage

HERE = Path(__file__).parent
SIDE = 40
TARGETS = {"bar": (3, 14), "block": (8, 8), "post": (14, 3)}


def make_chips() -> None:
    random = np.random.default_rng(0)
    for part, count in (("train", 10), ("test", 3)):
        for name, (height, width) in TARGETS.items():
            folder = HERE / "sar" / part / name
            folder.mkdir(parents=True, exist_ok=True)
            for index in range(count):
                strength = np.full((SIDE, SIDE), 15.0)
                top, left = (SIDE - np.array([height, width])) // 2 + random.integers(-2, 3, 2)
                strength[top : top + height, left : left + width] = 110
                speckled = random.rayleigh(strength).clip(0, 255).astype(np.uint8)
                Image.fromarray(speckled).save(folder / f"{index:02}.png")


def make_turned() -> None:
    """Every tenth band, turned by 25 degrees about the centre, in pixels 0.8 times as wide."""
    bands = tifffile.imread(HERE / "indian_pines/image.tif")
    bands = np.moveaxis(bands, bands.shape.index(200), 0)[5::10]
    cosine, sine = 0.8 * np.cos(np.radians(25)), 0.8 * np.sin(np.radians(25))
    matrix = np.array([[cosine, sine], [-sine, cosine]])
    offset = 72 - matrix @ [47.5, 47.5]
    turned = np.stack([ndimage.affine_transform(band, matrix, offset, (96, 96), order=1) for band in bands])
    tifffile.imwrite(
        HERE / "indian_pines/turned.tif", turned, planarconfig="separate", compression="zlib", predictor=True
    )


if __name__ == "__main__":
    make_chips()
    make_turned()
