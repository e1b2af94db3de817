"""Offsets and exposures."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skdistreg import ConformalRegressor, PooledRegressor, ResidualRegressor
from skdistreg.metrics import crps_scorer
from tests.estimators.cases import forecast, linear, thorough

COUNTS = {"target_bounds": (0, None), "integer_target": True}


def with_offset(n=200, seed=0):
    X, y = linear(n, seed)
    offset = np.random.default_rng(seed + 9).normal(0, 50, n)
    return np.c_[X, offset], y + offset


def claims(n, seed=0, rate=0.6):
    """Return a table with the column "years", its counts, and their rates per year."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(-1, 1, n), "years": rng.uniform(0.05, 2, n)})
    rates = rate * np.exp(0.7 * X["age"].to_numpy())
    return X, rng.poisson(rates * X["years"]), rates


def test_an_offset_is_taken_out_and_added_back(make, name):
    (X, y), new = with_offset(), with_offset(seed=1)[0]
    model = make(name, offset_column=3).fit(X, y)
    truth = 2 * new[:, 0] - new[:, 1] + new[:, 3]
    assert np.abs(model.predict(new) - truth).mean() < 0.6
    far = forecast(model, new + np.array([0, 0, 0, 1e4]))
    assert_allclose(far - 1e4, forecast(model, new), atol=1e-6)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(new), model.predict(new)
    )


def test_an_offset_of_several_outputs_in_a_sparse_table(make):
    X, y = with_offset()
    model = make("CRPS", offset_column=-1).fit(sparse.csr_array(X), np.c_[y, y + 3])
    assert np.abs(model.predict(sparse.csr_array(X)) - np.c_[y, y + 3]).mean() < 0.6


@pytest.mark.parametrize("name", ["WeightedCRPS", "MDN"])
def test_bounds_and_whole_numbers_refer_to_the_target(make, name):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=1500), rng.uniform(0, 6, 1500)]
    y = np.round(X[:, 1] + 2 * rng.normal(size=1500)).clip(0)
    model = make(name, offset_column=1, **COUNTS).fit(X, y)
    draws = model.sample(X, 20, random_state=0)
    assert draws.min() == 0
    assert_array_equal(draws, draws.round())
    zero = stats.norm.cdf((0.5 - X[:, 1]) / 2)
    assert np.abs(model.predict_dist(X).cdf(0) - zero).mean() < 0.035


def test_the_mean_is_proportional_to_the_exposure(make, name):
    X, y, _ = claims(600)
    model = make(name, exposure_column="years", **COUNTS).fit(X, y)
    per_year = model.predict(X[:50].assign(years=1.0))
    for years in (0.0, 0.001, 0.3, 4.0, 50.0):
        dist = model.predict_dist(X[:50].assign(years=years))
        assert_allclose(dist.mean(), years * per_year, rtol=1e-6)
        draws = dist.sample(20, random_state=0)
        assert_array_equal(draws, draws.round().clip(0) * (years > 0))
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.02)


@pytest.mark.parametrize("name", ["WeightedCRPS", *thorough("MDN")])
def test_the_chance_of_no_claim_is_right_at_every_exposure(make, name):
    X, y, rates = claims(4000)
    model = make(name, exposure_column="years", **COUNTS).fit(X, y)
    assert (
        np.abs(model.predict(X[:300].assign(years=1.0)) / rates[:300] - 1).mean() < 0.1
    )
    for years in (0.01, 0.2, 1.0, 4.0):
        zero = model.predict_dist(X[:300].assign(years=years)).cdf(0)
        assert np.abs(zero - np.exp(-years * rates[:300])).mean() < 0.04


@pytest.mark.thorough
def test_large_counts_are_learned_per_unit_of_exposure(make):
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(-1, 1, 1500), 10 ** rng.uniform(2, 6, 1500)]
    means = 0.1 * np.exp(0.5 * X[:, 0]) * X[:, 1]
    model = make("MDN", exposure_column=1, **COUNTS).fit(X, rng.poisson(means))
    assert np.abs(model.predict(X[:300]) / means[:300] - 1).mean() < 0.05


def test_gains_and_losses_grow_with_the_exposure(make):
    X, y = linear(400)
    years = np.random.default_rng(1).uniform(0.5, 2, 400)
    model = make("MDN", exposure_column=3).fit(np.c_[X, years], y * years)
    truth = 2 * X[:, 0] - X[:, 1]
    assert np.abs(model.predict(np.c_[X, 0 * years + 8]) / 8 - truth).mean() < 0.2
    assert not model.sample(np.c_[X, 0 * years], 5).any()


def test_rows_without_exposure_are_ignored(make):
    X, y, _ = claims(200)
    idle = pd.concat([X, X.assign(years=0.0)])
    a = make("MDN", exposure_column="years").fit(X, y)
    b = make("MDN", exposure_column="years").fit(idle, np.r_[y, 0 * y])
    assert_allclose(a.predict(X), b.predict(X))


@pytest.mark.parametrize(
    ("role", "value", "message"),
    [
        ("exposure", np.nan, "'years'.*missing"),
        ("exposure", -1.0, "'years'.*negative"),
        ("offset", np.nan, "'years'.*missing"),
        ("offset", "long", "'years'.*numbers"),
    ],
)
def test_bad_values_name_the_column(make, role, value, message):
    X, y, _ = claims(60)
    model = make("CRPS", max_iter=1, **{f"{role}_column": "years"})
    bad = X.assign(years=[value, *X["years"][1:]])
    with pytest.raises(ValueError, match=message):
        model.fit(bad, y)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y).predict(bad)


def test_what_has_no_meaning_is_refused(make):
    X, y, _ = claims(60)
    model = make("CRPS", max_iter=1, exposure_column="years")
    with pytest.raises(ValueError, match=r"'years'.*is 0 in row"):
        model.fit(X.assign(years=X["years"] * (y == 0)), y)
    with pytest.raises(ValueError, match="single target"):
        model.fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="no feature names"):
        model.fit(X.to_numpy(), y)
    with pytest.raises(ValueError, match="not both"):
        make("CRPS", offset_column=0, exposure_column=1).fit(X, y)
    for column in ("year", 2, True):
        with pytest.raises(ValueError, match="offset_column must be"):
            make("CRPS", offset_column=column).fit(X, y)
    model.set_params(warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="exposure_column changed"):
        model.set_params(exposure_column=None).fit(X, y)


def test_a_pool_passes_the_columns_on_or_refuses(make):
    X, y = with_offset()
    parts = [
        ("a", make("MDN")),
        ("b", make_pipeline(FunctionTransformer(), make("CRPS"))),
    ]
    pool = PooledRegressor(parts, offset_column=3)
    assert cross_val_score(pool, X, y, cv=2, scoring=crps_scorer).mean() > -0.6
    with pytest.raises(ValueError, match="offset_column, which 'ridge' cannot"):
        pool.set_params(estimators=[("ridge", BayesianRidge())]).fit(X, y)


def test_a_pool_compares_its_parts_in_the_targets_units(make):
    X, y = with_offset()
    parts = [
        ("plain", make("MDN", max_iter=1)),
        ("offset", make("MDN", offset_column=3)),
    ]
    assert PooledRegressor(parts, random_state=0).fit(X, y).weights_[1] > 0.9


def test_a_forecast_does_not_follow_later_edits_of_the_table(make):
    X, y, _ = claims(100)
    model, X = (
        make("MDN", exposure_column=1, max_iter=1).fit(X.to_numpy(), y),
        np.array(X),
    )
    dist, expected = model.predict_dist(X), model.predict(X)
    X[:, 1] *= 2
    assert_array_equal(dist.mean(), expected)


def test_a_wild_exposure_is_warned_of(make):
    X, y, _ = claims(100)
    X.loc[0, "years"] = 365
    with pytest.warns(UserWarning, match="'years'.*holds 365.*lowers the overall rate"):
        make("MDN", exposure_column="years", max_iter=1).fit(X, y)


def test_a_pile_of_zeros_is_a_bound_beside_an_offset(make):
    X, y = with_offset()
    model = make("MDN", offset_column=3).fit(X, y.clip(0))
    declared = make("MDN", offset_column=3, target_bounds=(0, None)).fit(X, y.clip(0))
    assert_array_equal(forecast(model, X), forecast(declared, X))
    assert model.partial_fit(X, y).predict(X).min() < -50  # which disproves it


def test_conformal_calibration_leaves_no_exposure_at_zero(make):
    X, y, _ = claims(400)
    too_low = make("MDN", exposure_column="years").fit(X, 0.3 * y)
    model = ConformalRegressor(too_low, cv="prefit").fit(X, y)
    assert not model.predict_quantiles(X.assign(years=0.0), [0.01, 0.99]).any()
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.25)


@pytest.mark.parametrize("hold", [pd.DataFrame, np.array, sparse.csr_array])
def test_the_exposure_of_a_forecaster_around_a_point_model(make, hold):
    X, y, _ = claims(200)
    forecaster = make("MDN", exposure_column=-1, categorical_features=[False, False])
    model = ResidualRegressor(Ridge(), forecaster=forecaster, cv=2).fit(hold(X), y)
    none, one, four = (model.predict(hold(X.assign(years=e))) for e in (0.0, 1.0, 4.0))
    assert not none.any()
    assert_allclose(four, 4 * one)
