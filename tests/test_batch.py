import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import DTYPES, assert_exact, assert_signs, table, with_spectrum
from scipy.spatial.distance import cdist

from pcakit import PCA, fit_batch


def data_sets(n, d):
    """Ordinary, offset, flat, collinear, graded, tied and diagonal data sets."""
    m, plain = min(n - 1, d), [table(n, d, seed=seed) for seed in range(5)]
    odd = [np.r_[np.ones(m - 1), 1e-9], np.eye(m)[0], np.logspace(0, -12, m), np.ones(m)]
    return np.array(
        [
            *plain,
            plain[0] + 1e4,
            *(with_spectrum(n, d, v) for v in odd),
            np.eye(n, d) * np.arange(1, d + 1),
        ]
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [
        (3, 1, 1),
        (5, 1, 1),
        (9, 2, 2),
        (30, 3, 3),
        (3, 4, 3),
        (11, 5, 5),
        (100, 8, 3),
        (6, 20, 6),
        (70, 33, 33),
        (12, 90, 12),
        (3000, 9, 9),
    ],
)
def test_every_data_set_is_exact(dtype, scale, n, d, k):
    Xs = data_sets(n, d).astype(dtype)
    batch = fit_batch(Xs, k, scale=scale)
    assert batch.ok_.all()
    assert batch.components_.shape == (len(batch), k, d)
    for i, X in enumerate(Xs):
        assert_exact(batch[i], X)
        single, close = PCA(k, scale=scale).fit(X), 1e-5 if dtype == np.float32 else 1e-10
        assert batch[i].rank_ == single.rank_
        for name in ("mean_", "scale_", "explained_variance_", "explained_variance_ratio_"):
            assert_allclose(getattr(batch, name)[i], getattr(single, name), rtol=close, atol=close)
        assert_allclose(batch[i].noise_variance_, single.noise_variance_, rtol=1e-4, atol=1e-13)


@pytest.mark.parametrize("d", [3, 7, 20])
def test_a_data_set_does_not_depend_on_its_neighbours(d):
    Xs = [X[: 25 + 3 * i] for i, X in enumerate(data_sets(60, d))]
    batch = fit_batch(Xs)
    for i, X in enumerate(Xs):
        assert_array_equal(batch.components_[i], fit_batch([X]).components_[0])
        assert_array_equal(batch.explained_variance_[i], fit_batch([X]).explained_variance_[0])


def test_extreme_scales():
    X = table(30, 3)
    with pytest.warns(RuntimeWarning, match="2 data sets"):
        batch = fit_batch([X, X * 1e-170, X * 1e160, X * 1e-95], whiten=True)
    assert_allclose(
        batch.transform([X, X * 1e-170, X * 1e160, X * 1e-95]),
        [PCA(whiten=True).fit_transform(X)] * 4,
    )


@pytest.mark.parametrize("n", [20, 3000])
@pytest.mark.parametrize("options", [{}, {"scale": True, "whiten": True}])
def test_the_three_forms_agree_and_are_mirrored(n, options):
    Xs = np.array([table(n, 4, seed=seed) for seed in range(3)])
    expected = np.array([PCA(**options).fit_transform(X) for X in Xs])
    order, labels = np.random.default_rng(0).permutation(3 * n), np.repeat(["a", "b", "c"], n)
    for data, groups, scores in [
        (Xs, None, expected),
        (list(Xs), None, list(expected)),
        (Xs.reshape(-1, 4)[order], labels[order], expected.reshape(-1, 4)[order]),
    ]:
        batch = fit_batch(data, groups=groups, **options)
        found = batch.transform(data, groups=groups)
        assert type(found) is type(scores)
        assert_allclose(found, scores, atol=1e-10)
        assert_allclose(batch.inverse_transform(found, groups=groups), data, atol=1e-10)
    assert list(batch.groups_) == ["a", "b", "c"]
    assert_allclose(
        batch.transform(Xs[2], groups=["c"] * n), batch[-1].transform(Xs[2]), atol=1e-12
    )
    with pytest.raises(ValueError, match=r"Unknown.*'z'"):
        batch.transform(Xs[0, :1], groups=["z"])


def test_a_bad_data_set_is_named_or_marked():
    Xs = data_sets(30, 3)
    clean = fit_batch(Xs)
    Xs[9, 4, 1] = np.nan
    with pytest.raises(ValueError, match=r"data set 9: .*NaN at row 4, column 1"):
        fit_batch(Xs)
    batch, others = fit_batch(Xs, on_error="nan"), np.arange(len(Xs)) != 9
    assert_array_equal(batch.ok_, others)
    assert_array_equal(batch.components_[others], clean.components_[others])
    assert np.isnan(batch.components_[9]).all()
    assert np.isnan(batch.transform(Xs)[9]).all()
    with pytest.raises(ValueError, match="data set 9"):
        batch[9]
    with pytest.raises(ValueError, match=r"group 'lone'.*1 sample"):
        fit_batch(Xs[0], groups=["many"] * 29 + ["lone"])
    assert list(fit_batch([Xs[0], Xs[1, :1], Xs[1, :0]], on_error="nan").ok_) == [
        True,
        False,
        False,
    ]


def test_equal_rows_and_null_components_warn():
    with pytest.warns(UserWarning, match="rows are equal"):
        assert fit_batch(np.ones((2, 5, 3)))[0].rank_ == 0
    flat = table(20, 3)[None, :, [0, 1, 1]]
    with pytest.warns(UserWarning, match="null components"):
        assert not fit_batch(flat, whiten=True).transform(flat + 1e-6)[..., 2].any()


def test_frames_keep_their_columns():
    frame = pd.DataFrame(table(20, 3), columns=list("abc"))
    batch = fit_batch(frame, groups=np.arange(20) % 2)
    assert list(batch[0].feature_names_in_) == list("abc")
    with pytest.raises(ValueError, match="same order"):
        batch.transform(frame[list("cba")], groups=np.arange(20) % 2)


@pytest.mark.parametrize(
    ("Xs", "options", "message"),
    [
        (np.ones((5, 3)), {}, "3-D array"),
        ([], {}, "no data sets"),
        ([np.eye(3), np.eye(4)], {}, "data set 1: it has 4 columns"),
        ([np.eye(3)], {"n_components": 4}, "n_components=4"),
        ([np.eye(3), np.eye(3)[:2]], {"n_components": 3}, "data set 1"),
        (np.eye(3), {"groups": [1, 1]}, "one label for each"),
        (np.eye(3), {"groups": [1, 1, np.nan]}, "missing"),
        ([np.eye(3)], {"on_error": "skip"}, "on_error"),
    ],
)
def test_refusals(Xs, options, message):
    with pytest.raises(ValueError, match=message):
        fit_batch(Xs, **options)


def test_dates_match_whatever_their_unit():
    X, days = table(12, 3), np.arange(12).astype("M8[D]").astype("M8[W]")
    batch = fit_batch(X, 1, groups=days)
    assert_array_equal(
        batch.transform(X, groups=days.astype("M8[ns]")), batch.transform(X, groups=days)
    )


@pytest.mark.parametrize("groups", [np.arange(30) // 10, np.arange(30) % 3])
def test_a_bad_value_is_placed_in_the_whole_table(groups):
    X = np.random.default_rng(0).random((30, 2))
    X[23, 1] = np.nan
    with pytest.raises(ValueError, match=r"group 2,.*row 23, column 1"):
        fit_batch(X, groups=groups)


def test_pandas_ways_of_grouping_are_pointed_to_ours():
    X = pd.DataFrame({"a": [1.0, 2, 4, 8], "site": list("xxyy")})
    with pytest.raises(ValueError, match=r"groups=X\['site'\]"):
        fit_batch(X, groups="site")
    with pytest.raises(TypeError, match="groupby"):
        fit_batch(X.groupby("site"))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("d", [3, 12, 60])
def test_a_short_data_set_gets_null_components(dtype, d):
    Xs = [table(n, d, dtype, seed=n) for n in (2, 9, 3, 5)]
    groups, count = np.repeat(range(4), [2, 9, 3, 5]), min(d, 9)
    for batch in (fit_batch(Xs), fit_batch(np.concatenate(Xs), groups=groups)):
        assert batch.components_.shape == (4, count, d)
        assert_array_equal(batch.rank_, [min(len(X) - 1, d) for X in Xs])
        for X, axes, variances in zip(
            Xs, batch.components_, batch.explained_variance_, strict=True
        ):
            assert_allclose(axes @ axes.T, np.eye(count), atol=1e-5)
            assert_allclose(axes.T * variances @ axes, np.cov(X.T), atol=1e-5)
            assert_signs(axes)
    with pytest.warns(UserWarning, match="null components"):
        assert not fit_batch(Xs, whiten=True).transform([Xs[1]] * 4)[0][:, 1:].any()
    assert fit_batch([Xs[1], Xs[1][:1]], on_error="nan").rank_[1] == 0


@pytest.mark.parametrize("d", [20, 70])
def test_a_wide_fit_has_the_total_variance_of_its_data(d):
    X = table(9, d)
    model = fit_batch([X], 3)[0]
    assert_allclose(np.trace(model.get_covariance()), X.var(axis=0, ddof=1).sum())
    assert_allclose(model.noise_variance_, np.linalg.eigvalsh(np.cov(X.T))[:-3].mean())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("options", [{}, {"scale": True, "whiten": True}])
@pytest.mark.parametrize(
    ("n", "d", "k", "ridge"),
    [(30, 3, 3, 0), (30, 5, 2, 0), (90, 40, 40, 0.01), (90, 40, 9, 0), (12, 40, None, 0.05)],
)
@pytest.mark.parametrize("rows", [1, 70])
def test_distances_are_those_under_each_covariance(dtype, options, n, d, k, ridge, rows):
    units = np.linspace(0.5, 3, d)
    Xs, new = (
        np.array([table(m, d, seed=seed) * units + 50 for seed in range(3)], dtype) for m in (n, 70)
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*null components")
        batch, new, expected = fit_batch(Xs, k, **options), new[:, :rows], []
    for X, Y in zip(Xs.astype(float), new, strict=True):
        scale = X.std(axis=0, ddof=1) if options else np.ones(d)
        values, axes = np.linalg.eigh(np.cov((X / scale).T))
        values[: d - (k or n)] = values[: d - (k or n)].sum() / max(d - (k or n), 1)
        covariance = axes * values @ axes.T * np.outer(scale, scale) + ridge * np.eye(d)
        expected.append(cdist(Y, [X.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(covariance)))
    close, found = 1e-4 if dtype == np.float32 else 1e-9, batch.mahalanobis(new, ridge=ridge)
    assert found.dtype == dtype
    assert_allclose(found, np.array(expected)[..., 0], rtol=close)
    flat, groups = new.reshape(-1, d)[::-1], np.repeat([2, 1, 0], rows)
    squares = batch.mahalanobis(flat, ridge=ridge, squared=True, groups=groups)
    assert_allclose(squares, found.ravel()[::-1] ** 2, rtol=close)
    picks = np.c_[np.arange(len(flat))[::-1].reshape(3, rows), [-1] * 3]
    picked = batch.mahalanobis(flat, ridge=ridge, indices=picks)
    assert_allclose(picked, np.c_[found, [np.nan] * 3], rtol=close)


@pytest.mark.filterwarnings("ignore:A variance of")
@pytest.mark.parametrize("k", [2, 4])
def test_distances_do_not_depend_on_scale_or_on_the_order_of_the_batch(k):
    Xs = table(30, 4) * np.array([1, 1e-170, 1e160])[:, None, None]
    batch = fit_batch(Xs, k)
    expected = [batch.mahalanobis(Xs)[0]] * 3
    assert_allclose(batch.mahalanobis(Xs), expected)
    for name in ("mean_", "components_", "explained_variance_"):
        setattr(batch, name, getattr(batch, name)[::-1])
    assert_allclose(batch.mahalanobis(Xs[::-1]), expected)


def test_distances_that_do_not_exist():
    X = table(30, 4)
    plane = X[:, :2] @ table(2, 4) + 1e6
    for k in (2, 4):
        with pytest.raises(ValueError, match=r"data set 1: .*singular.*ridge"):
            fit_batch([X, plane], k).mahalanobis([X, X])
    bad = np.where(X[3, 2] == X, np.nan, X)
    batch = fit_batch([X, bad], on_error="nan")
    assert np.isnan(batch.mahalanobis([X, X])[1]).all()
    with pytest.raises(ValueError, match="NaN at row 3, column 2"):
        batch.mahalanobis([bad, X])
    with pytest.raises(ValueError, match="'ridge'"):
        batch.mahalanobis([X, X], ridge=-1)


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize("dtype", DTYPES)
def test_large_fits_map_few_rows_and_many(rows, dtype):
    Xs = np.array([table(300, 40, dtype, seed=seed) for seed in range(2)])
    batch = fit_batch(Xs, 12, scale=True, whiten=True)
    scores = batch.transform(Xs[:, :rows])
    for i in range(2):
        assert_allclose(scores[i], batch[i].transform(Xs[i, :rows]), atol=1e-4)
        restored = batch[i].inverse_transform(scores[i])
        assert_allclose(batch.inverse_transform(scores)[i], restored, atol=1e-4)
