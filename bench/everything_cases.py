"""For each process: swathd's request, the peers' calls, and how to judge both answers."""

import csv
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import everything_learners as learners
import everything_peers as peers
import everything_scenes as scenes
import numpy as np
import register_cases
from common import peer
from everything_files import Files
from everything_scenes import Scene
from reduction_peers import Subspace


@dataclass(frozen=True)
class Case:
    inputs: dict[str, Any]  # a Path stands for its address
    peers: Mapping[str, Callable[[], Any]]
    answer: Callable[[Any], Any]  # from swathd's result, in the form that the peers return
    figure: Callable[[Any], float]  # an answer's accuracy
    measure: str  # what that figure is
    read: int  # bytes of samples
    operations: float  # those that the mathematics needs, at the least
    teach: Callable[[], object] = lambda: None  # gives the peers the model that they apply
    solver: Subspace | None = None  # the peers', which learns its passes in their first call


@dataclass(frozen=True)
class Stage:
    """Where a case is made."""

    folder: Path
    files: Files
    run: Callable[[str, dict[str, Any]], Any]  # runs a job that a case needs first


def total(values: Any) -> float:
    return float(np.asarray(values, float).sum())


def deviation(raster: Any) -> float:
    return float(np.asarray(raster[::7].cpu() if hasattr(raster, "cpu") else raster[::7], float).std())


def first_band(result: Any) -> Any:
    return result.raster("image")[0]


def eigenvalues(result: Any) -> Any:
    return result.report["eigenvalues"]


def inspect(stage: Stage, scene: Scene, _: int) -> Case:
    image = scene.path(stage.folder)
    calls = {"PyTorch": partial(peers.inspect, stage.files, image)}
    return Case({"image": image}, calls, lambda result: result.report["mean"], total, "sum of means", scene.size, 0)


def calibrate(stage: Stage, scene: Scene, _: int) -> Case:
    inputs: dict[str, Any] = {"scene": scene.path(stage.folder), "gain": 0.025, "offset": -1.5}
    calls = {"PyTorch": partial(peers.calibrate, stage.files, **inputs)}
    inputs = {**inputs, "quantity": "radiance"}
    return Case(inputs, calls, first_band, deviation, "deviation", scene.size, 0)


def linear(stage: Stage, scene: Scene, components: int, noise: bool) -> Case:
    inputs: dict[str, Any] = {"image": scene.path(stage.folder), "components": components}
    calls = {"PyTorch": partial(peers.linear, stage.files, noise=noise, **inputs)}
    operations = scene.pixels * scene.bands * ((1 + noise) * scene.bands + 2 * components)
    return Case(inputs, calls, eigenvalues, total, "eigenvalue sum", scene.size, operations)


def project(stage: Stage, scene: Scene, components: int) -> Case:
    image, files = scene.path(stage.folder), stage.files
    inputs = {"image": image, "model": stage.run("pca", {"image": image, "components": components}).href("model")}
    model = cache(lambda: peers.fit_linear(files, files.read(image), components, False)[1])
    calls = {"PyTorch": lambda: peers.project(files, files.read(image), model())[0]}
    return Case(inputs, calls, first_band, deviation, "deviation", scene.size, scene.size * components, model)


def manifold(stage: Stage, scene: Scene, components: int, method: str) -> Case:
    inputs: dict[str, Any] = {"image": scene.path(stage.folder), "components": components}
    given = (stage.files, inputs["image"], Subspace(components))
    if method == "kpca":
        name, call = "PyTorch", partial(peers.kpca, *given)
    elif stage.files.device == "cuda":
        name, call = "PyTorch, CuPy", partial(peers.isomap, *given, peer("cupy"))
    else:
        name, call = "scikit-learn", partial(peers.isomap, *given, None)
    operations = scene.pixels**2 * (scene.bands + 2 * components)
    return Case(inputs, {name: call}, eigenvalues, total, "eigenvalue sum", scene.size, operations, solver=given[2])


def classifier(stage: Stage, scene: Scene, _: int, method: str, training: bool) -> Case:
    """Both sides classify with a model that they trained, on a part of the scene if it is large."""
    taught = scene if training or scene.rows < 200 else Scene(145, scene.columns, scene.bands, scene.classes)
    image, truth, per_class = scene.path(stage.folder), scene.truth(), min(60, 2400 // scene.classes)
    lesson = {"image": taught.path(stage.folder), "labels": taught.labels(stage.folder, per_class)}
    learner: Any
    inputs: dict[str, Any]
    if method == "svm":
        name, learner, inputs = "LIBSVM, PyTorch", learners.PixelSvm(stage.files), lesson
        operations = scene.size * scene.classes * per_class / 2
    else:
        name, learner = "PyTorch", learners.CubeCnn(stage.files, scene.bands, scene.classes)
        inputs = lesson | {"context": "3x3", "smoothing": False, "augment": False}
        samples = scene.pixels + training * 3 * learners.STEPS * learners.BATCH
        operations = samples * (4420 * max(scene.bands - 18, 1) + 200 * scene.classes)
    train = partial(learner.train, **lesson)
    calls, teach = ({name: train}, tuple) if training else ({name: partial(learner.classify, image)}, train)
    if not training:
        inputs = {"image": image, "model": stage.run(f"{method}-train", inputs).href("model")}

    def accuracy(classes: Any) -> float:
        return float((classes == truth).mean())

    return Case(inputs, calls, lambda r: r.raster("classes"), accuracy, "accuracy", scene.size, operations, teach)


def sar(stage: Stage, scene: Scene, components: int, training: bool) -> Case:
    """The scene's rows are the number of chips."""
    per_class = scene.rows // scene.classes
    chips, test = (scenes.chips(stage.folder, scene.classes, per_class, seed) for seed in (0, 1))
    inputs = {"chips": chips, "test_chips": test, "components": components, "center": False, "shift": 0}
    learner = learners.Sar(stage.files, components)
    train = partial(learner.train, chips, test)
    call, teach = (train, tuple) if training else (partial(learner.recognize, test), train)
    if not training:
        inputs = {"chips": test, "model": stage.run("sar-train", inputs).href("model")}

    def answer(result: Any) -> Any:
        rows = csv.DictReader(io.StringIO(result.content("predictions").decode()))
        return np.array([int(row["nearest"].removeprefix("class")) for row in rows])

    def accuracy(classes: Any) -> float:
        return float((classes == np.arange(scene.classes).repeat(per_class)).mean())

    read = scene.rows * 96**2 * (1 + training)
    return Case(inputs, {"LIBSVM, PyTorch": call}, answer, accuracy, "accuracy", read, read * components, teach)


def register(stage: Stage, scene: Scene, _: int) -> Case:
    inputs = {name: stage.folder / f"{name}-{scene.rows}-{scene.bands}.bip" for name in ("reference", "target")}
    move = partial(register_cases.moved, scale=1.3, degrees=37, shift=np.array([5.0, -9.0]))
    true = move(np.zeros((scene.rows, scene.rows, 1), np.float32))[1]
    if not inputs["target"].exists():
        ground = scenes.terrain(scene.rows, scene.bands)
        for path, cube in zip(inputs.values(), (ground, move(ground)[0]), strict=True):
            scenes.save(path, np.nan_to_num(cube, nan=4000).astype(np.int16), "bip")
    methods = {"SIFT, PyTorch": "sift"} | ({"PyTorch HYFM": "hyfm"} if stage.files.device == "cuda" else {})
    calls = {name: partial(peers.register, stage.files, method=method, **inputs) for name, method in methods.items()}

    def answer(result: Any) -> Any:
        return np.linalg.inv([*result.report["matrix"], [0, 0, 1]])

    def error(found: Any) -> float:
        return np.inf if found is None else register_cases.error(found, true, 1.3, scene.rows)

    return Case(inputs, calls, answer, error, "error, pixels", 2 * scene.size, 0)


CASES: dict[str, Callable[[Stage, Scene, int], Case]] = {
    "inspect": inspect,
    "calibrate": calibrate,
    "pca": partial(linear, noise=False),
    "mnf": partial(linear, noise=True),
    "project": project,
    "kpca": partial(manifold, method="kpca"),
    "isomap": partial(manifold, method="isomap"),
    "cube-cnn-train": partial(classifier, method="cube-cnn", training=True),
    "cube-cnn-classify": partial(classifier, method="cube-cnn", training=False),
    "svm-train": partial(classifier, method="svm", training=True),
    "svm-classify": partial(classifier, method="svm", training=False),
    "sar-train": partial(sar, training=True),
    "sar-recognize": partial(sar, training=False),
    "register": register,
}
