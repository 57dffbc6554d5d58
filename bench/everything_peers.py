"""The processes that need no labels, from file to file, in PyTorch. Each returns what its accuracy is judged by."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import reduction_peers
import register_peers
import torch
from everything_files import Files
from sklearn.manifold import Isomap


def inspect(files: Files, image: Path) -> Any:
    cube = files.read(image)
    parts = [(*strip.flatten(0, 1).aminmax(dim=0), strip.sum((0, 1))) for strip in files.strips(cube)]
    least, greatest, sums = (torch.stack(column) for column in zip(*parts, strict=True))
    means = (sums.double().sum(0) / cube[..., 0].numel()).tolist()
    files.store(report=str([least.amin(0).tolist(), greatest.amax(0).tolist(), means]), preview=cube.permute(2, 0, 1))
    return means


def calibrate(files: Files, scene: Path, gain: float, offset: float) -> Any:
    cube = files.read(scene)
    radiance = torch.empty(cube.shape, device=files.device).copy_(cube).mul_(gain).add_(offset)
    files.store(image=radiance, preview=radiance.permute(2, 0, 1))
    return radiance[..., 0]


def project(files: Files, cube: Any, model: tuple[Any, Any]) -> Any:
    mean, weights = model
    scores = torch.cat([weights.T @ (strip.flatten(0, 1) - mean).T for strip in files.strips(cube)], 1)
    scores = scores.view(-1, *cube.shape[:2])
    files.store(image=scores, preview=scores)
    return scores


def fit_linear(files: Files, cube: Any, components: int, noise: bool) -> tuple[Any, tuple[Any, Any]]:
    """PCA's eigenvalues and model; or with `noise`, MNF's."""
    torch.backends.cuda.matmul.allow_tf32 = False
    origin, count = cube[0].float().mean(0), cube[..., 0].numel()
    sums: Any = 0
    products: Any = 0
    noises: Any = 0
    for strip in files.strips(cube):
        pixels = strip.sub_(origin).flatten(0, 1)
        sums, products = sums + pixels.sum(0).double(), products + (pixels.T @ pixels).double()
        if noise:
            steps = strip.diff(dim=1).flatten(0, 1)
            noises = noises + (steps.T @ steps).double() / (2 * (count - len(cube)))
    covariance = (products - torch.outer(sums, sums) / count) / (count - 1)
    whitening = torch.linalg.inv(torch.linalg.cholesky(noises)) if noise else torch.eye(len(sums)).to(sums)
    values, vectors = torch.linalg.eigh(whitening @ covariance @ whitening.T)
    weights = whitening.T @ vectors.flip(1)[:, :components]
    return values.flip(0)[:components].cpu(), (origin + (sums / count).float(), weights.float())


def linear(files: Files, image: Path, components: int, noise: bool) -> Any:
    cube = files.read(image)
    values, model = fit_linear(files, cube, components, noise)
    project(files, cube, model)
    files.store(model=model)
    return values


def store_embedding(files: Files, cube: Any, pixels: Any, values: Any, vectors: Any) -> Any:
    scores = torch.tensor(vectors * np.sqrt(values)).float().T.reshape(-1, *cube.shape[:2]).to(files.device)
    files.store(image=scores, preview=scores, model={"points": pixels, "vectors": scores})
    return values


def kpca(files: Files, image: Path, solve: reduction_peers.Subspace) -> Any:
    cube = files.read(image)
    pixels = cube.flatten(0, 1).float()
    kernel = torch.compile(reduction_peers.gaussian, dynamic=True) if files.compiled else reduction_peers.gaussian
    return store_embedding(files, cube, pixels, *reduction_peers.kpca(torch, kernel, pixels, False, solve))


def isomap(files: Files, image: Path, solve: reduction_peers.Subspace, cupy: Any) -> Any:
    """On a CPU this is scikit-learn's."""
    cube = files.read(image)
    pixels = cube.flatten(0, 1).float()
    if files.device == "cuda":
        return store_embedding(files, cube, pixels, *reduction_peers.isomap(torch, cupy, pixels, solve))
    model = Isomap(n_neighbors=15, n_components=solve.count, eigen_solver="arpack", n_jobs=-1)
    solved = model.fit(reduction_peers.standardised(pixels).numpy()).kernel_pca_
    return store_embedding(files, cube, pixels, solved.eigenvalues_, solved.eigenvectors_)


def register(files: Files, reference: Path, target: Path, method: str) -> Any:
    """The 3 x 3 map from the reference to the target, or None."""
    first, second = (files.read(path).float() for path in (reference, target))
    find = partial(register_peers.sift, features=2000) if method == "sift" else register_peers.hyfm
    matrix = find(first, second, files.device)
    if matrix is not None:
        unit = np.array([[2 / len(first), 0, -1], [0, 2 / len(first), -1], [0, 0, 1]])
        theta = torch.tensor(unit @ matrix @ np.linalg.inv(unit))[None, :2].float().to(files.device)
        grid = torch.nn.functional.affine_grid(theta, [1, 1, *first.shape[:2]], False)
        moved = torch.nn.functional.grid_sample(second.permute(2, 0, 1)[None], grid, align_corners=False)[0]
        files.store(image=moved, preview=moved)
    return matrix
