import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import align, factors, from_r
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from pcakit import PPCA


def test_the_closed_form_matches_r():
    X, r = from_r("oilflow")
    model = PPCA(2).fit(X)
    assert_allclose(model.noise_variance_, r["ppca2_noise_variance"])
    assert_allclose(align(model.loadings_, r["ppca2_W"]), r["ppca2_W"])
    assert_allclose([model.log_likelihood_, model.score(X) * len(X)], r["ppca2_loglik"])


@pytest.mark.parametrize("k", [1, 2])
def test_missing_cells_reach_the_direct_optimum_of_r(k):
    X, r = from_r("airquality")
    Z = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0, ddof=1)
    assert_allclose(PPCA(k).fit(Z).log_likelihood_, r[f"ppca{k}_loglik"], rtol=0, atol=5e-4)
    model = PPCA(k, tol=1e-14).fit(Z)
    assert_allclose(model.mean_, r[f"ppca{k}_mean"], atol=1e-5)
    assert_allclose(model.get_covariance(), r[f"ppca{k}_cov"], atol=1e-5)
    assert_allclose(
        PPCA(k, tol=1e-14, scale=True).fit(X).noise_variance_,
        r[f"ppca{k}_noise_variance"],
        atol=1e-5,
    )
    if k == 2:
        filled, spread = model.impute(Z, return_std=True)
        assert_allclose(
            [filled[4, :2], spread[4, :2]], [r["ppca2_row5_imputed"], r["ppca2_row5_sd"]], atol=1e-5
        )


@pytest.mark.parametrize("shape", [(500, 40), (50, 500)])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("k", [0, 3, 7])
def test_em_reaches_the_closed_form(shape, scale, k):
    X = factors(*shape, 3)[0]
    closed, em = (PPCA(k, solver=solver, scale=scale).fit(X) for solver in ("closed_form", "em"))
    assert em.converged_
    assert (np.diff(em.log_likelihood_history_) >= 0).all()
    assert_allclose(em.log_likelihood_ / len(X), closed.log_likelihood_ / len(X), rtol=0, atol=2e-5)
    assert_allclose(em.score(X) * len(X), em.log_likelihood_)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("k", [0, 3, 18])
@pytest.mark.filterwarnings("ignore:18 components overfit")
def test_every_row_matches_the_gaussian_formulas(scale, k):
    X = factors(101, 30, 3, missing=0.3)[0] * np.linspace(1, 3, 30)
    model = PPCA(k, scale=scale, tol=1e-2).fit(X)
    C, W = model.get_covariance(), model.loadings_ * model.scale_[:, None]
    found = zip(X, model.score_samples(X), model.transform(X), *model.impute(X, True), strict=True)
    for row, density, latent, filled, spread in found:
        seen, block = ~np.isnan(row), C[np.ix_(~np.isnan(row), ~np.isnan(row))]
        weights = np.linalg.solve(block, (row - model.mean_)[seen])
        assert_allclose(
            density, stats.multivariate_normal(model.mean_[seen], block).logpdf(row[seen])
        )
        assert_allclose(latent, weights @ W[seen], atol=1e-8)
        assert_allclose(filled, model.mean_ + weights @ C[seen], atol=1e-8)
        assert_array_equal(filled[seen], row[seen])
        assert_allclose(
            spread**2, np.diag(C - C[:, seen] @ np.linalg.solve(block, C[seen])), atol=1e-8
        )
    assert_allclose(model.score(X) * len(X), model.log_likelihood_)
    assert (np.diff(model.log_likelihood_history_) >= 0).all()


def test_complete_rows_score_alike_beside_incomplete_ones():
    X, whole = factors(60, 8, 2, missing=0.2)
    model, both = PPCA(2).fit(X), np.vstack([whole, X])
    assert_allclose(model.transform(whole), model.transform(both)[:60])
    assert_allclose(model.score_samples(whole), model.score_samples(both)[:60])


def test_intervals_cover_hidden_cells():
    X, whole = factors(3000, 20, 4, missing=0.3)
    filled, spread = PPCA(4).fit(X).impute(X, return_std=True)
    assert 0.93 < (np.abs(filled - whole) < 1.96 * spread)[np.isnan(X)].mean() < 0.97


@pytest.mark.parametrize("shape", [(500, 20), (60, 300)])
@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("k", [1, 5])
def test_auto_finds_the_planted_dimension(shape, missing, k):
    assert PPCA("auto").fit(factors(*shape, k, noise=1, missing=missing)[0]).n_components_ == k


def test_noise_variance_on_wide_data():
    assert 0.85 < PPCA(3).fit(factors(50, 500, 3, noise=1)[0]).noise_variance_ < 1


@pytest.mark.parametrize("missing", [0, 0.2])
def test_offset_and_scale_do_not_matter(missing):
    X = factors(300, 10, 2, missing=missing)[0]
    plain = PPCA(2).fit(X)
    for mean in (100, 1e8):
        assert_allclose(PPCA(2).fit(X + mean).score(X + mean), plain.score(X), rtol=1e-6)
    for factor in (1e-170, 1e160):
        with pytest.warns(RuntimeWarning, match="outside the range"):
            model = PPCA(2).fit(X * factor)
        assert_allclose(model.transform(X * factor), plain.transform(X), atol=1e-4)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_noiseless_data(missing):
    X, whole = factors(200, 10, 2, noise=0, missing=missing)
    with pytest.warns(UserWarning, match="no measurable noise"):
        model = PPCA(2).fit(X)
    assert_allclose(model.impute(X), whole, atol=1e-4)


def test_frames_masks_and_empty_rows():
    X = factors(80, 4, 1, missing=0.1)[0]
    X[3] = np.nan
    model = PPCA(1).fit(X)
    filled, spread = model.impute(X, return_std=True)
    assert_allclose([filled[3], spread[3] ** 2], [model.mean_, np.diag(model.get_covariance())])
    assert model.transform(X)[3] == model.score_samples(X)[3] == 0
    masked = np.ma.array(np.nan_to_num(X, nan=1e9), mask=np.isnan(X))
    assert_array_equal(PPCA(1).fit(masked).impute(masked), filled)
    frame = pd.DataFrame(X, index=range(100, 180), columns=list("abcd"))
    pd.testing.assert_frame_equal(
        PPCA(1).fit(frame.astype("Float64")).impute(frame), frame.fillna(0) * 0 + filled
    )
    polars = pl.from_pandas(frame)
    assert PPCA(1).fit(polars).impute(polars).equals(pl.DataFrame(filled, schema=list("abcd")))
    with pytest.raises(ValueError, match=r"no observed value \('c'\)"):
        PPCA(1).fit(frame.assign(c=np.nan))


def test_limits_and_refusals(capsys):
    X = factors(80, 6, 2, missing=0.3)[0]
    with pytest.warns(ConvergenceWarning):
        model = PPCA(2, max_iter=2, verbose=True).fit(X)
    assert (model.n_iter_, model.converged_) == (2, False)
    assert "PPCA: EM" in capsys.readouterr().err
    with pytest.raises(ValueError, match="NaN"):
        PPCA(2, solver="closed_form").fit(X)
    with pytest.raises(ValueError, match="at most"):
        PPCA(6).fit(X)
    with pytest.raises(ValueError, match="rows are equal"):
        PPCA(1).fit(np.ones((5, 3)))


def test_samples_and_bic():
    X = factors(400, 5, 2)[0]
    model = PPCA(2).fit(X)
    assert_allclose(
        np.cov(model.sample(200_000, 0), rowvar=False), model.get_covariance(), atol=0.05
    )
    assert_allclose(model.bic(X), -2 * model.log_likelihood_ + (5 + 10 - 1 + 1) * np.log(400))
    assert PPCA().fit(X).n_components_ == 4
