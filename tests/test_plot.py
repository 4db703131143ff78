import io
import itertools
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from reference import table
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from pcakit import PCA, PPCA, RobustPCA, diagnostics, plot

pytestmark = pytest.mark.usefixtures("drawing")
NAMES = ["a<b", r"$\frac$ in US$", "_hidden"]


def texts(ax):
    ax.figure.savefig(io.BytesIO())
    return [text.get_text() for text in ax.figure.findobj(Text)]


def test_names_appear_as_typed():
    X = pd.DataFrame(table(60, 3), columns=NAMES)
    model, labels = PCA(2).fit(X), pd.Series(NAMES * 20, name=NAMES[1])
    for ax in (plot.biplot(model, X), plot.loadings(model), plot.scores(model, X, color=labels)):
        assert set(NAMES) <= set(texts(ax))
    assert NAMES[1] in texts(plot.scores(model, X, color=X[NAMES[1]]))


def test_plots_show_the_models_numbers():
    X = table(60, 6)
    model, ax = PCA(3).fit(X), plt.subplots()[1]
    assert plot.scores(model, X, components=(0, 2), ax=ax) is ax
    assert_allclose(ax.collections[0].get_offsets(), model.transform(X)[:, ::2])
    assert ax.get_ylabel() == f"PC3 ({model.explained_variance_ratio_[2]:.1%})"
    assert_allclose(
        [bar.get_height() for bar in plot.scree(model).patches], model.explained_variance_ratio_
    )
    assert_allclose(plot.loadings(model).images[0].get_array(), model.loadings_)
    limits = diagnostics.control_limits(model, X)
    assert_allclose(
        plot.control_chart(model, X, limits).lines[1].get_ydata(),
        diagnostics.spe(model, X) / limits.spe,
    )
    assert len(plot.component_images(model, (2, 3), colorbar=False).axes) == 3


def test_many_rows_and_variables_stay_legible():
    X = table(200_000, 4)
    X[123_456] = 50
    model = PCA(2).fit(X)
    assert plot.scores(model, X).collections[0].get_array().sum() == len(X)
    assert "20,000 of 200,000 rows" in texts(plot.scores(model, X, color=np.arange(len(X)) % 3))
    line = plot.control_chart(model, X, (1, 1)).lines[0].get_ydata()
    assert (len(line), line.max()) == (2000, diagnostics.hotelling_t2(model, X).max())
    X = table(100, 500)
    assert "12 leading of 500 variables" in texts(plot.biplot(PCA().fit(X), X))
    assert "30 leading of 500 variables" in texts(plot.loadings(PCA().fit(X)))


def test_refusals(monkeypatch):
    X = table(20, 6)
    model = PCA(1).fit(X)
    with pytest.raises(ValueError, match="1 components"):
        plot.scores(model, X)
    with pytest.raises(ValueError, match="6 values"):
        plot.component_images(model, (2, 2))
    with pytest.raises(TypeError, match="From a Pipeline"):
        plot.biplot(make_pipeline(PCA(2)).fit(X), X)
    with pytest.raises(NotFittedError):
        plot.loadings(PCA())
    with pytest.raises(ValueError, match="another order"):
        plot.scores(PCA(2).fit(X), pd.DataFrame(X), color=pd.Series(range(20))[::-1])
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"pcakit\[plot\]"):
        plot.scree(model)


def test_a_biplot_draws_true_angles():
    X = table(200, 4) * [30, 1, 5, 2]
    ax = plot.biplot(PCA(2).fit(X), X)
    ax.figure.savefig(io.BytesIO())
    assert_allclose(*np.diff(ax.transData.transform([[0, 0], [1, 1]]), axis=0)[0], rtol=1e-6)


def assert_apart(ax):
    ax.figure.savefig(io.BytesIO())
    boxes = [Text.get_window_extent(text) for text in ax.texts if text.get_text()]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_labels_do_not_pile_up():
    cancer = load_breast_cancer(as_frame=True).data
    X = cancer[:50].set_axis([f"{NAMES[i % 3]} {i}" for i in range(50)])
    model = PCA(2, scale=True).fit(X)
    ax = plot.scores(model, X, labels=True)
    assert set(X.index) <= set(texts(ax))
    circle = plot.correlation_circle(model, X)
    assert set(X.columns) <= set(texts(circle))
    crowded = plot.biplot(model, cancer, labels=True)
    assert any(text.endswith("outer rows named") for text in texts(crowded))
    for drawn in (ax, circle, crowded):
        assert_apart(drawn)
        assert drawn.get_aspect() == 1


def test_ellipses_hold_their_groups():
    X, groups = table(403, 3), np.repeat(["a", "b", "tiny"], [200, 200, 3])
    X[:200] = np.exp(X[:200])
    model = PCA(2).fit(X)
    ax = plot.scores(model, X, color=groups, ellipses=True)
    for patch, rows in zip(ax.patches, (X[:200], X[200:400]), strict=True):
        turned = patch.get_patch_transform().inverted().transform(model.transform(rows))
        assert (np.hypot(*turned.T) <= 1).mean() == 0.95


def test_the_circle_shows_correlations():
    X = pd.DataFrame(table(60, 3), columns=NAMES)
    model, extra = PCA(3).fit(X), (X.sum(axis=1) ** 2).rename("$extra")
    ax = plot.correlation_circle(model, X, components=(2, 0), supplementary=extra)
    expected = diagnostics.describe_variables(model, X, supplementary=extra).correlation
    shown = {text.get_text(): text.xy for text in ax.texts if text.get_text()}
    assert_allclose([shown[name] for name in expected.index], expected[["PC3", "PC1"]])
    assert ax.get_xlabel().startswith("PC3 (")


@pytest.mark.parametrize("kind", [PCA, RobustPCA, PPCA])
def test_the_outlier_map_shows_distances_and_cutoffs(kind):
    X = pd.DataFrame(table(200, 6), [f"${i}" for i in range(200)])
    X.iloc[7, 5] += 4
    model = kind(2).fit(X)
    ax = plot.outlier_map(model, X)
    squares = np.c_[diagnostics.hotelling_t2(model, X), diagnostics.spe(model, X)]
    assert_allclose(ax.collections[0].get_offsets(), np.sqrt(squares))
    limits = diagnostics.control_limits(model, X, alpha=0.025, rows="training")
    cutoffs = getattr(model, "cutoffs_", np.sqrt(limits))
    assert_allclose([ax.lines[0].get_xdata()[0], ax.lines[1].get_ydata()[0]], cutoffs)
    assert "$7" in texts(ax)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_control_chart_follows_the_index(zone):
    X = pd.DataFrame(table(40, 3), pd.date_range("2021", periods=40, tz=zone, name=NAMES[1]))
    model = PCA(2).fit(X)
    ax = plot.control_chart(model, X, (1, 1))
    assert list(pd.DatetimeIndex(ax.lines[0].get_xdata())) == list(X.index)
    assert {NAMES[1], "Feb"} <= set(texts(ax))
    assert f"{NAMES[1]}0" in texts(
        plot.control_chart(model, X.set_axis([f"{NAMES[1]}{i}" for i in range(40)]), (1, 1))
    )


@pytest.mark.parametrize(("groups", "dtype"), [(3, float), (3, "Int64"), (25, int), (25, str)])
def test_each_group_gets_an_ellipse_however_it_is_labelled(groups, dtype):
    X, color = table(500, 3), pd.Series(np.arange(500) % groups).astype(dtype)
    assert len(plot.scores(PCA(2).fit(X), X, color=color, ellipses=True).patches) == groups


def test_an_outlier_map_takes_limits_for_new_rows():
    X = table(200, 4)
    model = PCA(2).fit(X[:100])
    with pytest.raises(ValueError, match="pass outlier_map the limits"):
        plot.outlier_map(model, X[100:])
    across, up = plot.outlier_map(model, X[100:], limits=(9, 4)).lines[:2]
    assert (across.get_xdata()[0], up.get_ydata()[0]) == (3, 2)


def test_the_cutoffs_of_a_wide_robust_fit_are_refused_for_new_rows():
    X = table(80, 200)
    model = RobustPCA(2).fit(X[:40])
    assert plot.outlier_map(model, X[:40]).lines[1].get_ydata()[0] == model.cutoffs_[1]
    with pytest.raises(ValueError, match="hold only for those rows"):
        plot.outlier_map(model, X[41:])


def test_an_outlier_map_shows_a_row_of_fill_values():
    X = table(200, 6).astype("f")
    X[7] = np.finfo("f").min
    with pytest.warns(RuntimeWarning, match="outside the range"):
        assert "7" in texts(plot.outlier_map(RobustPCA(scale=True).fit(X), X))


def test_names_in_a_crowd_cover_no_point():
    X = load_breast_cancer(as_frame=True).data
    ax = plot.scores(PCA(2, scale=True).fit(X), X, labels=[f"patient {i}" for i in X.index])
    ax.figure.savefig(io.BytesIO())
    points = ax.transData.transform(ax.collections[0].get_offsets())
    assert len(ax.texts) > 15
    assert not any(Text.get_window_extent(text).count_contains(points) for text in ax.texts)


def test_a_heat_map_can_show_its_numbers():
    model = PCA(2, scale=True).fit(table(60, 4))
    ax = plot.loadings(PCA(3).fit(table(60, 5)), annotate=True)
    plot.loadings(model, annotate=True, ax=ax)
    assert_allclose([float(t.get_text()) for t in ax.texts], model.loadings_.ravel(), atol=0.005)
