"""Series whose later rows are forecast."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skdistreg import AdditiveRegressor
from tests.cases.helpers import coverage, days, width

LAST = {"validation_split": "last"}


def trend(rng, n=396):
    """A year and a month that rise by 0.1 a day, to about 138."""
    return days(n), 100 + 0.1 * np.arange(n) + 2 * rng.normal(size=n)


def test_a_fall_in_the_level_is_followed(make, rng):
    X, y = days(540), 103 - 40 * (np.arange(540) >= 455) + 4 * rng.normal(size=540)
    model = make(**LAST).fit(X[:510], y[:510])
    assert model.predict(X[510:]).mean() == pytest.approx(63, abs=4)
    assert width(model, X[510:]).mean() < 35


def test_weekends_that_have_closed_stay_closed(make):
    X = days(524)
    y = np.where((X["date"].dt.dayofweek > 4) & (X.index >= 440), 0.0, 100.0)
    model = make(**LAST).fit(X[:510], y[:510])
    assert_allclose(model.predict_dist(X[510:]).median(), y[510:], atol=12)


@pytest.mark.parametrize("spelling", ["%Y%m", "%Y%m%d"])
def test_dates_may_be_spelled_as_numbers(make, rng, spelling):
    X, y = trend(rng)
    X["date"] = X["date"].dt.strftime(spelling).astype(int)
    model = make(**LAST).fit(X[:365], y[:365])
    assert model.predict(X[365:]).mean() == pytest.approx(138, abs=3)


@pytest.mark.parametrize("parts", [["year", "month"], ["dayofyear"]])
def test_a_clock_that_restarts_is_warned_of(make, rng, parts):
    X, y = trend(rng)
    X = pd.DataFrame({part: getattr(X["date"].dt, part) for part in parts})
    model = make(**LAST).fit(X[:365], y[:365])
    with pytest.warns(UserWarning, match=f"'{parts[-1]}'.*earlier than"):
        model.predict(X[365:])
    with warnings.catch_warnings(action="error"):
        model.predict(X[:365])


def test_a_mistyped_year_is_named_and_does_no_harm(make, rng):
    X, y = trend(rng, 380)
    X.loc[200, "date"] += pd.DateOffset(years=9)
    with pytest.warns(UserWarning, match="'date'.*2032"):
        model = make(**LAST).fit(X[:350], y[:350])
    assert model.predict(X[350:]).mean() == pytest.approx(136.5, abs=3)


def test_a_code_for_a_gap_gets_a_bounded_forecast_and_a_warning(make, rng):
    X = days(300).assign(heat=rng.normal(15, 6, 300))
    y = 80 + 1.1 * X["heat"] + 2 * rng.normal(size=300)
    model = make(**LAST).fit(X, y)
    with pytest.warns(UserWarning, match="'heat'.*far outside.*-999"):
        assert -50 < model.predict_dist(X[-1:].assign(heat=-999)).median() < 150


def test_cycles_follow_the_local_clock(make, rng):
    times = pd.date_range("2023-03-01", "2023-03-29", freq="h", tz="Europe/Berlin")
    X, busy = pd.DataFrame({"time": times}), 10.0 * times.hour.isin(range(8, 17))
    before = times < "2023-03-26"
    y = busy + 0.3 * rng.normal(size=len(X))
    model = make(**LAST).fit(X[before], y[before])
    assert_allclose(model.predict(X[~before]), busy[~before], atol=1.5)


def test_series_of_very_different_sizes_share_a_table(make, rng):
    X = days(130).merge(pd.DataFrame({"shop": list("abcde")}), how="cross")
    y = np.tile(10.0 ** np.arange(5), 130) * rng.lognormal(0, 0.05, 650)
    model = make(**LAST).fit(X[:600], y[:600])
    assert width(model, X[600::5]).max() < 0.5
    assert coverage(model, X[600:], y[600:]) > 0.75


def test_one_days_luck_is_not_taken_for_a_cycle(make, rng):
    X = days(250).merge(pd.DataFrame({"shop": list("abcdefgh")}), how="cross")
    y = rng.normal(0, 3, 250).repeat(8) + rng.normal(size=2000)
    model = make(**LAST).fit(X[:1776], y[:1776])
    assert np.abs(model.predict(X[1776:])).max() < 1.5


@pytest.mark.parametrize("seed", range(3))
def test_widening_does_not_inflate_the_total_of_claims(make, seed):
    rng, X = np.random.default_rng(seed), days(400)
    rate = np.where(np.arange(400) < 300, 0.4, 0.15)
    y = 500 * rng.gamma(rng.poisson(rate) * 0.7)
    pool = make(**LAST, target_bounds=(0, None)).fit(X[:350], y[:350])
    raw = [part.predict(X[350:]).sum() for part in pool.estimators_]
    assert 0.999 * min(raw) < pool.predict(X[350:]).sum() < 1.001 * max(raw)


@pytest.mark.parametrize("n_series", [12, 13, 60])
def test_each_series_of_a_panel_has_its_own_trend(rng, n_series):
    week, series = np.divmod(np.arange(66 * n_series), n_series)
    X = pd.DataFrame({"week": week, "series": series.astype(str)})
    y = rng.normal(0, 0.2, n_series)[series] * week + rng.normal(size=len(week))
    model, later = AdditiveRegressor(**LAST).fit(X[week < 60], y[week < 60]), week >= 60
    assert model.score_crps(X[later], y[later]) < 1.1  # 0.56 at best
    assert coverage(model, X[later], y[later]) > 0.7
