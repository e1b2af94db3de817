"""Straight lines, small tables and smooth curves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdistreg import AdditiveRegressor
from tests.cases.helpers import coverage


def test_a_line_goes_on(make, rng):
    X = rng.normal(size=(300, 2))
    model = make().fit(X, X @ [2, -1] + 0.01 * rng.normal(size=300))
    assert model.predict([[4.0, 0.0]]) == pytest.approx(8, abs=0.05)
    with pytest.warns(UserWarning, match="far outside"):
        assert coverage(model, [[100.0, 0.0]], 200)


def test_a_line_reaches_the_end_of_a_long_tail(make, rng):
    delay = np.r_[rng.lognormal(2, 1.3, 800), 500, 600, 850][:, None]
    model = make().fit(delay, delay[:, 0] - 5 + 15 * rng.normal(size=803))
    assert model.predict([[690.0]]) == pytest.approx(685, rel=0.1)


def test_a_sum_of_columns_is_found(make, rng):
    X = rng.gamma(2, 10, (300, 5)).round()
    y = X[:, :4].sum(1)
    assert make().fit(X[:200], y[:200]).score_crps(X[200:], y[200:]) < 1e-4 * y.std()


@pytest.mark.parametrize("n", [10, pytest.param(15, marks=pytest.mark.thorough)])
def test_a_few_rows_give_honest_intervals(make, rng, n):
    shares = []
    for _ in range(12):
        X = rng.normal(size=(n + 100, 1))
        y = X[:, 0] + rng.normal(size=n + 100)
        shares.append(coverage(make().fit(X[:n], y[:n]), X[n:], y[n:]))
    assert 0.83 < np.mean(shares) < 0.98


@pytest.mark.thorough
def test_centiles_are_smooth(make, rng):
    ages, rises = np.linspace(0, 17, 500)[:, None], []
    for _ in range(11):
        age = rng.uniform(0, 17, (300, 1))
        y = (3 + 25 * np.exp(-age[:, 0] / 3)) * rng.lognormal(0, 0.25, 300)
        for model in (AdditiveRegressor(), make()):
            curves = model.fit(age, y).predict_quantiles(ages, [0.1, 0.5, 0.9])
            rise = np.diff(curves, axis=0).clip(0).sum(0)  # the true curves only fall
            rises.append(np.max(rise / np.ptp(curves, axis=0)))
    assert max(rises[::2]) < 0.05
    # A rougher part wins by chance on about a third of these tables.
    assert np.median(rises[1::2]) < 0.05


def test_a_training_row_is_like_its_neighbourhood(make, rng):
    X = rng.normal(size=(100, 2))
    model = make().fit(X, np.sin(2 * X[:, 0]) * X[:, 1] + 0.3 * rng.normal(size=100))
    assert_allclose(model.predict(X + 1e-5), model.predict(X), atol=0.01)


@pytest.mark.thorough
@pytest.mark.parametrize("bend", [0, 1])
def test_the_models_own_error_covers_the_true_mean(make, rng, bend):
    shares = []
    for _ in range(6):
        X = rng.normal(size=(380, 2))
        mean = X[:, 0] + bend * np.sin(1.5 * X[:, 0]) * X[:, 1]
        dist = (
            make()
            .fit(X[:80], mean[:80] + 0.5 * rng.normal(size=80))
            .predict_dist(X[80:])
        )
        noise, model = dist.variance_components()
        shares.append(np.mean(np.abs(dist.mean() - mean[80:]) < 1.96 * np.sqrt(model)))
        assert np.median(model / noise) < 0.6
    assert 0.85 < np.mean(shares) < 0.995


def test_a_steep_start_does_not_make_a_curve_ring(rng):
    age = rng.uniform(0, 10, (1500, 1))
    median = 3.4 + 6 * (1 - np.exp(-1.5 * age[:, 0])) + 2.1 * age[:, 0]
    model = AdditiveRegressor().fit(age, median * rng.lognormal(0, 0.1, 1500))
    slopes = np.diff(model.predict(np.linspace(3, 10, 71)[:, None])) / 0.1
    assert np.abs(np.diff(slopes)).sum() < 20  # it is about 50 without the logarithm
