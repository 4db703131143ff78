"""Fits scikit-learn's digits, and prints the result beside NumPy's."""

from timeit import repeat

import numpy as np
from sklearn.datasets import load_digits

from pcakit import PCA

X = load_digits().data


def with_pcakit():
    return PCA(5).fit(X).explained_variance_


def with_numpy():
    return np.linalg.eigh(np.cov(X, rowvar=False))[0][::-1][:5]


for name, fit in (("pcakit", with_pcakit), ("NumPy", with_numpy)):
    print(f"{name:7}{fit()}  {1e3 * min(repeat(fit, number=1, repeat=50)):.2f} ms")
print(PCA(5).fit(X).summary())
