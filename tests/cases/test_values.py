"""Targets with bounds, with favoured values, and on scales of their own."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skdistreg import (
    AdditiveRegressor,
    DeepEnsembleRegressor,
    MDNRegressor,
    NeighborsCRPSRegressor,
)
from tests.additive.helpers import held_out
from tests.cases.helpers import days, pit_coverage


def test_a_yes_or_no_gets_the_share_of_its_category(every, rng):
    kind, other = rng.integers([5, 3], size=(3000, 2)).T
    y = rng.random(3000) < np.array([0.1, 0.25, 0.4, 0.6, 0.75])[kind]
    X = pd.DataFrame({"kind": kind.astype(str), "other": other.astype(str)})
    model = every(target_bounds=(0, 1), integer_target=True).fit(X, y * 1.0)
    errors = pd.Series(model.predict(X) - y).groupby(kind).mean()
    assert_allclose(errors, 0, atol=0.1)
    assert model.diagnostics_.crps_skill < 0.3  # the truth has 0.22


def test_repeated_rows_show_no_skill_on_noise(rng):
    X, y = rng.integers(3, size=(3000, 1)), rng.integers(2, size=3000)
    model = AdditiveRegressor(target_bounds=(0, 1), integer_target=True).fit(X, y)
    assert model.diagnostics_.crps_skill == pytest.approx(0, abs=0.01)


def test_the_guide_does_not_tell_the_targets_of_one_cell_apart(rng):
    X = pd.DataFrame({"kind": rng.choice(list("abc"), 900)})
    y, (_, guide) = held_out(AdditiveRegressor(), X, 1.0 * (rng.random(900) < 0.3))
    assert_allclose(np.sort(guide.centre[y == 0]), np.sort(guide.centre[y == 1]), 1e-6)


def test_true_bounds_that_no_target_touches_do_no_harm(every, rng):
    X = rng.normal(size=(2000, 3))
    mean = expit(1.2 * X[:, 0] + 0.6 * X[:, 1] * X[:, 2])
    y = rng.beta(20 * mean, 20 * (1 - mean)).clip(1e-9, 1 - 1e-9)
    model = every(target_bounds=(0, 1)).fit(X[:500], y[:500])
    dist = model.predict_dist(X[500:])
    assert 0.83 < pit_coverage(model, X[500:], y[500:]) < 0.96
    assert np.mean(dist.cdf(0) + dist.sf(1 - 1e-12)) < 0.003


@pytest.mark.parametrize("declared", [False, True])
def test_a_rating_that_few_give_is_forecast_as_rare(every, rng, declared):
    X = rng.normal(size=(500, 2))
    y = 1.0 + np.searchsorted([-1.5, -1.3, 0.5, 0.8], X[:, 0] + rng.logistic(size=500))
    dist = every(integer_target=declared).fit(X, y).predict_dist(X)
    shares = [np.mean(dist.cdf(k + 0.5) - dist.cdf(k - 0.5)) for k in (2, 3)]
    assert_allclose(shares, [np.mean(y == 2), np.mean(y == 3)], atol=0.04)


def test_counts_that_are_rounded_to_fives_heap_there(every, rng):
    X = rng.normal(size=(800, 2))
    y = np.rint(np.exp(2.7 + 0.4 * X[:, 0] + 0.5 * rng.normal(size=800)))
    y = np.where(rng.random(800) < 0.7, 5 * np.rint(y / 5), y)
    model = every(integer_target=True).fit(X, y)
    dist = model.predict_dist(rng.normal(size=(200, 2)))
    assert dist.expect(lambda y: y % 5 == 0).mean() == pytest.approx(0.76, abs=0.08)


def test_plain_counts_get_no_favourites(rng):
    X = rng.normal(size=(800, 2))
    model = AdditiveRegressor().fit(X, rng.poisson(np.exp(2 + 0.4 * X[:, 0])))
    assert model._model.calibration.favours == []


@pytest.mark.parametrize("form", ["skewed", "claims"])
@pytest.mark.parametrize(("factor", "shift"), [(-1, 0), (1, -5), (1, 1e3), (-1, 100)])
def test_a_target_may_be_negated_or_shifted(rng, form, factor, shift):
    X = rng.normal(size=(1400, 3))
    y = np.exp(0.7 * X[:, 0] + 0.4 * X[:, 1] + 0.4 * rng.normal(size=1400))
    y *= rng.random(1400) < (0.5 if form == "claims" else 1)
    plain, moved = (
        AdditiveRegressor().fit(X[:400], own[:400]).score_crps(X[400:], own[400:])
        for own in (y, factor * y + shift)
    )
    assert moved == pytest.approx(plain, rel=0.03)


def test_the_link_names_what_it_applies_to(rng):
    X = rng.normal(size=(300, 1))
    y = 10 - np.exp(X[:, 0] + 0.05 * rng.normal(size=300))
    model = AdditiveRegressor().fit(X, y)
    origin = float(model.link_.removeprefix("log(").removesuffix(" - y)"))
    location = model.intercept_ + model.predict_terms(X).sum(axis=1)
    assert origin == pytest.approx(10, abs=0.1)
    assert_allclose(origin - np.exp(location), model.predict_dist(X).median(), atol=0.3)


@pytest.mark.parametrize("seed", [0, 7, 9])
def test_a_date_leaves_the_total_of_steady_claims(seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(3000) < 0.1) * rng.lognormal(7, 1.5, 3000)
    X = days(1460).iloc[np.r_[np.sort(rng.integers(1095, size=3000)), 1095:1460]]
    X = X.assign(x=rng.normal(size=len(X)))
    model = AdditiveRegressor(validation_split="last").fit(X[:3000], y)
    assert model.predict(X[3000:]).mean() == pytest.approx(y.mean(), rel=0.15)


def test_no_quantile_of_amounts_with_refunds_falls(make, rng):
    X = rng.uniform(-2, 2, (1500, 2))
    y = (rng.random(1500) < 0.6) * rng.gamma(2, 200 * np.exp(0.5 * X[:, 0]))
    y *= np.where(rng.random(1500) < 0.15, -0.7, 1)
    grid = np.c_[np.linspace(-3, 3, 40), np.zeros(40)]
    for model in AdditiveRegressor(monotonic_cst=[1, 0]), make(monotonic_cst=[1, 0]):
        quantiles = model.fit(X, y).predict_quantiles(grid, [0.01, 0.05, 0.5, 0.9])
        assert np.diff(quantiles, axis=0).min() > -1e-6
        assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.07)


def test_a_faint_band_is_found_in_spectra(rng):
    centres = np.linspace(0.15, 0.85, 5)[:, None]
    bands = np.exp(-(((np.linspace(0, 1, 200) - centres) / 0.13) ** 2) / 2)
    amounts = rng.random((300, 5))
    X = amounts * [1, 1, 0.05, 1, 1] @ bands + 0.001 * rng.normal(size=(300, 200))
    y = 10 * amounts[:, 2]
    assert AdditiveRegressor().fit(X[:100], y[:100]).score_crps(X[100:], y[100:]) < 0.12


@pytest.mark.parametrize("kind", [MDNRegressor, DeepEnsembleRegressor])
def test_a_lone_network_on_few_rows_is_not_far_behind_a_line(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(440, 6))
    y = X @ np.linspace(1, 2, 6) + 0.2 * rng.normal(size=440)
    model = kind(random_state=0).fit(X[:40], y[:40])
    assert model.score_crps(X[40:], y[40:]) < 0.3  # the truth has 0.11


def test_a_row_number_leaves_recurring_prices_in_place(rng):
    X = np.c_[rng.normal(size=(600, 2)), np.arange(600)]
    y = np.array([0.99, 1.39, 1.46, 1.49])[rng.binomial(3, expit(X[:, 0]))]
    model = NeighborsCRPSRegressor(random_state=0).fit(X[:300], y[:300])
    assert np.isin(model.sample(X[300:], 50, 0), y).mean() > 0.9
