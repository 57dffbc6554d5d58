"""The paper's Cube CNN in PyTorch and JAX, each at its best settings."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from common import timed

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
BATCH, STEPS, RATE = 100, 82, 0.04
STRIP_ROWS = 145


def training_set(cube: Any, labels: Any) -> tuple[Any, Any]:
    """8200 standardised 3x3 samples, and their classes from 0."""
    padded = np.pad((cube - cube.mean((0, 1))) / cube.std((0, 1)), ((1, 1), (1, 1), (0, 0)), "reflect")
    rows, columns = np.random.default_rng(0).permutation(np.argwhere(labels))[: BATCH * STEPS].T
    samples = np.stack([padded[rows + y, columns + x] for y, x in np.ndindex(3, 3)], 1)
    return samples.astype(np.float32), labels[rows, columns].astype(np.int64) - 1


def torch_network(torch: Any, bands: int = 200, classes: int = 16, activation: Any = None) -> Any:
    nn, length = torch.nn, min(19, bands)
    activation, pooled = activation or nn.Tanh, ((bands - length) // 2 + 2) // 2
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.benchmark = True
    convolution = [nn.Conv1d(9, 20, length, 2), nn.MaxPool1d(2, ceil_mode=True), activation(), nn.Flatten()]
    return nn.Sequential(*convolution, nn.Linear(20 * pooled, 100), activation(), nn.Linear(100, classes))


def torch_step_seconds(torch: Any, samples: Any, classes: Any, device: str) -> float:
    """On a GPU, compiled, with a whole epoch in one CUDA graph."""
    network = torch_network(torch).to(device)
    optimizer = torch.optim.SGD(network.parameters(), RATE, fused=True)
    x, y = torch.tensor(samples, device=device), torch.tensor(classes, device=device)
    batches = [batch.clone() for batch in torch.randperm(len(x), device=device).view(STEPS, BATCH)]

    def loss(batch: Any) -> Any:
        return torch.nn.functional.cross_entropy(network(x[batch]), y[batch])

    best_loss = torch.compile(loss) if device == "cuda" else loss

    def epoch() -> None:
        for batch in batches:
            optimizer.zero_grad()
            best_loss(batch).backward()
            optimizer.step()

    if device == "cpu":
        return timed(epoch, 3)[0] / STEPS
    with torch.cuda.stream(torch.cuda.Stream()):
        epoch()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        epoch()
    return timed(lambda: (graph.replay(), torch.cuda.synchronize()))[0] / STEPS


def jax_step_seconds(jax: Any, samples: Any, classes: Any) -> float:
    """An epoch is one scan."""
    jnp = jax.numpy
    rng = np.random.default_rng(0)
    shapes = [(20, 9, 19), (20, 1), (920, 100), (100,), (100, 16), (16,)]
    start = [jnp.array(rng.normal(0, 0.05, shape), jnp.float32) for shape in shapes]

    def loss(weights: list[Any], x: Any, y: Any) -> Any:
        maps = jnp.tanh(jax.lax.conv(x, weights[0], (2,), "VALID") + weights[1])
        pooled = jnp.pad(maps, ((0, 0), (0, 0), (0, 1)), constant_values=-1).reshape(BATCH, 920, 2).max(-1)
        scores = jnp.tanh(pooled @ weights[2] + weights[3]) @ weights[4] + weights[5]
        return -jnp.take_along_axis(jax.nn.log_softmax(scores), y[:, None], 1).mean()

    def epoch(weights: list[Any], x: Any, y: Any, unroll: int) -> Any:
        def step(now: list[Any], batch: Any) -> tuple[list[Any], None]:
            return [w - RATE * g for w, g in zip(now, jax.grad(loss)(now, x[batch], y[batch]), strict=True)], None

        return jax.lax.scan(step, weights, jnp.arange(BATCH * STEPS).reshape(STEPS, BATCH), unroll=unroll)[0]

    def measure(unroll: int) -> float:
        compiled, x, y = jax.jit(partial(epoch, unroll=unroll)), jnp.array(samples), jnp.array(classes)
        return timed(lambda: jax.block_until_ready(compiled(start, x, y)))[0] / STEPS

    return min(measure(1), measure(41))


class TorchClassifier:
    """Applies one of our models of the paper's shape: on a GPU, compiled and in half precision."""

    def __init__(self, torch: Any, tensors: dict[str, Any], device: str) -> None:
        self.torch, self.device = torch, device
        self.type = torch.half if device == "cuda" else torch.float
        network = torch_network(torch)
        names = {"conv": 0, "hidden": 4, "output": 6}
        network.load_state_dict(
            {
                f"{index}.{part}": torch.tensor(tensors[f"{name}.{part}"])
                for name, index in names.items()
                for part in ("weight", "bias")
            }
        )
        network = network.to(device, self.type).requires_grad_(False)
        self.mean, self.deviation = (
            torch.tensor(tensors[f"bands.{name}"], device=device) for name in ("mean", "deviation")
        )

        def classify(rows: Any) -> Any:
            samples = rows.unfold(0, 3, 1).unfold(1, 3, 1).permute(0, 1, 3, 4, 2).reshape(-1, 9, 200)
            return network(samples).float().softmax(1).max(1)

        self.classify: Callable[[Any], Any] = torch.compile(classify) if device == "cuda" else classify

    def prepare(self, cube: Any) -> Any:
        spectra = ((cube.to(self.device, non_blocking=True).float() - self.mean) / self.deviation).to(self.type)
        rows, columns = ([1, *range(size), size - 2] for size in cube.shape[:2])
        return spectra[rows][:, columns]

    def run(self, padded: Any) -> tuple[Any, Any]:
        """The classes and their confidence, on the host."""
        rows = STRIP_ROWS if self.device == "cuda" else 5
        parts = [self.classify(padded[row : row + rows + 2]) for row in range(0, len(padded) - 2, rows)]
        shape = (padded.shape[0] - 2, padded.shape[1] - 2)
        classes = (self.torch.cat([part[1] for part in parts]) + 1).byte().view(shape).cpu().numpy()
        return classes, self.torch.cat([part[0] for part in parts]).view(shape).cpu().numpy()

    def file_to_file(self, image: Path, buffer: Any) -> Any:
        """Reads an .npy into `buffer`, which may be pinned, and writes both rasters beside it."""
        with image.open("rb") as file:
            file.seek(-buffer.nbytes, os.SEEK_END)
            file.readinto(buffer.numpy())
        classes, confidence = self.run(self.prepare(buffer))
        tifffile.imwrite(image.with_name("classes.tif"), classes, compression="zlib")
        tifffile.imwrite(image.with_name("confidence.tif"), confidence)
        return classes
