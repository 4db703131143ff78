import io
import pickle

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
    assert_array_equal(continued.components_, fed(X[20:], 10, model=model).components_)
    assert_exact(continued, X, slack=1e-14)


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


def stored_forms(model):
    model.save(file := io.BytesIO())
    yield pcakit.load(io.BytesIO(file.getvalue()))
    yield pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(("n", "d"), [(12, 80), (79, 80), (130, 80), (9, 20)])
@pytest.mark.parametrize("size", [1, 6])
def test_a_stored_stream_tells_nothing_beyond_the_moments_of_its_rows(n, d, size):
    """Two tables with one mean and scatter, but no row in common, are stored alike."""
    X = table(n, d) * np.logspace(-3, 3, d) * (np.arange(d) > 1)
    centred = X - X.mean(axis=0)
    turn = np.linalg.qr(np.c_[np.ones(n), table(n, n - 1, seed=1)])[0][:, 1:]
    other = X.mean(axis=0) + turn[:, ::-1] @ (turn.T @ centred)
    scale = np.maximum(X.std(axis=0), 1e-9)
    for ours, theirs in zip(*(stored_forms(fed(rows, size)) for rows in (X, other)), strict=True):
        assert ours._waiting == ()
        for one, two in zip(ours._factor, theirs._factor, strict=True):
            assert_allclose(np.abs(one / scale)[:, 2:], np.abs(two / scale)[:, 2:], atol=1e-6)
        assert_exact(ours.set_params(scale=True).partial_fit(X[:1]), np.r_[X, X[:1]], slack=1e-14)


def test_storing_a_stream_twice_gives_the_same_bytes():
    model = fed(table(30, 80), 7)
    assert pickle.dumps(model) == pickle.dumps(model)


@pytest.mark.parametrize("shape", [(400, 7), (50, 90), (660, 500)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 3, "center": False},
        {"n_components": 3, "scale": True, "whiten": True},
        {"n_components": 3, "scale": "pareto", "center": False},
        {"n_components": 0.6, "scale": "binomial"},
        {"n_components": 0.9, "scale": "given"},
    ],
)
def test_options_and_weights_give_the_answer_of_pca(shape, weighted, options):
    (n, d), rng = shape, np.random.default_rng(0)
    X = 1 + np.tanh(table(n, d) - 0.5) * np.logspace(-2, 0, d)
    X[:, 2] = 0.7
    if options.get("scale") == "given":
        options = options | {"scale": rng.uniform(1, 3, d)}
    weights = rng.random(n) * (rng.random(n) < 0.8) * (np.arange(n) // 10 % 4 > 0)
    model = IncrementalPCA(**options)
    whole = PCA(**options).fit(X, sample_weight=weights if weighted else None)
    for at in range(0, n, 10):
        model.partial_fit(
            X[at : at + 10], sample_weight=weights[at : at + 10] if weighted else None
        )
    assert (model.n_components_, model.n_samples_seen_) == (whole.n_components_, whole.n_samples_)
    for name in ("explained_variance_", "explained_variance_ratio_", "singular_values_", "scale_"):
        assert_allclose(getattr(model, name), getattr(whole, name), rtol=1e-9)
    assert_allclose(model.noise_variance_, whole.noise_variance_, rtol=1e-8)
    assert_allclose(model.transform(X), whole.transform(X), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("d", [6, 200])
def test_a_padding_mask_leaves_rows_out(form, d):
    X, mask = table(120, d), np.arange(120) % 20 < np.repeat([0, 20, 1, 0, 13, 7], 20)
    X[~mask] = 1e300
    model = IncrementalPCA(3)
    for rows, real in zip(np.split(X, 6), np.split(mask, 6), strict=True):
        model = pickle.loads(pickle.dumps(model.partial_fit(form(rows), sample_weight=real)))
    assert model.n_samples_seen_ == 41
    assert_exact(model, X[mask], slack=1e-14)
    padding = IncrementalPCA(3).partial_fit(X[:20], sample_weight=mask[:20])
    assert_exact(padding.merge(model.merge(padding)), X[mask], slack=1e-14)
    with pytest.raises(ValueError, match="sample_weight is -1 at row 1"):
        model.partial_fit(X[:2], sample_weight=[0, -1])
    with pytest.raises(ValueError, match=r"0 sample.* non-zero weight"):
        model.fit(X, sample_weight=np.zeros(120))


class Loader:
    """Yields what a DataLoader over rows and targets does."""

    def __init__(self, X):
        self.X = X

    def __len__(self):
        return 4

    def __iter__(self):
        return ([rows, np.zeros(len(rows))] for rows in np.array_split(self.X, 4))


def test_fit_takes_an_iterable_of_batches():
    X, weights = table(60, 5), np.arange(60) % 3
    parts = np.array_split(X, 4)
    for batches in (parts, iter(parts), Loader(X), list(Loader(X)), map(sparse.csr_array, parts)):
        assert_exact(IncrementalPCA(2).fit(batches), X, slack=1e-14)
    assert_exact(IncrementalPCA(2).fit(list(X)), X, slack=1e-14)
    for given in (weights, list(weights), np.split(weights, 4), iter(np.split(weights, 4))):
        model = IncrementalPCA(2).fit(iter(parts), sample_weight=given)
        assert_exact(model, np.repeat(X, weights, axis=0), slack=1e-14)
    frames = (pd.DataFrame(part, columns=list("abcde")) for part in parts)
    assert list(model.fit(frames).feature_names_in_) == list("abcde")


def test_a_bad_iterable_is_named_and_changes_nothing():
    X = table(60, 5)
    model, parts = IncrementalPCA(2).fit(X), np.array_split(X, 4)
    for batches, weights, message in [
        (iter([]), None, "no batches"),
        ([X, X[:, 1:]], None, r"(?s)4 features.*batch 1"),
        (parts, np.ones(59), "59 values"),
        (parts, np.ones(61), "61 values for 60 rows"),
        (parts, np.ones((3, 15)), "fewer items"),
        (parts, np.ones((5, 15)), "more items"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(batches, sample_weight=weights)
    with pytest.raises(TypeError, match="mapping"):
        model.fit(iter([{"rows": X}]))
    with pytest.raises(TypeError, match="transform each batch"):
        model.fit_transform(iter(parts))
    assert_exact(model, X, slack=1e-14)


@pytest.mark.parametrize("d", [9, 100])
def test_a_truncated_stream_equals_a_shorter_fit_and_goes_on(d):
    X = table(80, d)
    model = fed(X[:50], 10, k=0.9)
    short = model.truncate(2)
    assert_allclose(short.score(X), PCA(2).fit(X[:50]).score(X))
    assert_allclose(short.partial_fit(X[50:]).components_, PCA(2).fit(X).components_, atol=1e-9)
    assert (model.n_samples_seen_, model.n_components) == (50, 0.9)
    with pytest.raises(ValueError, match="3"):
        short.truncate(3)


def test_results_follow_the_parameters_of_the_last_batch():
    X = table(40, 5)
    model = IncrementalPCA(2, scale=True).partial_fit(X).set_params(n_components=3, scale=False)
    for copy in stored_forms(model):
        assert_allclose(copy.components_, PCA(2, scale=True).fit(X).components_)


def test_without_room_a_scaled_stream_keeps_its_scaled_directions(monkeypatch):
    monkeypatch.setattr(IncrementalPCA, "_memory_limit", 24 * 40 * 200 + 40 * 40**2)
    X = table(300, 200, values=np.r_[9, 6, np.full(198, 0.1)]) * np.logspace(-4, 4, 200)
    with pytest.warns(UserWarning, match="truncated"):
        model = fed(X, 20, model=IncrementalPCA(2, scale=True))
    expected = PCA(2, scale=True).fit(X).explained_variance_
    assert_allclose(model.explained_variance_, expected, rtol=1e-3)
