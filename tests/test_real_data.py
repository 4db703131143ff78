"""Steep spectra keep the promise on the cheapest pass that can, and on a dearer one if not."""

from pathlib import Path

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from processes import script
from real_data import KINDS, fit_and_passes, messy
from reference import PROMISE, assert_exact, centred, table

from pcakit import PCA

CPUINFO = Path("/proc/cpuinfo")
FLAGS = set(CPUINFO.read_text().split()) if CPUINFO.exists() else set()
SINGLE, DOUBLE = "float32 products", "float64 products"
DEFLATED_SINGLE, DEFLATED_DOUBLE = f"{SINGLE}, deflated", f"{DOUBLE}, deflated"
ROUNDED = "16-bit products, deflated"
FORMED_SEARCH = "Krylov products with the cross products"


def assert_long_double(model, X):
    """The promise; and for some of the values, also against lengths taken in long double."""
    assert_exact(model, X)
    Z = X.astype(np.longdouble)
    Z -= Z.mean(axis=0)
    places = np.linspace(0, min(model.n_components_, len(X) - 1) - 1, 5).astype(int)
    axes = np.linalg.svd(np.linalg.qr(Z.astype(float), "r"), full_matrices=False)[2][places]
    exact = np.sqrt(((Z @ axes.T) ** 2).sum(axis=0)).astype(float)
    own, shared = PROMISE[model.components_.dtype.char][:2]
    assert_allclose(model.singular_values_[places], exact, rtol=own, atol=shared * exact[0])


@pytest.mark.parametrize(
    ("kind", "dtype", "k", "expected"),
    [
        *((kind, "f", 20, [DEFLATED_SINGLE, FORMED_SEARCH]) for kind in KINDS[:4]),
        ("sorted rows", "f", 20, [DEFLATED_SINGLE, FORMED_SEARCH]),
        ("photo", "f", 120, [DEFLATED_SINGLE]),
        ("mixed units", "f", None, [DEFLATED_SINGLE]),
        ("repeated rows", "f", None, [DEFLATED_SINGLE]),
        ("photo", "d", None, [DEFLATED_DOUBLE]),
        ("mixed units", "d", None, [DEFLATED_DOUBLE]),
        ("sorted rows", "d", None, [DEFLATED_DOUBLE]),
        # Each of these has more range than the first pass can hold.
        ("blurred", "f", None, [DEFLATED_SINGLE, DOUBLE]),
        ("blurred", "d", None, [DEFLATED_DOUBLE, "QR"]),
        # The sample has not seen the spikes.
        ("spikes", "f", 20, [DEFLATED_SINGLE, SINGLE, FORMED_SEARCH]),
        ("spikes", "d", None, [DEFLATED_DOUBLE, DOUBLE]),
    ],
)
def test_a_long_table(kind, dtype, k, expected):
    X = messy(kind, *((6000, 12) if dtype == "d" or k == 20 else (30_000, 8))).astype(dtype)
    model, passes = fit_and_passes(X, k)
    assert [DEFLATED_SINGLE if name == ROUNDED else name for name in passes] == expected
    assert_long_double(model, X)


def test_float32_products_are_not_tried_where_they_save_less_than_an_eigendecomposition():
    X = messy("blurred", 6000, 12).astype("f")
    model, passes = fit_and_passes(X, None)
    assert passes == [DOUBLE]
    assert_long_double(model, X)


@pytest.mark.skipif(
    not ("avx512_vnni" in FLAGS or FLAGS & {"avx2", "avx512f"} == {"avx2"}),
    reason="16-bit products are no quicker here",
)
@pytest.mark.parametrize(
    ("kind", "k", "expected"),
    [
        ("photo", 100, [ROUNDED]),
        ("blurred", 10, [ROUNDED]),
        ("sorted rows", 100, [ROUNDED]),
        ("repeated rows", 10, [ROUNDED]),
        # Some blocks overflow, and go as floats.
        ("bursts", 100, [ROUNDED]),
        ("mixed units", 100, [DEFLATED_SINGLE]),
        ("photo", None, [DEFLATED_SINGLE]),
    ],
)
def test_a_very_long_float32_table_is_rounded_to_a_grid(kind, k, expected):
    # AVX2 deflates half as many axes, so its grid is coarser and needs more rows.
    X = messy(kind, 90_001 if "avx512f" in FLAGS else 120_001, 7).astype("f")
    if kind == "bursts":
        X[5000:5300] *= 9
    model, passes = fit_and_passes(X, k)
    assert [name for name in passes if name not in (FORMED_SEARCH, "remainder")] == expected
    assert_long_double(model, X)
    assert_array_equal(PCA(k).fit(np.asfortranarray(X)).components_, model.components_)
    X[70_000, 3] = np.nan
    with pytest.raises(ValueError, match="row 70000, column 3"):
        PCA(k).fit(X)


@pytest.mark.parametrize("kind", [*KINDS[:4], "sorted rows"])
@pytest.mark.parametrize(("k", "products"), [(20, SINGLE), (None, DOUBLE)])
def test_a_wide_float32_table_is_multiplied_once(kind, k, products):
    X = messy(kind, 150, 30).astype("f")
    model, passes = fit_and_passes(X, k)
    assert [name for name in passes if name != "remainder"] == ["means", products, "axes"]
    assert_long_double(model, X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("scale", [False, True])
def test_a_narrow_table_and_its_noise_variance(kind, dtype, scale):
    X = messy(kind, 10_000, 4).astype(dtype)
    model, passes = fit_and_passes(X, 20, scale=scale)
    assert passes[0] == (SINGLE if dtype == "f" else DOUBLE)
    assert_exact(model, X)
    others = np.linalg.svd(centred(X, scale), compute_uv=False)[20:] ** 2 / (len(X) - 1)
    assert_allclose(model.noise_variance_, others.mean(), rtol=1e-3 if dtype == "f" else 1e-6)


def test_one_column_in_other_units_costs_no_pass():
    X = table(20_000, 64, np.float32)
    X[:, 0] *= 1e4
    model, passes = fit_and_passes(X, 10)
    assert passes == [SINGLE]
    assert_long_double(model, X)


def test_small_variances_without_qr_against_mpmath():
    X = table(20_000, 8) * np.logspace(0, -6, 8)
    model, passes = fit_and_passes(X, None)
    assert passes == [DOUBLE]
    with mpmath.workdps(40):
        columns = [list(map(mpmath.mpf, column)) for column in X.T]
        sums = mpmath.matrix([mpmath.fsum(column) for column in columns])
        products = mpmath.matrix([[mpmath.fdot(a, b) for a in columns] for b in columns])
        values = mpmath.eigsy(products - sums * sums.T / len(X), eigvals_only=True)
    exact = np.sqrt(np.sort(np.array(values.tolist(), float).ravel())[::-1])
    assert_allclose(model.singular_values_, exact, rtol=1e-9, atol=1e-13 * exact[0])


def test_a_search_gives_way_on_a_flat_spectrum():
    X = np.random.default_rng(0).standard_normal((3000, 1200))
    model, passes = fit_and_passes(X, 2)
    assert passes[:3] == ["means", "Krylov products", DOUBLE]
    assert model.solver_ == "covariance_eigh"
    assert_exact(model, X)


@pytest.mark.skipif("avx2" not in FLAGS, reason="it needs AVX2")
def test_the_narrower_instructions_are_exact_too():
    printed = script(
        """
        from real_data import fit_and_passes, messy, patches
        from reference import assert_exact
        photo = patches(3001, 9)
        for X in (messy("blurred", 50_001, 7).astype("f"), photo, photo // 30):
            model, passes = fit_and_passes(X, 10)
            assert_exact(model, X)
            print(passes[0].split()[0])
        """,
        PCAKIT_NO_AVX512="1",
    )
    assert printed == ["16-bit", "integer", "integer"]
