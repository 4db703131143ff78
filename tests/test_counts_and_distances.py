"""CA and ClassicalMDS against R, NumPy and scikit-learn."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import align, shared, table
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import manifold
from sklearn.manifold.tests import test_classical_mds as theirs
from sklearn.utils.estimator_checks import check_estimator

import pcakit
from pcakit import CA, ClassicalMDS, diagnostics, plot


def counts(n=60, d=12):
    rng = np.random.default_rng(0)
    found = rng.poisson(np.exp(-(np.subtract.outer(rng.normal(size=n), rng.normal(size=d)) ** 2)))
    found[np.arange(max(n, d)) % n, np.arange(max(n, d)) % d] += 1
    return found


def assert_like(found, wanted, tolerance=1e-6):
    wanted = np.asarray(wanted)
    assert_allclose(align(np.asarray(found), wanted), wanted, atol=tolerance)


def varespec():
    X = pd.read_csv(shared("varespec.csv"), index_col=0)
    return X, json.loads(shared("varespec.expected.json").read_text())


def test_ca_matches_factominer():
    X, R = varespec()
    values = np.array(R["ca"]["eig"]["values"])
    assert_allclose(CA(None).fit(X).explained_variance_, values[:, 0], atol=1e-6)
    model = CA(5).fit(X)
    assert_allclose(100 * model.explained_variance_ratio_, values[:5, 1], atol=1e-6)
    assert_like(model.transform(X), R["ca"]["row_coord"]["values"])
    assert_like(model.column_coordinates_, R["ca"]["col_coord"]["values"])


@pytest.mark.parametrize("shape", [(60, 12), (12, 60)])
@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        sparse.csr_array,
        sparse.csc_matrix,
        lambda N: N * 1e-170,
        lambda N: da.from_array(N, (25, 60)),
    ],
)
def test_ca_is_the_svd_of_the_residuals(shape, form):
    N = counts(*shape)
    r, c = N.sum(axis=1, keepdims=True) / N.sum(), N.sum(axis=0) / N.sum()
    left, values, right = np.linalg.svd((N / N.sum() - r * c) / np.sqrt(r * c), full_matrices=False)
    rows, columns = left * values / np.sqrt(r), right.T * values / np.sqrt(c)[:, None]
    model = CA(3).fit(form(N))
    assert_allclose(model.explained_variance_, values[:3] ** 2, rtol=1e-10)
    assert_like(model.transform(form(N)), rows[:, :3])
    assert_like(model.column_coordinates_, columns[:, :3])
    described = (
        diagnostics.describe_rows(model, form(N)),
        diagnostics.describe_variables(model, form(N)),
    )
    for tables, points, unit in zip(described, (rows, columns), (left, right.T), strict=True):
        assert_allclose(
            tables.cos2, (points**2 / (points**2).sum(axis=1)[:, None])[:, :3], atol=1e-6
        )
        assert_allclose(tables.contribution, unit[:, :3] ** 2, atol=1e-6)


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csc_array, lambda N: da.from_array(N, (4, 12))]
)
@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ((9, 3), -2, "negative value -2 at row 9, column 3"),
        ((9, 3), np.nan, "NaN at row 9, column 3"),
        (9, 0, "Row 9 is empty"),
    ],
)
def test_ca_refuses_what_is_no_count(form, place, value, message):
    N = counts().astype(float)
    model = CA().fit(N)
    N[place] = value
    for call in (CA().fit, lambda N: np.asarray(model.transform(N))):
        with pytest.raises(ValueError, match=message):
            call(form(N))


def test_ca_names_empty_rows_and_columns(drawing):
    N = pd.DataFrame(counts(), [f"site{i}" for i in range(60)]).add_prefix("species")
    with pytest.raises(ValueError, match=r"Row 2 \('site2'\) is empty"):
        CA().fit(N.mul(N.index != "site2", axis=0))
    with pytest.warns(UserWarning, match=r"\['absent'\] have no counts"):
        model = CA().fit(N.assign(absent=0))
    assert_allclose(model.transform(N.assign(absent=5)), CA().fit_transform(N), atol=1e-12)
    assert "species3" in {text.get_text() for text in plot.categories(model).texts}


@pytest.mark.filterwarnings("ignore")
def test_ca_fails_only_the_checks_that_have_an_empty_row():
    failed = [r for r in check_estimator(CA(), on_fail=None) if r["status"] == "failed"]
    causes = {r["check_name"]: f"{r['exception']} {r['exception'].__cause__}" for r in failed}
    assert {name: text for name, text in causes.items() if "is empty" not in text} == {}


def test_mds_matches_cmdscale():
    X, R = varespec()
    R, distances = R["pcoa_bray"], pd.DataFrame(cdist(X, X, "braycurtis"), X.index, X.index)
    for model in (
        ClassicalMDS(4, metric="braycurtis").fit(X),
        ClassicalMDS(4, metric="precomputed").fit(distances),
    ):
        assert_allclose(model.eigenvalues_, R["eig"][:4], atol=1e-6)
        assert_allclose(model.explained_variance_ratio_, R["share_of_trace"], atol=1e-6)
        assert_like(model.embedding_, R["points"]["values"])
    with pytest.warns(UserWarning, match="Only 15 of the 20 dimensions"):
        assert not ClassicalMDS(20, metric="braycurtis").fit_transform(X)[:, 15:].any()


@pytest.mark.parametrize("name", [name for name in vars(theirs) if name.startswith("test_")])
def test_scikit_learns_own_tests(name, monkeypatch):
    monkeypatch.setattr(theirs, "ClassicalMDS", ClassicalMDS)
    getattr(theirs, name)()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "precomputed"])
def test_check_estimator(metric):
    results = check_estimator(ClassicalMDS(metric=metric), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize(
    "metric", ["euclidean", "cityblock", "cosine", "seuclidean", "mahalanobis"]
)
def test_mds_matches_scikit_learn_and_places_its_own_rows(metric, tmp_path):
    X, count = table(400, 6), 6 if metric == "mahalanobis" else 3
    ours, peer = (
        kind(count, metric=metric).fit(X) for kind in (ClassicalMDS, manifold.ClassicalMDS)
    )
    assert_allclose(ours.eigenvalues_, peer.eigenvalues_, rtol=1e-9)
    assert metric == "mahalanobis" or np.allclose(ours.embedding_, peer.embedding_, atol=1e-8)
    ours.save(tmp_path / "model")
    assert_allclose(
        pcakit.load(tmp_path / "model").transform(X[:9]), ours.embedding_[:9], atol=1e-8
    )
    assert_allclose(ours.dissimilarity_matrix_, peer.dissimilarity_matrix_, atol=1e-7)
    assert not np.array_equal(ours.fit(X[::-1]).dissimilarity_matrix_, peer.dissimilarity_matrix_)


@pytest.mark.filterwarnings("ignore:An eigenvalue is outside")
@pytest.mark.parametrize(("unit", "mean"), [(1, 0), (1, 1e8), (1e160, 0), (1e-170, 0)])
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_euclidean_distances_give_pca(metric, unit, mean):
    old, new = np.split(table(300, 5) + mean, [250])
    pca = pcakit.PCA(2).fit(old)
    given = [(rows if metric == "euclidean" else cdist(rows, old)) * unit for rows in (old, new)]
    model = ClassicalMDS(metric=metric).fit(given[0])
    assert_allclose(model.explained_variance_ratio_, pca.explained_variance_ratio_)
    assert_like(model.transform(given[1]) / unit, pca.transform(new), 1e-9)
    ours, theirs = diagnostics.describe_rows(model, given[1]), diagnostics.describe_rows(pca, new)
    assert_allclose(ours[1:], theirs[1:], atol=1e-6)
    assert "Dim2" in repr(model.summary())


@pytest.mark.parametrize(
    ("places", "value", "message"),
    [
        (([2], [5]), 9, "symmetric.*9 at row 2, column 5"),
        (([2, 5], [5, 2]), -1, "negative value -1 at row 2, column 5"),
        (([2, 5], [5, 2]), np.nan, "NaN at row 2, column 5"),
        (([4], [4]), 1, "row 4 has 1.*similarities"),
    ],
)
def test_mds_refuses_what_is_no_distance(places, value, message):
    distances = cdist(*[table(20, 3)] * 2)
    distances[places] = value
    with pytest.raises(ValueError, match=message):
        ClassicalMDS(metric="precomputed").fit(distances)


def test_labelled_distances_are_matched_by_label():
    names = list("abcdefgh")
    distances = pd.DataFrame(cdist(*[table(8, 3)] * 2), names, names)
    model = ClassicalMDS(metric="precomputed").fit(distances)
    with pytest.raises(ValueError, match="same order"):
        model.transform(distances.iloc[:, ::-1])
    shuffled = ClassicalMDS(metric="precomputed").fit(distances.iloc[::-1])
    assert_array_equal(shuffled.embedding_, model.embedding_)
    assert_allclose(shuffled.fit_transform(distances.iloc[::-1]), model.embedding_[::-1])


def test_a_file_of_euclidean_coordinates_holds_no_training_row(tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 5))
    model = pcakit.ClassicalMDS(2).fit(X)
    model.save(tmp_path / "model")
    with np.load(tmp_path / "model") as stored:
        assert not any(np.isin(X, stored[name]).any() for name in stored if name != "header")
    loaded = pcakit.load(tmp_path / "model")
    assert_allclose(loaded.transform(X), model.embedding_, atol=1e-12)
    assert not hasattr(loaded, "dissimilarity_matrix_")
    assert_allclose(model.dissimilarity_matrix_, np.linalg.norm(X[:, None] - X, axis=2), atol=1e-7)
