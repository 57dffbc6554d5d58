"""The Cube CNN in NumPy and SciPy, in float64, from a model file alone."""

import json

import numpy as np
import safetensors.numpy
from scipy import ndimage, special

RADII = (0, 1, 2, 3, 4, 6, 8, 11, 15)
LAYERS = [f"{layer}.{part}" for layer in ("conv", "hidden", "output") for part in ("weight", "bias")]


class Model:
    def __init__(self, content):
        self.metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
        self.settings = json.loads(self.metadata["settings"])
        self.tensors = safetensors.numpy.load(content)
        self.weights = {name: self.tensors[name].astype(float) for name in LAYERS}
        self.tanh = self.settings["activation"] == "tanh"

    def standardise(self, cube):
        """Takes rows x columns x bands with NaN for no-data. Returns it with zeros for those, and the valid pixels."""
        spectra = (cube[..., self.tensors["bands.source"]] - self.tensors["bands.mean"].astype(float)) / self.tensors[
            "bands.deviation"
        ]
        valid = np.isfinite(spectra).all(-1)
        return np.where(valid[..., None], spectra.clip(-64, 64), 0), valid

    def samples(self, cube):
        """rows x columns x 9 x bands"""
        spectra, valid = self.standardise(cube)
        if self.settings["context"] == "rings":

            def box(array, radius):
                return ndimage.uniform_filter(array, (2 * radius + 1, 2 * radius + 1, 1), mode="constant")

            return np.stack([box(spectra, r) / box(valid[..., None] * 1.0, r).clip(1e-9) for r in RADII], 2)
        rows, columns = valid.shape
        padded = np.pad(np.where(valid[..., None], spectra, np.nan), ((1, 1), (1, 1), (0, 0)), "reflect")
        around = np.stack([padded[y : y + rows, x : x + columns] for y in range(3) for x in range(3)], 2)
        return np.where(np.isnan(around), spectra[:, :, None], around)

    def activate(self, x):
        return np.tanh(x) if self.tanh else np.maximum(x, 0)

    def slope(self, y):
        return 1 - y * y if self.tanh else y > 0

    def forward(self, samples):
        w = self.weights
        windows = np.lib.stride_tricks.sliding_window_view(samples, w["conv.weight"].shape[2], 2)[:, :, ::2]
        maps = self.activate(
            np.einsum("njpk,fjk->nfp", windows, w["conv.weight"], optimize=True) + w["conv.bias"][:, None]
        )
        pairs = np.pad(maps, ((0, 0), (0, 0), (0, maps.shape[2] % 2)), constant_values=-np.inf)
        pairs = pairs.reshape(*maps.shape[:2], -1, 2)
        features = pairs.max(-1).reshape(len(samples), -1)
        hidden = self.activate(features @ w["hidden.weight"].T + w["hidden.bias"])
        return windows, pairs, features, hidden, special.softmax(hidden @ w["output.weight"].T + w["output.bias"], 1)

    def loss_and_gradients(self, samples, labels, label_smoothing):
        windows, pairs, features, hidden, probabilities = self.forward(samples)
        classes = probabilities.shape[1]
        targets = np.eye(classes)[labels] * (1 - label_smoothing) + label_smoothing / classes
        at_output = (probabilities - targets) / len(samples)
        at_hidden = at_output @ self.weights["output.weight"] * self.slope(hidden)
        at_features = (at_hidden @ self.weights["hidden.weight"] * self.slope(features)).reshape(pairs.shape[:3])
        at_maps = (np.eye(2)[pairs.argmax(-1)] * at_features[..., None]).reshape(*pairs.shape[:2], -1)[
            ..., : windows.shape[2]
        ]
        gradients = [
            np.einsum("njpk,nfp->fjk", windows, at_maps, optimize=True),
            at_maps.sum((0, 2)),
            at_hidden.T @ features,
            at_hidden.sum(0),
            at_output.T @ hidden,
            at_output.sum(0),
        ]
        return -(targets * np.log(probabilities)).sum(1).mean(), dict(zip(LAYERS, gradients, strict=True))

    def probabilities(self, cube, smoothing=None):
        """rows x columns x classes, NaN at no-data"""
        spectra, valid = self.standardise(cube)
        found = np.stack([self.forward(row)[-1] for row in self.samples(cube)])
        if self.settings["smoothing"] if smoothing is None else smoothing:
            found = smooth(found, spectra @ self.tensors["guide"].T, valid)
        return np.where(valid[..., None], found, np.nan)


def smooth(probabilities, guide, valid):
    rows, columns = valid.shape
    padded = [np.pad(array, ((2, 2), (2, 2), (0, 0))) for array in (probabilities, guide, valid[..., None])]
    total = np.zeros_like(probabilities)
    for y, x in np.ndindex(5, 5):
        theirs, their_guide, their_valid = (array[y : y + rows, x : x + columns] for array in padded)
        distance = ((y - 2) ** 2 + (x - 2) ** 2) / 1.5**2 + ((their_guide - guide) ** 2).mean(-1, keepdims=True)
        total += np.exp(-distance / 2) * their_valid * theirs
    return total / total.sum(-1, keepdims=True).clip(1e-300)


def assert_map_matches(model, cube, classes, confidence=None, smoothing=None):
    """Each pixel has the most probable class, or one within rounding of it."""
    expected = model.probabilities(cube, smoothing)
    valid = ~np.isnan(expected[..., 0])
    np.testing.assert_array_equal(classes > 0, valid)
    assert np.isin(classes[valid], model.settings["classes"]).all()
    chosen = expected[valid][np.arange(valid.sum()), np.searchsorted(model.settings["classes"], classes[valid])]
    np.testing.assert_allclose(chosen, expected[valid].max(-1), atol=0.02)
    if confidence is not None:
        np.testing.assert_allclose(confidence, expected.max(-1), atol=0.02)
        assert np.nanmean(abs(confidence - expected.max(-1))) < 1e-3
