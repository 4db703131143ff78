import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import assert_signs, csv
from scipy import signal
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning

from pcakit import FastICA


def mixture(n=5000, d=4):
    """Sub- and super-Gaussian sources, and the matrix that mixes them."""
    rng = np.random.default_rng(0)
    sources = np.c_[rng.laplace(size=(n, 2)), rng.uniform(-2, 2, (n, 2))]
    return sources, rng.standard_normal((d, 4))


def amari(P):
    P, d = np.abs(P), len(P)
    return ((P.sum(0) / P.max(0)).sum() + (P.sum(1) / P.max(1)).sum() - 2 * d) / (2 * d * (d - 1))


def cube(x, power):
    return x**power, (power * x ** (power - 1)).mean(axis=-1)


@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
@pytest.mark.parametrize("fun", ["logcosh", "exp", "cube", cube])
@pytest.mark.parametrize("whiten", ["unit-variance", "arbitrary-variance"])
def test_unmixes_as_scikit_learn_does_from_the_same_start(algorithm, fun, whiten):
    S, A = mixture()
    X, start = S @ A.T + 5, np.random.default_rng(1).standard_normal((4, 4))
    options = {"algorithm": algorithm, "fun": fun, "whiten": whiten, "w_init": start, "tol": 1e-9}
    options["fun_args"] = {"power": 3} if callable(fun) else {"alpha": 1.5}
    ours, theirs = FastICA(**options).fit(X), decomposition.FastICA(**options).fit(X)
    assert amari(ours.components_ @ A) < 0.04
    assert ours.n_iter_ == theirs.n_iter_
    assert_allclose(ours.whitening_, theirs.whitening_)
    assert_allclose(
        np.sort(np.abs(ours.components_ @ theirs.mixing_)), [[0, 0, 0, 1]] * 4, atol=1e-5
    )
    assert_allclose(ours.inverse_transform(ours.transform(X)), X)


def test_one_order_and_sign_whatever_the_seed():
    S, A = mixture()
    models = [FastICA(random_state=seed, tol=1e-7).fit(S @ A.T) for seed in range(6)]
    for model in models:
        assert_allclose(model.mixing_, models[0].mixing_, atol=5e-3)
        assert_signs(model.mixing_.T)
        assert (np.diff(np.linalg.norm(model.mixing_, axis=0)) < 0).all()
    assert_allclose(
        np.cov(models[0].transform(S @ A.T), rowvar=False, ddof=0), np.eye(4), atol=1e-10
    )


@pytest.mark.parametrize(("mean", "factor"), [(1e8, 1), (0, 1e-170), (0, 1e160)])
def test_offset_and_scale_do_not_matter(mean, factor):
    S, A = mixture()
    assert_allclose(
        FastICA().fit_transform((S @ A.T + mean) * factor),
        FastICA().fit_transform(S @ A.T),
        atol=1e-4,
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("kind", ["average reference", "flat channel"])
def test_rank_deficient_channels(dtype, kind):
    S, A = mixture(d=5)
    X = S @ A.T
    X = X - X.mean(axis=1, keepdims=True) if kind == "average reference" else X * [0, 1, 1, 1, 1]
    with pytest.warns(UserWarning, match="rank 4"):
        found = FastICA().fit_transform(X.astype(dtype))
    assert np.abs(np.corrcoef(S.T, found.T)[:4, 4:]).max(axis=1).min() > 0.99


def test_white_data_is_only_rotated():
    S, A = mixture()
    turn = np.linalg.qr(A)[0]
    model = FastICA(whiten=False).fit(S / S.std(axis=0) @ turn.T)
    assert amari(model.components_ @ turn) < 0.04
    assert not hasattr(model, "mean_")


@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
def test_warns_when_unconverged(algorithm):
    S, A = mixture()
    with pytest.warns(ConvergenceWarning):
        assert FastICA(algorithm=algorithm, max_iter=1).fit(S @ A.T).n_iter_ == 1


def test_an_exception_in_a_callable_comes_through():
    with pytest.raises(ZeroDivisionError):
        FastICA(fun=lambda x: 1 / 0).fit(mixture()[0])


def test_separates_the_foetal_from_the_maternal_heartbeat():
    def steady_rates(channels):
        """Beats a minute, at 250 samples a second, of the channels with a regular pulse."""
        for channel in np.abs(channels - np.median(channels, axis=0)).T:
            gaps = np.diff(signal.find_peaks(channel, height=0.5 * channel.max(), distance=50)[0])
            if len(gaps) > 8 and gaps.std() < 0.1 * gaps.mean():
                yield 15_000 / gaps.mean()

    X = csv("foetal_ecg")[:, -8:]
    rates = list(steady_rates(FastICA().fit_transform(X)))
    assert all(rate < 100 for rate in steady_rates(X))
    assert any(70 < rate < 90 for rate in rates)
    assert any(125 < rate < 145 for rate in rates)


@pytest.mark.parametrize(("dtype", "span"), [("f", 1e8), ("d", 1e18)])
@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
def test_the_units_of_channels_do_not_matter(dtype, span, algorithm):
    sources, mixing = mixture()
    X = (sources @ mixing.T * np.geomspace(1, span, 4) / span**0.5).astype(dtype)
    model = FastICA(algorithm=algorithm).fit(X)
    found = model.transform(X)
    assert np.abs(np.corrcoef(found.T, sources.T)[:4, 4:]).max(axis=0).min() > 0.99
    assert (np.abs(model.inverse_transform(found) - X) < 1e-4 * X.std(axis=0)).all()


@pytest.mark.parametrize("held_as", ["f", "d"])
@pytest.mark.parametrize("offset", [0, 300])
def test_float32_rounding_is_no_source(held_as, offset):
    sources, mixing = mixture(d=9)
    X = (sources @ mixing.T + offset).astype("f").astype(held_as)
    with pytest.warns(UserWarning, match="rank 4"):
        assert FastICA().fit(X).components_.shape == (4, 9)


def test_a_share_of_the_variance_chooses_the_count():
    X = np.random.default_rng(0).laplace(size=(3000, 5)) * [9, 8, 7, 0.1, 0.1]
    assert_allclose(FastICA(0.95).fit(X).components_, FastICA(3).fit(X).components_, atol=1e-9)
