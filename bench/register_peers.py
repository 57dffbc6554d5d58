"""What a researcher would write: OpenCV's SIFT on the first principal component, and HYFM in PyTorch.

Both take tensors of rows x columns x bands, and return the map from the first to the second, or None.
"""

import threading
from typing import Any

import numpy as np
from common import peer
from register_cases import Array, cv2, from_centres

torch = peer("torch")
ONE_AT_A_TIME = threading.Lock()  # PyTorch's first call of a GPU solver is not safe from several threads
ZOOMS = (1, 1 / 4, 1 / 16, 1 / 64)


def components(first: Any, second: Any, count: int, device: str) -> list[Any]:
    """On the first image's basis, as planes of zero mean with 0 for no-data."""
    images = [image.to(device, non_blocking=True) for image in (first, second)]
    covariance = torch.atleast_2d(torch.cov(images[0].flatten(0, 1).T))
    with ONE_AT_A_TIME:
        basis = torch.linalg.eigh(covariance).eigenvectors.flip(1)[:, :count]
    planes = [(image @ basis).permute(2, 0, 1) for image in images]
    return [(plane - plane.nanmean((1, 2), keepdim=True)).nan_to_num() for plane in planes]


def sift(first: Any, second: Any, device: str, features: int = 0) -> Array | None:
    """Matching takes the square of the `features`, of which 0 keeps all."""
    planes = [plane[0].cpu().numpy() for plane in components(first, second, 1, device)]
    detector, gain = cv2.SIFT_create(features), 50 / planes[0].std()
    (points, known), (others, sought) = (
        detector.detectAndCompute((gain * plane + 128).clip(0, 255).astype(np.uint8), None) for plane in planes
    )
    if min(len(points), len(others)) < 2:
        return None
    pairs = cv2.BFMatcher().knnMatch(sought, known, 2)
    ends = [(points[a.trainIdx].pt, others[a.queryIdx].pt) for a, b in pairs if a.distance < 0.8 * b.distance]
    if len(ends) < 3:
        return None
    matrix = cv2.estimateAffinePartial2D(*np.ascontiguousarray(np.array(ends, np.float32).swapaxes(0, 1)))[0]
    return None if matrix is None else from_centres(matrix)


def phase_correlation(a: Any, b: Any) -> Any:
    cross = torch.fft.rfft2(a) * torch.fft.rfft2(b).conj()
    return torch.fft.irfft2(cross / (cross.abs() + 1e-20), a.shape[-2:])


def log_polar(planes: Any, size: int) -> Any:
    side, device = planes.shape[-1], planes.device
    window = torch.blackman_window(side, False, device=device)
    windowed = (planes * window * window[:, None]).cfloat()
    turns = torch.outer(torch.arange(size, device=device) - size // 2, torch.arange(side, device=device) - side // 2)
    radii = 0.5 * (size / 4) ** torch.linspace(-1, 0, size, device=device)
    angles = torch.arange(size, device=device)[:, None] * np.pi / size
    grid = torch.stack([radii * angles.cos(), radii * angles.sin()], -1)
    maps = 0
    for zoom in ZOOMS:
        waves = torch.exp(-2j * np.pi * zoom / size * turns)
        spectra = (waves @ windowed @ waves.T).abs()
        layer = torch.nn.functional.grid_sample(spectra[None], (2 * grid / zoom + 1 / size)[None], align_corners=False)
        maps = layer[0] if zoom == 1 else torch.where(radii < 0.49 * zoom, layer[0], maps)
    low = (np.pi * grid).cos().prod(-1)
    return maps * (1 - low) * (2 - low) * torch.hann_window(size, device=device)


def turned(plane: Any, scales: Any, angles: Any) -> Any:
    side, functional = len(plane), torch.nn.functional
    c, s = scales * angles.cos(), scales * angles.sin()
    matrices = torch.stack([c, s, 0 * c, -s, c, 0 * c], 1).view(-1, 2, 3)
    window = torch.hann_window(side, False, device=plane.device).sqrt()
    copies = (plane * window * window[:, None]).expand(len(c), 1, side, side)
    return functional.grid_sample(copies, functional.affine_grid(matrices, copies.shape, False), align_corners=False)


def hyfm(first: Any, second: Any, device: str) -> Array | None:
    a, b = components(first, second, 8, device)
    side = a.shape[-1]
    size = 1 << (side - 1).bit_length()
    surface = phase_correlation(log_polar(a, size), log_polar(b, size)).mean(0, keepdim=True)
    peaks = (surface * (surface == torch.nn.functional.max_pool2d(surface, 3, 1, 1))).flatten().topk(50).indices
    angles = torch.cat([peaks // size, peaks // size + size]) * np.pi / size
    scales = (size / 4) ** (((peaks + size // 2) % size - size // 2) / (size - 1)).repeat(2)
    tests = phase_correlation(
        turned(a[0], (1 / scales).clamp(min=1), 0 * angles), turned(b[0], scales.clamp(min=1), angles)
    )
    best, y, x = np.unravel_index(tests.argmax().item(), (len(tests), side, side))
    scale, middle = scales[best].item(), (side - 1) / 2
    matrix = cv2.getRotationMatrix2D((middle, middle), np.degrees(angles[best].item()), scale)
    matrix[:, 2] -= matrix[:, :2] @ ((np.array([x, y]) + side // 2) % side - side // 2) / min(scale, 1)
    return from_centres(matrix)
