"""Entries of one byte are multiplied as integers, exactly."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from real_data import fit_and_passes, patches
from reference import assert_exact, layouts

from pcakit import PCA, IncrementalPCA, covariance


def cells(kind, n, d):
    rng = np.random.default_rng(0)
    match kind:
        case "photo":
            return patches(n, int((d / 3) ** 0.5) + 1)[:, :d].copy()
        case "genotypes":
            return rng.binomial(2, rng.uniform(0.05, 0.95, d), (n, d)).astype(np.int8)
        case "flags":
            return rng.random((n, d)) < rng.random(d)
        case "signed extremes":
            return rng.choice(np.array([-128, 127], np.int8), (n, d), p=[0.99, 0.01])
        case "nearly constant":
            return 255 - (rng.random((n, d)) < 1e-3).astype(np.uint8)
        case "small, then large":
            return np.r_[rng.integers(12, size=(n - 3, d)), np.full((3, d), 200)].astype(np.uint8)


KINDS = ["photo", "genotypes", "flags", "signed extremes", "nearly constant", "small, then large"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "d"), [(4001, 67), (67, 4001), (70_003, 3)])
def test_both_sides(kind, order, n, d):
    X = np.asarray(cells(kind, n, d), order=order)
    model, passes = fit_and_passes(X, min(d, 10))
    assert [name for name in passes if "products" in name] == ["integer products"]
    assert_exact(model, X)
    assert_allclose(model.mean_, X.mean(axis=0), rtol=1e-15)


@pytest.mark.parametrize("options", [{"scale": True}, {"center": False}])
@pytest.mark.parametrize(("n", "d"), [(4001, 67), (67, 4001)])
def test_scaled_and_uncentred(options, n, d):
    X = cells("photo", n, d)
    model, passes = fit_and_passes(X, 10, **options)
    # Rows of scaled columns are no longer whole numbers.
    assert ("integer products" in passes) == (n > d or "center" in options)
    assert_exact(model, X)


def test_every_layout_gives_the_same_bits():
    X = cells("signed extremes", 4001, 67)
    for held in layouts(X).values():
        assert_array_equal(covariance(held), covariance(X))


def test_a_true_that_is_not_stored_as_one():
    X = np.random.default_rng(0).integers(3, size=(4001, 67), dtype=np.uint8) * 100
    assert_array_equal(covariance(X.view(bool)), covariance(X > 0))


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("u1", 254, 255), ("i1", -128, -127), ("u1", 10, 11)]
)
def test_sums_past_32_bits(dtype, low, high):
    n = 40_000_000
    X = np.full((n, 1), high, dtype)
    X[0] = low
    assert_allclose(covariance(X), 1 / n, rtol=1e-15)
    wide = np.full((2, n // 8), high, dtype)
    wide[0, 0] = low
    assert_allclose(PCA(1).fit(wide).explained_variance_, 0.5, rtol=1e-15)


def test_weights_streams_and_dask():
    X = cells("photo", 8000, 67)
    weights = np.arange(len(X)) % 3
    assert_exact(PCA(5).fit(X, sample_weight=weights), np.repeat(X, weights, axis=0))
    assert_exact(IncrementalPCA(5).partial_fit(X[:4000]).partial_fit(X[4000:]), X, slack=1e-14)
    for held in (X, X.T):
        assert_exact(PCA(5).fit(da.from_array(held, chunks=4000)), held)
