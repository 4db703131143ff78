"""Projections give their model's scores, for every model, shape and container."""

import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from catalogue import ANY_FACTORS, ESTIMATORS, sources
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import pcakit
from pcakit import PCA

X = sources(150, 7) * np.arange(1, 8) + 3
AFFINE = {
    name: make
    for name, make in ESTIMATORS.items()
    if hasattr(make(), "projection") and name != "KernelPCA"
} | {
    "PCA whitened": lambda: PCA(3, whiten=True, scale=True),
    "PCA uncentred": lambda: PCA(3, center=False),
    "PCA projecting": lambda: PCA(3, missing="project"),
    "PPCA scaled": lambda: pcakit.PPCA(2, scale=True),
    "Whitener pca_cor": lambda: pcakit.Whitener("pca_cor", n_components=3),
    "KernelPCA linear": lambda: pcakit.KernelPCA(3),
    "FactorAnalysis oblique": lambda: pcakit.FactorAnalysis(2, rotation="oblimin"),
}


@ANY_FACTORS
@pytest.mark.parametrize("name", AFFINE)
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_a_projection_gives_the_scores_of_its_model(name, dtype):
    rows = X.astype(dtype)
    model = AFFINE[name]().fit(rows)
    projection, scores = model.projection(), model.transform(rows)
    slack = 300 * np.finfo(dtype).eps * np.abs(scores).max()
    for count in (1, 3, 4, 50, 150):
        assert_allclose(projection.transform(rows[:count]), scores[:count], 0, slack, strict=True)
    assert_allclose(rows @ projection.matrix + projection.offset, scores, 0, 10 * slack)
    assert_allclose((rows - projection.mean) @ projection.matrix, scores, 0, 10 * slack)
    assert_allclose(projection.transform(sparse.csr_array(rows)), scores, 0, slack)
    assert projection.matrix.dtype == projection.offset.dtype == dtype


@pytest.mark.parametrize("columns", [1, 7, 8, 33, 800])
@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_count_of_rows_gives_numpys_scores(columns, dtype, order):
    rng = np.random.default_rng(columns)
    rows = np.asarray(rng.standard_normal((70, columns)) + 2, dtype, order)
    model = PCA(min(columns, 9), whiten=True, scale=True).fit(rows)
    axes, spread = model.components_.astype(float), np.sqrt(model.explained_variance_.astype(float))
    scores = (rows - rows.mean(axis=0, dtype=float)) / model.scale_ @ axes.T / spread
    restored = scores * spread @ axes * model.scale_ + model.mean_
    projection, slack = model.projection(), 300 * np.finfo(dtype).eps
    for count in (*range(15), 47, 48, 49, 70):
        for mapping in (model, projection):
            assert_allclose(mapping.transform(rows[:count]), scores[:count], 0, slack)
        back = model.inverse_transform(scores[:count].astype(dtype))
        assert_allclose(back, restored[:count], 0, slack)


@pytest.mark.parametrize(("dtype", "mean", "slack"), [("f", 1e4, 1e-5), ("d", 1e11, 1e-12)])
def test_a_large_mean_costs_no_digits(dtype, mean, slack):
    rows = (X + mean).astype(dtype)
    model, exact = PCA(3).fit(rows), rows.astype(np.longdouble) - mean
    scores = (exact - exact.mean(axis=0)) @ model.components_.T
    for count in (1, 8, 150):
        assert_allclose(model.projection().transform(rows[:count]), scores[:count], 0, 20 * slack)


@pytest.mark.filterwarnings("ignore:.*outside the range")
@pytest.mark.parametrize(
    ("dtype", "size"), [("f", 1e-24), ("f", 1e30), ("d", 1e-170), ("d", 1e160)]
)
@pytest.mark.parametrize("options", [{}, {"whiten": True}, {"scale": True}])
def test_any_units(dtype, size, options):
    rows = (X * size).astype(dtype)
    projection = PCA(3, **options).fit(rows).projection()
    scores = PCA(3, **options).fit_transform(X)
    unit = scores / np.linalg.norm(scores, axis=1, keepdims=True)
    assert_allclose(
        projection.transform(rows) / np.float64(1 if options else size), scores, 0, 1e-4
    )
    assert_allclose(projection.transform(rows, normalize=True), unit, 0, 1e-4)


def test_vectors_stacks_and_lists():
    model = PCA(2).fit(X)
    projection, scores = model.projection(), model.transform(X)
    assert_allclose(projection.transform(X[3]), scores[3], strict=True)
    assert_allclose(projection.transform(X[3].tolist()), scores[3], strict=True)
    assert_allclose(projection.transform(X.reshape(5, 3, 10, 7)), scores.reshape(5, 3, 10, 2))
    assert projection.transform(np.empty((4, 0, 7))).shape == (4, 0, 2)
    whole = X.astype(int)
    assert_allclose(projection.transform(whole[0]), model.transform(whole)[0], strict=True)


def test_normalize_leaves_a_zero_row_zero():
    projection = pcakit.TruncatedSVD(3).fit(X).projection()
    found = projection.transform(np.r_[X[:4], np.zeros((1, 7))], normalize=True)
    assert_allclose(np.linalg.norm(found, axis=1), [1, 1, 1, 1, 0])


def test_out_is_filled_or_left_alone():
    projection, out = PCA(2).fit(X).projection(), np.zeros((150, 4), "e")[:, ::2]
    assert projection.transform(X, out=out) is out
    assert_array_equal(out, before := projection.transform(X).astype("e"))
    with pytest.raises(ValueError, match="too large for out"):
        projection.transform(X * 1e6, out=out)
    with pytest.raises(ValueError, match="shape"):
        projection.transform(X[:1], out=out)
    with pytest.raises(TypeError, match="float16"):
        projection.transform(X, out=np.zeros((150, 2), int))
    assert_array_equal(out, before)


@pytest.mark.parametrize("count", [1, 8, 150])
def test_bad_rows_are_refused_as_a_model_refuses_them(count):
    projection, rows = PCA(2).fit(X).projection(), X[:count].copy()
    with pytest.raises(ValueError, match="6 features"):
        projection.transform(rows[:, :6])
    rows[-1, 4] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row {count - 1}, column 4.*complete rows"):
        projection.transform(rows)
    rows[-1, 4] = -1
    with pytest.raises(ValueError, match="missing value -1"):
        PCA(2, missing="mean", missing_values=-1).fit(X).projection().transform(rows)


def test_labels_are_matched_or_refused():
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    model = PCA(2).fit(frame)
    projection = model.projection()
    assert_allclose(projection.transform(frame), model.transform(frame))
    assert_allclose(projection.transform(frame.iloc[0].iloc[::-1]), model.transform(frame)[0])
    with pytest.raises(ValueError, match="feature names"):
        projection.transform(frame.iloc[:, ::-1])


def test_a_projection_is_a_snapshot():
    model = PCA(2).fit(X)
    projection, scores = model.projection(), model.transform(X)
    model.components_[:] = 0
    assert_allclose(projection.transform(X), scores)
    assert not model.projection().transform(X).any()
    with pytest.raises(AttributeError, match="cannot be changed"):
        projection.matrix = np.eye(7)
    with pytest.raises(ValueError, match="read-only"):
        projection.matrix[0] = 0


def test_a_nonlinear_model_has_none():
    with pytest.raises(ValueError, match="linear kernel"):
        pcakit.KernelPCA(2, kernel="rbf").fit(X).projection()


def test_threads_share_a_new_projection():
    projection, rows = PCA(3).fit(X).projection(), X.astype("f")
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(projection.transform, [rows] * 16))
    assert_array_equal(found, [projection.transform(rows)] * 16)


def test_a_stored_projection_loads_without_scikit_learn(tmp_path):
    projection, file = PCA(2, whiten=True).fit(X).projection(), io.BytesIO()
    scores = projection.transform(X)
    projection.save(file)
    for copy in (pcakit.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(projection))):
        assert_array_equal(copy.transform(X), scores)
    projection.save(tmp_path / "a.npz")
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(projection))
    program = (
        "import pcakit, pickle, sys; folder = sys.argv[1]\n"
        "for one in pcakit.load(folder + '/a.npz'), pickle.load(open(folder + '/a.pkl', 'rb')):\n"
        "    assert one.transform([0] * 7).shape == (2,)\n"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
