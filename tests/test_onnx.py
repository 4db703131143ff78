"""A converted model gives the same scores in onnxruntime."""

import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import table
from skl2onnx import to_onnx
from sklearn.base import is_regressor
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pcakit
import pcakit.onnx
from pcakit import PCA, patch

#: The arguments of the classes whose defaults do not suit a table of numbers.
ARGUMENTS = {"KernelPCA": {"n_components": 2, "kernel": "linear"}}
NOT_AFFINE = ("CA", "FAMD", "MCA")
CLASSES = [
    name
    for name in pcakit.__all__
    if hasattr(getattr(pcakit, name), "projection") and name not in NOT_AFFINE
]


def run(model, X, **options):
    graph = to_onnx(model, X[:1], **options).SerializeToString()
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    if isinstance(X, pd.DataFrame):
        return session.run(None, {name: X[[name]].to_numpy() for name in X})[0]
    return session.run(None, {"X": X})[0]


@pytest.mark.parametrize(("dtype", "mean", "error"), [("f", 1e4, 1e-5), ("d", 1e9, 1e-11)])
@pytest.mark.parametrize("name", CLASSES)
def test_every_model_with_a_projection_at_a_large_mean(name, dtype, mean, error):
    X = (table(200, 6) * [1, 2, 3, 4, 5, 6] + mean).astype(dtype)
    model = getattr(pcakit, name)(**ARGUMENTS.get(name, {}))
    if "n_components" in model.get_params():
        model.set_params(n_components=2)
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, (table(200, 2) + X[:, :2] - mean).astype(dtype))
    wanted = model.predict(X) if is_regressor(model) else model.transform(X)
    tolerance = error * np.abs(wanted).max() + is_regressor(model) * 1e-6
    assert_allclose(run(model, X), wanted, rtol=0, atol=tolerance, strict=True)


def test_pipelines():
    X, y = load_wine(return_X_y=True)
    single = X.astype("f")
    steps = StandardScaler(), PCA(5, whiten=True), patch.PCA(3), LogisticRegression()
    classifier = make_pipeline(*steps).fit(X, y)
    assert (run(classifier, single) == classifier.predict(single)).all()
    regressor = make_pipeline(PCA(4, scale=True), Ridge()).fit(X + 1e8, y)
    assert_allclose(run(regressor, X + 1e8).ravel(), regressor.predict(X + 1e8), atol=1e-9)


def test_columns_of_a_frame_and_counts_of_words():
    frame = pd.DataFrame(table(50, 5)).add_prefix("x")
    parts = (PCA(2), ["x3", "x0", "x1"]), (pcakit.Whitener(), ["x2", "x4"])
    columns = make_column_transformer(*parts).fit(frame)
    assert_allclose(run(columns, frame), columns.transform(frame), atol=1e-12)
    words = np.random.default_rng(0).choice(["oak", "elm", "ash", "fir", "yew"], (30, 6))
    texts = np.array([" ".join(row) for row in words])
    topics = make_pipeline(CountVectorizer(), pcakit.TruncatedSVD(3)).fit(texts)
    options = {id(topics[0]): {"locale": "C"}}
    assert_allclose(run(topics, texts, options=options), topics.transform(texts), atol=1e-5)


@pytest.mark.parametrize("name", [*NOT_AFFINE, "KernelPCA"])
def test_a_model_that_is_not_affine_is_refused(name):
    X = np.random.default_rng(0).integers(1, 4, (60, 4)).astype(float)
    model = getattr(pcakit, name)(2, **({"kernel": "rbf"} if name == "KernelPCA" else {}))
    with pytest.raises(ValueError, match="projection"):
        run(model.fit(X), X)


def test_a_regressor_gives_its_scores_to_a_later_step():
    X, y = load_wine(return_X_y=True)
    pipeline = make_pipeline(pcakit.PLSRegressionCV(3), Ridge()).fit(X, y)
    assert_allclose(run(pipeline, X).ravel(), pipeline.predict(X), atol=1e-9)


def test_other_inputs_and_units():
    X = np.round(table(50, 3) * 100)
    frame = pd.DataFrame(X).add_prefix("x").astype({"x1": "int64"})
    for fitted, rows in ((frame, frame), (X + 2**40, X.astype("int64") + 2**40)):
        model = PCA(2).fit(fitted)
        assert_allclose(run(model, rows), model.transform(rows), atol=1e-4)
    tiny = PCA(2, whiten=True).fit(X * 1e-43)
    assert np.isfinite(run(tiny, (X * 1e-43).astype("f"))).all()
    with pytest.raises(ValueError, match="takes a table of 3 columns"):
        run(tiny, X[:, :2])


@pytest.mark.parametrize("center", [True, False])
def test_missing_values(center):
    X = table(60, 5).astype("f") + 7
    X[::3, 1], X[1::4, 2], X[:, 4] = np.nan, -999.9, np.nan
    model = PCA(2, missing="mean", missing_values=-999.9, center=center).fit(X)
    assert_allclose(run(model, X), model.transform(X), atol=1e-4)
    model = PCA(2, missing="project", missing_values=-999.9, center=center).fit(X)
    complete, found = (X[:, :4] > 0).all(axis=1), run(model, X)
    assert_allclose(found[complete], model.transform(X)[complete], atol=1e-4)
    assert np.isnan(found[~complete]).all()
