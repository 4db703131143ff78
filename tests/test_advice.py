"""The advice in a message works when it is followed to the letter."""

import re

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from reference import table

import pcakit
from pcakit import PCA, IncrementalPCA

TABLE = table(60, 4)
STACK = TABLE.reshape(5, 12, 4)
FRAME = pd.DataFrame(TABLE, list(map(str, range(60))), list("abcd"))
FIELD = xr.DataArray(TABLE.reshape(60, 2, 2), dims=("time", "lat", "lon"))
SCORES = PCA(2).fit_transform(TABLE)


def advised(call, pattern, **names):
    """The value of the expression that the refusal of `call` advises."""
    with pytest.raises((TypeError, ValueError), match=pattern) as refusal:
        call()
    return eval(re.search(pattern, str(refusal.value))[0], {"numpy": np, "pcakit": pcakit} | names)


@pytest.mark.parametrize(
    ("X", "pattern"),
    [
        (STACK, r"X.reshape\(-1, \d\)"),
        (FIELD, r"X.stack\(.*\)"),
        (pd.DataFrame({"vector": list(TABLE)}), r"X\['\w+'\]"),
        (iter(STACK), r"numpy.vstack\(.*\)"),
    ],
)
def test_advice_on_the_shape(X, pattern):
    rows = advised(lambda: PCA(2).fit(X), pattern, X=X)
    assert_allclose(PCA(2).fit_transform(rows), SCORES)


def test_a_field_needs_eof():
    model = advised(lambda: PCA(2).fit(FIELD), r"pcakit.xarray.EOF\(.*?\)", n_modes=2)
    assert_allclose(model.fit_transform(FIELD), SCORES)


def test_a_padding_mask_needs_one_dimension():
    mask, stream = np.ones((5, 12), bool), IncrementalPCA(2)
    weights = advised(
        lambda: stream.partial_fit(TABLE, sample_weight=mask),
        r"sample_weight.reshape\(.*\)",
        sample_weight=mask,
    )
    assert_allclose(stream.partial_fit(TABLE, sample_weight=weights).transform(TABLE), SCORES)


def test_an_anndata_with_more_variables_than_the_fit():
    model, X = PCA(2).fit(FRAME), anndata.AnnData(FRAME.assign(e=1.0).iloc[:, ::-1])
    rows = advised(lambda: model.transform(X), r"X\[.*\]", X=X, model=model)
    assert_allclose(model.transform(rows), SCORES)


def test_a_projection_takes_vectors_and_stacks_of_other_libraries():
    model, labels = pcakit.TruncatedSVD(2).fit(FRAME), {"feature": list("abcd")}
    projection, scores = model.projection(), model.transform(FRAME)
    vector = xr.DataArray(TABLE[0], labels)
    for X in (pl.Series(TABLE[0]), pa.array(TABLE[0]), vector, vector[::-1]):
        assert_allclose(projection.transform(X), scores[0], strict=True)
    stack = xr.DataArray(STACK, labels, ("text", "token", "feature"))
    assert_allclose(projection.transform(stack), scores.reshape(5, 12, 2), strict=True)
    with pytest.raises(ValueError, match="feature names should match"):
        projection.transform(stack[..., ::-1])
