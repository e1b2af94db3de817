import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdistreg import plots
from tests.least_squares import LeastSquares, linear_data

X, Y = linear_data(40)
MODEL = LeastSquares().fit(X, Y)
MEAN, SCALE = MODEL.predict(X), MODEL.scale_
ORDER = X[:, 0].argsort()
OF_FORECASTS = [
    getattr(plots, name)
    for name in plots.__all__
    if hasattr(getattr(plots, name), "from_predictions")
]
each_display = pytest.mark.parametrize("kind", OF_FORECASTS)


@each_display
def test_the_display_convention(kind):
    ax = pyplot.subplots()[1]
    model = make_pipeline(StandardScaler(), LeastSquares()).fit(X, Y)
    display = kind.from_estimator(model, X, Y, ax=ax)
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    assert len(pyplot.get_fignums()) == 1
    ax.figure.canvas.draw()
    assert display.plot() is display
    assert display.ax_ is not ax
    assert display.ax_.has_data()


@each_display
def test_several_outputs_need_a_choice_and_matching_targets(kind):
    draws = np.random.default_rng(0).normal([0, 100], size=(40, 9, 2))
    y = np.c_[Y, Y + 99]
    with pytest.raises(ValueError, match="choose one with output="):
        kind.from_predictions(y, draws)
    with pytest.raises(ValueError, match=r"shape \(40, 2\)"):
        kind.from_predictions(Y, draws, output=1)
    chosen = kind.from_predictions(y, draws, output=1)
    alone = kind.from_predictions(y[:, 1], draws[..., 1])
    assert_allclose(chosen.ax_.dataLim.bounds, alone.ax_.dataLim.bounds)


@pytest.mark.parametrize(
    ("table", "x", "label"),
    [
        (X, 0, "Feature 0"),
        (sparse.csr_array(X), 0, "Feature 0"),
        (X, X[:, 0], "x"),
        (pd.DataFrame(X, columns=["a", "b"]), "a", "a"),
        (pl.DataFrame(X, schema=["a", "b"]), 0, "a"),
        (pa.table({"a": X[:, 0], "b": X[:, 1]}), "a", "a"),
    ],
)
def test_the_fan_shows_intervals_along_a_feature(table, x, label):
    model = LeastSquares().fit(table, Y)
    display = plots.FanChartDisplay.from_estimator(
        model, table, Y, x=x, coverages=[0.5, 0.9]
    )
    assert display.ax_.get_xlabel() == label
    assert_allclose(display.ax_.lines[0].get_xydata(), np.c_[X[:, 0], MEAN][ORDER])
    outer, _, points = display.ax_.collections
    assert outer.get_label() == "90% interval"
    ends = np.concatenate(stats.norm.interval(0.9, MEAN, SCALE))
    assert_allclose(np.unique(outer.get_paths()[0].vertices[:, 1]), np.sort(ends))
    assert_allclose(points.get_offsets(), np.c_[X[:, 0], Y][ORDER])


@pytest.mark.parametrize(
    "kind", [plots.FanChartDisplay, plots.ConditionalDensityDisplay]
)
@pytest.mark.parametrize("zone", [None, "UTC"])
@pytest.mark.parametrize("form", ["times", "text", "objects"])
def test_dates_place_rows_unless_missing(kind, zone, form):
    days = pd.Series(pd.date_range("2020", periods=40, tz=zone), name="day")
    days[0] = pd.NaT
    days = {"times": days, "text": days.astype("string"), "objects": days.dt.date}[form]
    display = kind.from_estimator(MODEL, X, Y, x=days)
    assert display.ax_.get_xlabel() == "day"
    assert (len(display.x), display.x[0]) == (39, np.datetime64("2020-01-02"))


@pytest.mark.parametrize(
    "x",
    [
        pd.Series(pd.to_timedelta([1, None, 0], unit="s")),
        pd.Series(pd.to_timedelta([1, None, 0], unit="s"), dtype=object),
        pd.Series([1, pd.NA, 0], dtype=object),
        pd.Series([True, pd.NA, False], dtype="boolean"),
        [1, np.inf, 0],
    ],
)
def test_numbers_and_durations_place_rows_unless_missing(x):
    display = plots.FanChartDisplay.from_predictions(None, [[5], [6], [7]], x=x)
    assert_array_equal([display.x, display.median], [[0, 1], [7, 5]])


def test_a_column_needs_a_table():
    with pytest.raises(ValueError, match="picks a column"):
        plots.FanChartDisplay.from_estimator(MODEL, X[:, 0], x=0)


def test_equal_draws_are_one_point_mass():
    display = plots.DistributionDisplay.from_predictions(None, [[1.5] * 4])
    assert_array_equal([display.atoms, display.masses], [[1.5], [1]])
    assert not display.density.any()


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ("a", "x='a' is a name, but X has no feature names"),
        (2, "one of the 2 columns of X, got 2"),
        (Y[1:], "shape"),
        (["a"] * 40, "or dates"),
    ],
)
def test_bad_positions_are_refused(x, message):
    with pytest.raises(ValueError, match=message):
        plots.FanChartDisplay.from_estimator(MODEL, X, x=x)


def test_bounds_show_as_point_masses_beside_the_density():
    model = LeastSquares(support=(1, 3)).fit(X, Y)
    truth = stats.norm(MEAN[ORDER, None], SCALE)
    masses = np.c_[truth.cdf(1), truth.sf(3)]
    display = plots.ConditionalDensityDisplay.from_estimator(model, X, x=0)
    assert_array_equal(display.atoms, [1, 3])
    assert_allclose(display.masses, masses, atol=1e-9)
    assert_allclose(display.density, truth.pdf(display.grid))

    display = plots.DistributionDisplay.from_estimator(model, X, row=ORDER[5])
    assert_allclose(display.mass_ax_.lines[0].get_xydata(), [[1, masses[5, 0]]])
    assert_allclose(display.ax_.lines[0].get_ydata(), truth.pdf(display.grid)[5])
    display.plot(display.ax_)
    assert len(display.figure_.axes) == 2


def test_an_integer_target_has_stems_only():
    model = LeastSquares(width=5, support=(-np.inf, np.inf, True)).fit(X, Y)
    display = plots.DistributionDisplay.from_estimator(model, X)
    cdf = stats.norm(MEAN[0], 5 * SCALE).cdf
    assert display.density.size == 0
    assert display.masses.sum() > 0.99
    assert_allclose(display.masses, cdf(display.atoms + 0.5) - cdf(display.atoms - 0.5))


def test_calibration_plots_count_the_pit_values():
    pit = stats.norm.cdf(Y, MEAN, SCALE)
    ax = plots.PITHistogramDisplay.from_estimator(MODEL, X, Y, n_bins=4).ax_
    heights = [bar.get_height() for bar in ax.patches]
    assert_allclose(heights, np.bincount((4 * pit).astype(int)) / 10)

    display = plots.CalibrationCurveDisplay.from_estimator(MODEL, X, Y)
    levels, shares = display.ax_.lines[0].get_data()
    assert_allclose(shares, (pit[:, None] <= levels).mean(axis=0))
    labels = display.plot(display.ax_, name="Again").ax_.get_legend_handles_labels()[1]
    assert labels == ["Forecast", "Calibrated", "95% band", "Again"]


def test_ties_do_not_bend_the_pit():
    draws = np.random.default_rng(0).poisson(0.5, (1000, 6))
    display = plots.PITHistogramDisplay.from_predictions(draws[:, 0], draws[:, 1:])
    assert stats.kstest(display.pit, "uniform").pvalue > 0.01


@pytest.mark.parametrize("validated", [False, True])
def test_loss_curves_with_a_member_that_stopped(validated):
    model = make_pipeline(LeastSquares()).fit(X, Y)
    with pytest.raises(ValueError, match="no loss_curve_"):
        plots.LossCurveDisplay.from_estimator(model)
    losses = np.array([[3, 4], [1, 3], [np.nan, 2]])
    model[0].curve_epochs_, model[0].loss_curve_ = np.array([2, 4, 6]), losses
    model[0].validation_loss_curve_ = losses + 1 if validated else None
    ax = plots.LossCurveDisplay.from_estimator(model).ax_
    assert_array_equal(ax.lines[1].get_xydata(), [[2, 4], [4, 3], [6, 2]])
    assert len(ax.lines) == (4 if validated else 2)
    if validated:
        assert_array_equal(ax.collections[0].get_offsets(), [[4, 2], [6, 3]])


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"skdistreg\[plot\]"):
        plots.FanChartDisplay.from_estimator(MODEL, X)


@each_display
def test_dollar_signs_in_names_stay_text(kind):
    name = "US$ in % of A$"
    frame = pd.DataFrame(X, columns=[name, "other"])
    option = "x" if kind.__name__.startswith(("Fan", "Conditional")) else "name"
    display = kind.from_estimator(
        LeastSquares().fit(frame, Y), frame, Y, **{option: name}
    )
    display.figure_.draw_without_rendering()
