import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from real_data import KINDS, messy, patches
from reference import DTYPES, assert_exact, table
from scipy import sparse
from sklearn import decomposition
from sklearn.exceptions import NotFittedError

import pcakit
from pcakit import PCA, IncrementalPCA


def fed(X, size, k=4, form=np.asarray, model=None):
    model = model or IncrementalPCA(k)
    for start in range(0, len(X), size):
        model.partial_fit(form(X[start : start + size]))
    return model


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1000, 12), (40, 90)])
@pytest.mark.parametrize("size", [1, 5, 33, 1000])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_any_split_gives_the_answer_of_pca(dtype, shape, size, form):
    n, d = shape
    X = np.r_[table(n // 2, d), 3 * table(n // 2, d, seed=1)] + (
        1e3 if dtype == np.float32 else 1e8
    )
    X = X.astype(dtype)
    model, whole = fed(X, size, form=form), PCA(4).fit(X)
    assert_exact(model, X, slack=1e-14)
    assert (model.n_samples_seen_, model.exact_) == (n, True)
    close = 1e-4 if dtype == np.float32 else 1e-9
    assert_allclose(model.transform(X), whole.transform(X), atol=close)
    assert_allclose(model.noise_variance_, whole.noise_variance_, rtol=close)
    assert_allclose(model.var_, X.var(axis=0, dtype=float), rtol=1e-6)


@pytest.mark.parametrize("cut", [0, 1, 10, 50, 95, 100])
@pytest.mark.parametrize("d", [30, 300])
def test_merge(cut, d):
    X = table(100, d) * np.logspace(-3, 3, 100)[:, None]
    first, second = fed(X[:cut], 7), fed(X[cut:], 9)
    assert first.merge(second) is first
    assert_exact(first, X, slack=1e-14)
    assert getattr(second, "n_samples_seen_", 0) == 100 - cut


def test_results_wait_for_enough_rows_and_follow_the_stream():
    X, model = table(30, 5), IncrementalPCA(3)
    for row in X[:2]:
        with pytest.raises(NotFittedError):
            _ = model.partial_fit([row]).components_
    assert_exact(model.partial_fit(X[2:3]), X[:3], slack=1e-14)
    assert_exact(model.partial_fit(X[3:]), X, slack=1e-14)
    assert_exact(model.fit(X[:9]), X[:9], slack=1e-14)


@pytest.mark.parametrize("d", [5, 50])
def test_a_bad_batch_loses_nothing_and_a_saved_stream_goes_on(d, tmp_path):
    X = table(40, d)
    model = fed(X[:20], 10)
    for bad in (np.full((3, d), np.nan), X[:, 1:], [["a"] * d]):
        with pytest.raises(ValueError, match=r"NaN|features|text"):
            model.partial_fit(bad)
    model.save(tmp_path / "stream")
    continued = fed(X[20:], 10, model=pcakit.load(tmp_path / "stream"))
    assert_array_equal(continued.components_, fed(X, 10).components_)


def test_streams_with_other_columns_do_not_merge():
    frame = pd.DataFrame(table(20, 3), columns=list("abc"))
    with pytest.raises(ValueError, match="names differ"):
        IncrementalPCA().fit(frame).merge(IncrementalPCA().fit(frame[list("cba")]))
    with pytest.raises(ValueError, match="2 features"):
        IncrementalPCA().fit(frame).merge(IncrementalPCA().fit(np.eye(2)))


def test_whitening_a_duplicate_column():
    X = table(200, 4)[:, [0, 1, 2, 3, 3]]
    with pytest.warns(UserWarning, match="rank 4"):
        assert (
            not IncrementalPCA(whiten=True).fit(X).transform(X + 1e-6 * np.eye(200, 5))[:, 4].any()
        )


def test_state_does_not_grow_once_rows_outnumber_columns():
    import pickle

    X = table(6000, 20)
    assert abs(len(pickle.dumps(fed(X, 10))) - len(pickle.dumps(fed(X[:300], 10)))) < 10


def test_without_room_it_truncates_and_still_beats_scikit_learn(monkeypatch):
    monkeypatch.setattr(IncrementalPCA, "_memory_limit", 24 * 40 * 200 + 40 * 40**2)
    X = table(300, 200)
    with pytest.warns(UserWarning, match="truncated"):
        model = fed(X, 20)
    assert not model.exact_
    exact, theirs = PCA(4).fit(X), fed(X, 20, model=decomposition.IncrementalPCA(4))
    errors = [np.abs(m.explained_variance_ - exact.explained_variance_) for m in (model, theirs)]
    assert (errors[0] < errors[1]).all()
    assert_allclose(model.noise_variance_, exact.noise_variance_, rtol=0.02)


@pytest.mark.filterwarnings("ignore:A variance is outside")
@pytest.mark.parametrize("shape", [(30, 4), (4, 30)])
def test_a_batch_of_zeros_beside_tiny_data(shape):
    X = np.r_[np.zeros((1, shape[1])), table(*shape) * 1e-170]
    assert_exact(IncrementalPCA(2).partial_fit(X[:1]).partial_fit(X[1:]), X)


def test_a_wide_float32_stream_ties_signs_as_float32():
    X = table(5, 8, np.float32) / 100
    X[:, 0] *= 1000
    X[:, 1] = -X[:, 0] * (1 + 2e-5)
    assert_exact(IncrementalPCA(1).fit(X), X)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_new_rows_replace_an_assigned_result(method):
    model = IncrementalPCA(2).fit(table(20, 4))
    model.components_ = None
    assert getattr(model, method)(table(20, 4, seed=1)).components_.shape == (2, 4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_small_batches_wait_and_every_reading_is_exact(form):
    X, model = patches(1500, 10) / 255, IncrementalPCA(4)
    model.partial_fit(X[:400])
    for end in range(420, 1501, 20):
        model.partial_fit(form(X[end - 20 : end]))
        assert 0 <= sum(map(len, model._waiting)) < X.shape[1]
        if end in (440, 460, 1040):
            assert len(model._waiting) > 0
            assert_allclose(model.var_, X[:end].var(axis=0))
            assert_exact(model, X[:end], slack=1e-14)
    assert model._start is not None
    assert_exact(model, X, slack=1e-14)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "size"), [("d", 1), ("f", 1), ("d", 1e-130), ("d", 1e130)])
def test_a_reading_leaves_a_few_rows_waiting(kind, dtype, size):
    X = (messy(kind, 620, 13) * size).astype(dtype)
    X[-1, 5] += 1e3 * size
    model = IncrementalPCA(3).fit(X[:560])
    for end in (580, 600, 620):
        assert_exact(model.partial_fit(X[end - 20 : end]), X[:end], slack=1e-14)
    assert len(model._waiting) == 3 or size != 1


@pytest.mark.parametrize("excess", [1.0001, 100])
def test_a_warm_start_finds_a_direction_that_it_has_no_part_in(excess):
    X = np.c_[table(600, 399), np.zeros(600)]
    model = IncrementalPCA(3).fit(X)
    spike = np.eye(400)[-1] * excess * model.singular_values_[2] / 2**0.5
    later = X.mean(axis=0) + np.array([spike, -spike])
    assert model.partial_fit(later)._start is not None
    assert_exact(model, np.r_[X, later], slack=1e-14)


def test_waiting_batches_are_private_and_survive_saving_merging_and_bad_batches(tmp_path):
    X = table(300, 100)
    model, buffer = IncrementalPCA(4).fit(X[:200]), X[200:210].copy()
    model.partial_fit(buffer)
    buffer[:] = np.nan
    with pytest.raises(ValueError, match="NaN at row 0, column 0"):
        model.partial_fit(buffer)
    assert len(model._waiting) == 1
    model.save(tmp_path / "stream")
    loaded = pcakit.load(tmp_path / "stream")
    for stream in (model, loaded):
        stream.merge(fed(X[210:], 30))
    assert_array_equal(loaded.components_, model.components_)
    assert_exact(model, X, slack=1e-14)
