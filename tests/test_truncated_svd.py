import numpy as np
import pytest
from numpy.testing import assert_allclose
from real_data import patches
from scipy import sparse
from sklearn import decomposition

from pcakit import TruncatedSVD


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("shape", [(500, 4), (30, 9)])
def test_it_is_scikit_learns_with_arpack(form, shape):
    counts = patches(*shape) // 100 * 1.0
    ours, theirs = (
        TruncatedSVD(5).fit(form(counts)),
        decomposition.TruncatedSVD(5, algorithm="arpack"),
    )
    scores = theirs.fit_transform(counts)
    signs = np.sign((ours.components_ * theirs.components_).sum(axis=1))
    for name in ("singular_values_", "explained_variance_", "explained_variance_ratio_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-8)
    assert_allclose(ours.transform(form(counts)) * signs, scores, atol=1e-7)
    assert_allclose(
        ours.inverse_transform(scores * signs), theirs.inverse_transform(scores), atol=1e-7
    )


def test_variances_survive_a_large_mean():
    X = patches(200, 2) / 255 + 1e7
    model = TruncatedSVD(1).fit(X)
    assert_allclose(model.explained_variance_, ((X - 1e7) @ model.components_.T).var(axis=0), 1e-9)


def test_the_count_is_bounded_by_the_columns():
    assert len(TruncatedSVD(5).fit(patches(3, 2)).components_) == 3
    with pytest.raises(ValueError, match=r"n_components\(13\) must be <= n_features\(12\)"):
        TruncatedSVD(13).fit(patches(30, 2))
