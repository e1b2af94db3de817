"""Learning from targets of which only a range is known."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdistreg import (
    ConformalRegressor,
    PooledRegressor,
    ResidualRegressor,
    censored_target,
    cross_val_predict_dist,
)
from skdistreg._table._observed import censoring_limits
from skdistreg.distributions import Distribution
from skdistreg.metrics import crps_scorer, make_pinball_scorer, nll_scorer
from skdistreg.plots import PITHistogramDisplay
from tests.estimators.cases import linear, tiered

N = 2000
X, y = linear(N, noise=0.7)
MEAN = 2 * X[:, 0] - X[:, 1]
LIMIT = np.random.default_rng(5).normal(0.5, 1.5, N)  # hides about 40% of the targets
TARGETS = {
    "right": censored_target(np.minimum(y, LIMIT), np.where(y > LIMIT, np.inf, y)),
    "left": censored_target(np.where(y < -LIMIT, -np.inf, y), np.maximum(y, -LIMIT)),
    "interval": censored_target(
        np.floor(y + LIMIT) - LIMIT, np.ceil(y + LIMIT) - LIMIT
    ),
}


def survival_error(model):
    dist = model.predict_dist(X[:300])
    errors = [dist.sf(t) - stats.norm.sf(t, MEAN[:300], 0.7) for t in (-1, 0, 1)]
    return np.abs(errors).mean()


@pytest.mark.parametrize(
    ("name", "side"),
    [tiered(name, side) for name in ("MDN", "DeepEnsemble") for side in TARGETS]
    + [tiered(n, side) for n in ("CRPS", "WeightedCRPS") for side in ("right", "left")],
)
def test_the_uncensored_distribution_is_recovered(make, name, side):
    assert survival_error(make(name).fit(X, TARGETS[side])) < 0.04


def test_ignoring_the_censoring_would_be_wrong(make):
    assert survival_error(make("MDN").fit(X, TARGETS["right"]["lower"])) > 0.1


def test_sales_that_sold_out_give_the_demand(make):
    rng = np.random.default_rng(0)
    rate = 4 * np.exp(0.5 * X[:, 0])
    demand, stock = rng.poisson(rate), rng.integers(2, 10, N)
    sales = censored_target(
        np.minimum(demand, stock), np.where(demand >= stock, np.inf, demand)
    )
    for name in ("MDN", "WeightedCRPS"):
        model = make(name, target_bounds=(0, None), integer_target=True)
        model.set_params(max_iter=15).fit(X, sales)
        above = model.predict_dist(X[:300]).sf(4)
        assert np.abs(above - stats.poisson.sf(4, rate[:300])).mean() < 0.05


def test_other_forms_of_the_same_target(make):
    model, right = make("MDN", max_iter=1), TARGETS["right"][:200]
    events = np.rec.fromarrays([np.isfinite(right["upper"]), right["lower"]])
    expected = model.fit(X[:200], right).predict(X[:9])
    np.testing.assert_allclose(model.fit(X[:200], events).predict(X[:9]), expected)
    expected = model.fit(X[:200], y[:200]).predict(X[:9])
    exact = censored_target(y[:200], y[:200])
    assert_array_equal(model.fit(X[:200], exact).predict(X[:9]), expected)


def test_an_offset_moves_the_ranges(make):
    right, offset = TARGETS["right"], 100 * X[:, 2]
    moved = censored_target(right["lower"] + offset, right["upper"] + offset)
    model = make("MDN", offset_column=3).fit(np.c_[X, offset], moved)
    assert np.abs(model.predict(np.c_[X, offset]) - offset - MEAN).mean() < 0.15


def test_a_pool_of_parts_that_can(make):
    pool = PooledRegressor([("a", make("MDN")), ("b", make("CRPS"))])
    assert survival_error(pool.fit(X, TARGETS["right"])) < 0.03


@pytest.mark.parametrize(
    ("name", "side"),
    [("CRPS", "interval"), ("DENSE", "right"), ("Pooled", "left")],
)
def test_what_an_estimator_cannot_learn_is_refused(make, name, side):
    with pytest.raises(ValueError, match=f"cannot learn from {side}-censored"):
        make(name, max_iter=1).fit(X, TARGETS[side])


@pytest.mark.parametrize(
    ("lower", "upper", "message"),
    [
        ([1, 3], [2, 2], r"above its upper end \(row 1"),
        ([1], [np.nan], "missing end"),
        ([-np.inf], np.inf, "no finite end"),
        ([1, 2], [1, 2, 3], "for each row"),
        (["1"], [2], "text"),
        (1, 2, "shape"),
    ],
)
def test_bad_ranges(lower, upper, message):
    with pytest.raises(ValueError, match=message):
        censored_target(lower, upper)


def test_unseen_limits_are_drawn_from_their_distribution():
    right = TARGETS["right"]
    lower, upper = censoring_limits(np.c_[right["lower"], right["upper"]], np.ones(N)).T
    assert np.isneginf(lower).all()
    assert np.all(upper >= right["lower"])
    levels = [0.1, 0.3, 0.5, 0.7]
    assert_allclose(np.quantile(upper, levels), np.quantile(LIMIT, levels), atol=0.1)


@pytest.mark.parametrize("side", TARGETS)
def test_the_likelihood_and_the_pit_of_ranges(side):
    target, truth = TARGETS[side], stats.norm(MEAN, 0.7)
    dist = Distribution.from_normal(MEAN, np.full(N, 0.7))
    lower, upper = target["lower"], target["upper"]
    mass = truth.cdf(upper) - truth.cdf(lower)
    assert_allclose(dist.pdf(target), np.where(lower == upper, truth.pdf(y), mass))
    assert stats.kstest(dist.pit(target, 0), "uniform").pvalue > 0.01
    assert stats.kstest((dist + 0.2).pit(target, 0), "uniform").pvalue < 1e-4
    shown = PITHistogramDisplay.from_predictions(target, dist, random_state=0)
    assert_array_equal(shown.pit, dist.pit(target, 0))


def test_searches_and_folds_carry_the_ranges(make):
    model = make_pipeline(StandardScaler(), make("MDN"))
    grid = {"mdnregressor__learning_rate": [1e-6, 0.03]}
    rows, right = X[:300], TARGETS["right"][:300]
    search = GridSearchCV(model, grid, scoring=nll_scorer, cv=2).fit(rows, right)
    assert search.best_index_ == 1
    dist = cross_val_predict_dist(model, rows, right, cv=2)
    assert dist.logpdf(right).mean() == pytest.approx(search.best_score_)


def test_what_needs_exact_values_says_so(make):
    rows, right = X[:50], TARGETS["right"][:50]
    model = make("MDN", max_iter=1).fit(rows, right)
    for call in (
        model.score,
        model.score_crps,
        partial(crps_scorer, model),
        partial(make_pinball_scorer(0.5), model),
        ConformalRegressor(model).fit,
        ResidualRegressor(model).fit,
    ):
        with pytest.raises(ValueError, match="is a censored target"):
            call(rows, right)


def test_a_range_from_a_bound_is_open_there(make):
    X, y = linear(60)
    y = np.exp(y)
    model = make("CRPS", target_bounds=(0, None), max_iter=2)
    means = [
        model.fit(X, censored_target(np.where(y < 1, low, y), y.clip(1))).predict(X)
        for low in (0, -np.inf)
    ]
    assert np.array_equal(*means)


def test_a_pool_names_a_part_that_cannot_learn_them(make):
    pool = PooledRegressor([("ours", make("MDN")), ("line", BayesianRidge())])
    with pytest.raises(ValueError, match="BayesianRidge cannot learn from censored"):
        pool.fit(np.eye(20), censored_target(np.arange(20), np.inf))
