"""PPCA reaches the maximum with structured missing values, and warns of an unsupported fit."""

import numpy as np
import pandas as pd
import pytest
from gaps import PATTERNS, planted
from real_data import patches
from reference import DTYPES, factors

from pcakit import PPCA


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", PATTERNS)
def test_structured_gaps_reach_the_maximum(kind, seed, dtype):
    X, _, attainable = planted(kind, 300, 24, 3, seed)
    model = PPCA(3).fit(X.astype(dtype))
    assert model.converged_
    assert model.log_likelihood_ > attainable - 0.1
    assert (np.diff(model.log_likelihood_history_) > -1e-9 * X.size).all()


def test_imputations_across_surveys_are_near_the_noise():
    X, whole, _ = planted("merged surveys", 400, 30, 4, seed=1)
    errors = (PPCA(4, scale=True).fit(X).impute(X) - whole)[np.isnan(X)]
    assert errors.std() < 1.5 * 0.3


def test_holes_in_photographs():
    whole = patches(1500, 4) / 255
    X = whole.copy()
    X[:700, :18] = X[700:1400, 30:] = np.nan
    model = PPCA(6).fit(X)
    assert model.log_likelihood_ >= PPCA(6).fit(whole).score(X) * len(X)
    assert (model.impute(X) - whole)[np.isnan(X)].std() < 0.4 * whole.std()


@pytest.mark.parametrize(("n", "k", "missing"), [(12, 8, 0.3), (20, 12, 0.2), (10, 8, 0)])
@pytest.mark.filterwarnings("ignore:.*no measurable noise", "ignore:.*max_iter")
def test_an_overfit_says_so(n, k, missing):
    with pytest.warns(UserWarning, match="overfit.*fewer components"):
        PPCA(k).fit(factors(n, 30, 2, missing=missing)[0])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n", "d", "missing"), [(10, 30, 0.3), (15, 12, 0.4), (8, 40, 0)])
@pytest.mark.filterwarnings("ignore:.*too few observed entries")
def test_auto_does_not_overfit(n, d, missing, seed):
    model = PPCA("auto").fit(factors(n, d, 2, missing=missing, seed=seed)[0])
    assert model.converged_
    assert model.noise_variance_ > 0.2 * 0.5**2


def test_columns_without_support_are_named():
    whole = pd.DataFrame(factors(200, 8, 2)[0], columns=list("abcdefgh"))
    apart, scarce = whole.copy(), whole.copy()
    apart.iloc[:100, 5:] = apart.iloc[100:, :5] = scarce.iloc[2:, 7] = np.nan
    with pytest.warns(UserWarning, match=r"\['f', 'g', 'h'\] are never seen together"):
        PPCA(2).fit(apart)
    with pytest.warns(UserWarning, match=r"\['h'\] have too few observed entries"):
        PPCA(2).fit(scarce)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_floor_is_not_convergence(missing):
    with pytest.warns(UserWarning, match="floor"):
        assert not PPCA(2).fit(factors(200, 9, 2, noise=0, missing=missing)[0]).converged_
