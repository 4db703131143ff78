"""Tables with the traits of real data, and a record of the passes that a fit makes over one."""

from functools import cache
from unittest import mock

import numpy as np
from reference import table
from scipy import ndimage
from sklearn.datasets import load_sample_images

from pcakit import PCA


@cache
def _photographs(blur):
    photos = np.array(load_sample_images().images)
    return ndimage.gaussian_filter(photos / 1.0, (0, blur, blur, 0)) if blur else photos


def patches(n, side, blur=0):
    """Squares of two photographs: uint8, or float64 once blurred."""
    rng, shape = np.random.default_rng(0), (side, side, 3)
    windows = np.lib.stride_tricks.sliding_window_view(_photographs(blur), shape, axis=(1, 2, 3))
    return windows[tuple(rng.integers(size, size=n) for size in windows.shape[:3])].reshape(n, -1)


def counts(n, d):
    """Poisson counts whose rates span four decades, in rows of unequal depth."""
    rng = np.random.default_rng(0)
    rates = np.exp(table(n, d, values=np.full(5, 0.3 * d**0.5))) * np.geomspace(100, 0.01, d)
    return rng.poisson(rates * rng.lognormal(0, 0.5, (n, 1)))


def messy(kind, n, side):
    """A float64 table of `3·side²` columns."""
    photo, rng = patches(n, side) / 255, np.random.default_rng(1)
    match kind:
        case "blurred":
            return patches(n, side, blur=2) / 255
        case "mixed units":
            return photo * 10.0 ** rng.integers(-3, 4, photo.shape[1])
        case "counts":
            return counts(*photo.shape) / 1.0
        case "spikes":
            photo[rng.integers(n, size=3), rng.integers(photo.shape[1], size=3)] = 9999
        case "sorted rows":
            return photo[np.argsort(photo.sum(axis=1))]
        case "repeated rows":
            photo[n // 10 :] = photo[0]
    return photo


KINDS = ["photo", "blurred", "mixed units", "counts", "spikes", "sorted rows", "repeated rows"]


def fit_and_passes(X, count, weights=None, **options):
    """A PCA of `X`, and the names of the stages that it went through."""
    stages = {}
    report = mock.Mock(side_effect=lambda stage, label, done, total: stages.update({stage: label}))
    with mock.patch("pcakit._runtime.progress._Bars", return_value=report):
        model = PCA(count, verbose=True, **options).fit(X, sample_weight=weights)
    return model, list(stages.values())
