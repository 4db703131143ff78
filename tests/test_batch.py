import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import DTYPES, assert_exact, table, with_spectrum

from pcakit import PCA, fit_batch


def members(n, d):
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
def test_every_member_is_exact(dtype, scale, n, d, k):
    Xs = members(n, d).astype(dtype)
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
def test_a_member_does_not_depend_on_its_neighbours(d):
    Xs = [X[: 25 + 3 * i] for i, X in enumerate(members(60, d))]
    batch = fit_batch(Xs)
    for i, X in enumerate(Xs):
        assert_array_equal(batch.components_[i], fit_batch([X]).components_[0])
        assert_array_equal(batch.explained_variance_[i], fit_batch([X]).explained_variance_[0])


def test_extreme_scales():
    X = table(30, 3)
    with pytest.warns(RuntimeWarning, match="2 members"):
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


def test_a_bad_member_is_named_or_marked():
    Xs = members(30, 3)
    clean = fit_batch(Xs)
    Xs[9, 4, 1] = np.nan
    with pytest.raises(ValueError, match=r"member 9: .*NaN at row 4, column 1"):
        fit_batch(Xs)
    batch, others = fit_batch(Xs, on_error="nan"), np.arange(len(Xs)) != 9
    assert_array_equal(batch.ok_, others)
    assert_array_equal(batch.components_[others], clean.components_[others])
    assert np.isnan(batch.components_[9]).all()
    assert np.isnan(batch.transform(Xs)[9]).all()
    with pytest.raises(ValueError, match="member 9"):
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
        ([], {}, "no members"),
        ([np.eye(3), np.eye(4)], {}, "member 1: it has 4 columns"),
        ([np.eye(3)], {"n_components": 4}, "n_components=4"),
        ([np.eye(3), np.eye(3)[:2]], {"n_components": 3}, "member 1"),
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
def test_a_bad_cell_is_placed_in_the_whole_table(groups):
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
