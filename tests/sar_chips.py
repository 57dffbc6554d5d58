"""Made-up chips: a bright shape for each class, on speckle."""

import io

import numpy as np
from PIL import Image

SMALL = {"crop": 24, "components": 12}
SHAPES = {"bar": (3, 13), "block": (8, 8), "post": (12, 4)}


def chip(rng, shape, size=(40, 40), offset=(0, 0)):
    pixels = rng.rayleigh(20, size)
    top, left = ((side - extent) // 2 + move for side, extent, move in zip(size, shape, offset, strict=True))
    pixels[top : top + shape[0], left : left + shape[1]] += rng.uniform(100, 180, shape)
    return pixels.clip(0, 255).astype(np.uint8)


def chips(seed, each=20):
    """By relative path, in the order of the paths. Their sizes differ."""
    rng = np.random.default_rng(seed)
    return {
        f"{name}/{i:03}.png": chip(rng, shape, rng.integers(24, 44, 2))
        for name, shape in SHAPES.items()
        for i in range(each)
    }


def encoded(pixels, form="PNG", mode=None, **options):
    stream = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(stream, form, **options)
    return stream.getvalue()


def phoenix(pixels, native=b""):
    header = (
        f"\n[PhoenixHeaderVer01.04]\nPhoenixHeaderLength= 00200\nnative_header_length= {len(native)}\n"
        f"NumberOfColumns= {pixels.shape[1]}\nNumberOfRows= {pixels.shape[0]}\n[EndofPhoenixHeader]\n"
    )
    return header.ljust(200).encode() + native + np.stack([pixels, np.ones(pixels.shape)]).astype(">f4").tobytes()


def write(location, files):
    """Arrays are saved as PNG, and bytes as they are. Returns the location."""
    for name, content in files.items():
        path = location.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else encoded(content))
    return location


def classes_of(files):
    return np.array([name.split("/")[0] for name in files])
