"""What the tests of dimensionality reduction share."""

import numpy as np
import reduction_oracle as oracle

METHODS = ("pca", "mnf", "kpca", "isomap")


def scores_of(result):
    """[pixels][components]"""
    planes = result.raster("image")
    return planes.reshape(result.report["components"], -1).T.astype(float)


def assert_matches(result, expected, valid=slice(None)):
    """The eigenvalues, and the scores in direction and in size."""
    values, scores = result.report["eigenvalues"], scores_of(result)[valid]
    error, correlation = oracle.errors(values, scores, expected[0], expected[1])
    assert error < 1e-4
    assert correlation > 0.9999
    np.testing.assert_allclose(
        np.linalg.norm(scores, axis=0), np.linalg.norm(expected[1][:, : len(values)], axis=0), rtol=2e-4
    )


def assert_close(scores, expected, tolerance=1e-3):
    """Each component's largest difference, in its own deviations."""
    assert np.array_equal(np.isnan(scores), np.isnan(expected))
    assert (np.nanmax(np.abs(scores - expected), 0) / np.nanstd(expected, 0)).max() < tolerance


def mixtures(rows=24, columns=25, bands=12, seed=0):
    """Smooth, bent mixtures of five spectra, with noise."""
    spectra = np.random.default_rng(99).uniform(100, 900, (5, bands))
    random = np.random.default_rng(seed)
    shares = np.cumsum(random.normal(0, 0.15, (rows, columns, 5)), axis=1) * [1, 0.8, 0.6, 0.4, 0.3]
    return (2000 + np.sin(shares) @ spectra + random.normal(0, 10, (rows, columns, bands))).astype(np.float32)


def save(folder, array, name="scene"):
    np.save((folder / f"{name}.npy").path, array)
    return folder / f"{name}.npy"
