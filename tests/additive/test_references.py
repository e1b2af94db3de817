"""Compare the additive model with closed forms and with statsmodels."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.linear_model import RidgeCV

from skdistreg import censored_target
from skdistreg._additive._design import Design
from skdistreg._additive._smoother import Smoother
from skdistreg._additive._terms import Roles, Term
from tests.additive.helpers import fit


@pytest.fixture
def sm():
    return pytest.importorskip("statsmodels.api")


@pytest.mark.parametrize("split", [False, True])
def test_leaving_out_a_row_equals_fitting_without_it(rng, split):
    n, n_levels = 120, 30
    levels = np.eye(n_levels)[rng.integers(n_levels, size=n)]
    Z = np.c_[np.ones(n), rng.normal(size=(n, 2)), levels]
    y, weight = Z @ rng.normal(size=33) + rng.normal(size=n), rng.uniform(0.5, 2, n)
    roles = Roles.of([Term(-1, "fixed"), Term(0, "line", 2), Term(1, "level", 30)])
    p, rest = (3, sparse.csr_array(levels)) if split else (33, None)
    design = Design(n, p, Z[:, :p].__getitem__, rest, roles)
    smoother = Smoother(design, np.ones(n), np.ones(n, dtype=int))
    smoother.fit(y, weight, 10, None)
    expected = []
    for i in range(n):
        kept = weight * (np.arange(n) != i) / smoother.noise
        covariance = np.linalg.inv(Z.T * kept @ Z + np.diag(1 / smoother.prior()))
        expected.append(
            [Z[i] @ covariance @ (Z.T @ (kept * y)), Z[i] @ covariance @ Z[i]]
        )
    mean, variance = np.transpose(expected)
    np.testing.assert_allclose(
        smoother.left_out.mean, mean, atol=0.2 if split else 1e-7
    )
    np.testing.assert_allclose(
        smoother.left_out.variance, variance, 0.3 if split else 1e-7
    )


def test_a_linear_table_gets_the_forecast_of_least_squares(rng, sm):
    X = rng.normal(size=(1500, 3))
    y = X @ [2, -1, 0.5] + rng.normal(size=1500)
    ols = sm.OLS(y, sm.add_constant(X)).fit()
    dist = fit(X, y).predict_dist(X)
    assert np.std(dist.mean() - ols.fittedvalues) < 0.1
    assert dist.std().mean() == pytest.approx(np.sqrt(ols.scale), rel=0.07)


def test_counts_get_the_means_of_a_poisson_regression(rng, sm):
    x, exposure = rng.normal(size=600), np.exp(rng.uniform(5.7, 13.8, 600))
    y = rng.poisson(0.01 * exposure * np.exp(0.3 * x)).astype(float)
    family, X = sm.families.Poisson(), np.c_[x, exposure]
    glm = sm.GLM(y, sm.add_constant(x), family, exposure=exposure).fit()
    model = fit(X, y, exposure_column=1)
    dist = model.predict_dist(X[:100])
    assert model.link_ == "log"
    np.testing.assert_allclose(dist.mean(), glm.fittedvalues[:100], rtol=0.03)
    assert np.median(dist.var() / dist.mean()) == pytest.approx(1, abs=0.25)


def test_overdispersed_counts_are_negative_binomial(rng):
    truth = stats.nbinom(2, 0.4)
    y = truth.rvs(4000, random_state=rng)
    dist = fit(rng.normal(size=(4000, 1)), y, integer_target=True).predict_dist([[0.0]])
    for k in (0, 1, 3, 8):
        assert dist.cdf(k)[0] == pytest.approx(truth.cdf(k), abs=0.035)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_levels", [60, 400])
def test_levels_are_shrunk_as_in_a_mixed_model(rng, sm, n_levels):
    code = np.repeat(np.arange(n_levels), rng.integers(1, 5, n_levels))
    x = rng.normal(size=len(code))
    y = x + rng.normal(size=n_levels)[code] + rng.normal(size=len(code))
    mixed = sm.MixedLM(y, sm.add_constant(x), code).fit()
    X = pd.DataFrame({"x": x, "shop": [f"s{c}" for c in code]})
    model = fit(X, y)
    assert np.std(model.predict(X) - mixed.fittedvalues) < 0.2
    new = model.predict_dist(X.assign(shop="new")).var().mean()
    assert new == pytest.approx(mixed.scale + mixed.cov_re[0, 0], rel=0.3)


def test_forecasts_for_new_groups_hold_the_variance_between_groups(rng):
    group = rng.integers(150, size=1500)
    site, effect = rng.normal(size=(2, 150))[:, group]
    y = effect + 0.2 * rng.normal(size=1500)
    dist = fit(site[:, None], y, groups=group).predict_dist(rng.normal(size=(50, 1)))
    assert np.median(dist.std()) == pytest.approx(y.std(), rel=0.2)


def test_a_rare_failure_gets_the_risk_of_the_weibull_law(rng):
    X = rng.normal(size=(4000, 1))
    time, limit = (
        15 * np.exp(0.4 * X[:, 0]) * rng.weibull(1.6, 4000),
        rng.uniform(1, 1.5, 4000),
    )
    y = censored_target(np.minimum(time, limit), np.where(time > limit, np.inf, time))
    dist = fit(X, y, target_bounds=(0, None)).predict_dist(X[:1000])
    assert dist.cdf(1.0).mean() == pytest.approx(np.mean(time < 1), rel=0.3)
    assert dist.cdf(0.0).max() == 0


def test_intervals_and_left_censoring_recover_a_normal_law(rng):
    X = rng.normal(size=(1500, 1))
    lower = np.floor(X[:, 0] + rng.normal(size=1500))
    y = censored_target(np.where(lower < -1, -np.inf, lower), np.maximum(lower + 1, -1))
    quantiles = fit(X, y).predict_dist([[0.5]]).quantile([0.1, 0.5, 0.9])
    np.testing.assert_allclose(
        quantiles[0], stats.norm(0.5).ppf([0.1, 0.5, 0.9]), atol=0.25
    )


def test_delayed_entry_is_allowed_for(rng):
    time, entry = 10 * rng.weibull(2, 5000), rng.uniform(0, 12, 5000)
    seen = time > entry
    X = rng.normal(size=(seen.sum(), 1))
    dist = fit(
        X, censored_target(time[seen], time[seen], entry=entry[seen])
    ).predict_dist([[0.0]])
    assert np.mean(time[seen] > 10) > 0.5
    assert dist.sf(10.0)[0] == pytest.approx(np.exp(-1), abs=0.06)


def test_masses_on_two_bounds_are_those_of_the_clipped_normal_law(rng):
    X = rng.normal(size=(2000, 1))
    y = np.clip(X[:, 0] + rng.normal(size=2000), -1, 1.5)
    dist = fit(X, y).predict_dist([[0.0]])
    assert dist.cdf(-1.0)[0] == pytest.approx(stats.norm.cdf(-1), abs=0.05)
    assert dist.sf(1.4999)[0] == pytest.approx(stats.norm.sf(1.5), abs=0.04)


def test_the_spread_follows_a_column(rng):
    X = rng.uniform(-1, 1, (2000, 2))
    y = X[:, 0] + np.exp(X[:, 1]) * rng.normal(size=2000)
    sd = fit(X, y).predict_dist([[0, -0.7], [0, 0.7]]).std()
    np.testing.assert_allclose(sd, np.exp([-0.7, 0.7]), rtol=0.2)


@pytest.mark.parametrize("form", ["counts", "censored"])
def test_a_table_that_starts_from_a_sample_finds_the_true_mean(rng, form):
    x = rng.uniform(-1, 1, 110_000)
    mean = 3 * np.exp(x)
    y = rng.poisson(mean).astype(float)
    if form == "censored":
        time = mean * rng.exponential(size=len(x))
        y = censored_target(time.clip(max=6), np.where(time > 6, np.inf, time))
    forecast = fit(x[:, None], y).predict([[-0.5], [0.0]])
    np.testing.assert_allclose(forecast, 3 * np.exp([-0.5, 0.0]), rtol=0.06)


def test_a_spectrum_on_few_rows_is_fitted_about_as_well_as_by_ridge_regression(rng):
    X = rng.normal(size=(400, 600)).cumsum(axis=1)
    signal = X @ np.sin(np.arange(600) / 30)
    y = signal / signal.std() + 0.1 * rng.normal(size=400)
    ridge = RidgeCV(np.logspace(-2, 6, 20)).fit(X[:100], y[:100])
    errors = [m.predict(X[100:]) - y[100:] for m in (fit(X[:100], y[:100]), ridge)]
    assert np.std(errors[0]) < 1.6 * np.std(errors[1])
