"""The Cube CNN, the pixel SVM and SAR recognition, from file to file, in PyTorch and LIBSVM. An object keeps what a
long-lived script would: its compiled code and its last model. Each call returns the classes that it gave."""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import sar_peers
import tifffile
import torch
from cube_cnn_peers import torch_network
from everything_files import CORES, Files
from sklearn.svm import SVC

STEPS, BATCH, GRAPH_STEPS = 3000, 100, 30
functional = torch.nn.functional


def labelled(files: Files, labels: Path) -> tuple[Any, Any, Any]:
    """The rows, the columns and the classes from 0."""
    raster = torch.from_numpy(tifffile.imread(labels)).to(files.device)
    rows, columns = raster.nonzero().T
    return rows, columns, raster[rows, columns].long() - 1


def store_map(files: Files, cube: Any, parts: list[Any]) -> Any:
    """Each part is the confidences and the classes, from 0, of some pixels."""
    confidence, classes = (torch.cat(column).view(cube.shape[:2]) for column in zip(*parts, strict=True))
    classes = (classes + 1).byte()
    files.store(classes=classes, confidence=confidence, preview=classes[None])
    return classes.cpu().numpy()


def mirrored(cube: Any) -> Any:
    rows, columns = ([1, *range(size), size - 2] for size in cube.shape[:2])
    return cube[rows][:, columns]


class CubeCnn:
    """On 3 x 3 samples, with swathd's optimiser. A GPU trains by a CUDA graph and classifies in half precision."""

    def __init__(self, files: Files, bands: int, classes: int) -> None:
        self.files, self.gpu = files, files.device == "cuda"
        self.network = torch_network(torch, bands, classes, torch.nn.ReLU).to(files.device)
        self.rate = torch.tensor(0.003, device=files.device)
        self.optimizer = torch.optim.AdamW(
            self.network.parameters(), self.rate, weight_decay=0.05, fused=True, capturable=self.gpu
        )
        compile_ = torch.compile if self.gpu and files.compiled else lambda work: work
        self.best_loss, self.best_predict = compile_(self.loss), compile_(self.predict)
        self.graph: Any = None
        self.samples = self.classes = self.batches = self.mean = self.deviation = self.rate

    def loss(self, batch: Any) -> Any:
        return functional.cross_entropy(self.network(self.samples[batch]), self.classes[batch], label_smoothing=0.1)

    def steps(self) -> None:
        for batch in self.batches:
            self.optimizer.zero_grad()
            self.best_loss(batch.clone()).backward()
            self.optimizer.step()

    def hold(self, samples: Any, classes: Any) -> None:
        """Puts the samples where the graph, captured on the first call, reads them."""
        if self.graph:
            self.samples.copy_(samples)
            self.classes.copy_(classes)
            return
        self.samples, self.classes, self.batches = samples, classes, classes.new_zeros(GRAPH_STEPS, BATCH)
        if self.gpu:
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):
                self.steps()
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.steps()

    def train(self, image: Path, labels: Path) -> Any:
        cube, (rows, columns, classes) = self.files.read(image), labelled(self.files, labels)
        self.deviation, self.mean = torch.std_mean(cube[::3, ::3].float(), (0, 1))
        padded = mirrored(cube)
        samples = torch.stack([padded[rows + y, columns + x] for y, x in np.ndindex(3, 3)], 1)
        self.hold((samples - self.mean) / self.deviation, classes)
        for layer in self.network:
            getattr(layer, "reset_parameters", lambda: None)()
        for state in self.optimizer.state.values():
            torch._foreach_zero_(list(state.values()))
        for step in range(0, STEPS, GRAPH_STEPS):
            self.rate.fill_(0.0015 * (1 + math.cos(math.pi * step / STEPS)))
            self.batches.random_(len(classes))
            (self.graph.replay if self.graph else self.steps)()
        self.files.store(model=self.network.state_dict())
        return self.map(cube)

    def predict(self, rows: Any) -> Any:
        spectra = ((rows - self.mean) / self.deviation).to(torch.half if self.gpu else torch.float)
        samples = spectra.unfold(0, 3, 1).unfold(1, 3, 1).permute(0, 1, 3, 4, 2).reshape(-1, 9, rows.shape[2])
        with torch.autocast("cuda", enabled=self.gpu):
            return self.network(samples).float().softmax(1).max(1)

    def map(self, cube: Any) -> Any:
        with torch.no_grad():
            return store_map(self.files, cube, [self.best_predict(s) for s in self.files.strips(mirrored(cube), 2)])

    def classify(self, image: Path) -> Any:
        return self.map(self.files.read(image))


class Votes:
    """LIBSVM fits; its one-against-one votes are then taken by matrix products on the device."""

    def __init__(self, samples: Any, classes: Any, c: float, gamma_scale: float) -> None:
        torch.backends.cuda.matmul.allow_tf32 = False
        self.gamma = gamma_scale / (samples.shape[1] * samples.var().item())
        svm = SVC(C=c, gamma=self.gamma, cache_size=2000).fit(samples.cpu().numpy(), classes.cpu().numpy())
        count, sign = len(svm.classes_), -1 if len(svm.classes_) == 2 else 1
        starts = np.cumsum([0, *svm.n_support_])
        vectors = np.zeros((count, svm.n_support_.max(), samples.shape[1]))
        weights = np.zeros((count, svm.n_support_.max(), count))
        for own, size in enumerate(svm.n_support_):
            part = slice(starts[own], starts[own + 1])
            vectors[own, :size] = svm.support_vectors_[part]
            weights[own, :size] = np.insert(sign * svm.dual_coef_[:, part].T, own, 0, 1)
        biases = np.zeros((count, count))
        biases[np.triu_indices(count, 1)] = sign * svm.intercept_
        arrays = (vectors.reshape(-1, samples.shape[1]), weights, biases + biases.T, 1 - 2 * np.tri(count))
        self.vectors, self.weights, self.biases, self.signs = (torch.tensor(array).to(samples) for array in arrays)
        self.chunk = max((1 << (27 if samples.is_cuda else 21)) // max(len(self.vectors), count * count), 16)

    def decide(self, samples: Any) -> Any:
        squares = self.vectors.square().sum(1, keepdim=True) + samples.square().sum(1)
        kernel = squares.addmm_(self.vectors, samples.T, beta=-self.gamma, alpha=2 * self.gamma).exp_()
        sums = self.weights.mT @ kernel.view(len(self.weights), -1, len(samples))
        wins = ((sums + sums.transpose(0, 1) + self.biases[..., None]) * self.signs[..., None] > 0).sum(1)
        return (wins / len(wins)).max(0)

    def parts(self, samples: Any) -> list[Any]:
        return [self.decide(chunk) for chunk in samples.split(self.chunk)]


class PixelSvm:
    def __init__(self, files: Files) -> None:
        self.files = files

    def train(self, image: Path, labels: Path) -> Any:
        cube, (rows, columns, classes) = self.files.read(image), labelled(self.files, labels)
        samples = cube[rows, columns].float()
        self.deviation, self.mean = torch.std_mean(samples, 0)
        self.votes = Votes((samples - self.mean) / self.deviation, classes, 100, 1)
        self.files.store(model=vars(self.votes))
        return self.map(cube)

    def map(self, cube: Any) -> Any:
        strips = ((strip.flatten(0, 1) - self.mean) / self.deviation for strip in self.files.strips(cube))
        return store_map(self.files, cube, [part for strip in strips for part in self.votes.parts(strip)])

    def classify(self, image: Path) -> Any:
        return self.map(self.files.read(image))


class Sar:
    """swathd's steps without centring or shifts."""

    def __init__(self, files: Files, components: int) -> None:
        self.files, self.components = files, components

    def vectors(self, folder: Path) -> tuple[list[Path], Any]:
        paths = sorted(folder.glob("*/*"))
        with ThreadPoolExecutor(CORES) as pool:
            chips = np.stack(list(pool.map(lambda path: cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), paths)))
        edge = (chips.shape[1] - 74) // 2
        cut = torch.from_numpy(chips).to(self.files.device)[:, edge : edge + 74, edge : edge + 74].float().sqrt()
        distances = torch.arange(74.0) - torch.arange(5.0, 69.0)[:, None]
        blur = ((distances.abs() <= 5) * (-0.5 * (distances / 1.4) ** 2).exp()).to(cut)
        return paths, functional.normalize((blur @ cut @ blur.T).flatten(1))

    def train(self, chips: Path, test_chips: Path) -> Any:
        paths, vectors = self.vectors(chips)
        classes = torch.tensor(np.unique([path.parent.name for path in paths], return_inverse=True)[1])
        self.mean, self.basis = sar_peers.torch_basis(torch, vectors, self.components)
        self.votes = Votes((vectors - self.mean) @ self.basis, classes, 10, 2)
        self.files.store(model=(self.mean, self.basis, vars(self.votes)))
        return self.recognize(test_chips)

    def recognize(self, chips: Path) -> Any:
        paths, vectors = self.vectors(chips)
        classes = torch.cat([part[1] for part in self.votes.parts((vectors - self.mean) @ self.basis)]).tolist()
        self.files.store(predictions="".join(f"{path},{n}\n" for path, n in zip(paths, classes, strict=True)))
        return np.array(classes)
