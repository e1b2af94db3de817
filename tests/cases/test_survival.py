"""Censored targets as clinicians and engineers bring them."""

import numpy as np
import pandas as pd
import pytest

from skdistreg import AdditiveRegressor, censored_target
from tests.estimators.cases import small


def lifetimes(rng, n=1000, zeros=0.0):
    """Return features, Weibull lifetimes, and those as seen with 30% censoring."""
    X = rng.normal(size=(n, 2))
    life = 10 * np.exp(0.5 * X[:, 0]) * rng.weibull(1.2, n) * (rng.random(n) >= zeros)
    return X, life, followed(life, rng.uniform(0, 30, n))


def followed(life, limit, entry=None):
    upper = np.where(life < limit, life, np.inf)
    return censored_target(np.minimum(life, limit), upper, entry=entry)


@pytest.mark.parametrize("name", ["WeightedCRPS", "MDN"])
@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_no_lifetime_ends_at_or_before_its_start(rng, name, bounds):
    X, _, y = lifetimes(rng)
    dist = small(name, target_bounds=bounds).fit(X, y).predict_dist(X)
    assert dist.cdf(-1e-9).max() == 0
    assert dist.cdf(0).mean() < 0.003


@pytest.mark.parametrize("zeros", [0.002, 0.08, 0.3])
def test_events_at_time_zero_keep_their_share(make, rng, zeros):
    X, life, y = lifetimes(rng, zeros=zeros)
    dist = make().fit(X, y).predict_dist(X)
    assert dist.cdf(-1e-9).max() == 0
    assert dist.cdf(0).mean() == pytest.approx(np.mean(life == 0), rel=0.35, abs=0.003)


def test_days_that_are_rounded_down_can_be_zero(rng):
    X, life, _ = lifetimes(rng)
    model = AdditiveRegressor().fit(X, followed(np.floor(life), 20.0))
    assert model.link_ == "log"
    assert model.predict_dist(X).cdf(0).mean() == pytest.approx(
        np.mean(life < 1), abs=0.02
    )


def test_a_range_below_zero_leaves_the_target_unbounded(rng):
    X = rng.normal(size=(500, 1))
    latent = 1 + X[:, 0] + rng.normal(size=500)
    y = censored_target(np.where(latent > 0, latent, -np.inf), latent.clip(0))
    dist = AdditiveRegressor().fit(X, y).predict_dist(X)
    assert dist.mean().mean() == pytest.approx(latent.mean(), abs=0.08)
    assert dist.cdf(-1).mean() == pytest.approx(np.mean(latent < -1), abs=0.03)


def test_units_that_outlast_a_test_together_each_count(rng):
    heat = np.repeat([150.0, 170, 190, 220], 10)
    ratios = []
    for _ in range(5):
        life = np.exp(16.3 - 0.045 * heat) * rng.weibull(3, 40)
        y = followed(life, np.repeat([8000.0, 5400, 1700, 650], 10))
        model = AdditiveRegressor().fit(pd.DataFrame({"heat": heat}), y)
        low, high = model.predict_quantiles(pd.DataFrame({"heat": [170]}), [0.1, 0.9]).T
        ratios.append(high / low)
    assert np.median(ratios) < 1.6 * (np.log(0.1) / np.log(0.9)) ** (1 / 3)


def test_claims_that_are_cut_at_their_limits_keep_a_heavy_tail(rng):
    X = rng.normal(size=(4000, 2))
    scale = 1e4 * np.exp(0.4 * X[:, 0])
    y = followed(scale * rng.pareto(1.5, 4000), rng.choice([5e4, 1e5, 1e6], 4000))
    chance = AdditiveRegressor().fit(X, y).predict_dist(X[:500]).sf(2e5).mean()
    assert chance == pytest.approx(np.mean((1 + 2e5 / scale[:500]) ** -1.5), rel=0.3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("entry", [None, 1e-4])
def test_rare_events_before_one_end_of_follow_up(seed, entry):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 3))
    life = 13.5 * np.exp(0.3 * X[:, 0]) * rng.weibull(1.5, 1000)
    model = AdditiveRegressor().fit(X, followed(life, 1.0, entry))
    assert model.predict_dist(X).cdf(1).mean() == pytest.approx(
        np.mean(life < 1), rel=0.2
    )


@pytest.mark.parametrize("limit", [0.01, 0.3])
def test_a_detection_limit_that_is_open_below_allows_negative_values(rng, limit):
    X = rng.normal(size=(1000, 1))
    y = 0.3 + X[:, 0] + 0.5 * rng.normal(size=1000)
    seen = censored_target(np.where(y < limit, -np.inf, y), y.clip(limit))
    median = AdditiveRegressor().fit(X, seen).predict_dist([[-1.0]]).median()
    assert median == pytest.approx(-0.7, abs=0.25)


@pytest.mark.parametrize("name", ["WeightedCRPS", "MDN"])
def test_concentrations_under_a_detection_limit_are_not_zero(rng, name):
    X = rng.normal(size=(1000, 2))
    y = np.exp(0.5 * X[:, 0] + rng.normal(size=1000))
    seen = censored_target(np.where(y < 1.3, 0, y), y.clip(1.3))
    dist = small(name, target_bounds=(0, None)).fit(X, seen).predict_dist(X)
    assert dist.cdf(0).mean() < 0.01


def test_a_group_without_events_does_not_spoil_the_others(rng):
    X = pd.DataFrame({"group": np.repeat(list("abc"), 200)})
    life = rng.exponential(np.repeat([1, 2, 1e6], 200))
    y = followed(life, 1.5)
    alive = small("WeightedCRPS").fit(X, y).predict_dist(X[::200]).sf(1)
    assert alive == pytest.approx(np.mean(life.reshape(3, -1) > 1, axis=1), abs=0.12)


def test_censored_targets_far_from_zero(rng):
    X = rng.normal(size=(600, 1))
    y = followed(1e7 + X[:, 0] + rng.normal(size=600), 1e7 + 1)
    ends = small("WeightedCRPS").fit(X, y).predict_quantiles([[0.0]], [0.1, 0.5])
    assert ends[0] - 1e7 == pytest.approx([-1.28, 0], abs=0.3)


def test_a_survivor_beyond_all_draws_is_unlikely_but_possible(rng):
    X, _, y = lifetimes(rng)
    dist = AdditiveRegressor().fit(X, y).predict_dist(np.zeros((4, 2)))
    lower = np.array([20.0, 300, 3000, 3000])
    logs = dist.logpdf(censored_target(lower, [np.inf] * 3 + [3001]))
    assert logs[0] == pytest.approx(-(2**1.2), abs=0.4)
    assert np.all(np.diff(logs) < 0)
    assert np.isfinite(logs).all()


def test_a_single_inspection_of_each_unit():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, life, age = (
            rng.normal(size=(50, 4)),
            rng.lognormal(size=50),
            rng.uniform(0.2, 4, 50),
        )
        y = censored_target(
            np.where(life < age, 0, age), np.where(life < age, age, np.inf)
        )
        dist = AdditiveRegressor().fit(X, y).predict_dist(X)
        assert 0.5 < dist.mean().mean() < 50  # 1.65 in truth
        assert np.diff(dist.cdf([[0.2, 4]])).mean() > 0.2  # 0.86 in truth


@pytest.mark.parametrize("n_events", [0, 2])
def test_next_to_no_events_are_warned_of(rng, n_events):
    X, life = rng.normal(size=(60, 2)), np.arange(1.0, 61)
    with pytest.warns(UserWarning, match=f"with {n_events} distinct observed"):
        AdditiveRegressor().fit(X, followed(life, n_events + 0.5))


def test_few_events_are_not_calibrated_twice(make, rng):
    X, life, _ = lifetimes(rng)
    y, times = followed(life, 0.5), [[0.1, 0.3, 0.5]]
    model = make().fit(X, y)
    assert list(model.named_estimators_) == ["additive"]
    alone = AdditiveRegressor().fit(X, y).predict_dist(X).cdf(times)
    assert model.predict_dist(X).cdf(times) == pytest.approx(alone)
