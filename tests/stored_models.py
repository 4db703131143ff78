"""A small fitted model of every class. Run this file to store them in the newest format version.

The files of a version that has been released are never written again.
"""

import pickle
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from catalogue import ESTIMATORS, sources

import pcakit

FOLDER = Path(__file__).parent / "model_files" / "5"
TWO_TABLES = ("PLSRegression", "PLSSVD", "CCA", "PLSRegressionCV", "PCRegressionCV")
_METHODS = ("transform", "predict", "score_samples")


def _inputs(X):
    """For each class, what its `fit` takes."""
    frame = pd.DataFrame(X, columns=list("abcd"))
    levels = pd.DataFrame({"e": np.where(X[:, 0] > 0, "high", "low"), "f": X[:, 1] > 0})
    field = xr.DataArray(X.reshape(-1, 2, 2), {"lat": [0, 60]}, ("time", "lat", "lon"))
    return (
        dict.fromkeys([*ESTIMATORS, "ClassicalMDS", "Projection"], (frame,))
        | dict.fromkeys(TWO_TABLES, (frame, frame[["a", "b"]] + X[::-1, 2:]))
        | {"FAMD": (frame.join(levels),), "MCA": (levels,), "CA": (np.ceil(frame.abs() * 4),)}
        | {"PCABatch": (X.reshape(2, -1, 4),), "EOF": (field,)}
    )


ROWS = sources(40, 4)
NAMES = list(_inputs(ROWS))


@cache
def fitted(name):
    given = _inputs(ROWS)[name]
    if name == "Projection":
        return fitted("PCA").projection()
    if name == "PCABatch":
        return pcakit.fit_batch(*given, 2)
    if name == "EOF":
        return pcakit.xarray.EOF(2, weights="coslat").fit(*given)
    with warnings.catch_warnings(action="ignore"):
        return ESTIMATORS.get(name, getattr(pcakit, name))().fit(*given)


def results(name, model, X):
    """What each of a model's methods gives for the rows `X`, by the name of both."""
    rows = _inputs(X)[name][0]
    own = (method for method in _METHODS if hasattr(model, method))
    return {f"{name}.{method}": np.asarray(getattr(model, method)(rows)) for method in own}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    expected = {"X": ROWS[:6]}
    for name in NAMES:
        fitted(name).save(FOLDER / f"{name}.npz")
        # A pickle of a DataArray opens only in some releases of xarray and pandas.
        if name != "EOF":
            (FOLDER / f"{name}.pkl").write_bytes(pickle.dumps(fitted(name)))
        expected |= results(name, fitted(name), expected["X"])
    np.savez(FOLDER / "expected.npz", **expected)
