"""Far tails, infinite moments, and point masses that arithmetic has rounded."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from skdistreg.distributions import Distribution
from tests.distributions.cases import N_ROWS, SCALAR, parametric, pool


def test_given_above_is_accurate_far_out_in_a_tail():
    values = np.array([-40, 1, 5, 20])
    given = Distribution.from_normal(np.zeros(4), 1).given_above(values)
    truth = stats.truncnorm(values, np.inf)
    assert_allclose(given.quantile(0.9), truth.ppf(0.9))
    assert_allclose(given.mean(), truth.mean(), atol=1e-8)
    assert_allclose(given.std(), truth.std(), rtol=1e-4)


def test_given_above_all_that_is_possible_is_refused():
    with pytest.raises(ValueError, match=r"row 1 gives no probability.*above 2"):
        Distribution.from_draws([[1, 3], [1, 2]]).given_above(2).mean()


@pytest.mark.parametrize("df", [1.0, 2.0])
def test_a_pool_with_infinite_moments_has_a_finite_score(df):
    heavy = parametric(stats.t, np.full(N_ROWS, df))
    mixed = pool(heavy, Distribution.from_normal(np.ones(N_ROWS), 1))

    def cdf(y):
        return (stats.t.cdf(y, df) + 2 * stats.norm.cdf(y, 1)) / 3

    below = integrate.quad(lambda y: cdf(y) ** 2, -np.inf, 0.5)[0]
    above = integrate.quad(lambda y: (1 - cdf(y)) ** 2, 0.5, np.inf)[0]
    assert_allclose(mixed.crps(0.5), below + above, rtol=2e-3)
    for dist in heavy, mixed, 2 * mixed:
        assert not np.isfinite(dist.var()).any()
        assert_array_equal(dist.std(), dist.var())


@pytest.mark.parametrize(
    "dist",
    [
        Distribution.from_draws(np.tile(np.arange(5), (N_ROWS, 1))),
        *(SCALAR[name][0] for name in ["draws-rating", "pooled-rating", "poisson"]),
    ],
)
def test_a_scaled_mass_lies_where_decimal_arithmetic_puts_it(dist):
    for scaled, y in [(dist * 1.1, 3.3), (dist * 0.7, 2.1), (dist / 10 + 0.6, 0.9)]:
        assert_allclose(scaled.cdf(y), dist.cdf(3))
        assert_allclose(scaled.sf(y), dist.sf(3))
        assert_allclose(scaled.pit(y, 0), dist.pit(3, 0))
