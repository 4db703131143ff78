"""How rows are coloured, sized and marked, and what a second call on the same Axes does."""

import datetime

import anndata
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from matplotlib.colors import to_hex
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from reference import table
from scipy import sparse
from sklearn.datasets import load_wine

from pcakit import PCA, PPCA, diagnostics, plot

pytestmark = pytest.mark.usefixtures("drawing")
X = table(30, 4)
MODEL = PCA(2).fit(X)
ORDER = ["none", "low", "high"]
DOSES = [None] * 6 + ORDER * 8
AGES = [None] * 6 + list(range(30, 54))
DAYS = [None] * 6 + [datetime.datetime(2020, 1, day) for day in range(1, 25)]


def bare():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def colours(ax):
    return [to_hex(dots.get_facecolor()[0]) for dots in ax.collections]


@pytest.mark.parametrize(
    "color",
    [
        AGES,
        [np.nan] * 6 + DOSES[6:],
        np.r_[[np.inf] * 3, [np.nan] * 3, AGES[6:]],
        np.ma.masked_less(np.arange(30), 6),
        np.ma.masked_array(ORDER * 10, np.arange(30) < 6),
        np.array(DAYS, "M8[D]"),
        pd.Series(AGES, dtype="Int64"),
        pd.Series(DOSES, dtype="string"),
        pd.Series([None] * 6 + [True, False] * 12, dtype="boolean"),
        pd.Series(DAYS).dt.tz_localize("Asia/Tokyo"),
        pd.Series(DAYS).dt.to_period("D"),
        pd.Series(DAYS) - DAYS[6],
        pl.Series(AGES),
        pl.Series(DAYS).cast(pl.Date),
        pa.array(DOSES).dictionary_encode(),
        xr.DataArray(np.array(AGES, float)),
    ],
)
def test_rows_whose_colour_is_missing_are_grey(color):
    ax = plot.scores(MODEL, X, color=color, ax=bare())
    *known, grey = ax.collections
    assert_allclose(grey.get_offsets(), MODEL.transform(X)[:6])
    assert np.ptp(grey.get_facecolor()[0, :3]) == 0
    assert sum(np.ma.count(dots.get_offsets()[:, 0]) for dots in known) == 24
    assert legend(ax)[-1] == "missing"


@pytest.mark.parametrize(
    "color",
    [
        pd.Categorical(DOSES, ["unused", *ORDER], ordered=True),
        pl.Series(DOSES, dtype=pl.Enum(ORDER)),
        pa.chunked_array([pa.array(pd.Categorical(DOSES, ORDER, ordered=True))]),
    ],
)
def test_categories_keep_their_order_and_missing_ones_get_no_ellipse(color):
    ax = plot.scores(MODEL, X, color=color, ellipses=True, ax=bare())
    assert (legend(ax), len(ax.patches)) == ([*ORDER, "missing"], 3)
    assert_allclose(ax.collections[1].get_offsets(), MODEL.transform(X)[7::3])


def test_a_column_is_named_in_every_container():
    frame = pd.DataFrame(X).add_prefix("x")
    model, whole = PCA(2).fit(frame), frame.assign(dose=ORDER * 10, other=1.0)
    cells = anndata.AnnData(
        sparse.csr_array(X), whole[["dose"]].rename(str), pd.DataFrame(index=frame.columns)
    )
    field = xr.DataArray(X, {"dose": ("row", ORDER * 10), "name": frame.columns}, ("row", "name"))
    frames = whole, pl.from_pandas(whole), pa.table(whole), dd.from_pandas(whole, 2)
    for rows in (*frames, cells, field, frame.set_axis(pd.Index(ORDER * 10, name="dose"))):
        ax = plot.scores(model, rows, color="dose", size="x1", ax=bare())
        assert legend(ax)[:5] == ["dose", "high", "low", "none", "x1"]
        assert_allclose(ax.collections[1].get_offsets(), MODEL.transform(X)[1::3])
        assert np.corrcoef(ax.collections[1].get_sizes(), X[1::3, 1])[0, 1] == pytest.approx(1)
    with pytest.raises(ValueError, match="'does' is not a column of X, which has"):
        plot.scores(model, frame, color="does")


@pytest.mark.parametrize("argument", ["color", "size", "marker", "labels"])
def test_labelled_values_in_another_order_are_refused(argument):
    values = pd.Series(np.arange(30) % 3)[::-1]
    with pytest.raises(ValueError, match=f"{argument} has the index of the data in another order"):
        plot.biplot(MODEL, pd.DataFrame(X), **{argument: values})


def test_dates_get_a_bar_of_dates():
    dots = plot.scores(MODEL, X[6:], color=DAYS[6:], ax=bare()).collections[0]
    assert_allclose(dots.get_array(), date2num(DAYS[6:]))
    assert dots.colorbar.ax.get_yticklabels()[1].get_text().startswith("2020-01-")


def test_many_groups_have_distinct_colours():
    rows = table(300, 4)
    ax = plot.scores(MODEL, rows, color=[f"c{i % 40}" for i in range(300)], ax=bare())
    assert (legend(ax), len(set(colours(ax)))) == ([f"c{i}" for i in range(40)], 40)
    ax = plot.scores(MODEL, rows, color=[f"c{i}" for i in range(300)], ax=bare())
    assert len({to_hex(face) for dots in ax.collections for face in dots.get_facecolor()}) == 300
    assert "60 largest of 300 groups" in ax.get_title("left")


def test_palettes_and_markers():
    inks = dict(zip(ORDER, ["#ff0000", "#00ff00", "#0000ff"], strict=True))
    ax = plot.scores(MODEL, X, color=ORDER * 10, palette=inks, marker="x", size=50, ax=bare())
    assert colours(ax) == [inks[dose] for dose in sorted(ORDER)]
    assert (ax.collections[0].get_sizes(), ax.collections[0].get_linewidths()) == (50, 1)
    ax = plot.scores(MODEL, X, color=X[:, 0], palette="magma", marker=ORDER * 10, ax=bare())
    assert [dots.get_cmap().name for dots in ax.collections] == ["magma"] * 3
    assert len({dots.get_paths()[0].vertices.tobytes() for dots in ax.collections}) == 3
    with pytest.raises(ValueError, match="2 colours for 3 groups"):
        plot.scores(MODEL, X, color=ORDER * 10, palette=["red", "blue"], ax=bare())


def test_a_ppca_is_drawn_in_the_units_of_the_data():
    rows = table(300, 5) * [10, 1, 1, 1, 1]
    wanted = PCA(2).fit_transform(rows)
    for draw in (plot.scores, plot.biplot):
        ax = draw(PPCA(2).fit(rows), rows, ax=bare())
        assert_allclose(ax.collections[0].get_offsets(), wanted, atol=1e-9)
    assert plot.scores(PCA(2, whiten=True).fit(X), X, ax=bare()).get_xlabel().endswith("whitened")


@pytest.mark.parametrize("draw", [plot.scores, plot.biplot])
def test_a_second_call_extends_the_first(draw):
    ax, far = bare(), X + 100 * MODEL.components_[0]
    ax.scatter([0], [0], label="mine")
    ax.legend()
    draw(MODEL, X, color=["north", "south"] * 15, ax=ax)
    draw(MODEL, far, color=["east", "south"] * 15, ax=ax)
    draw(MODEL, X, ax=ax)
    _, north, south, east, south_again, plain = colours(ax)
    assert legend(ax) == ["mine", "north", "south", "east"]
    assert (south, len({north, south, east, plain})) == (south_again, 4)
    assert ax.get_xlim()[0] < MODEL.transform(X)[:, 0].min()
    assert ax.get_xlim()[1] > MODEL.transform(far)[:, 0].max()
    assert sum(text.get_text() == "x0" for text in ax.texts) == (draw is plot.biplot)
    ax.clear()
    assert legend(draw(MODEL, X, color=["west"] * 30, ax=ax)) == ["west"]


def test_two_calls_share_one_colour_bar():
    ax = plot.scores(MODEL, X, color=np.arange(30.0), ax=bare())
    plot.scores(MODEL, X, color=np.arange(30.0) + 100, components=(1, 0), ax=ax)
    assert [dots.get_clim() for dots in ax.collections] == [(0, 129)] * 2
    assert (len(ax.figure.axes), ax.figure.axes[1].get_ylim()) == (2, (0, 129))
    assert ax.get_xlabel().startswith("PC1")
    assert "/ PC2" in ax.get_xlabel()


def test_second_calls_of_the_other_plots():
    rows = pd.DataFrame(X, [f"run {i}" for i in range(30)])
    ax = plot.control_chart(MODEL, rows[:20], pd.Series({"spe": 2, "t2": 9}), ax=bare())
    plot.control_chart(MODEL, 30 * rows[20:], (9, 2), ax=ax)
    assert (len({to_hex(line.get_color()) for line in ax.lines}), len(legend(ax))) == (5, 5)
    assert_allclose(ax.lines[0].get_ydata(), diagnostics.hotelling_t2(MODEL, X[:20]) / 9)
    assert list(ax.lines[-1].get_xdata()) == list(range(20, 30))
    assert all(t.get_text() == f"run {t.get_position()[0]}" for t in ax.get_xticklabels())
    assert ax.get_ylim()[1] > max(line.get_ydata().max() for line in ax.lines[-2:])
    ax = plot.outlier_map(MODEL, 30 * X, limits=(9, 2), ax=bare())
    plot.outlier_map(MODEL, X, ax=ax)
    first, second = ({*map(to_hex, dots.get_facecolor())} for dots in ax.collections)
    assert first.isdisjoint(second)
    assert ax.get_xlim()[1] > ax.collections[0].get_offsets()[:, 0].max()
    ax = plot.scree(PCA(2, scale=True).fit(X), ax=plot.scree(MODEL, ax=bare()))
    assert legend(ax) == ["per component", "cumulative", "per component (2)", "cumulative (2)"]
    assert ax.patches[0].get_x() + ax.patches[0].get_width() == pytest.approx(ax.patches[2].get_x())
    ax = plot.loadings(MODEL, ax=plot.loadings(PCA(3).fit(9 * X), ax=bare()))
    assert (len(ax.images), len(ax.figure.axes)) == (1, 2)
    assert ax.figure.axes[1].get_ylim()[1] == pytest.approx(np.abs(MODEL.loadings_).max())


@pytest.mark.parametrize("layout", ["own", None, "constrained"])
def test_names_are_whole_and_nothing_is_cropped(layout):
    names = [
        f"Patients who were given the trial's drug for {i} weeks, then placebo" for i in (2, 4)
    ]
    ax = None if layout == "own" else plt.subplots(figsize=(5, 4), layout=layout)[1]
    ax = plot.biplot(MODEL, X, color=names * 15, ax=ax)
    ax.figure.draw_without_rendering()
    page, used = ax.figure.bbox.padded(1), ax.get_tightbbox()
    assert legend(ax) == names
    assert page.count_contains(used.corners()) == 4
    assert ax.bbox.width > 0.25 * page.width


def test_a_biplot_has_a_scale_and_its_labels_cover_no_point():
    wine = load_wine(as_frame=True)
    model = PCA(2, scale=True).fit(wine.data)
    ax = plot.biplot(model, wine.data, color=wine.target)
    ax.figure.draw_without_rendering()
    points = ax.transData.transform(model.transform(wine.data))
    named = {text.get_text(): text for text in ax.texts if text.get_text()}
    assert len(named) == 13
    for name, text in named.items():
        assert Text.get_window_extent(text).count_contains(points) == 0
        tip = ax.transData.transform(text.xy)
        read = [s.transData.inverted().transform(tip)[i] for i, s in enumerate(ax.child_axes)]
        assert_allclose(read, model.loadings_[wine.data.columns.get_loc(name)], atol=1e-9)


def test_loadings_of_spectra_are_lines():
    waves, rng = np.arange(2400, 1100, -10), np.random.default_rng(0)
    spectra = rng.standard_normal((20, 3)) @ np.exp(
        -(((waves - [[1300], [1700], [2100]]) / 90) ** 2)
    )
    for rows, x in ((pd.DataFrame(spectra, columns=waves), waves), (spectra, np.arange(130))):
        model = PCA(2).fit(rows)
        ax = plot.loadings(model, ax=bare())
        assert_allclose(ax.lines[1].get_xydata(), np.c_[x, model.loadings_[:, 1]])
        assert ax.xaxis_inverted() == (x is waves)
    assert plot.loadings(model, kind="heatmap", components=[1], ax=bare()).images


def test_a_scree_plot_shows_a_choice():
    rows = table(100, 8)
    choice = diagnostics.choose_n_components(rows, "parallel")
    assert_allclose(plot.scree(choice, ax=bare()).lines[1].get_ydata(), choice.threshold)
    ax = plot.scree(PCA(5).fit(rows), choice=choice, ax=bare())
    assert_allclose(ax.lines[1].get_ydata(), choice.threshold[:5] / rows.var(0, ddof=1).sum())
    assert legend(ax)[2:] == ["threshold", f"{choice.n_components} chosen"]


def test_component_images_share_a_colour_bar():
    *panels, bar = plot.component_images(MODEL, (2, 2), origin="lower").axes
    assert_allclose(panels[1].images[0].get_array().ravel(), MODEL.components_[1])
    assert panels[0].images[0].get_clim() == panels[1].images[0].get_clim() == bar.get_ylim()
    assert not panels[0].yaxis_inverted()
