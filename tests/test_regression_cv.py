"""Cross-validated errors against a plain loop over the folds."""

import dask.array as da
import numpy as np
import pytest
from containers import Sliced
from numpy.testing import assert_allclose, assert_array_equal
from paired import loop_over_folds, predictions, related, steep
from scipy import sparse
from sklearn import model_selection as ms
from threadpoolctl import threadpool_limits

from pcakit import CCA, PCRegressionCV, PLSRegression, PLSRegressionCV, load

BOTH = pytest.mark.parametrize("cls", [PLSRegressionCV, PCRegressionCV])
GROUPS = np.arange(43) * 5 % 7
RESAMPLED = [(np.arange(43) ** 2 % 30, np.arange(25, 43)), (np.arange(10, 43), np.array([0, 0, 5]))]
#: Each `cv`, and the splitter that makes the same folds if it is none itself.
SPLITS = {
    "contiguous": (5, ms.KFold(5)),
    "loo": ("loo", ms.LeaveOneOut()),
    "shuffled": (ms.KFold(4, shuffle=True, random_state=0), None),
    "repeated": (ms.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), None),
    "overlapping": (ms.ShuffleSplit(70, test_size=0.3, random_state=0), None),
    "time series": (ms.TimeSeriesSplit(3), None),
    "resampled": (RESAMPLED, ms.check_cv(RESAMPLED)),
}


def assert_as_the_loop(model, X, y, splits, tolerance=1e-9):
    principal, count = isinstance(model, PCRegressionCV), len(model.cv_rmse_) - 1
    expected = loop_over_folds(X, y, splits, count, model.scale, principal)
    assert_allclose(model.cv_rmse_, expected, tolerance)
    assert model.n_components_ == model.cv_rmse_.argmin()
    refit = predictions(X, y, X, model.n_components_, model.scale, principal)[-1].astype(float)
    assert_allclose(model.predict(X).reshape(refit.shape), refit, 0, tolerance * abs(refit).max())


@BOTH
@pytest.mark.parametrize("name", SPLITS)
@pytest.mark.parametrize(
    ("shape", "scale"), [((43, 8, 2), True), ((43, 8, 1), False), ((43, 60, 3), True)]
)
def test_errors_are_those_of_a_loop(cls, name, shape, scale):
    (X, y), (cv, splitter) = related(*shape), SPLITS[name]
    model = cls(5, cv=cv, scale=scale).fit(X, y)
    assert len(model.cv_rmse_) == 6
    assert_as_the_loop(model, X, y, (splitter or cv).split(X))


def test_groups_stay_whole():
    X, y = related(43, 8, 1)
    by_first_row = ms.PredefinedSplit(np.array([0, 0, 0, 1, 1, 2, 2])[np.arange(43) % 7])
    for cv, splits in [
        (ms.GroupKFold(3), ms.GroupKFold(3).split(X, y, GROUPS)),
        ("loo", ms.LeaveOneGroupOut().split(X, y, GROUPS)),
        (3, by_first_row.split()),
    ]:
        assert_as_the_loop(PLSRegressionCV(4, cv=cv).fit(X, y, groups=GROUPS), X, y, splits)


@BOTH
@pytest.mark.parametrize("case", ["steep", "nearly exact", "outlier", "constant outside one fold"])
@pytest.mark.parametrize("hold", [np.asarray, lambda X: da.from_array(X, (35, 5))])
def test_hard_tables_give_the_errors_of_the_loop(cls, case, hold):
    X, y = related(120, 10, 2, noise=1e-7 if case == "nearly exact" else 0.5)
    if case == "steep":
        X, left, _ = steep(120, 10, 1e7)
        y = 0.01 * y + left.sum(axis=1)[:, None]
    elif case == "outlier":
        X[3, 2] = 1e9
    elif case == "constant outside one fold":
        X[30:, 0], y[30:, 1] = 2, 7
    count = 9 if case == "constant outside one fold" else 10
    model = cls(count, cv=4, scale=case != "steep").fit(hold(X), y)
    assert_as_the_loop(model, X, y, ms.KFold(4).split(X), 2e-8)


@BOTH
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array, Sliced, da.from_array])
def test_wide_containers_give_the_errors_of_the_loop(cls, hold):
    X, y = related(21, 13_000, 1)
    assert_as_the_loop(cls(2, cv=3).fit(hold(X), y), X, y, ms.KFold(3).split(X))


class Counted(Sliced):
    rows = 0

    def __getitem__(self, rows):
        found = super().__getitem__(rows)
        self.rows += len(found)
        return found


@pytest.mark.parametrize(
    "model",
    [
        PLSRegression(),
        CCA(),
        PCRegressionCV(),
        PLSRegressionCV(cv="loo"),
        PLSRegressionCV(cv=ms.TimeSeriesSplit()),
    ],
    ids=repr,
)
def test_two_tall_tables_on_disk_are_read_once(model):
    X, y = map(Counted, related(200, 8, 2))
    model.fit(X, y)
    assert (X.rows, y.rows) == (200, 200)


def test_many_blocks_give_the_same_bits_on_any_threads():
    X, y = related(30_001, 70, 2)
    found = []
    for threads in (1, None):
        with threadpool_limits(threads):
            found.append(PLSRegressionCV(3, cv=3).fit(X, y))
    assert_array_equal(*(np.r_[model.cv_rmse_, model.coef_.ravel()] for model in found))
    assert_as_the_loop(found[0], X, y, ms.KFold(3).split(X))
    for tables in [(np.asfortranarray(X), y), (Sliced(X), Sliced(y)), (sparse.csr_array(X), y)]:
        assert_allclose(PLSRegressionCV(3, cv=3).fit(*tables).cv_rmse_, found[0].cv_rmse_, 1e-11)


def test_noise_gets_no_component_and_counts_are_capped():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((200, 4)), rng.standard_normal(200)
    model = PLSRegressionCV().fit(X, y)
    assert (model.n_components_, len(model.cv_rmse_)) == (0, 5)
    assert_allclose(model.predict(X), y.mean())
    assert len(PLSRegressionCV(cv=2).fit(X[:6], y[:6]).cv_rmse_) == 3


@pytest.mark.parametrize(
    ("cv", "rows", "message"),
    [
        (9, 8, "cv=9 folds cannot be made of n_samples=8"),
        (2, 3, "fold 0 of cv has too few rows: it trains on 1"),
        ([([0, 1, 2], [])], 8, "too few rows: it trains on 3 and holds out 0"),
        ([([0, 1, 2], [8])], 8, "does not suit the 8 rows"),
        ([], 8, "cv must give splits"),
        (1, 8, "'cv' parameter"),
    ],
)
def test_bad_folds_are_named(cv, rows, message):
    with pytest.raises(ValueError, match=message):
        PLSRegressionCV(cv=cv).fit(*related(rows, 3, 1))


@pytest.mark.parametrize("name", SPLITS)
def test_a_model_file_keeps_the_splits(name, tmp_path):
    X, y = related(43, 4, 1)
    model = PLSRegressionCV(2, cv=SPLITS[name][0]).fit(X, y)
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").fit(X, y).cv_rmse_, model.cv_rmse_)
