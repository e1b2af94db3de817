"""Targets of any scale and kind, and the weights of rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skdistreg.metrics import crps_score
from tests.estimators.cases import LEVELS, forecast, linear

X, y = linear()
X_new, y_new = linear(seed=1)


@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_forecasts_follow_the_units(make, fitted, name, factor, shift):
    model, plain = make(name).fit(X, y * factor + shift), fitted(name)
    rows, truth = X_new[:50], y_new[:50]
    change = (forecast(model, rows) - shift) / factor - forecast(plain, rows)
    assert np.abs(change).mean() < (0.02 if shift else 1e-6)  # a shift rounds y
    nll = model.score_nll(rows, truth * factor + shift) - np.log(factor)
    assert nll == pytest.approx(plain.score_nll(rows, truth), abs=0.05)


@pytest.mark.parametrize("value", [np.float32(0.1), -3e9])
def test_a_constant_target(make, name, value):
    model = make(name, max_iter=1).fit(X, np.full(len(X), value))
    assert_allclose(forecast(model, X_new[:5]), value, rtol=1e-12)
    assert_allclose(model.sample(X_new[:5]), value, rtol=1e-12)
    assert np.isfinite(model.score_nll(X[:5], np.full(5, value)))


def test_one_constant_output_among_others(make, name):
    model = make(name, max_iter=4).fit(X, np.column_stack([y, np.full(len(y), 4.0)]))
    assert_allclose(forecast(model, X_new)[..., 1], 4.0)
    assert np.corrcoef(model.predict(X_new)[:, 0], y_new)[0, 1] > 0.85


def test_containers_of_y(make, name):
    whole = np.round(3 * y[:40]).astype(int)
    model = make(name, max_iter=1, calibrate=False)
    expected = model.fit(X[:40], whole.astype(float)).predict(X[:5])
    for target in (whole, list(whole), pd.Series(whole), pd.DataFrame(whole)):
        model.fit(X[:40], target)
        assert_array_equal(model.predict(X[:5]).ravel(), expected)


def zero_inflated(seed):
    rng = np.random.default_rng(seed)
    return np.where(rng.permutation(600) < 360, 0, rng.lognormal(size=600))


def test_a_mass_on_a_bound(make, name):
    X, truth = linear(600)[0], zero_inflated(1)
    held_out = {"validation_fraction": 0.5} if name == "DENSE" else {}  # by all members
    model = make(name, target_bounds=(0, None), learning_rate=0.01, **held_out)
    model.fit(X, zero_inflated(0))
    dist = model.predict_dist(linear(600, seed=1)[0])
    draws = dist.sample(20, random_state=0)
    assert draws.min() == 0
    assert np.mean(draws == 0) == pytest.approx(0.6, abs=0.1)
    assert dist.cdf(0).mean() == pytest.approx(np.mean(draws == 0), abs=0.02)
    assert_allclose(dist[:20].pdf(0), dist[:20].cdf(0), atol=0.1)
    assert np.all(dist[:20].logpdf(-1) == -np.inf)
    lower, upper = dist.interval(0.9).T
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.85
    assert stats.kstest(dist.pit(truth, random_state=0), "uniform").statistic < 0.12


def test_counts(make, name):
    X = linear(800)[0]
    rate = np.exp(0.5 + X[:, 0])
    counts = np.random.default_rng(1).poisson(rate)
    model = make(name, integer_target=True, target_bounds=(0, None))
    dist = model.fit(X[:500], counts[:500]).predict_dist(X[500:])
    for values in (dist.sample(10, 0), dist.quantile(LEVELS)):
        assert_array_equal(values, np.abs(values).round())
    assert_allclose(dist[:5].pdf(np.arange(80)[None]).sum(1), 1, atol=0.005)
    best = -stats.poisson.logpmf(counts, rate)[500:].mean()
    assert best - 0.05 < model.score_nll(X[500:], counts[500:]) < best + 0.25


@pytest.mark.parametrize("integer", [False, True])
def test_bounds_for_each_of_several_outputs(make, name, integer):
    targets = np.column_stack([(3 * y).clip(0, None), (-3 * y).clip(-2, 3)])
    targets = targets.round() if integer else targets
    model = make(name, target_bounds=([0, -2], [None, 3]), integer_target=integer)
    draws = model.fit(X, targets).sample(X, 20, random_state=0)
    assert_array_equal(draws.min((0, 1)), [0, -2])
    assert draws[..., 1].max() == 3 < draws[..., 0].max()
    assert np.array_equal(draws, draws.round()) == integer
    on_bounds = np.mean(draws == [0, 3], axis=(0, 1))
    assert_allclose(on_bounds, np.mean(targets == [0, 3], axis=0), atol=0.12)
    assert model.score(X, targets) > 0.6


def test_targets_outside_what_was_declared(make, name):
    with pytest.raises(ValueError, match="outside target_bounds"):
        make(name, target_bounds=(0, None)).fit(X, y)
    with pytest.raises(ValueError, match="whole numbers"):
        make(name, integer_target=True).fit(X, y)


@pytest.mark.parametrize("noise", [stats.lognorm(1.0), stats.t(2)], ids=["skew", "t"])
def test_skewed_and_heavy_tails(make, name, noise):
    X, signal = linear(900, noise=0)
    y = signal + 0.5 * noise.rvs(900, random_state=1)
    model = make(name).fit(X[:600], y[:600])
    ideal = signal[600:, None] + 0.5 * noise.ppf((np.arange(200) + 0.5) / 200)
    assert model.score_crps(X[600:], y[600:]) < 1.3 * crps_score(y[600:], ideal)
    assert np.isfinite(model.score_nll(X[600:], y[600:]))


def test_a_row_of_weight_zero_has_no_effect(make, fitted, name):
    more = np.vstack([X, [[1e6, 0, 0]]]), np.r_[y, 1e9], np.r_[np.ones(len(y)), 0]
    model = make(name).fit(*more)
    assert_array_equal(forecast(model, X_new), forecast(fitted(name), X_new))


def test_weights_tilt_the_forecast(make, name):
    rng = np.random.default_rng(0)
    high = rng.random(400) < 0.5
    target = np.where(high, 1.0, -1.0) + 0.1 * rng.normal(size=400)
    weight = np.where(high, 0.4, 0.1)
    model = make(name).fit(linear(400)[0], target, weight)
    expected = np.average(target, weights=weight)
    assert model.predict(X_new).mean() == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(
    ("name", "unit"),
    [("MDN", 2.0**-1000), ("Pooled", 2.0**-1000), ("Pooled", 2.0**1000)],
)
def test_the_unit_of_the_weights_hardly_matters(make, fitted, name, unit):
    model = make(name).fit(X, y, np.full(len(y), unit))
    expected = fitted(name).score_crps(X_new, y_new)
    assert model.score_crps(X_new, y_new) == pytest.approx(expected, rel=0.1)


def test_weights_whose_sum_overflows(make):
    with pytest.raises(ValueError, match="sum of sample_weight"):
        make("MDN").fit(X, y, np.full(len(y), 1e308))
