"""How the peers read scenes and store results: by the quickest calls that Python has, and synced as swathd's are."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import tifffile
import torch
from PIL import Image

CORES = len(os.sched_getaffinity(0))
ORDERS = {".bip": (0, 1, 2), ".bil": (0, 2, 1), ".bsq": (2, 0, 1)}
warnings.filterwarnings("ignore", "The given NumPy array is not writable")


def stored_array(path: Path) -> tuple[Any, tuple[int, ...]]:
    """The samples in the file's own order, and which of rows, columns and bands each axis is."""
    if path.suffix == ".npy":
        return np.load(path, "r"), (0, 1, 2)
    if path.suffix == ".mat":
        return scipy.io.loadmat(path)["cube"].T, (2, 1, 0)
    if path.suffix == ".tif":
        return tifffile.imread(path, maxworkers=CORES), (2, 0, 1)
    keys = dict(line.split(" = ") for line in path.with_suffix(".hdr").read_text().splitlines()[1:])
    shape, order = [int(keys[name]) for name in ("lines", "samples", "bands")], ORDERS[path.suffix]
    return np.memmap(path, np.int16, "r", shape=tuple(shape[axis] for axis in order)), order


@dataclass(frozen=True)
class Files:
    """`compiled` says whether to use torch.compile, which is quicker once it has spent its seconds on each shape."""

    folder: Path
    device: str
    compiled: bool

    def read(self, path: Path) -> Any:
        """Rows x columns x bands, on the device, in the file's type. All cores copy it through pinned pieces."""
        array, order = stored_array(path)
        stored = torch.from_numpy(array)
        if self.device == "cuda":
            source, stored = stored.reshape(-1), torch.empty(stored.shape, dtype=stored.dtype, device="cuda")
            for piece, target in zip(source.split(1 << 24), stored.view(-1).split(1 << 24), strict=True):
                target.copy_(torch.empty_like(piece, pin_memory=True).copy_(piece), non_blocking=True)
        return stored.permute(*np.argsort(order).tolist())

    def strips(self, cube: Any, overlap: int = 0) -> Iterator[Any]:
        """Float rows, as many at a time as suit the device."""
        rows = max((1 << (27 if self.device == "cuda" else 22)) // cube[0].numel(), 1)
        for row in range(0, len(cube) - overlap, rows):
            yield cube[row : row + rows + overlap].to(torch.float, memory_format=torch.contiguous_format)

    def host(self, tensor: Any) -> Any:
        if self.device == "cuda":
            tensor = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)
        return tensor.numpy()

    def store(self, **outputs: Any) -> None:
        """Writes and syncs each: `preview` as a PNG, a tensor as a TIFF, text as it is, and the rest by pickling."""
        for name, content in outputs.items():
            with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
                if name == "preview":
                    Image.fromarray(self.host(picture(content))).save(file, "PNG", compress_level=1)
                elif torch.is_tensor(content):
                    compression = "zlib" if name == "classes" else None
                    tifffile.imwrite(file.file, self.host(content), photometric="minisblack", compression=compression)
                elif isinstance(content, str):
                    file.write(content.encode())
                else:
                    torch.save(content, file)
                file.flush()
                os.fsync(file.fileno())

    def clear(self) -> None:
        for path in self.folder.iterdir():
            path.unlink()


def picture(planes: Any) -> Any:
    """Three planes, thinned to at most 1024 pixels a side and stretched."""
    step = -(-max(planes.shape[1:]) // 1024)
    planes = planes[[0, 1 % len(planes), 2 % len(planes)], ::step, ::step].float()
    deviation, mean = torch.std_mean(planes, (1, 2), keepdim=True)
    return (128 + 64 * (planes - mean) / deviation).clamp(0, 255).byte().permute(1, 2, 0).contiguous()
