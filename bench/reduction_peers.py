"""KPCA, ISOMAP and PCA as a PyTorch user would write them for a GPU, each at its best settings. The arrays start
on the device or in pinned host memory, and end in host memory. KPCA also runs on a CPU, from memory not pinned."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import tifffile

COMPONENTS, NEIGHBOURS, SPARE_VECTORS, MOST_PASSES, ACCURACY = 10, 15, 22, 60, 1e-4

RELAX = r"""
extern "C" __global__ void relax(float *paths, const int *starts, const int *ends, const float *lengths, int count,
                                 int *fell) {
    int source = blockIdx.y * blockDim.x + threadIdx.x;
    if (source >= count)
        return;
    float *column = paths + source, before = column[(size_t)blockIdx.x * count], after = before;
    for (int arc = starts[blockIdx.x]; arc < starts[blockIdx.x + 1]; arc++)
        after = fminf(after, column[(size_t)ends[arc] * count] + lengths[arc]);
    if (after < before)
        column[(size_t)blockIdx.x * count] = after, *fell = 1;
}"""


def standardised(pinned: Any) -> Any:
    pixels = pinned.cuda(non_blocking=True) if pinned.is_pinned() else pinned
    return (pixels - pixels.mean(0)) / pixels.std(0, correction=0)


class Subspace:
    """Subspace iteration. Its first call finds the fewest passes that bring every eigenvalue within ACCURACY of its
    limit, and later calls make just so many, with no test of convergence."""

    def __init__(self, count: int = COMPONENTS) -> None:
        self.count, self.passes = count, 0

    def __call__(self, torch: Any, multiply: Callable[[Any], Any], pixels: Any) -> tuple[Any, Any]:
        count, history = self.count, []
        torch.manual_seed(0)
        product = torch.randn(len(pixels), count + max(SPARE_VECTORS, count), device=pixels.device)
        for _ in range(self.passes or MOST_PASSES):
            centred = product - product.mean(0)
            factor = torch.linalg.cholesky(centred.double().T @ centred.double())
            basis = centred @ torch.linalg.inv(factor).T.float()
            product = multiply(basis)
            if not self.passes:
                history.append(torch.linalg.eigvalsh(basis.double().T @ product.double())[-count:].cpu().numpy())
                if len(history) > 1 and np.allclose(history[-2], history[-1], ACCURACY / 20, 0):
                    break
        if not self.passes:
            self.passes = 1 + [np.allclose(values, history[-1], ACCURACY, 0) for values in history].index(True)
        values, vectors = torch.linalg.eigh(basis.T @ product)
        return values.flip(0)[:count].cpu().numpy(), (basis @ vectors.flip(1)[:, :count]).cpu().numpy()


def gaussian(rows: Any, columns: Any) -> Any:
    squares, gamma = rows.square().sum(1)[:, None] + columns.square().sum(1), 1 / rows.shape[1]
    return squares.addmm_(rows, columns.T, beta=-gamma, alpha=2 * gamma).exp_()


def kpca(torch: Any, kernel: Callable[[Any, Any], Any], pinned: Any, tf32: bool, solve: Subspace) -> tuple[Any, Any]:
    """It stores the matrix where that fits, and otherwise makes it again in tiles for each pass."""
    torch.backends.cuda.matmul.allow_tf32 = tf32
    pixels = standardised(pinned)
    if len(pixels) < 50000:
        return solve(torch, kernel(pixels, pixels).matmul, pixels)
    tiles = pixels.split(4205)
    return solve(torch, lambda v: torch.cat([kernel(t, pixels) @ v for t in tiles]), pixels)


def isomap(torch: Any, cupy: Any, pinned: Any, solve: Subspace) -> tuple[Any, Any]:
    torch.backends.cuda.matmul.allow_tf32 = False
    pixels = standardised(pinned)
    count = len(pixels)
    lengths, ends = (part[:, 1:].cpu().numpy() for part in torch.cdist(pixels, pixels).topk(NEIGHBOURS + 1, 1, False))
    graph = scipy.sparse.csr_matrix((lengths.ravel(), ends.ravel(), NEIGHBOURS * np.arange(count + 1)), (count, count))
    graph = graph.maximum(graph.T)
    paths = torch.full((count, count), torch.inf, device="cuda").fill_diagonal_(0)
    arrays = (paths, graph.indptr.astype(np.int32), graph.indices.astype(np.int32), graph.data)
    fell, relax = cupy.ones(1, np.int32), cupy.RawKernel(RELAX, "relax")
    arguments = (*map(cupy.asarray, arrays), np.int32(count), fell)
    while fell.item():
        fell.fill(0)
        relax((count, -(-count // 256)), (256,), arguments)
    return solve(torch, paths.square_().mul_(-0.5).matmul, pixels)


def pca(torch: Any, source: Path, pinned: Any, target: Path) -> Any:
    """From a TIFF of int16 spectra to a TIFF of scores, which it does not sync."""
    torch.backends.cuda.matmul.allow_tf32 = False
    tifffile.imread(source, out=pinned.numpy())
    pixels = pinned.cuda(non_blocking=True).flatten(0, 1).float()
    pixels -= pixels.mean(0)
    values, vectors = torch.linalg.eigh((pixels.T @ pixels).double() / (len(pixels) - 1))
    scores = vectors.flip(1)[:, :COMPONENTS].float().T @ pixels.T
    tifffile.imwrite(target, scores.reshape(-1, *pinned.shape[:2]).cpu().numpy(), photometric="minisblack")
    return values.flip(0)[:COMPONENTS].cpu().numpy()
