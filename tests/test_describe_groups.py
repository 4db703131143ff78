"""`describe_groups`, against FactoMineR, SciPy and simulation."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import shared
from scipy import stats

from pcakit import PCA, PPCA, RobustPCA
from pcakit.diagnostics import describe_groups


def table(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.choice(["c10", "c2", "a"], rows)
    return rng.normal(size=(rows, 4)) + np.outer(groups == "a", [3, 1, 0, 0]), groups


def test_the_penguins_give_the_tables_of_factominer():
    r = json.loads(shared("penguins.expected.json").read_text())["pca_quali_sup"]
    birds = pd.read_csv(shared("penguins.csv")).dropna().drop(columns="year")
    names = ["species", "island", "sex"]
    model = PCA(scale=True).fit(birds.drop(columns=names))
    found = describe_groups(model, birds, names)
    assert found.coordinates.index.tolist() == r["coord"]["rows"]
    assert found.eta2.index.tolist() == r["eta2"]["rows"]
    signs = np.sign(found.v_test.iloc[0].to_numpy() * r["v_test"]["values"][0])
    # FactoMineR standardises with the divisor n.
    assert_allclose(found.coordinates * signs * np.sqrt(333 / 332), r["coord"]["values"], 1e-8)
    assert_allclose(found.v_test * signs, r["v_test"]["values"], 1e-8)
    assert_allclose(found.eta2, r["eta2"]["values"], 1e-8)
    one = describe_groups(model, birds.drop(columns=names), birds["sex"])
    assert_allclose(one.eta2, found.eta2.loc["sex"])
    assert one.eta2.index.tolist() == ["PC1", "PC2", "PC3", "PC4"]


@pytest.mark.parametrize("model", [PCA(2, whiten=True), PPCA(2), RobustPCA(2)], ids=repr)
@pytest.mark.parametrize("unit", [1, 1e-100])
def test_the_ratio_is_that_of_an_analysis_of_variance(model, unit):
    X, groups = table()
    model.fit(X * unit)
    scores = (X - model.mean_ / unit) @ model.components_.T
    parts = [scores[groups == label] for label in np.unique(groups)]
    found, f = describe_groups(model, X * unit, groups), stats.f_oneway(*parts).statistic
    assert_allclose(found.coordinates / unit, [part.mean(axis=0) for part in parts], 1e-8)
    assert_allclose(found.eta2, 2 * f / (2 * f + 57), 1e-8)


def test_whole_weights_repeat_rows_and_missing_labels_leave_them_out():
    X, groups = table()
    model, counts = PCA(2).fit(X), np.arange(60) % 3
    repeated = describe_groups(model, X.repeat(counts, 0), groups.repeat(counts))
    weighted = describe_groups(model, X, groups, sample_weight=counts)
    unlabelled = describe_groups(model, X, [*groups[:40], *[None] * 10, *[np.nan] * 10])
    first = describe_groups(model, X[:40], groups[:40])
    for ours, theirs in zip([*weighted, *unlabelled], [*repeated, *first], strict=True):
        assert_allclose(ours, theirs, 1e-10)


@pytest.mark.parametrize("weighted", [False, True])
def test_random_groups_have_standard_normal_test_values(weighted):
    rng, X = np.random.default_rng(1), table(200)[0]
    weights = rng.dirichlet(np.full(200, 2)) if weighted else None
    groupings = rng.integers(3, size=(200, 300))
    found = describe_groups(PCA(2).fit(X), X, groupings, sample_weight=weights)
    assert 0.9 < found.v_test.std() < 1.1


def test_frames_keep_their_library_and_name_repeated_labels():
    X, groups = table()
    frame = pl.DataFrame(X).with_columns(p=groups, q=groups[::-1])
    found = describe_groups(PCA(2).fit(frame[:, :4]), frame, ["p", "q"])
    assert found.v_test["group"].to_list()[2:4] == ["p_c2", "q_a"]
    assert found.eta2["grouping"].to_list() == ["p", "q"]


def test_one_group_and_null_components_give_zeros():
    X = table()[0][:, [0, 0]]
    found = describe_groups(PCA().fit(X), X, np.zeros(60, int))
    assert_allclose(np.vstack(found), 0, atol=1e-12)


def test_groups_that_do_not_suit_the_rows_are_refused():
    X, groups = table()
    frame = pd.DataFrame(X)
    model = PCA(2).fit(frame)
    for bad, message in [
        (groups[1:], "one value for each of 60 rows"),
        (pd.Series(groups)[::-1], "another order"),
        ([None] * 60, "no label"),
        ("kind", "not a column"),
    ]:
        with pytest.raises(ValueError, match=message):
            describe_groups(model, frame, bad)
