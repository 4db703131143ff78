"""Tables of variables and rows, against FactoMineR and pandas."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from real_data import counts, patches
from reference import factors, shared
from scipy import sparse

from pcakit import PCA, PPCA
from pcakit.diagnostics import describe_rows, describe_variables


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("kind", ["scaled", "unscaled"])
def test_tables_equal_factominer(kind, whiten):
    r = json.loads(shared("usarrests_tables.expected.json").read_text())
    states = pd.read_csv(shared("usarrests.csv"), index_col=0)
    X, new = states[r["columns"]][:45], states[r["columns"]][45:]
    model = PCA(2, scale=kind == "scaled", whiten=whiten).fit(X)
    variables = describe_variables(model, X, supplementary=states.UrbanPop[:45])
    signs = np.sign(variables.correlation.iloc[0].to_numpy() * r[f"{kind}_var_cor"][0])
    assert list(variables.correlation.index) == [*r["columns"], "UrbanPop"]
    assert list(variables.contribution.columns) == ["PC1", "PC2"]
    assert_allclose(variables.correlation * signs, r[f"{kind}_var_cor"] + r[f"{kind}_sup_cor"])
    assert_allclose(variables.cos2, r[f"{kind}_var_cos2"] + r[f"{kind}_sup_cos2"])
    assert_allclose(100 * variables.contribution, r[f"{kind}_var_contrib"])
    stretch = signs * (np.sqrt(45 / 44) if kind == "scaled" else 1)
    for rows, key in ((X, "ind"), (new, "new")):
        table = describe_rows(model, rows)
        assert table.scores.index.equals(rows.index)
        assert_allclose(table.scores * stretch, r[f"{kind}_{key}_coord"])
        assert_allclose(table.cos2, r[f"{kind}_{key}_cos2"])
    assert_allclose(100 * describe_rows(model, X[:9]).contribution, r[f"{kind}_ind_contrib"][:9])
    summary = PCA(scale=True).fit(X).summary().to_frame()
    assert_allclose(summary[["variance", "share", "cumulative"]] * [1, 100, 100], r["scaled_eig"])


@pytest.mark.parametrize(
    "kind", [np.asarray, sparse.csr_array, lambda X: da.from_array(X, (70, 30))]
)
def test_correlations_are_pearsons_in_any_container(kind):
    X = counts(200, 30)[:, :20]
    model, other = PCA(3).fit(X[:100]), X[100:]
    expected = np.corrcoef(other.T, model.transform(other).T)[:20, 20:]
    assert_allclose(describe_variables(model, kind(other)).correlation, expected)
    assert_allclose(describe_rows(model, kind(other)).scores, model.transform(other))


@pytest.mark.parametrize("unit", [1, 1e-140, 1e140])
def test_zero_over_zero_is_zero(unit):
    X = np.array([[1, 2, 5], [0, 0, 5], [-1, -2, 5.0]]) * unit
    model = PCA(2).fit(X)
    assert_allclose(describe_variables(model, X).correlation, [[1, 0], [1, 0], [0, 0]])
    assert_allclose(describe_rows(model, X).cos2, [[1, 0], [0, 0], [1, 0]])
    assert_allclose(describe_rows(model, X).contribution, [[0.5, 0], [0, 0], [0.5, 0]], atol=1e-30)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_a_ppca_takes_gaps(missing):
    X = pd.DataFrame(factors(300, 7, 2, missing=missing)[0] * np.arange(1, 8))
    model = PPCA(2, scale=True).fit(X)
    rows, Z = describe_rows(model, X), (model.impute(X) - model.mean_) / model.scale_
    assert_allclose(rows.scores, Z @ model.components_.T)
    assert_allclose(rows.cos2, (rows.scores**2).div((Z**2).sum(axis=1), axis=0))
    assert_allclose(rows.contribution, rows.scores**2 / (rows.scores**2).sum())
    expected = pd.concat([X, rows.scores], axis=1).corr().iloc[:7, 7:]
    assert_allclose(
        describe_variables(model, X, supplementary=X).correlation, np.r_[expected, expected]
    )


def test_a_frame_without_an_index_names_its_variables_in_a_column():
    X = pl.DataFrame(patches(50, 1), schema=list("rgb"), orient="row")
    table = describe_variables(PCA(2).fit(X), X).cos2
    assert (table.columns, list(table["variable"])) == (["variable", "PC1", "PC2"], list("rgb"))
    with pytest.raises(ValueError, match="supplementary has 3 rows"):
        describe_variables(PCA(2).fit(X), X, supplementary=[1, 2, 3])
