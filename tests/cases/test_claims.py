"""Claims, exposure, tails and lifetimes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from skdistreg import AdditiveRegressor, censored_target
from tests.cases.helpers import coverage, width


def policies(rng, n):
    X = np.c_[rng.normal(size=(n, 3)), rng.uniform(0.2, 1.8, n)]
    return X, 500 * rng.gamma(2.0 * rng.poisson(0.2 * X[:, 3] * np.exp(0.2 * X[:, 0])))


@pytest.mark.thorough
def test_prices_hardly_depend_on_the_seed(make, rng):
    X, y = policies(rng, 2000)
    first, second = (
        make(exposure_column=3, random_state=s).fit(X, y).predict(X) for s in (0, 1)
    )
    assert np.mean(np.abs(first / second - 1) > 0.1) < 0.05


def test_one_refund_leaves_the_mass_at_zero(make, rng):
    X, y = policies(rng, 400)
    y[0] = -20
    dist = make(exposure_column=3).fit(X, y).predict_dist(X)
    assert np.mean(dist.cdf(0) - dist.cdf(-1e-9)) == pytest.approx(
        np.mean(y == 0), abs=0.05
    )


def test_no_claim_is_forecast_below_a_floor(make, rng):
    X = rng.normal(size=(600, 2))
    y = np.maximum(rng.lognormal(6.3 + 0.3 * X[:, 0], 1), 200)
    dist = make().fit(X, y).predict_dist(rng.normal(size=(600, 2)))
    assert dist.cdf(199.9).mean() < 0.005
    assert dist.cdf(200).mean() == pytest.approx(np.mean(y == 200), abs=0.04)


def test_counts_have_the_right_width_at_any_exposure(make, rng):
    X = np.c_[rng.normal(size=600), np.geomspace(300, 1e6, 600)]
    mean = 0.01 * np.exp(0.3 * X[:, 0]) * X[:, 1]
    model = make(exposure_column=1, integer_target=True).fit(X, rng.poisson(mean))
    ratio = width(model, X) / (3.29 * np.sqrt(mean))
    assert 0.8 < ratio[-60:].mean() < 1.4
    assert 0.8 < ratio[:60].mean() < 1.3


def test_whole_periods_follow_kaplan_meier(make, rng):
    life = np.minimum(rng.geometric(0.28, 800), 99)
    limit = rng.integers(1, 8, 800)
    y = np.rec.fromarrays([life <= limit, np.minimum(life, limit)], names="event,time")
    X = rng.normal(size=(800, 1))
    survival = make(integer_target=True).fit(X, y).predict_dist(X).sf(5).mean()
    assert survival == pytest.approx(0.72**5, abs=0.05)


@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_nobody_dies_at_time_zero_or_before(make, rng, bounds):
    X = rng.normal(size=(800, 2))
    life, limit = (
        9000 * np.exp(X[:, 0]) * rng.weibull(1, 800),
        rng.uniform(3000, 5000, 800),
    )
    y = censored_target(np.minimum(life, limit), np.where(life < limit, life, np.inf))
    assert make(target_bounds=bounds).fit(X, y).predict_dist(X).cdf(0).sum() < 1


def test_a_rare_event_keeps_its_risk(make, rng):
    X = rng.normal(size=(3000, 2))
    life = 20 * np.exp(0.3 * X[:, 0]) * rng.weibull(1.5, 3000)
    y = censored_target(np.minimum(life, 1), np.where(life < 1, life, np.inf))
    assert make().fit(X, y).predict_dist(X).cdf(1).mean() == pytest.approx(
        np.mean(life < 1), rel=0.2
    )


def test_a_delayed_entry_is_allowed_for(make, rng):
    life, entry = 10 * rng.weibull(2, 3000), rng.uniform(0, 12, 3000)
    seen, X = life > entry, rng.normal(size=(3000, 1))
    y = censored_target(life[seen], life[seen], entry=entry[seen])
    survival = make().fit(X[seen], y).predict_dist(X).sf(10).mean()
    assert survival == pytest.approx(stats.weibull_min(2, scale=10).sf(10), abs=0.05)


def test_a_frame_of_time_and_event_is_warned_of(make, rng):
    y = pd.DataFrame(
        {"time": rng.exponential(size=50), "event": rng.integers(2, size=50)}
    )
    with pytest.warns(UserWarning, match="censored_target"):
        make().fit(rng.normal(size=(50, 2)), y)


def test_a_death_at_zero_leaves_lifetimes_positive(make, rng):
    life, entry = rng.weibull(1.5, 1500), rng.random(1500)
    life, entry = (np.r_[0, a[life > entry]] for a in (life, entry))
    X = rng.normal(size=(len(life), 1))
    dist = make().fit(X, censored_target(life, life, entry=entry)).predict_dist(X)
    assert dist.sf(0.5).mean() == pytest.approx(np.exp(-(0.5**1.5)), abs=0.06)


def test_a_claim_becomes_certain_with_a_long_exposure(make, rng):
    X, y = policies(rng, 1000)
    dist = (
        make(exposure_column=3).fit(X, y).predict_dist(X * [1, 1, 1, 0] + [0, 0, 0, 50])
    )
    assert dist.cdf(0).mean() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_the_additive_model_keeps_the_rate_of_a_rare_yes(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 2))
    y = 1.0 * (rng.logistic(size=3000) < X[:, 0] - 4)
    model = AdditiveRegressor(target_bounds=(0, 1), integer_target=True).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.06)


@pytest.mark.parametrize(
    ("usual", "rare", "top"), [(0, 1, 1), (1, 0, 1), (100, 80, 100)]
)
def test_one_or_two_exceptions_stay_possible(usual, rare, top):
    for seed in range(6):
        X = np.random.default_rng(seed).normal(size=(40, 3))
        y = np.where(np.arange(40) <= seed % 2, rare, usual)
        model = AdditiveRegressor(target_bounds=(0, top), integer_target=True).fit(X, y)
        chance = 1 - model.predict_dist(X).pdf(usual).mean()
        assert 0.25 < chance / np.mean(y != usual) < 5


def test_a_few_heavy_weights_do_not_collapse_the_spread(rng):
    X = rng.normal(size=(600, 3))
    y = X[:, 0] + rng.normal(size=600)
    weight = np.where(np.arange(80) < 8, 500, 1)
    model = AdditiveRegressor().fit(X[:80], y[:80], weight)
    assert coverage(model, X[80:], y[80:]) > 0.7


@pytest.mark.parametrize(
    "params", [{"exposure_column": "years"}, {"validation_split": "last"}]
)
def test_claims_report_the_error_of_their_mean(make, rng, params):
    X = pd.DataFrame({"years": rng.uniform(0.5, 2, 300)})
    y = rng.gamma(rng.poisson(0.5 * X["years"]) * 1.0)
    error = make(**params).fit(X, y).predict_dist(X).variance_components()[1] ** 0.5
    assert 0.5 < error.mean() / (y.std() / np.sqrt(300)) < 3


@pytest.mark.parametrize("seed", range(3))
def test_a_refund_where_claims_are_rare_does_not_derail_the_fit(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2150, 8))
    y = (rng.random(2150) < expit(3 * X[:, 0] - 3)) * rng.gamma(4, 0.25, 2150)
    y[X[:150, 0].argsort()[:2]] = -1
    dist = AdditiveRegressor().fit(X[:150], y[:150]).predict_dist(X[150:])
    assert dist.mean().mean() == pytest.approx(y[:150].mean(), rel=0.6)
    assert np.quantile(dist.std(), 0.9) < 2  # a claim has a size of about 1
    assert dist.crps(y[150:]).mean() < 0.85 * y[150:].mean()  # that of forecasting 0
