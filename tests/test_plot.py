import io
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from reference import table
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from pcakit import PCA, diagnostics, plot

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
    assert len(plot.component_images(model, (2, 3)).axes) == 3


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
