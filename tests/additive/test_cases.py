"""Tables on which the right forecast is known from the way they were made."""

import numpy as np
import pandas as pd
import pytest

from skdistreg import AdditiveRegressor
from tests.additive.helpers import fit, held_out


def days(n):
    return pd.DataFrame({"date": pd.date_range("2022-01-01", periods=n)})


def coverage(dist, y):
    return np.mean(np.abs(dist.cdf(y) - 0.5) <= 0.45)


def test_a_sum_of_columns_comes_out_exact(rng):
    X = rng.uniform(size=(80, 4))
    dist = fit(X[:30], X[:30].sum(axis=1)).predict_dist(X[30:])
    assert np.median(dist.crps(X[30:].sum(axis=1))) < 1e-3


def test_a_line_goes_on_and_then_widens(rng):
    X = rng.normal(size=(300, 2))
    model = fit(X, X @ [2, -1] + 0.01 * rng.normal(size=300))
    near, far = model.predict_dist([[4, 0], [100, 0]]).quantile([0.05, 0.95])
    np.testing.assert_allclose(near, 8, atol=0.1)
    assert far[0] < 200 < far[1]


@pytest.mark.parametrize("code", [-999, 1e12])
def test_an_absurd_value_does_not_bend_a_line(rng, code):
    X = rng.normal(size=(200, 1))
    y, slipped = X[:, 0] + 0.1 * rng.normal(size=200), X.copy()
    slipped[:3] = code
    assert np.std(fit(slipped, y).predict(X) - X[:, 0]) < 0.04


def test_a_power_law_gets_a_log_link(rng):
    x = np.exp(3 * rng.normal(size=(260, 1)))
    y = x[:, 0] ** 0.7 * np.exp(0.4 * rng.normal(size=260))
    model = fit(x[:60], y[:60])
    median = model.predict_dist(x[60:]).quantile(0.5)
    assert model.link_ == "log"
    assert np.median(np.abs(np.log(median / x[60:, 0] ** 0.7))) < 0.25


def test_heavy_tailed_noise_hardly_moves_the_location(rng):
    X = rng.normal(size=(600, 3))
    model = fit(X, X[:, 0] + 0.3 * rng.standard_t(1.5, 600))
    assert np.std(model.predict_dist(X).quantile(0.5) - X[:, 0]) < 0.13


@pytest.mark.parametrize("n", [10, 60])
def test_intervals_of_the_target_and_of_its_mean_cover(rng, n):
    covered = []
    for _ in range(40):
        X = rng.normal(size=(n + 50, 2))
        mean = X @ rng.normal(size=2)
        y = mean + rng.normal(size=n + 50)
        dist = fit(X[:n], y[:n]).predict_dist(X[n:])
        error = np.abs(dist.mean() - mean[n:]) / np.sqrt(dist.variance_components()[1])
        covered.append([coverage(dist, y[n:]), np.mean(error < 1.96)])
    of_target, of_mean = np.mean(covered, axis=0)
    assert 0.8 < of_target < 0.95
    assert 0.83 < of_mean < 0.995


@pytest.mark.parametrize("n_levels", [100, 600])
def test_held_out_estimates_know_nothing_of_pure_noise(rng, n_levels):
    X = pd.DataFrame(rng.normal(size=(1200, 5))).add_prefix("x")
    X["id"] = [f"c{code}" for code in rng.integers(n_levels, size=1200)]
    y, estimates = held_out(AdditiveRegressor(), X, rng.normal(size=1200))
    for rows in estimates:
        assert np.std(rows.centre - y) > 0.99 * np.std(y)


def test_a_gap_in_a_full_column_widens_the_forecast(rng):
    X = rng.normal(size=(1000, 2))
    y = X @ [2, 1] + 0.3 * rng.normal(size=1000)
    dist = fit(X[:500], y[:500]).predict_dist(X[500:] * [np.nan, 1])
    assert 0.83 < coverage(dist, y[500:]) < 0.96


def test_the_words_of_a_text_have_effects(rng):
    words = np.array([a + b for a in "abcdefgh" for b in "klmnopqr"])
    picks = rng.random((900, 64)).argsort(axis=1)[:, :4]
    signal = rng.normal(size=64)[picks].sum(axis=1)
    X = pd.DataFrame({"title": [" ".join(row) for row in words[picks]]})
    model = fit(X[:700], signal[:700] + 0.5 * rng.normal(size=700))
    assert np.std(model.predict(X[700:]) - signal[700:]) < 0.3


def test_a_drop_in_the_level_is_followed_without_wide_intervals(rng):
    X, y = days(540), 103 - 40 * (np.arange(540) >= 455) + 4 * rng.normal(size=540)
    dist = fit(X[:510], y[:510], validation_split="last").predict_dist(X[510:])
    assert dist.mean().mean() == pytest.approx(63, abs=4)
    assert np.diff(dist.quantile([0.05, 0.95])).mean() < 20


@pytest.mark.parametrize("noise", [0, 3])
def test_a_weekly_cycle_may_change(rng, noise):
    X = days(524)
    mean = np.where((X["date"].dt.dayofweek > 4) & (X.index >= 440), 0, 100)
    y = mean + noise * rng.normal(size=524)
    forecast = fit(X[:510], y[:510], validation_split="last").predict(X[510:])
    np.testing.assert_allclose(forecast, mean[510:], atol=15)


@pytest.mark.parametrize("spelling", ["%Y%m", "%Y%m%d", "slip"])
def test_a_trend_goes_on_however_the_clock_is_spelled(rng, spelling):
    X, mean = days(396), 100 + 0.1 * np.arange(396)
    if spelling == "slip":
        X.loc[100, "date"] = pd.Timestamp("2032")
    else:
        X["date"] = X["date"].dt.strftime(spelling).astype(int)
    y = mean + 2 * rng.normal(size=396)
    forecast = fit(X[:365], y[:365], validation_split="last").predict(X[365:])
    assert forecast.mean() == pytest.approx(mean[365:].mean(), abs=2)


def test_each_series_of_a_panel_has_its_own_scale(rng):
    X = days(110).merge(pd.DataFrame({"series": list("abcde")}), how="cross")
    y = np.tile(10.0 ** np.arange(5), 110) * (1 + 0.05 * rng.normal(size=550))
    dist = fit(X[:500], y[:500], validation_split="last").predict_dist(X[500:501])
    np.testing.assert_allclose(dist.quantile([0.05, 0.95])[0], [0.92, 1.08], atol=0.05)


@pytest.mark.parametrize("n", [28, 120])
def test_a_handful_of_claims_keeps_its_total(rng, n):
    X, y = rng.normal(size=(n, 3)), np.r_[rng.gamma(2, 500, 3), np.zeros(n - 3)]
    assert fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=0.1)


def test_one_refund_leaves_the_chance_of_no_claim(rng):
    X = np.c_[rng.normal(size=400), rng.uniform(0.1, 1, 400)]
    y = (rng.random(400) < X[:, 1] / 3) * rng.gamma(2, 500, 400)
    y[y.argmin()] = -20
    dist = fit(X, y, exposure_column=1).predict_dist(X)
    at_zero = np.mean(dist.cdf(0.0) - dist.cdf(-1e-9))
    assert at_zero == pytest.approx(np.mean(y == 0), abs=0.03)


def test_no_claim_falls_below_the_least_one_if_they_pile_up_there(rng):
    X = rng.normal(size=(2000, 2))
    y = (rng.random(2000) < 0.2) * np.maximum(200, rng.lognormal(6.3, 1, 2000))
    dist = fit(X, y).predict_dist(X[:200])
    assert np.mean(dist.cdf(199.0) - dist.cdf(0.0)) < 1e-3
    on_floor = np.mean(dist.cdf(200.0) - dist.cdf(0.0))
    assert on_floor == pytest.approx(np.mean(y == 200), rel=0.3)


def test_a_hurdle_does_not_read_claims_from_their_left_out_means(rng):
    X, y = rng.normal(size=(3000, 6)), rng.gamma(2 * rng.poisson(0.1, 3000))
    model = fit(X, y)
    assert model.diagnostics_.crps_skill < 0.01  # there is nothing to learn
    assert model.predict_dist(X[:500]).sf(0).std() < 0.02
