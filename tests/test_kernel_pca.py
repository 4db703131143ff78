import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import DTYPES, align, assert_signs, centred, from_r, table
from scipy import sparse
from sklearn import decomposition
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel

from pcakit import PCA, KernelPCA


def laplacian(x, y, width):
    return np.exp(-np.abs(x - y).sum() / width)


@pytest.mark.parametrize(
    ("n", "options"),
    [
        *(
            (n, {"kernel": kernel})
            for n in (50, 700)
            for kernel in ("linear", "poly", "rbf", "cosine")
        ),
        (50, {"kernel": "poly", "degree": 2.5, "coef0": 9}),
        (50, {"kernel": laplacian, "kernel_params": {"width": 4}}),
    ],
)
def test_matches_scikit_learn(n, options):
    X, new = table(n, 7), table(9, 7, seed=1)
    ours, theirs = (
        KernelPCA(4, **options),
        decomposition.KernelPCA(4, eigen_solver="dense", **options),
    )
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-7)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-9)
    assert_allclose(ours.transform(new), theirs.transform(new), atol=1e-7)
    assert_signs(ours.eigenvectors_.T)


def test_matches_kernlab():
    X, r = from_r("usarrests")
    Z, model = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1), KernelPCA(5, kernel="rbf", gamma=0.2)
    assert_allclose(
        align(model.fit_transform(Z)[:10] * 50**0.5, r["kpca_rotated"]), r["kpca_rotated"]
    )
    assert_allclose(model.eigenvalues_ / 50, r["kpca_eigenvalues"])
    X, r = from_r("oilflow")
    assert_allclose(model.fit(X[:200]).eigenvalues_ / 200, r["kpca_eigenvalues"])


@pytest.mark.parametrize("landmarks", [None, 20])
@pytest.mark.parametrize(("mean", "factor"), [(0, 1), (1e8, 1), (0, 1e-100), (0, 1e60)])
def test_the_linear_kernel_is_pca(landmarks, mean, factor):
    X = (table(80, 5) + mean) * factor
    scores = PCA().fit_transform(X) / factor
    assert_allclose(
        align(KernelPCA(n_landmarks=landmarks).fit_transform(X) / factor, scores), scores, atol=1e-9
    )


@pytest.mark.parametrize("landmarks", [None, 40])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_mean_does_not_matter(landmarks, kernel):
    X = table(100, 4)
    options = {
        "kernel": kernel,
        "fit_inverse_transform": True,
        "alpha": 1e-3,
        "n_landmarks": landmarks,
    }
    plain, moved = (KernelPCA(4, **options).fit(data) for data in (X, X + 1e8))
    assert_allclose(moved.eigenvalues_, plain.eigenvalues_, rtol=1e-6)
    restored = moved.inverse_transform(moved.transform(X + 1e8)) - 1e8
    assert_allclose(restored, plain.inverse_transform(plain.transform(X)), atol=1e-5)
    assert np.abs(restored - X).mean() < 0.4 * np.abs(X - X.mean(axis=0)).mean()


def test_the_pre_image_is_that_of_scikit_learn_on_centred_rows():
    X = table(60, 4) - table(60, 4).mean(axis=0)
    ours, theirs = (
        c(3, kernel="rbf", fit_inverse_transform=True).fit(X)
        for c in (KernelPCA, decomposition.KernelPCA)
    )
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-9)
    assert_allclose(ours.inverse_transform(X[:, :3]), theirs.inverse_transform(X[:, :3]), atol=1e-9)
    with pytest.raises(NotFittedError):
        KernelPCA().fit(X).inverse_transform(X)


@pytest.mark.parametrize("landmarks", [None, 30])
def test_precomputed_and_sparse_agree_with_the_core(landmarks):
    X, new = table(90, 4), table(7, 4, seed=1)
    expected = KernelPCA(3, kernel="rbf", n_landmarks=landmarks).fit(X).transform(new)
    given = KernelPCA(3, kernel="precomputed", n_landmarks=landmarks).fit(rbf_kernel(X))
    assert_allclose(given.transform(rbf_kernel(new, X)), expected, atol=1e-7)
    held = KernelPCA(3, kernel="rbf", n_landmarks=landmarks).fit(sparse.csr_array(X))
    assert_allclose(held.transform(new), expected, atol=1e-7)


def test_landmarks_approach_the_exact_fit():
    X = table(2000, 4)
    exact, model = KernelPCA(4, kernel="rbf").fit(X), KernelPCA(4, kernel="rbf", n_landmarks=200)
    scores = model.fit_transform(X)
    assert_allclose(model.eigenvalues_, exact.eigenvalues_, rtol=1e-3)
    assert_allclose(model.transform(X), scores, atol=1e-8)
    assert_allclose(align(scores, exact.transform(X)), exact.transform(X), atol=0.1)
    assert_signs(model.eigenvectors_.T)
    assert_array_equal(model.X_fit_, X[model.landmark_indices_])
    assert (model.set_params(random_state=1).fit_transform(X) != scores).any()


@pytest.mark.parametrize(("n", "k"), [(60, None), (800, 3)])
def test_an_indefinite_kernel_keeps_its_positive_part(n, k):
    X = 3 * table(n, 5)
    with pytest.warns(UserWarning, match="indefinite"):
        model = KernelPCA(k, kernel="sigmoid").fit(X)
    centring = np.eye(n) - 1 / n
    values = np.linalg.eigvalsh(centring @ sigmoid_kernel(X) @ centring)[::-1]
    assert_allclose(model.eigenvalues_, values[values > 1e-10][:k], atol=1e-9)


def test_null_components_give_zero():
    X = table(40, 2)
    model = KernelPCA(5).fit(X)
    assert not model.transform(X + 1)[:, 2:].any()
    assert KernelPCA(5, remove_zero_eig=True).fit_transform(X).shape == (40, 2)
    with pytest.warns(UserWarning, match="cannot tell the rows apart"):
        assert not KernelPCA(2, kernel="rbf").fit_transform(np.full((9, 2), 0.1)).any()


@pytest.mark.parametrize("kernel", ["rbf", laplacian])
def test_an_exact_fit_too_large_is_refused_at_once(kernel):
    with pytest.raises(MemoryError, match=r"GiB.*n_landmarks"):
        KernelPCA(2, kernel=kernel).fit(np.zeros((2_000_000, 1)))


def test_refusals():
    with pytest.raises(ValueError, match="not finite"):
        KernelPCA(kernel="poly", degree=0.5, coef0=-9).fit(table(9, 2))
    with pytest.raises(ValueError, match="square"):
        KernelPCA(kernel="precomputed").fit(table(9, 2))
    with pytest.raises(ValueError, match="not symmetric"):
        KernelPCA(kernel="precomputed").fit(table(4, 4))


@pytest.mark.parametrize("factor", [1e-170, 1e160])
@pytest.mark.parametrize("landmarks", [None, 10])
def test_linear_scores_at_any_scale(factor, landmarks):
    X, model = table(40, 4), KernelPCA(2, n_landmarks=landmarks)
    expected = model.fit_transform(X)
    with pytest.warns(RuntimeWarning, match="eigenvalue is outside the range"):
        assert_allclose(model.fit_transform(X * factor) / factor, expected, atol=1e-10)
    assert_allclose(model.transform(X * factor) / factor, expected, atol=1e-10)


def test_unusable_kernel_values():
    K = rbf_kernel(table(40, 4))
    K[3, 30] = np.nan
    with pytest.raises(ValueError, match="row 3, column 30"):
        KernelPCA(2, kernel="precomputed", n_landmarks=5).fit(K)
    with pytest.raises(ValueError, match="kernel is not finite"):
        KernelPCA(2, kernel=lambda x, y: np.nan).fit(table(9, 2))


def rbf_eigenvalues(X, gamma, count):
    """From differences in long double, and `expm1`, which keeps the digits of a tiny gamma."""
    X = X.astype(np.longdouble)
    K = np.expm1(-gamma * ((X[:, None] - X) ** 2).sum(axis=2))
    K -= K.mean(axis=0)
    return np.linalg.eigvalsh((K - K.mean(axis=1, keepdims=True)).astype(float))[::-1][:count]


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("landmarks", [None, 150])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("trait", ["huge cell", "distant groups", "tiny gamma"])
def test_small_rbf_eigenvalues_survive(trait, dtype, landmarks, hold):
    X, gamma = table(150, 5), 1e-9 if trait == "tiny gamma" else 0.2
    X[3, 1] += 1e12 * (trait == "huge cell")
    X[::2] += (1e8 if dtype == np.float64 else 1e4) * (trait == "distant groups")
    X = X.astype(dtype)
    model = KernelPCA(5, kernel="rbf", gamma=gamma, n_landmarks=landmarks)
    scores, expected = model.fit_transform(hold(X)), rbf_eigenvalues(X, gamma, 5)
    assert_allclose(model.eigenvalues_, expected, rtol=1e-4)
    assert_allclose(model.transform(hold(X)), scores, atol=1e-4 * np.abs(scores).max())


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("landmarks", [None, 20])
@pytest.mark.parametrize(("dtype", "span"), [(np.float32, 1e4), (np.float64, 1e10)])
def test_a_linear_kernel_keeps_columns_in_small_units(dtype, span, landmarks, hold):
    X = (table(200, 6) * np.geomspace(1, span, 6)).astype(dtype)
    expected = np.linalg.svd(centred(X), compute_uv=False)
    found = KernelPCA(6, n_landmarks=landmarks).fit(hold(X)).eigenvalues_
    assert_allclose(np.sqrt(found), expected, rtol=1e-4, atol=1e-13 * expected[0])


def test_eigenvalues_lost_in_rounding_are_reported():
    X = table(100, 4)
    X[0, 0] = 1e9
    with pytest.warns(UserWarning, match="lost in the kernel's rounding"):
        KernelPCA(4, kernel="poly").fit(X)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid", "cosine"])
@pytest.mark.parametrize("stored", ["f8", "f4", "i8", "F"])
@pytest.mark.filterwarnings("ignore:.*negative")
def test_a_few_rows_get_the_scores_that_they_get_among_many(kernel, stored):
    X = np.round(3 * np.random.default_rng(0).standard_normal((700, 19)))
    training = np.asfortranarray(X) if stored == "F" else X.astype(stored)
    model = KernelPCA(3, kernel=kernel, gamma=0.003, coef0=0.1).fit(training)
    rows = X[:40] + 0.5 * (np.arange(40) % 2)[:, None]
    many = model.transform(rows)
    for count in (1, 3, 8):
        assert_allclose(model.transform(rows[:count]), many[:count], atol=1e-12)
    model.set_params(kernel="poly")
    assert_allclose(model.transform(rows[:3]), model.transform(rows)[:3], atol=1e-12)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (np.inf, "inf"), (1e300, "overflows")]
)
@pytest.mark.filterwarnings("ignore:.*negative")
def test_one_bad_row_is_refused(kernel, value, cause):
    X = table(60, 9)
    model, row = KernelPCA(2, kernel=kernel, gamma=0.01).fit(X), X[:1].copy()
    row[0, 4] = value
    with pytest.raises(ValueError, match=cause):
        model.transform(row)
