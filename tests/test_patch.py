"""Code that is written for scikit-learn gives its results under `patch_sklearn`."""

import importlib
import pickle
import subprocess
import sys
import types

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import table
from scipy import sparse
from sklearn import decomposition, manifold
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import pcakit
from pcakit import patch

REAL = {name: stand_in._namesake for name, stand_in in patch._stand_ins().items()}
WINE = scale(load_wine().data)


@pytest.fixture(autouse=True)
def _unpatched():
    yield
    pcakit.unpatch_sklearn()


def before_and_under(run):
    wanted = run()
    pcakit.patch_sklearn()
    return run(), wanted


def test_classes_are_replaced_and_put_back(monkeypatch):
    early, late = types.ModuleType("early"), types.ModuleType("late")
    early.Alias = REAL["PCA"]
    monkeypatch.setitem(sys.modules, "early", early)
    for _ in range(2):
        pcakit.patch_sklearn()
    assert early.Alias is decomposition.PCA is manifold._t_sne.PCA
    for name, real in REAL.items():
        home = importlib.import_module(real.__module__.rpartition(".")[0])
        assert issubclass(getattr(home, name), getattr(pcakit, name))
        assert isinstance(real(), getattr(home, name))
        assert isinstance(getattr(home, name)(), real)
    late.PCA = decomposition.PCA
    monkeypatch.setitem(sys.modules, "late", late)
    pcakit.unpatch_sklearn()
    assert early.Alias is late.PCA is decomposition.PCA is REAL["PCA"]


@pytest.mark.parametrize(
    ("name", "options", "X", "ours"),
    [
        ("PCA", {"n_components": 3}, table(12, 40), True),
        ("PCA", {"n_components": 0.8, "whiten": True}, pd.DataFrame(WINE).add_prefix("x"), True),
        ("PCA", {"n_components": 3, "svd_solver": "randomized"}, WINE, True),
        ("PCA", {"n_components": 2}, sparse.csr_array(WINE), True),
        ("PCA", {"n_components": "mle"}, WINE, False),
        ("PCA", {"n_components": 2}, WINE.astype("e"), False),
        ("PCA", {"n_components": 2}, np.ma.masked_greater(WINE, 2), False),
        ("PCA", {"whiten": True}, np.c_[WINE[:, :3], WINE[:, 0]], False),
        ("IncrementalPCA", {"n_components": 3}, table(12, 40), True),
        ("IncrementalPCA", {"batch_size": 5}, WINE, False),
        ("TruncatedSVD", {"algorithm": "arpack"}, sparse.csr_array(WINE), True),
        ("KernelPCA", {"n_components": 3, "kernel": "rbf"}, WINE, True),
        ("KernelPCA", {"n_components": 3, "fit_inverse_transform": True}, WINE + 9, False),
        ("FastICA", {"n_components": 3, "random_state": 0}, WINE, False),
        ("FactorAnalysis", {"n_components": 2, "rotation": "varimax"}, WINE, False),
        *(
            (name, {"n_components": 2}, WINE, True)
            for name, real in REAL.items()
            if "sklearn.manifold" in real.__module__
        ),
    ],
)
def test_every_result_is_scikit_learns(name, options, X, ours):
    real, model = REAL[name](**options), getattr(patch, name)(**options)
    wanted, found = real.fit_transform(X), model.fit_transform(X)
    assert isinstance(model, getattr(pcakit, name)) == ours
    assert real.get_params().items() <= model.get_params().items()
    signs = np.sign((wanted * found).sum(axis=0)) if name == "ClassicalMDS" else 1
    assert_allclose(found * signs, wanted, atol=1e-8, strict=True)
    for attribute, value in vars(real).items():
        if (
            attribute.endswith("_")
            and np.asarray(value).dtype.kind == "f"
            and name != "ClassicalMDS"
        ):
            assert_allclose(getattr(model, attribute), value, atol=1e-8, err_msg=attribute)
    if hasattr(real, "transform") and not np.ma.isMaskedArray(X):
        single = X.astype("f")
        assert_allclose(model.transform(X=single), real.transform(single), atol=1e-8, strict=True)
    if hasattr(real, "get_covariance"):
        assert_allclose(model.get_covariance(), real.get_covariance(), atol=1e-8)
    if name == "PCA" and ours and not sparse.issparse(X):
        assert model.score(X) == pytest.approx(real.score(X))


@pytest.mark.parametrize("name", ["PLSRegression", "PLSSVD", "CCA"])
@pytest.mark.parametrize("paired", [True, False])
def test_two_tables_give_scikit_learns_results(name, paired):
    X, y = (pd.DataFrame(part.astype("f")) for part in (WINE[:, :9], WINE[:, 9:]))
    # pcakit refuses an index in another order, and scikit-learn pairs the rows by position.
    y.index = y.index if paired else y.index[::-1]
    options = {} if name == "PLSSVD" else {"tol": 1e-14}
    real, model = REAL[name](**options).fit(X, y), getattr(patch, name)(**options).fit(X, y)
    assert isinstance(model, getattr(pcakit, name)) == paired
    assert_allclose(model.transform(X, y=y), real.transform(X, y), atol=1e-4, strict=True)


def test_bad_input_gets_scikit_learns_error():
    with pytest.raises(ValueError, match="Input X contains NaN"):
        patch.PCA().fit_transform(np.where(WINE > 2, np.nan, WINE))
    with pytest.raises(AttributeError, match="_centerer"):
        _ = patch.KernelPCA(2).fit(WINE)._centerer


def test_an_unseeded_ica_finds_the_same_sources():
    X = np.random.default_rng(0).laplace(size=(2000, 3)) @ table(3, 3)
    model = patch.FastICA()
    products = model.fit_transform(X).T @ REAL["FastICA"](random_state=0).fit_transform(X) / len(X)
    assert isinstance(model, pcakit.FastICA)
    assert_allclose(np.abs(products).max(axis=0), 1, atol=1e-3)


def test_subclasses_derive_from_scikit_learns_class():
    pcakit.patch_sklearn()

    class Halved(decomposition.PCA):
        def __init__(self, count=2):
            decomposition.PCA.__init__(self, count)
            self.count = count

        def _fit(self, X):
            return super()._fit(X / 2)

        def fit(self, X, y=None):
            return decomposition.PCA.fit(self, X)

    wanted = REAL["PCA"](2).fit(WINE).singular_values_ / 2
    assert_allclose(clone(Halved()).fit(WINE).singular_values_, wanted)
    assert isinstance(Halved(), decomposition.PCA)


def test_pickles_files_and_exchange(tmp_path):
    real = REAL["PCA"](2).fit(WINE)
    pcakit.patch_sklearn()
    model = clone(decomposition.PCA(2)).fit(WINE)
    stored = pickle.dumps([real, model])
    assert type(pcakit.PCA(2).fit(WINE).to_sklearn()) is type(real)
    assert type(pcakit.PCA.from_sklearn(real)) is pcakit.PCA
    model.save(tmp_path / "model")
    pcakit.unpatch_sklearn()
    for found in (*pickle.loads(stored), pcakit.load(tmp_path / "model")):
        assert_allclose(found.transform(WINE), real.transform(WINE), atol=1e-10)
    assert type(pickle.loads(stored)[0]) is type(real)


def test_tsne_and_isomap():
    def run():
        tsne = manifold.TSNE(perplexity=10, max_iter=250, method="exact", random_state=0)
        return tsne.fit_transform(WINE[::4]), manifold.Isomap(n_neighbors=12).fit_transform(WINE)

    (tsne, isomap), wanted = before_and_under(run)
    assert_array_equal(tsne, wanted[0])
    assert_allclose(isomap, wanted[1], atol=1e-8)


def test_pyod(monkeypatch):
    def run():
        # The second import happens under the patch, and makes a subclass of KernelPCA.
        monkeypatch.delitem(sys.modules, "pyod.models.kpca", raising=False)
        linear = importlib.import_module("pyod.models.pca").PCA().fit(WINE)
        kernel = importlib.import_module("pyod.models.kpca").KPCA(n_components=3).fit(WINE[::4])
        return linear, kernel

    found, wanted = before_and_under(run)
    assert isinstance(found[0].detector_, pcakit.PCA)
    for ours, theirs in zip(found, wanted, strict=True):
        assert_allclose(ours.decision_function(WINE[:9]), theirs.decision_function(WINE[:9]))


def test_a_script_runs_under_the_patch(tmp_path):
    (tmp_path / "beside.py").write_text("from sklearn.decomposition import PCA")
    (tmp_path / "job.py").write_text(
        "import sys, beside\nprint(__name__, beside.PCA.__module__, *sys.argv[1:])\nsys.exit(3)"
    )
    command = [sys.executable, "-m", "pcakit", tmp_path / "job.py", "-m", "--", "--help"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "__main__ pcakit.patch -m -- --help\n")
