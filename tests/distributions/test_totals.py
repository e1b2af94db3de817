"""Sums of forecasts against closed forms, and the correlation that they take."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skdistreg.distributions import Distribution
from skdistreg.metrics import error_correlation
from tests.distributions.cases import JOINT, SCALAR

LEVELS = np.array([0.005, 0.05, 0.5, 0.95, 0.995])


@pytest.mark.parametrize(
    ("n", "correlation"), [(1, 0.5), (2, 0), (2, 1), (10, 0.6), (2000, 0), (40, 0.05)]
)
def test_normals(n, correlation):
    rng = np.random.default_rng()
    mean, std = rng.normal(0, 9, n), rng.lognormal(size=n)
    total = Distribution.from_normal(mean, std).sum(correlation=correlation)
    spread = np.sqrt((1 - correlation) * std @ std + correlation * std.sum() ** 2)
    scores = (total.quantile(LEVELS)[0] - mean.sum()) / spread
    assert_allclose(scores, stats.norm.ppf(LEVELS), atol=0.02)
    assert_allclose(total.std(), spread, rtol=1e-3)


@pytest.mark.parametrize(("n", "rate"), [(3, 2), (400, 0.002), (400, 3)])
def test_poisson_counts(n, rate):
    rates = rate * np.linspace(0.1, 2, n)
    counts = np.arange(40)
    dist = Distribution.from_draws(
        np.tile(counts, (n, 1)), stats.poisson.pmf(counts, rates[:, None])
    )
    total, truth = dist.sum(), stats.poisson(rates.sum())
    assert_array_equal(total.quantile(LEVELS)[0], truth.ppf(LEVELS))
    grid = np.arange(truth.ppf(0.9999))
    assert_allclose(total.cdf([grid])[0], truth.cdf(grid), atol=1e-4)
    assert total.pdf(0.5) == 0


def test_rare_heavy_claims_keep_their_mean_their_zero_and_their_tail():
    # A sum of k Lévy variables is one of them times k², and has no mean.
    n, chance, shares = 30, 0.05, np.diff(stats.norm.cdf(np.linspace(-6, 6, 2001)))
    claims = stats.levy.ppf(shares.cumsum() - shares / 2)
    dist = Distribution.from_draws(
        [np.r_[0, claims]], np.r_[1 - chance, chance * shares]
    )
    total, k = dist[np.zeros(n, int)].sum(), np.arange(1, n + 1)
    y = np.array([[0, 1, 10, 1e3, 1e6, 1e9]])
    beyond = stats.binom.pmf(k, n, chance) @ stats.levy.sf(y, scale=k[:, None] ** 2)
    assert_allclose(total.sf(y)[0], beyond, rtol=0.02)
    assert_allclose(total.mean(), n * dist.mean(), rtol=1e-12)
    assert total.quantile(0) == 0


@pytest.mark.parametrize("chance", [0.05, 0.7])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_chance_of_no_claim_is_exact_however_skewed_the_claims(chance, sign):
    claims = np.r_[0, stats.lognorm.ppf((np.arange(200) + 0.5) / 200, 4)]
    dist = Distribution.from_draws(
        sign * np.outer([1, 2, 3], claims), np.r_[1 - chance, [chance / 200] * 200]
    )
    score = stats.norm.ppf(1 - chance)
    together = stats.multivariate_normal(cov=(np.eye(3) + 1) / 2).cdf([score] * 3)
    for correlation, truth in (0, (1 - chance) ** 3), (0.5, together):
        total = sign * dist.sum(correlation=correlation)
        assert_allclose(total.cdf(0), truth, atol=1e-4)
        assert total.quantile(0) == 0


MONTHS = ["jan", "feb", "mar", "apr"]


@pytest.mark.parametrize(
    "column",
    [
        partial(pd.Categorical, categories=MONTHS, ordered=True),
        partial(pd.Series, dtype=pd.CategoricalDtype(MONTHS, ordered=True)),
        partial(pl.Series, dtype=pl.Enum(MONTHS)),
    ],
)
def test_totals_follow_an_ordered_categorical(column):
    dist = Distribution.from_normal([4, 1, 2, 4], 1)
    assert_allclose(dist.sum(column(["apr", "jan", "feb", "apr"])).mean(), [1, 2, 8])
    with pytest.raises(ValueError, match="missing"):
        dist.sum(column(["apr", "jan", None, "apr"]))


def test_few_amounts_keep_their_masses():
    dist = Distribution.from_draws([[0, 0.37]] * 3, [0.9, 0.1])
    between = 0.37 * (np.arange(3) + 0.5)
    truth = stats.binom.cdf(np.arange(3), 3, 0.1)
    assert_allclose(dist.sum().cdf([between])[0], truth, atol=2e-4)


def test_correlated_defaults_follow_the_binomial_mixture():
    n, chance, correlation = 500, 0.02, 0.2
    dist = Distribution.from_draws(np.tile([0, 1], (n, 1)), [1 - chance, chance])
    factor = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)[:, None]
    shifted = stats.norm.ppf(chance) + np.sqrt(correlation) * factor
    counts = np.array([[0, 3, 10, 40, 80]])
    truth = stats.binom.sf(
        counts, n, stats.norm.cdf(shifted / np.sqrt(1 - correlation))
    )
    total = dist.sum(correlation=correlation)
    assert_allclose(total.sf(counts)[0], truth.mean(axis=0), rtol=0.03)


def test_groups_come_in_the_order_of_their_labels_and_do_not_affect_each_other():
    dist = SCALAR["mixture-positive"][0]
    totals = pickle.loads(pickle.dumps(dist.sum(list("baba"), correlation=0.3)))
    for total, rows in zip(totals, [[1, 3], [0, 2]], strict=True):
        alone = dist[rows].sum(correlation=0.3)
        assert_array_equal(total.quantile(LEVELS), alone.quantile(LEVELS))
    assert np.all(totals.pdf(-1) == 0)
    assert np.isfinite(totals.logpdf(0)).all()


def test_points_and_a_column_of_targets():
    total = Distribution.from_normal([[3], [4.5]], 0).sum(correlation=0.3)
    assert_array_equal(total.quantile([0, 1]), [[[7.5], [7.5]]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correlation": -0.1}, r"in \[0, 1\]"),
        ({"correlation": [0.1] * 4}, "one number"),
        ({"by": [1, 2]}, "each of the 4 rows"),
        ({"by": ["a", None, "a", "b"]}, "missing"),
        ({"by": [1, np.nan, 1, 2]}, "missing"),
    ],
)
def test_a_sum_without_meaning_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        SCALAR["normal"][0].sum(**options)


def test_several_outputs_or_no_rows_are_refused():
    for call in JOINT["full"].sum, partial(JOINT["full"].given_above, 0):
        with pytest.raises(ValueError, match="marginal"):
            call()
    with pytest.raises(ValueError, match="no rows"):
        SCALAR["normal"][0][:0].sum()


@pytest.mark.parametrize("correlation", [0, 0.5])
@pytest.mark.parametrize(
    "draws",
    [stats.norm.ppf(np.linspace(0.02, 0.98, 25)), [0] * 9 + [1], [0] * 5 + [2, 3.5, 9]],
    ids=["spread", "rare", "zeros"],
)
def test_error_correlation_recovers_the_copula(draws, correlation):
    rng, by = np.random.default_rng(), np.arange(24_000) // 6
    factor = rng.permutation(stats.norm.ppf((np.arange(4000) + 0.5) / 4000))[by]
    z = np.sqrt(correlation) * factor + rng.normal(0, np.sqrt(1 - correlation), len(by))
    dist = Distribution.from_draws(np.tile(draws, (len(by), 1)))
    found = error_correlation(dist.ppf(stats.norm.cdf(z)), dist, by=by)
    assert found == pytest.approx(correlation, abs=0.05)


def test_error_correlation_is_that_of_the_errors_however_wide_the_forecast():
    y = np.array([1.0, 2, -1, -1, 0.5, -0.5])
    for std in 1, 5:
        dist = Distribution.from_normal(np.zeros(6), std)
        found = error_correlation(y, dist, by=list("aabbcc"))
        assert found == pytest.approx(np.mean(y[::2] * y[1::2]) / np.mean(y**2), 1e-3)
    with pytest.raises(ValueError, match="share a label"):
        error_correlation(y, dist, by=range(6))
