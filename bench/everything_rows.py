"""The jobs that everything.py times."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from everything_cases import CASES
from everything_scenes import Scene

# Bands, classes and components. The kernels were tuned on the first.
SHAPES = ((200, 16, 10), (7, 2, 3), (72, 11, 8), (103, 9, 30), (224, 200, 64), (425, 16, 16))


@dataclass(frozen=True)
class Row:
    part: str
    process: str
    device: str
    scene: Scene
    components: int

    @property
    def name(self) -> str:
        scene = self.scene
        shape = f"{scene.rows} chips to {self.components}" if self.process.startswith("sar") else str(scene)
        if self.process.endswith(("train", "classify", "recognize")):
            shape += f" {scene.classes} classes"
        elif self.process not in ("inspect", "calibrate", "register"):
            shape += f" to {self.components}"
        return f"{self.part} {self.device} {self.process} {shape}"


def usual_scene(process: str, device: str, bands: int, classes: int) -> Scene:
    """About 200 MB where a process streams, and otherwise a size that its peers finish in seconds."""
    gpu = device == "cuda"
    if process.startswith("sar"):
        return Scene(2000, 0, 0, classes)
    if process == "register":
        side = min(int(math.sqrt(1e8 / bands)), 2000) | 1
        return Scene(side, side, bands, classes)
    if process in ("kpca", "isomap"):
        return Scene(*((147, 143) if gpu else (101, 99) if process == "kpca" else (55, 53)), bands, classes)
    if process.endswith("train"):
        return Scene(147, 143, bands, classes)
    samples = 1e8 if gpu or not process.endswith("classify") else 1e7
    columns = int(math.sqrt(samples / bands / 2)) | 1
    return Scene(2 * columns + 1, columns, bands, classes)


def rows(device: str) -> Iterator[Row]:
    for bands, classes, components in SHAPES:
        for process in CASES:
            yield Row("shapes", process, device, usual_scene(process, device, bands, classes), components)
    for form in ("bil", "bsq", "npy", "deflate", "mat"):
        for process in ("inspect", "pca", "cube-cnn-classify"):
            yield Row("forms", process, device, replace(usual_scene(process, device, 103, 9), form=form), 10)
    for process in CASES:
        scene = Scene(40, 0, 0, 2) if process.startswith("sar") else Scene(41, 37, 72, 4)
        yield Row("tiny", process, device, Scene(129, 129, 7) if process == "register" else scene, 3)
    for part, bands in (("first", 72), ("eight", 103)):
        for process in ("calibrate", "pca", "kpca", "cube-cnn-train", "sar-train", "register"):
            yield Row(part, process, device, usual_scene(process, device, bands, 9), 10)
    for process in ("inspect", "pca", "cube-cnn-classify")[: 3 if device == "cuda" else 2]:
        yield Row("large", process, device, Scene(15001, 1489, 224, 16, "bil"), 10)
