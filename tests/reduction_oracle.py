"""Float64 references for dimensionality reduction, from scikit-learn and SciPy, and the scenes to try them on."""

import warnings

import numpy as np
import scipy.io
import scipy.linalg
import tifffile
from sklearn.decomposition import PCA, KernelPCA
from sklearn.manifold import Isomap

SCENES = {
    "pines": "hyperspectral/indian_pines/Indian_pines_corrected.npy",
    "jasper": "hyperspectral/jasper_ridge/jasperRidge2_R198.mat",
    "enmap": "hyperspectral/enmap_potsdam/images/enmap_potsdam_tile_128_0.tif",
}


def read_scene(path):
    """[rows][columns][bands], without the bands that have no data."""
    if path.suffix == ".npy":
        return np.ascontiguousarray(np.load(path), dtype=float)
    if path.suffix == ".mat":
        return np.ascontiguousarray(scipy.io.loadmat(path)["Y"].reshape(-1, 100, 100).T, dtype=float)
    cube = tifffile.imread(path) * 1e-4  # the scale that the file states
    cube = cube if cube.shape[0] == cube.shape[1] else np.moveaxis(cube, 0, -1)
    return cube[..., np.ptp(cube, axis=(0, 1)) > 0]


def standardised(pixels, like=None):
    like = pixels if like is None else like
    return (pixels - like.mean(0)) / like.std(0)


def pca(pixels, count):
    """Like the functions below, it returns the eigenvalues, the scores, and a function that projects."""
    model = PCA(count, svd_solver="full")
    scores = model.fit_transform(pixels)
    return model.explained_variance_, scores, model.transform


def mnf(cube, count):
    """Pixels with a NaN are left out, of the differences too."""
    pixels, steps = (rows.reshape(-1, cube.shape[2]) for rows in (cube, np.diff(cube, axis=1)))
    pixels, steps = (rows[~np.isnan(rows).any(1)] for rows in (pixels, steps))
    values, vectors = scipy.linalg.eigh(np.cov(pixels.T), np.cov(steps.T) / 2)

    def project(other):
        return (other - pixels.mean(0)) @ vectors[:, ::-1][:, :count]

    return values[::-1][:count], project(pixels), project


def kpca(pixels, count, kernel="rbf", **settings):
    model = KernelPCA(count, kernel=kernel, eigen_solver="arpack", random_state=0, **settings)
    scores = model.fit_transform(pixels)
    return model.eigenvalues_, scores, model.transform


def isomap(pixels, count, neighbors=15):
    model = Isomap(n_neighbors=neighbors, n_components=count, eigen_solver="arpack")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it joins a disconnected graph
        scores = model.fit_transform(pixels)
    return model.kernel_pca_.eigenvalues_, scores, model.transform


def reference(method, cube, count):
    """The oracle with each process's defaults, on the pixels that have no NaN."""
    cube = cube.astype(float)
    pixels = cube.reshape(-1, cube.shape[2])
    pixels = pixels[~np.isnan(pixels).any(1)]
    if method == "pca":
        return pca(pixels, count)
    if method == "mnf":
        return mnf(cube, count)
    values, scores, project = {"kpca": kpca, "isomap": isomap}[method](standardised(pixels), count)
    return values, scores, lambda other: project(standardised(other, pixels))


def errors(values, scores, expected_values, expected_scores):
    """The worst relative error of an eigenvalue, and the worst correlation of a component whose eigenvalue is 1%
    clear of its neighbours'. The last one's next neighbour is known only if the expected values go further."""
    count = len(values)
    gaps = -np.diff(expected_values) / expected_values[1:]
    separated = np.minimum(np.append(np.inf, gaps), np.append(gaps, np.inf))[:count] > 0.01
    correlations = [abs(np.corrcoef(scores[:, k], expected_scores[:, k])[0, 1]) for k in np.flatnonzero(separated)]
    return np.abs(np.array(values) / expected_values[:count] - 1).max(), np.min(correlations)
