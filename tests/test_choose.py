"""The default count of components."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from reference import factors, table
from scipy import sparse
from sklearn.datasets import load_diabetes

from pcakit import PPCA
from pcakit.diagnostics import choose_n_components


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_weak_components_beside_a_dominant_one(noise, dtype):
    X = table(200, 20, values=[1e3, 3, 2])
    X += noise * np.random.default_rng(1).standard_normal(X.shape)
    choice = choose_n_components(X.astype(dtype))
    assert (choice.n_components, choice.method) == (3, "auto")
    assert list(choice.counts[choice.curve > choice.threshold]) == [1, 2, 3]


def test_units_do_not_matter():
    X, units = factors(100, 12, 2)[1], np.logspace(-150, 150, 12)
    plain, scaled = choose_n_components(X), choose_n_components(X * units + 100 * units)
    assert plain.n_components == scaled.n_components == 2
    np.testing.assert_allclose(scaled.curve, plain.curve, rtol=1e-6)


def test_rare_events_and_noisy_rows_are_no_components():
    rng = np.random.default_rng(0)
    assert choose_n_components(rng.random((300, 40)) < 0.03).n_components == 0
    uneven = rng.standard_normal((40, 200)) * rng.uniform(0.3, 3, (40, 1))
    assert choose_n_components(uneven).n_components == 0


@pytest.mark.parametrize("form", [sparse.csc_array, pd.DataFrame, lambda X: da.from_array(X, 40)])
def test_every_container_gives_the_same_curve(form):
    X = factors(100, 10, 2, missing=0.1)[0]
    np.testing.assert_allclose(choose_n_components(form(X)).curve, choose_n_components(X).curve)


@pytest.mark.parametrize("method", ["auto", "parallel", "mle", "cv"])
def test_empty_columns_are_left_out(method):
    X = np.insert(factors(200, 10, 2)[1], [0, 4], np.nan, axis=1)
    assert choose_n_components(X, method).n_components == 2
    with pytest.raises(ValueError, match="entry of X is missing"):
        choose_n_components(X * np.nan, method)
    X[3, 6] = np.inf
    with pytest.raises(ValueError, match="row 3, column 6"):
        choose_n_components(X, method)


@pytest.mark.parametrize("X", [np.ones((9, 3)), np.arange(9.0)[:, None], np.eye(3)])
def test_too_little_data_has_no_components(X):
    assert choose_n_components(X).n_components == 0


@pytest.mark.parametrize("count", [None, "auto"])
def test_ppca_takes_the_count_where_values_are_missing(count):
    assert PPCA(count).fit(factors(60, 12, 3, missing=0.2)[0]).n_components_ == 3


@pytest.mark.parametrize(("columns", "count"), [(6, 3), (10, 6)])
def test_the_count_where_the_columns_barely_determine_it(columns, count):
    rng = np.random.default_rng(0)
    for _ in range(8):
        axes = np.linalg.qr(rng.standard_normal((columns, count)))[0].T
        X = rng.standard_normal((500, count)) * np.arange(2, count + 2) @ axes
        X += 0.1 * rng.standard_normal(X.shape)
        assert choose_n_components(X).n_components == count


def test_columns_that_the_factors_reproduce_leave_the_curve_bounded():
    choice = choose_n_components(load_diabetes().data)
    assert choice.threshold[0] < choice.curve[choice.n_components - 1] < choice.curve[0] < 1e3


@pytest.mark.parametrize("shape", [(40, 200), (60, 60), (500, 20)])
@pytest.mark.parametrize("repeat", ["tiled", "resampled"])
def test_duplicate_rows_add_no_component(shape, repeat):
    rng, (n, d) = np.random.default_rng(0), shape
    X = rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)) + rng.normal(size=shape)
    X[rng.random(shape) < 0.05 * (repeat == "tiled")] = np.nan
    order = np.tile(np.arange(n), 3) if repeat == "tiled" else rng.integers(0, n, 2 * n)
    assert choose_n_components(X[order]).n_components == 3


@pytest.mark.parametrize(("rows", "times"), [(15, 2), (15, 10), (12, 30), (40, 30)])
def test_a_tiled_table_has_the_curve_of_its_distinct_rows(rows, times):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, 200)) + rng.normal(size=(rows, 200))
    tiled, once = choose_n_components(np.tile(X, (times, 1))), choose_n_components(X)
    assert tiled.n_components == once.n_components == 3
    np.testing.assert_allclose(tiled.curve, once.curve)


def test_rows_that_are_equal_by_chance_all_count():
    rng = np.random.default_rng(0)
    rare = (rng.random((3000, 12)) < 0.05).astype(float)
    assert choose_n_components(rare).n_components == 0
    prototypes = rng.normal(size=(4, 30))
    assert choose_n_components(prototypes[rng.integers(0, 4, 200)]).n_components == 3
