"""Labelled input is matched by label, or refused."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from catalogue import ANY_FACTORS, ESTIMATORS, sources, use
from numpy.testing import assert_allclose

import pcakit
from pcakit import PCA

pytestmark = ANY_FACTORS
VALUES = sources(100, 4) + np.array([0, 10, 20, 30])
FRAME = pd.DataFrame(VALUES, columns=list("dbca"))
PER_COLUMN = ("mean_", "scale_", "components_", "means_", "whitening_matrix_", "noise_variance_")


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("columns", [list("dbca"), [3, 1, 2, 0]])
def test_assigned_attributes_follow_their_labels(name, columns):
    X = FRAME.set_axis(columns, axis=1)
    model = ESTIMATORS[name]().fit(X)
    expected = use(model, X)
    for attribute in vars(model).keys() & {*PER_COLUMN, "loadings_", "mixing_", "X_fit_"}:
        value, by_rows = getattr(model, attribute), attribute in ("loadings_", "mixing_")
        if np.shape(value) == (4,):
            setattr(model, attribute, pd.Series(value, columns).sort_index())
        elif np.ndim(value) == 2:
            table = pd.DataFrame(value.T if by_rows else value, columns=columns).sort_index(axis=1)
            setattr(model, attribute, table.T if by_rows else table)
    model.save(file := io.BytesIO())
    for copy in (model, pcakit.load(file)):
        assert_allclose(use(copy, X), expected, atol=1e-12)


def test_other_labelled_attributes():
    model = PCA(2, whiten=True).fit(FRAME)
    expected = model.transform(FRAME)
    model.mean_ = xr.DataArray(FRAME.mean().sort_index())
    model.explained_variance_ = pd.Series(model.explained_variance_, ["PC1", "PC2"])[::-1]
    assert_allclose(model.transform(FRAME), expected, atol=1e-12)
    with pytest.raises(ValueError, match="mean_ is labelled"):
        model.mean_ = FRAME.mean().rename({"a": "z"})
    model.scale_ = np.ma.masked_equal([1, 1, 1, 9], 9)
    with pytest.raises(ValueError, match="scale_ must be finite"):
        model.transform(FRAME)


def test_a_model_without_names_refuses_a_frame_that_contradicts_its_series():
    model = PCA()
    model.components_, model.mean_ = np.eye(4), FRAME.mean()
    assert_allclose(model.transform(VALUES), VALUES - VALUES.mean(axis=0), atol=1e-12)
    with pytest.raises(ValueError, match="mean_ has the columns in another order"):
        model.transform(FRAME.sort_index(axis=1))


@pytest.mark.parametrize("name", ["PCA", "Whitener", "PPCA", "FastICA", "TruncatedSVD"])
@pytest.mark.parametrize("hold", [pd.Series, xr.DataArray])
def test_one_row_of_scores_follows_its_labels(name, hold):
    model = ESTIMATORS[name]().set_output(transform="pandas").fit(FRAME)
    scores = model.transform(FRAME).iloc[0]
    expected = model.inverse_transform(scores.to_numpy())
    assert_allclose(model.inverse_transform(hold(scores[::-1])), expected)
    with pytest.raises(ValueError, match="is labelled"):
        model.inverse_transform(hold(scores.rename({scores.index[0]: "other"})))


def test_a_list_of_series_has_their_labels():
    model, first, second = PCA(2).fit(FRAME), FRAME.iloc[0], FRAME.iloc[1]
    assert_allclose(model.transform([first, second]), model.transform(FRAME[:2]))
    for rows in ([first[::-1]], [first, second[::-1]]):
        with pytest.raises(ValueError, match="order"):
            model.transform(rows)
    series = FRAME["a"]
    assert_allclose(
        pcakit.covariance([series[:3], series[3:6]]), np.cov(VALUES[:6, 3].reshape(2, 3).T)
    )


def test_the_rows_of_a_covariance_follow_their_labels():
    C = FRAME.cov()
    assert_allclose(pcakit.linalg.eigh(C.sort_index())[1], pcakit.linalg.eigh(C)[1])
    assert_allclose(PCA.from_covariance(C.sort_index()).components_, PCA().fit(FRAME).components_)


def test_weights_with_part_of_the_index_are_refused():
    with pytest.raises(ValueError, match="only part of the index"):
        PCA().fit(FRAME, sample_weight=pd.Series(1.0, FRAME.index + 5))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_sliced_model_shows_in_a_notebook(name):
    model = ESTIMATORS[name]().fit(VALUES)
    for attribute in ("components_", "mean_", "means_", "eigenvalues_"):
        if hasattr(model, attribute):
            setattr(model, attribute, getattr(model, attribute)[:1])
            assert name in model._repr_html_()
