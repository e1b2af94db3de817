"""Holding out the latest rows, or whole groups."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import clone, config_context
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdistreg import (
    ConformalRegressor,
    PooledRegressor,
    ResidualRegressor,
    censored_target,
    predict_dist,
)
from tests.estimators.cases import linear


def coverage(model, X, y):
    low, high = predict_dist(model, X).interval(0.9).T
    return np.mean((low <= y) & (y <= high))


def daily(level, n=500):
    """Return a date and a column that matters, and a target around ``level(day)``."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2020", periods=n), "x": rng.normal(size=n)})
    return X, level(np.arange(n)) + X["x"].to_numpy() + 0.5 * rng.normal(size=n)


def sites(seed, n_sites=100):
    """Return rows whose first two columns identify a site that has its own effect."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(n_sites), 8)
    X = np.c_[rng.normal(size=(n_sites, 4))[site], rng.normal(size=len(site))]
    y = X[:, 4] + rng.normal(size=n_sites)[site] + 0.1 * rng.normal(size=len(site))
    return X, y, site


def test_a_trend_is_followed_beyond_the_training_dates(make, name):
    X, y = daily(lambda day: 0.05 * day)
    model = make(name, validation_split="last").fit(X[:400], y[:400])
    with warnings.catch_warnings(action="error"):
        assert np.abs(model.predict(X[400:]) - y[400:]).mean() < 0.6
    assert coverage(model, X[400:], y[400:]) > 0.75


@pytest.mark.parametrize("spoiled", [[], [np.nan] * 17, [-9999]], ids=len)
@pytest.mark.filterwarnings("ignore:y less its baseline holds")
def test_a_lag_carries_the_level_despite_gaps_and_wild_values(make, spoiled):
    rng = np.random.default_rng(0)
    y = 100 + np.cumsum(rng.normal(0.5, size=401))
    X, y = daily(np.sqrt, 400)[0].assign(lag=y[:-1]), y[1:]
    X.loc[rng.permutation(350)[: len(spoiled)], "lag"] = spoiled
    model = make("MDN", validation_split="last").fit(X[:350], y[:350])
    assert model.score_crps(X[350:], y[350:]) < 0.75  # the truth has 0.56
    low, high = model.predict_interval(X[350:351].assign(lag=np.nan))[0]
    assert high - low < 30 if len(spoiled) > 1 else low < y[350] < high + 20


def test_later_claims_are_never_negative(make):
    rng = np.random.default_rng(0)
    X = rng.random((400, 1))
    y = rng.poisson(np.exp(3 * X[:, 0] - 1.5)) * rng.gamma(2, 50, 400)
    draws = make("MDN", validation_split="last").fit(X, y).sample(X, 10, 0)
    assert draws.min() == 0
    assert np.mean(draws == 0) == pytest.approx(np.mean(y == 0), abs=0.06)


def test_a_rising_rate_goes_on_rising(make):
    rng = np.random.default_rng(0)
    X, rate = daily(np.sqrt, 400)[0], 5 + 0.1 * np.arange(400)
    X["x"] = rng.uniform(0.1, 3, 400) * ~np.isin(np.arange(400), range(260, 330))
    y = rng.poisson(X["x"] * rate)  # the last fifth of the rows had no exposure
    model = make("MDN", validation_split="last", exposure_column="x", max_iter=30)
    rates = model.fit(X[:330], y[:330]).predict(X[330:].assign(x=1))
    assert rates.mean() == pytest.approx(rate[330:].mean(), rel=0.35)


def test_a_date_that_does_not_help_gives_no_trend(make):
    X, y = daily(lambda day: 0 * day, n=250)
    model = make("MDN", validation_split="last").fit(X, y)
    weeks_later = X.assign(day=X["day"] + pd.Timedelta(weeks=300))
    assert_allclose(model.predict(weeks_later), model.predict(X), atol=0.5)  # the noise


def test_the_latest_rows_are_still_learned_from(make):
    X, y = linear(400)
    X[:, 2] = np.arange(400) >= 330  # only the held-out rows show this level
    model = make("DeepEnsemble", validation_split="last", early_stopping=False)
    model.fit(X, y + 5 * X[:, 2])
    assert np.mean(model.predict(X[330:]) - y[330:]) == pytest.approx(5, abs=1)


def test_the_latest_rows_decide_the_spread(make):
    X, y = linear(600, noise=0.0)
    y += np.random.default_rng(1).normal(size=600) * np.repeat([0.3, 0.7], [400, 200])
    late, random = (
        coverage(
            make("MDN", validation_split=s).fit(X[:500], y[:500]), X[500:], y[500:]
        )
        for s in ("last", "random")
    )
    assert late > 0.85 > random + 0.05


@pytest.mark.parametrize("name", ["MDN", "Pooled"])
def test_later_dates_get_one_warning_after_random_validation(make, name):
    X, y = daily(lambda day: 0 * day, n=100)
    model = make(name, max_iter=1).fit(X[:70], y[:70])
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(X[20:])  # a minority is no cause
        assert not caught
        model.predict(X[70:])
        model.predict(X[80:])
    (warning,) = caught
    assert "'day'" in str(warning.message)
    assert 'validation_split="last"' in str(warning.message)


def test_new_groups_are_covered(make, name):
    (X, y, site), (X_new, y_new, _) = sites(0), sites(1, n_sites=250)
    model = make(name, max_iter=25).fit(X, y, groups=[f"site {s}" for s in site])
    assert 0.82 < coverage(model, X_new, y_new) < 0.97


def test_groups_are_what_gives_that_coverage(make, rng):
    (X, y, _), (X_new, y_new, _) = sites(0), sites(1)
    X = X + 1e-6 * rng.normal(size=X.shape)  # so that no value names a site
    assert coverage(make("NeighborsCRPS", max_iter=25).fit(X, y), X_new, y_new) < 0.75


def test_a_pool_holds_groups_out_of_other_models():
    """One part is nearly exact on a known site, and knows nothing about a new one."""
    X, y, site = sites(0)
    kernel = 100 * RBF([0.01] * 4 + [20]) + WhiteKernel(0.01)
    memory = GaussianProcessRegressor(kernel, optimizer=None)
    parts = [("ridge", BayesianRidge()), ("memory", memory)]
    pool = PooledRegressor(parts, random_state=0)
    assert pool.fit(X, y, groups=site).weights_[0] > 0.7
    assert pool.fit(X, y).weights_[0] < 0.3


@pytest.mark.parametrize("searches", [False, True], ids=["pipeline", "search"])
def test_groups_reach_a_model_inside_a_meta_estimator(searches):
    seen = []

    class Spy(BayesianRidge):
        def fit(self, X, y, groups=None):
            seen.append(groups is not None and len(groups) == len(y))
            return super().fit(X, y)

    inner = make_pipeline(StandardScaler(), Spy())
    if searches:  # its splitter fails without groups
        inner = GridSearchCV(BayesianRidge(), {"tol": [0.1]}, cv=GroupKFold(2))
    X, y, site = sites(0, n_sites=20)
    for model in (
        ConformalRegressor(inner),
        PooledRegressor([("a", inner), ("b", clone(inner))]),
        ResidualRegressor(inner, forecaster=inner, cv=2),
    ):
        assert np.isfinite(model.fit(X, y, groups=site).predict(X)).all()
    assert searches or set(seen) == {True}


def test_conformal_calibration_on_one_of_two_groups(make):
    X, y = linear(80)
    model = ConformalRegressor(make("MDN", max_iter=1), cv=0.5)
    assert model.fit(X, y, groups=np.arange(80) % 2).n_calibration_ == 40


@pytest.mark.parametrize("name", ["MDN", "Pooled"])
def test_groups_can_be_routed(make, name):
    X, y, site = sites(0, n_sites=20)
    with config_context(enable_metadata_routing=True):
        model = make(name, max_iter=2).set_fit_request(groups=True)
        fits = cross_validate(
            model, X, y, cv=GroupKFold(2), params={"groups": site},
            return_estimator=True, return_indices=True,
        )  # fmt: skip
    train = fits["indices"]["train"][0]
    direct = make(name, max_iter=2).fit(X[train], y[train], groups=site[train])
    assert_allclose(fits["estimator"][0].predict(X), direct.predict(X))


@pytest.mark.parametrize("split", ["random", "last"])
@pytest.mark.parametrize(
    ("groups", "message"),
    [([1] * 30, "2 groups"), ([1, 2], "shape"), ([None, 1] * 15, "missing")],
)
def test_bad_groups(make, split, groups, message):
    with pytest.raises(ValueError, match=message):
        make("CRPS", validation_split=split).fit(*linear(30), groups=groups)


def test_a_few_censored_rows_do_not_hide_the_trend(make):
    X = pd.DataFrame({"day": pd.date_range("2024", periods=400)})
    rng, level = np.random.default_rng(0), 20 + 0.1 * np.arange(400)
    demand, stock = level + rng.normal(size=400), level + 1.5
    sold = censored_target(
        np.minimum(demand, stock), np.where(demand < stock, demand, np.inf)
    )
    model = make("MDN", validation_split="last").fit(X[:300], sold[:300])
    assert np.abs(model.predict(X[300:]) - level[300:]).mean() < 1


def test_rows_that_are_not_in_time_order_are_warned_of(make):
    X = pd.DataFrame({"day": np.tile(pd.date_range("2024", periods=30), 4)})
    with pytest.warns(UserWarning, match="'day' of X holds dates that do not rise"):
        make("MDN", validation_split="last", max_iter=1).fit(X, np.arange(120) % 7)


def test_a_calm_last_stretch_does_not_narrow_a_skewed_forecast(make):
    rng, t = np.random.default_rng(0), np.arange(750)
    X, spread = rng.random((750, 1)), np.where((t >= 400) & (t < 500), 0.25, 0.8)
    y = np.exp(X[:, 0] + spread * rng.normal(size=750) - spread**2 / 2)
    y *= rng.random(750) < 0.7
    model = make("WeightedCRPS", validation_split="last", target_bounds=(0, None))
    assert coverage(model.fit(X[:500], y[:500]), X[500:], y[500:]) > 0.85


def test_conformal_calibration_keeps_the_time_order(make):
    X, y = linear(800, noise=0.0)
    y += np.random.default_rng(0).normal(0, np.where(np.arange(800) < 300, 0.1, 2))
    network = make("MDN", validation_split="last", max_iter=2)
    model = ConformalRegressor(network, random_state=0).fit(X[:400], y[:400])
    assert coverage(model, X[400:], y[400:]) > 0.8
    model.set_params(cv=2).fit(X[:90], y[:90])
    assert model.n_calibration_ == 60  # no split can hold out the first third


def test_a_warm_start_moves_on_in_time(make):
    X, y = daily(lambda day: 0.1 * day, n=380)
    model = make("WeightedCRPS", validation_split="last", warm_start=True)
    model.fit(X[:100], y[:100]).fit(X[:350], y[:350])
    assert model.score_crps(X[350:], y[350:]) < 0.45  # the truth has 0.28
