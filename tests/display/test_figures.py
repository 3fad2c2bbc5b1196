"""Figures contain the fitted values, and escape their labels."""

import base64

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import analysis_lib as al
from analysis_lib.display import figures, label_axes, new_figure, show_figure


@pytest.fixture(autouse=True)
def _restore_settings():
    with matplotlib.rc_context():
        yield
    pyplot.close("all")


@pytest.mark.filterwarnings("error")
def test_show_figure_escapes_labels_and_records_caption(monkeypatch):
    outputs = []
    monkeypatch.setattr(figures, "emit_output", lambda *output: outputs.append(output))
    ax = new_figure()
    ax.semilogx([1, 1000], [1, 2], label=r"$\nonsense$")
    ax.legend()
    label_axes(ax, r"$\nonsense{$ 流量", "long " * 40)
    show_figure(ax, "A <b> caption", alt="Two points")
    (image, metadata), (caption, _) = outputs
    assert base64.b64decode(image["image/png"]).startswith(b"\x89PNG")
    assert metadata["image/png"]["alt"] == "Two points"
    assert "A &lt;b&gt; caption" in caption["text/html"]
    assert "100" in [label.get_text() for label in ax.get_xticklabels()]
    assert ax.get_ylabel().count("\n") == 1


def test_plot_draws_points_segments_and_band(load_case):
    data = load_case("level_shift")
    fit = al.fit_piecewise("y ~ x", data, knots=23, jumps=True)
    before = dict(matplotlib.rcParams)
    ax = fit.plot()
    points, *pieces, knot = ax.lines
    np.testing.assert_allclose(points.get_xydata(), data[["x", "y"]])
    for piece, band in zip(pieces, ax.collections, strict=True):
        x, y = piece.get_data()
        np.testing.assert_allclose(y, fit.predict(x))
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(
            fit.confidence_band(x)["high"].max()
        )
    assert (len(pieces), knot.get_xdata()[0], ax.get_xlabel()) == (2, 23, "x")
    assert dict(matplotlib.rcParams) == before


def test_plot_adjusts_points_for_covariates():
    cars = al.load_dataset("mtcars").drop_duplicates("wt").sort_values("wt")
    fit, ax = al.find_knots("mpg ~ wt + hp", cars), new_figure()
    assert fit.plot(ax) is ax
    line = fit.predict(cars.assign(hp=cars["hp"].mean()))
    np.testing.assert_allclose(ax.lines[0].get_ydata() - line, fit.residuals)
    assert ax.get_ylabel() == "mpg, adjusted"


def test_plot_uses_date_axis(load_case):
    data = load_case("timestamps")
    ax = al.find_knots("y ~ time", data).plot(new_figure())
    assert list(ax.lines[0].get_xdata()) == list(pd.to_datetime(data["time"]))


@pytest.mark.parametrize(("band", "column"), [("textbook", "mean_high"), ("new", "new_high")])
def test_plot_labels_textbook_bands(load_case, band, column):
    fit = al.fit_piecewise("y ~ x", load_case("autocorrelated_line"), knots=[])
    ax = fit.plot(new_figure(), band=band)
    expected = fit.bands(ax.lines[1].get_xdata())[column].max()
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(expected)
    assert [text.get_text()[:8] for text in ax.get_legend().get_texts()] == ["Textbook"]
