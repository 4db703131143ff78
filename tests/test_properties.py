"""Identities, and the absence of panics and silent NaN, over generated tables.

``PCAKIT_EXAMPLES`` sets how many tables each test sees.
"""

import os
import re
import warnings

import numpy as np
import pytest
from catalogue import CALLS
from gaps import PATTERNS, planted
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import assert_exact, centred
from scipy import sparse

from pcakit import PCA, PPCA, IncrementalPCA, MixturePPCA, fit_batch

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*outside the range")
seeded = settings(
    max_examples=int(os.environ.get("PCAKIT_EXAMPLES", 100)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@st.composite
def tables(draw, extreme=True):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    sizes = st.integers(1, 9) | st.integers(1, 140)
    n, d = draw(sizes) + 1, draw(sizes)
    rank = draw(st.just(min(n, d)) | st.integers(0, min(n, d)))
    values = np.logspace(0, -draw(st.sampled_from([0, 2, 7, 15])), rank)
    X = (rng.standard_normal((n, rank)) * values) @ rng.standard_normal((rank, d))
    traits = draw(st.sets(st.sampled_from(["ties", "spikes", "fills", "rounding"]), max_size=2))
    if "ties" in traits:
        X = np.eye(d)[np.arange(n) % d]
    X = np.round(X) if draw(st.integers(0, 4)) == 4 else X
    X *= (
        10.0 ** rng.integers(-1, 2, d)
        if draw(st.booleans())
        else 10.0 ** (4 * rng.standard_normal(d)).clip(-6, 6)
    )
    X += draw(st.sampled_from([0, 1, 1e4, 1e9])) * rng.random(d)
    if "spikes" in traits:
        X[rng.integers(n), rng.integers(d)] = -9999
    if not extreme:
        return X
    dtype, reach = draw(st.sampled_from([("d", 280), ("f", 20)]))
    X *= 10.0 ** draw(st.just(0) | st.integers(-reach, reach))
    X = np.asarray(
        X.clip(-np.finfo(dtype).max / 1e3, np.finfo(dtype).max / 1e3),
        dtype,
        draw(st.sampled_from("CF")),
    )
    if "rounding" in traits:
        column = X[:, rng.integers(d)]
        column[:] = np.where(rng.random(n) < 0.5, column[0], np.nextafter(column[0], 0))
    if "fills" in traits:
        X[:, rng.integers(d)] = draw(st.sampled_from([-9999, 1.7e18, 9.96921e36]))
    return X


@seeded
@given(
    tables(),
    st.floats(0, 1),
    st.booleans(),
    st.sampled_from(["auto", "covariance_eigh", "gram", "full", "krylov"]),
)
def test_every_route_keeps_the_promise(X, share, scale, solver):
    k = max(1, int(share**3 * min(X.shape)))
    assert_exact(PCA(k, scale=scale, svd_solver=solver).fit(X), X)
    assert_exact(PCA(k, scale=scale, svd_solver=solver).fit(sparse.csr_array(X)), X)
    assert_exact(fit_batch([X], k, scale=scale)[0], X)


@seeded
@given(tables(), st.integers(1, 9))
def test_a_stream_keeps_the_promise(X, batches):
    model = IncrementalPCA()
    for part in np.array_split(X, min(batches, len(X))):
        model.partial_fit(part)
    assert_exact(model, X, slack=1e-14)


@seeded
@given(tables(extreme=False), st.floats(0, 1))
def test_identities(X, share):
    (n, _), Z = X.shape, centred(X)
    model = PCA(max(1, int(share * min(X.shape)))).fit(X)
    scores, total = model.transform(X), (Z**2).sum()
    assert_allclose(
        scores.T @ scores, np.diag(model.singular_values_**2), rtol=0, atol=1e-9 * total
    )
    error = ((Z - scores @ model.components_) ** 2).sum()
    assert_allclose(model.explained_variance_.sum() * (n - 1) + error, total, rtol=1e-9)
    gram, covariance = (PCA(svd_solver=solver).fit(X) for solver in ("gram", "covariance_eigh"))
    assert_allclose(
        gram.singular_values_, covariance.singular_values_, rtol=2e-9, atol=2e-13 * total**0.5
    )
    assert max(gram.rank_, covariance.rank_) <= n - 1


#: What a generated table can lack: variance, rank, rows, columns, or the range for its covariance.
CAUSES = (
    r"constant|equal|singular|rank|hyperplane|dependent|n_components|rows|"
    r"sample|columns|infinity"
)


def test_a_result_is_a_number_or_a_refusal_that_names_a_cause():
    answered, refusals = [], []

    @seeded
    @given(tables(), st.sampled_from(sorted(CALLS)))
    def attempt(X, name):
        try:
            result = CALLS[name](X)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert not np.isnan(result).any()
            answered.append(name)

    attempt()
    assert [text for text in refusals if not re.search(CAUSES, text)] == []
    assert len(answered) > 1.5 * len(refusals)


@seeded
@given(tables(), st.floats(0, 0.9), st.integers(0, 3), st.booleans())
def test_any_pattern_of_gaps(X, missing, k, mixed):
    gaps = np.random.default_rng(0).random(X.shape) < missing
    held = np.where(gaps, X.dtype.type("nan"), X)
    model = MixturePPCA(n_latent=k, n_init=2, max_iter=30) if mixed else PPCA(k, max_iter=30)
    try:
        with warnings.catch_warnings(record=True, action="always") as said:
            model.fit(held)
    except ValueError as error:
        reason = str(error)
    else:
        reason = None
    if reason is not None:
        assert any(text in reason for text in ("no observed value", "rows are equal", "must be"))
        return
    filled, spread = model.impute(held, return_std=True)
    assert np.isfinite([filled, spread]).all()
    assert (filled == X)[~gaps].all()
    # A floor under the noise variance can undo a step's gain.
    rises = (np.diff(model.log_likelihood_history_) >= -1e-7 * X.size).all()
    assert rises or any("floor" in str(warning.message) for warning in said)


@settings(seeded, max_examples=seeded.max_examples // 10)
@given(st.sampled_from(PATTERNS), st.integers(0, 2**32), st.integers(1, 4), st.booleans())
def test_structured_gaps_reach_the_maximum_in_any_units(kind, seed, k, scale):
    X, _, attainable = planted(kind, 240, 24, k, seed)
    model = PPCA(k).fit(X * 1e-7 + 3 if scale else X)
    found = model.log_likelihood_ + scale * np.log(1e-7) * np.isfinite(X).sum()
    assert model.converged_
    assert found > attainable - 0.5
