"""FAMD and MCA against R and a dense SVD, in every container, with the messages of messy files."""

import io
import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import align, assert_signs, shared
from sklearn.utils.estimator_checks import check_estimator

import pcakit
from pcakit import FAMD, MCA, diagnostics, plot

READERS = {
    "pandas": pd.read_csv,
    "pandas nullable": lambda file: pd.read_csv(file, dtype_backend="numpy_nullable"),
    "pandas Arrow": lambda file: pd.read_csv(file, dtype_backend="pyarrow"),
    "polars": pl.read_csv,
    "Arrow": pa.csv.read_csv,
}


def survey(n=200, levels=(2, 3, 5), numeric=2, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=n)
    columns = {f"x{j}": trait + rng.normal(size=n) for j in range(numeric)}
    for j, count in enumerate(levels):
        ranks = (trait + rng.normal(size=n)).argsort().argsort()
        columns[f"q{j}"] = np.array([f"v{i}" for i in range(count)], object)[ranks * count // n]
    frame = pd.DataFrame(columns)
    return frame.mask(rng.random(frame.shape) < missing)


def by_svd(frame, weights=None, averaged=False):
    """The eigenvalues, the scores and the standardized table, from dense indicators."""
    w = np.ones(len(frame)) if weights is None else weights
    w, parts = w / w.sum(), []
    for _, column in frame.items():
        seen, numeric = column.notna().to_numpy(), column.dtype.kind == "f"
        part = (column.to_frame() if numeric else pd.get_dummies(column)).to_numpy(float)
        mean = np.average(part[seen], axis=0, weights=w[seen])
        part = np.where(seen[:, None], part - mean, 0)
        parts.append(part / np.sqrt(w @ part**2 if numeric else mean))
    Z = np.hstack(parts) / np.sqrt(frame.shape[1] if averaged else 1)
    _, values, axes = np.linalg.svd(Z * np.sqrt(w)[:, None], full_matrices=False)
    return values**2, Z @ axes.T, Z


def expected(name):
    found = json.loads(shared(f"{name}.expected.json").read_text())
    tables = found.get("famd", found)
    return {
        key: pd.DataFrame(table["values"], table["rows"])
        for key, table in tables.items()
        if isinstance(table, dict)
    }


def assert_like(found, wanted):
    wanted = np.asarray(wanted)
    assert_allclose(align(np.asarray(found), wanted), wanted, atol=1e-6)


def test_famd_matches_factominer():
    X, R = pd.read_csv(shared("penguins.csv")).dropna().iloc[:, :7], expected("penguins")
    model = FAMD(5).fit(X)
    assert_allclose(model.explained_variance_, R["eig"][0], atol=1e-6)
    assert_allclose(100 * model.explained_variance_ratio_, R["eig"][1], atol=1e-6)
    assert_like(model.transform(X)[:10], R["ind_coord"])
    assert_like(model.category_coordinates_, R["quali_coord"])
    tables = diagnostics.describe_variables(model, X)
    assert_like(tables.correlation.loc[R["quanti_coord"].index], R["quanti_coord"])
    assert_allclose(tables.cos2.loc[R["var_coord"].index], R["var_coord"], atol=1e-6)
    parts = 100 * tables.contribution.loc[R["var_contrib"].index]
    assert_allclose(parts, R["var_contrib"], atol=1e-6)


def test_mca_matches_factominer():
    X, R = pd.read_csv(shared("tea.csv")), expected("tea")
    assert_allclose(MCA(None).fit(X).explained_variance_, R["eig"][0], atol=1e-6)
    model = MCA(5).fit(X)
    assert_allclose(100 * model.explained_variance_ratio_, R["eig"][1][:5], atol=1e-6)
    assert_like(model.transform(X)[:10], R["ind_coord"])
    order = pd.Index(np.concatenate(model.categories_)).get_indexer(R["var_coord"].index)
    assert_like(model.category_coordinates_[order], R["var_coord"])
    tables = diagnostics.describe_variables(model, X)
    assert_allclose(tables.cos2.iloc[order], R["var_cos2"], atol=1e-6)
    assert_allclose(100 * tables.contribution.iloc[order], R["var_contrib"], atol=1e-6)
    assert_allclose(diagnostics.describe_groups(model, X, X).eta2, R["eta2"], atol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "shape",
    [
        {"n": 3000, "levels": (2, 2, 3, 2, 4, 30, 2), "numeric": 9},
        {"n": 3000, "levels": (2, 3, 2, 7, 2), "numeric": 0},
        {"n": 40, "levels": (3, 4) * 20, "numeric": 3},
        {"n": 200, "levels": (60, 2, 50, 40, 30, 45), "numeric": 0},
    ],
    ids=["tall", "tall categories", "wide", "many categories"],
)
def test_a_fit_is_the_svd_of_the_indicators(shape, weighted):
    X = survey(**shape, missing=0.1)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(X)) if weighted else None
    values, scores, Z = by_svd(X, weights, averaged=not shape["numeric"])
    model = (FAMD if shape["numeric"] else MCA)(3).fit(X, sample_weight=weights)
    assert_allclose(model.explained_variance_, values[:3], rtol=1e-10)
    assert_allclose(model.explained_variance_ratio_, values[:3] / values.sum(), rtol=1e-10)
    assert_like(model.transform(X), scores[:, :3])
    assert_signs(model.components_)
    rows = diagnostics.describe_rows(model, X)
    assert_allclose(rows.cos2, scores[:, :3] ** 2 / (Z**2).sum(axis=1, keepdims=True), atol=1e-7)
    assert_allclose((np.ones(len(X)) if weights is None else weights) @ rows.contribution, 1)


@pytest.mark.parametrize("unit", [1, -1, 0.5, 51, 1e12])
def test_complete_answers_are_counted_whatever_their_numbers(unit):
    X = survey(5003, (2, 3, 6, 2, 4, 30), 0).sort_values("q2")
    numbers = X.apply(lambda column: column.str[1:].astype(int) * unit)
    values, scores, _ = _complete_answers()
    model = MCA().fit(numbers)
    assert_allclose(model.explained_variance_, values[:2], rtol=1e-10)
    assert_like(model.transform(numbers.sort_index()), scores[:, :2])


@cache
def _complete_answers():
    return by_svd(survey(5003, (2, 3, 6, 2, 4, 30), 0), averaged=True)


def test_thousands_of_categories_are_searched():
    from scipy import sparse
    from scipy.sparse.linalg import svds

    X = survey(20_000, (2500, 4, 3, 5), 0)
    Z = sparse.hstack([pd.get_dummies(X[c], sparse=True).sparse.to_coo() for c in X]).astype(float)
    Z = Z @ sparse.diags_array((4 * np.ravel(Z.sum(axis=0))) ** -0.5)
    values = np.sort(svds(Z, 3, return_singular_vectors=False))[-2::-1] ** 2
    assert_allclose(MCA(2).fit(X).explained_variance_, values, rtol=1e-9)


@pytest.mark.filterwarnings("ignore:The table has rank")
@pytest.mark.parametrize("n", [12, 300])
def test_nearly_dependent_columns_keep_their_small_eigenvalues(n):
    X = survey(n, (2, 3) * (3 if n == 12 else 1))
    X["x1"] = X["x0"] + 1e-7 * X["x1"]
    model = FAMD(None).fit(X)
    values = by_svd(X)[0][: model.n_components_]
    assert_allclose(np.sqrt(model.explained_variance_), np.sqrt(values), rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("change", [lambda x: x + 1e8, lambda x: x * 1e160, lambda x: x * 1e-170])
def test_the_units_of_a_numeric_column_do_not_matter(change):
    X = survey(missing=0.1).round(3)
    X["x0"] = (X["x0"] * 1024).round()
    moved = X.assign(x0=change(X["x0"]))
    assert_allclose(FAMD().fit_transform(moved), FAMD().fit_transform(X), atol=1e-9)


@pytest.mark.parametrize("kind", [FAMD, MCA])
def test_weights_count_rows(kind):
    X, weights = survey().round(), np.arange(200) % 4
    X.loc[weights == 0, "q1"] = "only in absent rows"
    weighted, repeated = (
        kind(3).fit(X, sample_weight=weights),
        kind(3).fit(X.loc[X.index.repeat(weights)]),
    )
    assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-10)


@pytest.mark.parametrize("reader", READERS)
def test_every_reader_gives_one_model(reader):
    X = survey(missing=0.1).round(3)
    X["flag"] = pd.Series(X["x0"] > 0, dtype=object).mask(X["x1"].isna())
    X["count"] = (X["x1"] * 3).round().astype("Int64")
    frame = READERS[reader](io.BytesIO(X.to_csv(index=False).encode()))
    model, own = FAMD(3).fit(frame), FAMD(3).fit(X)
    assert_array_equal(model.components_, own.components_)
    assert_array_equal(own.transform(frame), model.transform(X))
    assert list(model.category_names_[-2:]) == ["flag_False", "flag_True"]
    assert np.shape(diagnostics.describe_variables(model, frame).cos2)[0] == X.shape[1]


def test_categories_are_matched_by_value():
    X = survey(numeric=0, missing=0.1)
    model = MCA().fit(X)
    backwards = X.astype(pd.CategoricalDtype(["unused", "v4", "v3", "v2", "v1", "v0"]))
    polars = pl.from_pandas(X)
    for other in (
        backwards,
        pa.table(backwards),
        polars.cast(pl.Categorical),
        pl.from_pandas(backwards),
    ):
        assert_array_equal(model.transform(other[50:]), model.transform(X)[50:])
        assert_array_equal(MCA().fit(other).components_, model.components_)
    numbers = X.apply(lambda column: column.str[1].astype(float) * 10)
    for other in (
        numbers.to_numpy(),
        X.to_numpy(),
        X.to_numpy().tolist(),
        numbers.astype("category"),
    ):
        assert_array_equal(MCA().fit_transform(other), model.transform(X))
    assert_array_equal(MCA().fit(numbers).transform(numbers.astype("category")), model.transform(X))


def test_missing_and_unseen_values_count_as_the_average():
    X = survey()
    model, unknown = FAMD().fit(X), X[:3].assign(x0=np.nan, x1=None, q0="new", q1=np.nan, q2=" ")
    assert_array_equal(model.transform(unknown), np.zeros((3, 2)))
    assert model.transform(X[:0]).shape == (0, 2)


def test_empty_and_constant_columns_add_nothing():
    X = survey()
    more = X.assign(empty=np.nan, blank=None, one="same", two=2.0)
    assert_allclose(FAMD().fit_transform(more), FAMD().fit_transform(X), atol=1e-12)
    with pytest.warns(UserWarning, match="rank 0"):
        model = FAMD().fit(more.iloc[:, -2:])
    assert not model.explained_variance_.any()


def spoil(column, value):
    return lambda X: X.assign(**{column: X[column].astype(object).mask(X.index == 7, value)})


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (spoil("q1", "V1"), r"'q1'.*letter case.*\['V1', 'v1'\]"),
        (spoil("q1", "v1 "), r"'q1'.*outer spaces.*\['v1', 'v1 '\]"),
        (spoil("q1", "\uff561"), "'q1'.*Unicode form"),
        (lambda X: X.assign(x1=X.x1.round(1).astype(str) + " mm"), "'x1'.*unit 'mm'"),
        (spoil("x1", "?"), r"'x1'.*\['\?'\] have turned it into text"),
        (lambda X: X.assign(x1=X.x1.astype(str).str.replace(".", ",")), "'x1'.*decimal mark"),
        (lambda X: X.assign(id="row" + X.index.astype(str)), r"\('id'\).*identifier"),
        (lambda X: X.assign(day=pd.to_datetime(X.index % 9, unit="D")), "'day'.*dates"),
        (lambda X: X.assign(day=[f"{i % 9 + 1}/3/2024" for i in X.index]), "'day'.*dates"),
        (spoil("x1", np.inf), r"infinity at row 7.*'x1'"),
    ],
)
def test_a_messy_file_gets_a_message(reader, change, message):
    text = change(survey().round(2)).to_csv(index=False)
    with pytest.raises(ValueError, match=message):
        FAMD().fit(READERS[reader](io.BytesIO(text.encode())))


def test_a_categorical_dtype_keeps_its_values():
    X = survey().assign(doors=np.resize(["2", "3", "4", "many"], 200), allele=["a", "A"] * 100)
    with pytest.warns(UserWarning, match="'allele'.*letter case"):
        model = FAMD().fit(X.astype({"doors": "category", "allele": "category"}))
    assert list(model.categories_[-1]) == ["A", "a"]


def test_classes_of_numbers_are_categories_and_times_are_not():
    X = survey()
    for values in (["0", "1", "2", "3+"], ["1-5", "6-10"], ["00123", "00456", "00789"]):
        assert list(FAMD().fit(X.assign(q=np.resize(values, 200))).categories_[-1]) == values
    days = pd.to_datetime(X.index % 5, unit="D").where(X.index > 0)
    for times in (days, days.to_period("D"), days - days[1]):
        with pytest.raises(ValueError, match=r"'when'.*dates or times"):
            FAMD().fit(X.assign(when=times))


def test_new_rows_are_checked():
    X = survey().assign(grade=pd.Categorical(np.arange(200) % 3))
    model = FAMD().fit(X)
    for change, message in [
        (spoil("q1", " V1"), r"'q1'.*\[' V1'\].*\['v1'\]"),
        (spoil("x0", "n/a"), r"'x0'.*numeric in the fit.*'n/a'"),
        (lambda X: X.astype({"grade": str}), r"'grade'.*\['0', '1', '2'\]"),
        (lambda X: X.iloc[:, ::-1], "same order"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.transform(change(X))
    assert_array_equal(model.transform(X.astype({"grade": int})), model.transform(X))


def test_mca_refuses_measurements_and_pca_points_to_famd():
    with pytest.raises(ValueError, match=r"\('x0'\).*measurement"):
        MCA().fit(survey())
    with pytest.raises(ValueError, match=r"'q0'.*FAMD"):
        pcakit.PCA().fit(survey())


@pytest.mark.parametrize("kind", [FAMD, MCA])
def test_a_saved_model_keeps_its_categories(kind, tmp_path):
    X = survey(missing=0.1)
    X = X.assign(x0=pd.cut(X.x0, 3), x1=X.x1.round(), flag=X.x1 > 0)
    model = kind().fit(X)
    model.save(tmp_path / "model")
    for copy in (pcakit.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.transform(X), model.transform(X))
        assert_array_equal(copy.category_names_, model.category_names_)


def test_the_attributes_are_the_model():
    X = survey()
    model = FAMD().fit(X)
    scores, points = model.transform(X), model.category_coordinates_
    model.components_ = -model.components_
    model.categories_[2] = np.array(["no", "yes"], object)
    assert_allclose(model.transform(X.replace({"q0": {"v0": "no", "v1": "yes"}})), -scores)
    assert_allclose(model.category_coordinates_, -points)


def test_the_thread_count_changes_no_bit():
    X, before, found = survey(30_000, (3, 4, 5) * 4, 3, 0.1), pcakit.get_num_threads(), []
    for count in (1, 3):
        pcakit.set_num_threads(count)
        found.append(FAMD(3).fit_transform(X, sample_weight=np.arange(len(X)) % 7 / 3))
    pcakit.set_num_threads(before)
    assert_array_equal(*found)


def test_the_plots_show_the_categories(drawing):
    X = survey(missing=0.05)
    model = FAMD().fit(X)
    assert repr(model.summary()).startswith("FAMD of 200 rows by 5 columns")
    ax = plot.categories(model)
    drawn = np.vstack([dots.get_offsets() for dots in ax.collections])
    assert_allclose(drawn, model.category_coordinates_)
    assert "q2: v4" in {text.get_text() for text in ax.texts}
    assert_allclose(plot.scores(model, X).collections[0].get_offsets(), model.transform(X))
    for ax in (plot.biplot(model, X, color="q0"), plot.correlation_circle(model, X)):
        assert "q0_v0" in {text.get_text() for text in ax.texts}
    assert "q0_v0" in {text.get_text() for text in plot.loadings(model).get_yticklabels()}
    assert len(plot.scree(model).patches) == 2
    with pytest.raises(TypeError, match="categories"):
        plot.categories(pcakit.PCA().fit(np.eye(3)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [FAMD, MCA])
def test_check_estimator(kind):
    results = check_estimator(kind(), on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    # These checks give each row a category of its own, so all of an MCA's eigenvalues are tied.
    tied = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    assert list(failed) == (tied if kind is MCA else []), failed
