"""Data sets that are picked by index, aligned signs, and saved batches."""

import datetime
import io
import tracemalloc
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from real_data import counts, patches
from reference import DTYPES, assert_exact, layouts, table
from scipy.spatial import KDTree

import pcakit
from pcakit import fit_batch, fit_rolling


def sphere(n, dtype=np.float64):
    P = np.random.default_rng(0).standard_normal((n, 3))
    return (P / np.linalg.norm(P, axis=1, keepdims=True)).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_neighbours_give_normals_far_from_the_origin(dtype):
    P = sphere(3000, dtype) + dtype(100)
    near = KDTree(P).query(P, 20)[1]
    batch = fit_batch(P, indices=near)
    for i in range(0, 3000, 97):
        assert_exact(batch[i], P[near[i]])
    normals = batch.align((P - 100)[:, None]).components_[:, 2]
    assert ((normals * (P - 100)).sum(axis=1) > 0.99).all()


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(
    ("make", "m"),
    [
        (lambda: patches(500, 2), 40),
        (lambda: patches(500, 5) / 255, 30),
        (lambda: counts(900, 40).astype("f"), 9000),
        (lambda: table(300, 3).astype("e"), 12),
    ],
)
def test_padding_anywhere_is_passed_over(make, m, scale):
    X, rng = make(), np.random.default_rng(0)
    picks = rng.integers(len(X), size=(11, m))
    picks[rng.random(picks.shape) < 0.1], picks[rng.random(picks.shape) < 0.1] = -1, len(X)
    batch = fit_batch(X, 2, indices=picks, scale=scale)
    scores, real = batch.transform(X, indices=picks), (picks >= 0) & (picks < len(X))
    assert_array_equal(np.isnan(scores).all(axis=2), ~real)
    for i, rows in enumerate(X[p[r]] for p, r in zip(picks, real, strict=True)):
        assert batch[i].n_samples_ == len(rows)
        assert_exact(batch[i], rows)
        assert_allclose(scores[i, real[i]], batch[i].transform(rows), rtol=1e-3, atol=1e-3)


def test_every_form_of_indices_and_layout_agrees():
    P = sphere(200)
    near = KDTree(P).query(P, 9)[1]
    expected = fit_batch(P, 2, indices=near).components_
    forms = [near.astype(t) for t in ("i4", "u8", "u1", ">i8")]
    for form in [*forms, np.asfortranarray(near), near.tolist(), list(near), pd.DataFrame(near)]:
        assert_array_equal(fit_batch(P, 2, indices=form).components_, expected)
    for X in [*layouts(P).values(), pd.DataFrame(P)]:
        assert_array_equal(fit_batch(X, 2, indices=near).components_, expected)


def test_a_lonely_point_or_a_missing_value_spoils_only_its_own_data_sets():
    P = np.r_[sphere(400), [[9, 9, 9]]]
    lists = KDTree(P).query_ball_point(P, 0.45)
    with pytest.raises(ValueError, match="data set 400"):
        fit_batch(P, indices=lists)
    P[7, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 1"):
        fit_batch(P, indices=lists)
    batch = fit_batch(P, indices=lists, on_error="nan")
    assert_array_equal(batch.ok_, [7 not in rows and len(rows) > 2 for rows in lists])
    scores = batch.transform(P, indices=lists)
    assert [len(part) for part in scores] == [len(rows) for rows in lists]
    assert_array_equal([np.isfinite(part).all() for part in scores], batch.ok_)


@pytest.mark.parametrize("d", [3, 60])
@pytest.mark.parametrize("index", [-2, 21, 2**62])
def test_an_index_out_of_range_always_raises(d, index):
    X, picks = table(20, d), np.array([[0, 1, 2], [3, index, 4]])
    message = f"data set 1: the index {index} is out of range for 20 rows"
    with pytest.raises(ValueError, match=message):
        fit_batch(X, 1, indices=picks, on_error="nan")
    with pytest.raises(ValueError, match=message):
        fit_batch(X, 1, indices=[[0, 1], [2, 3]]).transform(X, indices=picks)


@pytest.mark.parametrize(
    "picks", [[[0.5, 1]], np.ones((2, 3)), np.arange(3), [[True, False]], [0, 1], []]
)
def test_other_indices_are_refused(picks):
    with pytest.raises(ValueError, match="indices"):
        fit_batch(table(5, 2), indices=picks)


def test_numpy_gathers_nothing():
    X, picks = table(1000, 20), np.random.default_rng(0).integers(1000, size=(500, 1000))
    tracemalloc.start()
    fit_batch(X, 2, indices=picks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < picks.nbytes / 4


def test_align_follows_the_previous_sound_data_set():
    angles, t = np.linspace(0, 6, 40), np.linspace(-1, 1, 5)
    Xs = t[:, None] * np.c_[np.cos(angles), np.sin(angles)][:, None]
    Xs[20, 0, 0] = np.nan
    batch = fit_batch(Xs, 1, on_error="nan")
    before, turned = batch.components_.copy(), batch.align()
    assert_allclose(turned.components_[batch.ok_, 0], Xs[batch.ok_, -1], atol=1e-12)
    assert_allclose(turned.transform(Xs)[25, :, 0], t, atol=1e-12)
    assert_array_equal(batch.components_, before)
    assert (batch.align([-1, 0]).components_[batch.ok_, 0, 0] <= 0).all()
    with pytest.raises(ValueError, match="does not broadcast"):
        batch.align([1, 2, 3])
    with pytest.raises(ValueError, match="reference contains NaN"):
        batch.align([np.nan, 1])


DATES = pd.date_range("2021-03-26", periods=6)
INDEXES = {
    "positions": pd.RangeIndex(6),
    "text": pd.Index(list("abcdef")),
    "dates": DATES,
    "zoned": DATES.tz_localize("Europe/Paris"),
    "offset": DATES.tz_localize(datetime.timezone(datetime.timedelta(hours=2))),
    "periods": DATES.to_period(),
    "days": pd.Index(DATES.date),
    "moments": pd.Index(
        [d.replace(tzinfo=ZoneInfo("Asia/Tokyo")) for d in DATES.to_pydatetime()], object
    ),
    "intervals": pd.interval_range(0, 6),
    "pairs": pd.MultiIndex.from_product([["a", "b"], DATES[:3]]),
    "objects": pd.Index(range(6), object),
}


def saved(batch):
    batch.save(file := io.BytesIO())
    file.seek(0)
    return pcakit.load(file)


@pytest.mark.parametrize("kind", INDEXES)
def test_a_saved_batch_keeps_its_labels(kind):
    X = pd.DataFrame(table(6, 2, np.float32), INDEXES[kind], ["a", "b"])
    X.iloc[0, 0] = np.nan
    batch = fit_rolling(X, 4, 1, whiten=True, scale=True, on_error="nan").align([-1, 0])
    loaded, rows = saved(batch), X[3:]
    assert list(map(str, loaded.groups_)) == list(map(str, batch.groups_))
    assert_array_equal(
        loaded.transform(rows, groups=rows.index), batch.transform(rows, groups=rows.index)
    )
    assert list(loaded[1].feature_names_in_) == ["a", "b"]
    assert list(loaded.ok_) == [False, True, True]


def test_a_label_that_cannot_be_saved_is_named():
    with pytest.raises(ValueError, match="no Decimal"):
        saved(fit_batch(table(4, 2), groups=[Decimal(1)] * 4))
