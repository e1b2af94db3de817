"""Totals, masses, tails and spreads of awkward targets, against known truths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor

from skdistreg import ForecasterMixin, PooledRegressor, predict_dist
from skdistreg._calibration import Calibration, HeldOutForecast, TrainingTargets
from skdistreg._estimators._source import Source
from skdistreg._table import Given
from skdistreg._table._observed import Observed
from skdistreg.distributions import Distribution
from skdistreg.distributions._internal import Support, confine
from skdistreg.metrics import crps_skill_scorer
from tests.estimators.cases import KERNEL, TWINS, linear, thorough

POSITIVE = {"target_bounds": (0, None)}
COUNTS = POSITIVE | {"integer_target": True}
MAIN = ["WeightedCRPS", "MDN", "Pooled"]


def simulate(draw, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 2))
    return X, draw(rng, X[:, 0]).astype(float)


def claims(rng, x):
    return (rng.random(len(x)) < 0.06 * np.exp(0.5 * x)) * rng.lognormal(7, 1, len(x))


def skewed(rng, x):
    return rng.lognormal(0.5 * x, 1.5)


@pytest.mark.parametrize("as_weights", [False, True], ids=["rows", "weights"])
def test_a_table_of_few_distinct_rows_is_learned(make, name, as_weights):
    chances = np.linspace(0.1, 0.9, 4)
    X = pd.DataFrame({"level": list("abcd") * 2})
    y, counts = np.repeat([1, 0], 4), np.rint(250 * np.r_[chances, 1 - chances])
    rows = np.repeat(np.arange(8), counts.astype(int))
    data = (X, y, counts) if as_weights else (X.iloc[rows], y[rows])
    steady = {"solver": "soap", "learning_rate": 0.01, "max_iter": 40}
    model = make(name, target_bounds=(0, 1), integer_target=True, **steady).fit(*data)
    assert_allclose(
        model.predict(X[:4]), chances, atol=0.13 if name == "DENSE" else 0.07
    )


def test_survey_weights_do_not_count_as_evidence(make, name):
    X, y = linear(150, noise=0.0)[0], np.random.default_rng(1).normal(size=150)
    weight = np.random.default_rng(2).integers(50, 500, 150)
    dist = make(name, max_iter=20).fit(X, y, weight).predict_dist(linear(seed=1)[0])
    assert dist.std().mean() > 0.8


@pytest.mark.parametrize("n_levels", [40, 150])
def test_repeated_rows_with_attributes_of_their_level_are_learned(make, n_levels):
    rng = np.random.default_rng(0)
    level, (size, outcome) = (
        rng.integers(n_levels, size=2000),
        rng.normal(size=(2, 150)),
    )
    X = pd.DataFrame({"level": pd.Categorical(level), "size": size[level]})
    model = make("DeepEnsemble").fit(X, outcome[level])
    assert np.abs(model.predict(X) - outcome[level]).mean() < 0.15


@pytest.mark.parametrize(
    "name", ["WeightedCRPS", *thorough("MDN", *TWINS, KERNEL, "Pooled")]
)
def test_the_means_of_claims_add_up_to_their_total(make, name):
    params = {KERNEL: {"n_members": 6, "max_iter": 60}, "DENSE": {"max_iter": 4}}
    model = make(name, **params.get(name, {"max_iter": 4, "n_members": 5}), **POSITIVE)
    # A model that recalls its training rows gets others, with the same risks. The
    # kernel's total on those varies by 3% between tables, so it gets several.
    is_local, ratios = name in (KERNEL, "NeighborsCRPS", "Pooled"), []
    for seed in range(4 if name == KERNEL else 1):
        X, y = simulate(claims, 1500, seed)
        dist = model.fit(X, y).predict_dist(X * [1, -1] if is_local else X)
        ratios.append(dist.mean().sum() / y.sum())
        assert dist.cdf(0).mean() == pytest.approx(np.mean(y == 0), abs=0.02)
    assert np.mean(ratios) == pytest.approx(1, rel=0.05)


def test_the_total_of_claims_that_the_network_gave_up_on(make):
    X, y = simulate(lambda rng, x: claims(rng, x) * (rng.random(len(x)) < 0.2), 3000)
    model = make("WeightedCRPS", max_iter=4, n_members=3, **POSITIVE).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


def test_each_of_several_outputs_gets_its_total_and_its_mass(make):
    X, y = simulate(lambda rng, x: skewed(rng, x) * (rng.random(len(x)) < 0.3), 1500)
    y = np.c_[y, np.random.default_rng(1).poisson(np.exp(2 * X[:, 1]))]
    dist = make("WeightedCRPS", max_iter=5, **POSITIVE).fit(X, y).predict_dist(X)
    assert_allclose(dist.mean().sum(0), y.sum(0), rtol=0.05)
    assert_allclose(dist.cdf(0).mean(0), np.mean(y == 0, axis=0), atol=0.02)


def test_a_yes_or_no_needs_no_declaration(make):
    X, y = simulate(lambda rng, x: rng.random(len(x)) < 0.2, 500)
    dist = make("MDN").fit(X, y).predict_dist(X)
    assert dist.cdf(-1e-9).max() == dist.sf(1).max() == 0
    assert dist.sf(0).mean() == pytest.approx(y.mean(), abs=0.03)


@pytest.mark.parametrize("sigma", [0.5, 1.5])
@pytest.mark.parametrize("name", ["WeightedCRPS", "Pooled"])
def test_the_tails_survive_the_inverse_of_a_logarithm(make, name, sigma):
    # The mean rests on a few targets in a thousand, so one fit can be far off.
    ratios = []
    for seed in range(5):
        X, logs = simulate(lambda rng, x: rng.normal(x, sigma), 800, seed)
        own = make(name, random_state=seed)
        model = TransformedTargetRegressor(own, func=np.log, inverse_func=np.exp)
        dist = predict_dist(model.fit(X, np.exp(logs)), X)
        ratios.append(dist.mean() / np.exp(X[:, 0] + sigma**2 / 2))
    assert abs(np.log(np.median(ratios))) < 0.2 * sigma
    assert np.median(np.quantile(ratios, 0.9, axis=1)) < 2.5
    assert np.mean(dist.crps(np.exp(logs)) / np.exp(X[:, 0] + sigma**2 / 2)) < 0.8
    inner = model.regressor_.predict_dist(X)
    assert_allclose(inner.expect(np.exp), dist.mean())
    assert inner.sf(1000).min() > 0


@pytest.mark.parametrize("name", ["WeightedCRPS", "MDN"])
def test_a_pile_of_zeros_needs_no_declaration(make, name):
    X, y = simulate(claims, 1000)
    model = make(name, max_iter=4).fit(X, y)
    draws = model.sample(X, 10, random_state=0)
    assert draws.min() == 0
    assert np.mean(draws == 0) == pytest.approx(np.mean(y == 0), abs=0.02)
    # Later rows may disprove it.
    assert model.partial_fit(X, -y).predict_quantiles(X[:5], 1e-6).max() < 0


@pytest.mark.parametrize("name", ["WeightedCRPS", *thorough("MDN", "Pooled")])
def test_a_skewed_target_with_zeros(make, name):
    def draw(rng, x):
        return skewed(rng, x) * (rng.random(len(x)) > 0.08)

    model = make(name, max_iter=16, n_members=5, **POSITIVE).fit(*simulate(draw, 1500))
    X, y = simulate(draw, 2000, seed=1)
    dist = model.predict_dist(X)
    assert np.mean(dist.pit(y, 0) < 0.5) == pytest.approx(0.5, abs=0.04)
    assert dist.cdf(0).mean() == pytest.approx(0.08, abs=0.02)
    assert crps_skill_scorer(model, X, y) > 0


@pytest.mark.parametrize("name", ["WeightedCRPS", *thorough("CRPS", "NeighborsCRPS")])
def test_tails_go_on_beyond_the_draws(make, name):
    model = make(name, max_iter=5).fit(*simulate(skewed, 1500))
    X, y = simulate(skewed, 3000, seed=1)
    above = model.predict_dist(X).sf(y)
    assert above.min() > 0
    assert 0.002 < np.mean(above < 0.005) < 0.011


@pytest.mark.parametrize("name", ["WeightedCRPS", "MDN"])
def test_counts_over_five_orders_of_magnitude(make, name):
    def draw(rng, x):
        return rng.negative_binomial(5, 5 / (5 + np.exp(3 * x + 1)))

    model = make(name, max_iter=20, solver="soap", **COUNTS).fit(*simulate(draw, 800))
    X, y = simulate(draw, 2000, seed=1)
    inside = np.abs(model.predict_dist(X).pit(y, 0) - 0.5) < 0.45
    size = np.digitize(np.exp(3 * X[:, 0] + 1), [1, 10, 100])
    assert_allclose(np.bincount(size, inside) / np.bincount(size), 0.9, atol=0.07)


@pytest.mark.parametrize("seed", [0, 5])
@pytest.mark.parametrize("name", ["WeightedCRPS", "DeepEnsemble"])
def test_an_overconfident_network_is_widened(make, name, seed):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 12))
    y = X[:, 0] + rng.normal(size=1300)
    params = {"early_stopping": False, "max_iter": 15, "hidden_layer_sizes": (32,)}
    given = {"X_val": X[100:500], "y_val": y[100:500]}
    params["random_state"] = seed
    raw, calibrated = (
        make(name, calibrate=calibrate, **params).fit(X[:100], y[:100], **given)
        for calibrate in (False, True)
    )
    shares = [
        np.mean(np.abs(model.predict_dist(X[500:]).pit(y[500:], 0) - 0.5) < 0.45)
        for model in (raw, calibrated)
    ]
    assert shares[0] < 0.7
    assert shares[1] == pytest.approx(0.9, abs=0.06)


def test_calibration_leaves_a_good_forecast_of_clean_data_alone(make):
    (X, y), new = linear(600, noise=0.02), linear(seed=1, noise=0.02)
    raw, calibrated = (
        make("WeightedCRPS", calibrate=calibrate).fit(X, y).score_crps(*new)
        for calibrate in (False, True)
    )
    assert calibrated < 1.02 * raw


def test_one_wild_target_spoils_no_other_row(make, fitted, name):
    (X, y), (X_new, y_new) = linear(), linear(seed=1)
    with pytest.warns(UserWarning, match="y holds 999999") as caught:
        model = make(name).fit(X, np.r_[999_999, y[1:]])
    assert len(caught) == 1
    dist, clean = model.predict_dist(X_new), fitted(name).predict_dist(X_new)
    assert dist.crps(y_new).mean() < 1.2 * clean.crps(y_new).mean()
    assert (
        np.abs(dist.mean() - y_new).mean() < 1.2 * np.abs(clean.mean() - y_new).mean()
    )


def test_a_wild_target_among_few_that_are_not_zero(make):
    X, y = linear(300)[0], np.r_[999_999, np.arange(1, 8), np.zeros(292)]
    with pytest.warns(UserWarning, match="y holds 999999"):
        model = make("WeightedCRPS").fit(X, y)
    assert model.predict(X).mean() < 0.2


def test_a_frequent_code_is_warned_of(make):
    X, y = linear()
    with pytest.warns(UserWarning, match=r"y holds -9999 in 2.5% of the rows"):
        make("MDN", max_iter=1).fit(X, np.r_[[-9999] * 5, y[5:]])


def test_several_targets_in_another_unit_are_warned_of(make):
    X, y = linear()
    with pytest.warns(UserWarning, match=r"values such as 6120 in 2.0% of the rows"):
        make("MDN", max_iter=1).fit(X, np.r_[4812, 5533, 6120, 3999, y[4:]])


@pytest.mark.parametrize("factor", [1e200, 1e-200])
def test_extreme_units(make, fitted, factor):
    X, y = linear()
    dist = make("Pooled").fit(X, factor * y).predict_dist(X[:20])
    assert_allclose(dist.std() / factor, fitted("Pooled").predict(X[:20], True)[1], 0.2)


class Gaussian(ForecasterMixin, BaseEstimator):
    """A fixed forecast, which learns nothing."""

    def __init__(self, slopes=(0, 0), shift=0, scale=1):
        self.slopes, self.shift, self.scale = slopes, shift, scale

    def fit(self, X, y, sample_weight=None):
        self.n_features_in_ = X.shape[1]
        return self

    def predict_dist(self, X):
        means = X @ np.array(self.slopes) + self.shift
        return Distribution.from_normal(means, np.full(len(X), self.scale))


def test_a_pool_of_calibrated_parts_is_calibrated():
    """Each part knows one of two causes. Their plain mixture covers too much."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = X.sum(1) + 0.7 * rng.normal(size=3000)
    parts = [(f"p{j}", Gaussian(np.eye(2)[j], scale=1.49**0.5)) for j in range(2)]
    plain, fitted = (
        PooledRegressor(parts, weights=weights).fit(X[:1000], y[:1000])
        for weights in ([1, 1], "auto")
    )
    off = [abs(m.predict_dist(X[1000:]).pit(y[1000:]) - 0.5) for m in (plain, fitted)]
    assert np.mean(off[0] < 0.45) > 0.955
    assert np.mean(off[1] < 0.45) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("validation", [False, True], ids=["folds", "X_val"])
def test_a_pool_follows_the_weights_of_rows(validation):
    rng = np.random.default_rng(0)
    high = np.arange(400) % 2
    X, y = np.zeros((400, 2)), 10 * high + rng.normal(size=400)
    weight = np.where(high, 0.9, 0.1)
    given = {"X_val": X, "y_val": y, "sample_weight_val": weight} if validation else {}
    pool = PooledRegressor([("low", Gaussian()), ("high", Gaussian(shift=10))])
    assert_allclose(pool.fit(X, y, weight, **given).weights_, [0.1, 0.9], atol=0.02)


def test_a_pool_leans_to_the_part_that_is_sharp_and_right():
    class Specialist(Gaussian):
        def predict_dist(self, X):
            knows = X[:, 1] == self.shift
            return Distribution.from_normal(X[:, 0] * knows, np.where(knows, 0.1, 1))

    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=600), np.arange(600) % 2]
    y = X[:, 0] + 0.1 * rng.normal(size=600)
    pool = PooledRegressor([(f"p{j}", Specialist(shift=j)) for j in range(2)])
    shares = pool.fit(X, y).predict_weights(X)
    assert np.abs(shares[:, 1] - X[:, 1]).max() < 0.05
    ideal = stats.norm.pdf(0) * 0.1 * 2**0.5
    assert pool.score_crps(X, y) < 1.1 * ideal


@pytest.mark.parametrize(("func", "inverse"), [(np.log1p, np.expm1), (np.log, np.exp)])
def test_a_pools_bounds_refer_to_its_own_target(make, func, inverse):
    X, y = linear()
    y = (30 * np.exp(y / 2) - 5).clip(0.2, 100)
    part = TransformedTargetRegressor(make("MDN"), func=func, inverse_func=inverse)
    pool = PooledRegressor([("log", part), ("crps", make("CRPS"))], weights=[1, 1])
    draws = pool.set_params(target_bounds=(0, 100)).fit(X, y).sample(X, 200, 0)
    assert draws.min() >= 0
    assert draws.max() == 100
    with pytest.raises(ValueError, match=r"outside target_bounds \(0.0, 100.0"):
        pool.fit(X, 2 * y)


def test_a_pool_does_not_overrate_frequent_rows(make):
    """Half of the rows are copies of one. Its parts hold out unequally many rows."""
    X, y = linear(400)
    X[200:], y[200:] = 0.0, 0.0
    X[:20] = 0.0  # with other outcomes, so that the row recurs by nature
    parts = [(f"p{n}", make("MDN", n_members=n, max_iter=1)) for n in (5, 1)]
    pool = PooledRegressor(parts, random_state=0)
    held = pool.__skdistreg_fit__(Source(Given(X, y), None, "Pool", 0))
    share = np.average(held.rows.y[:, 0] == 0, weights=held.shares)
    assert share == pytest.approx(0.5, abs=0.15)


def test_a_few_large_errors_do_not_stretch_all_sharp_forecasts(rng):
    means, weight = rng.uniform(1, 10, (100, 1)), np.ones(100)
    y = means + 0.01 * rng.normal(size=(100, 1))
    y[:3] += 8
    draws = means + 0.01 * stats.norm.ppf(np.linspace(0.005, 0.995, 100))
    held = HeldOutForecast(
        dist=Distribution.from_draws(draws),
        rows=Observed(np.arange(100), y, weight, None, None),
        training=TrainingTargets(y=y, weight=weight, are_sampled=True),
    ).map(lambda block: confine(block, Support(lower=0)))
    medians = held.map(Calibration.fit(held).apply).dist.median()
    assert_allclose(medians, means[:, 0], atol=0.02)
