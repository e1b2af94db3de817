"""Sums of a row's outputs, and rows of which only some outputs were observed."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skdistreg.distributions import Distribution
from skdistreg.distributions._internal import GaussianMixture, Support, support_of
from tests.distributions.cases import JOINT, N_ROWS, draws, lazy, mixture, pool

LEVELS = [1e-9, 0.1, 0.5, 0.97]
MEAN, FACTOR = np.array([1.0, 2, 3]), np.array([[2, 0, 0], [-1.5, 0.5, 0], [1, 1, 1]])
NORMAL = lazy(GaussianMixture, [[1]], [[MEAN]], [[FACTOR]])
THREE = {
    "draws": draws(outputs=(3,)),
    "diagonal": mixture(outputs=(3,)),
    "full": mixture(outputs=(3,), full=True) * [[2, -1, 1]] + 1,
    "pooled": pool(draws(outputs=(3,)), mixture(outputs=(3,), full=True)),
}


@pytest.mark.parametrize("weights", [None, [0.5, -2, 0], [[1, 0, 3]]])
def test_a_sum_of_gaussian_outputs_is_gaussian(weights):
    scale, w = np.array([1, -3, 0.5]), np.ravel(weights or [1, 1, 1])
    dist = (NORMAL * [scale] + 4).combine_outputs(weights)
    truth = stats.norm(w @ (MEAN * scale + 4), np.linalg.norm(w * scale @ FACTOR))
    assert_allclose(dist.quantile(LEVELS)[0], truth.ppf(LEVELS))
    assert_allclose(dist.logpdf(2.5), truth.logpdf(2.5))


@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_independent_normals_add_their_variances(unit):
    dist = Distribution.from_normal([[0, 0, 0]], unit * np.array([[3, 4, 0]]))
    assert_allclose(dist.combine_outputs().std(), 5 * unit)


def test_a_sum_of_draws_is_the_sum_of_each_draw(rng):
    values, shares = rng.normal(size=(4, 30, 3)), rng.random((4, 30))
    weights = rng.normal(size=(4, 3))
    dist = Distribution.from_draws(values, shares).combine_outputs(weights)
    truth = Distribution.from_draws(np.vecdot(values, weights[:, None]), shares)
    assert_allclose(dist.quantile(LEVELS), truth.quantile(LEVELS))
    assert_allclose(pickle.loads(pickle.dumps(dist[1:])).crps(1), truth.crps(1)[1:])


@pytest.mark.parametrize(
    "dist",
    [*JOINT.values(), mixture(Support(0, 4, integer=True), outputs=(2,), full=True)],
    ids=[*JOINT, "ratings"],
)
def test_a_sum_is_distributed_as_that_of_the_samples(dist):
    total, samples = dist.combine_outputs([2, -1]), dist.sample(40_000, 0) @ [2, -1]
    y = np.array([[-2.5, 0.5, 3.5]])
    assert_allclose(total.cdf(y), (samples[..., None] <= y).mean(axis=1), atol=0.03)
    assert_allclose(total.mean(), dist.mean() @ [2, -1], atol=0.05)
    assert total.sample(3).shape == (N_ROWS, 3)
    assert np.isfinite(total.logpdf(1)).all()


def test_bounds_and_whole_numbers_carry_over_to_a_sum():
    ratings = draws(Support(0, 4, integer=True), outputs=(2,))
    own = support_of(ratings.combine_outputs([2, -1]))
    assert (own.lower, own.upper, own.integer) == (-4, 8, True)
    assert not support_of(ratings.combine_outputs([0.5, 0.5])).integer


@pytest.mark.parametrize("outputs", [(), (1,)])
def test_one_output_is_its_own_sum(outputs):
    dist = mixture(Support(0), outputs=outputs)
    assert_allclose(dist.combine_outputs([2]).mean(), 2 * dist.mean().ravel())
    assert_array_equal(dist.combine_outputs().median(), dist.median().ravel())
    assert dist[:0].combine_outputs([2]).mean().shape == (0,)


@pytest.mark.parametrize("weights", [2, [1, 2], np.ones((2, 3)), [1, np.nan, 1]])
def test_bad_weights_of_a_sum_are_named(weights):
    with pytest.raises(ValueError, match="weights"):
        NORMAL.combine_outputs(weights)


def test_the_density_of_the_observed_outputs_is_their_marginal_one():
    kept = [0, 2]
    truth = stats.multivariate_normal(MEAN[kept], FACTOR[kept] @ FACTOR[kept].T)
    assert_allclose(NORMAL.logpdf([[0, np.nan, 5]]), truth.logpdf([0, 5]))


@pytest.mark.parametrize("dist", THREE.values(), ids=THREE)
def test_scores_use_the_outputs_that_were_observed(dist):
    y = np.array([[0, 1, 2], [0, np.nan, 2], [np.nan, 1, np.nan], [np.nan] * 3])
    for method in (Distribution.crps, Distribution.logpdf):
        scores = method(dist, y)
        assert_allclose(scores[0], method(dist[0], y[:1]))
        assert_allclose(scores[2], method(dist[2].marginal(1), 1))
        assert np.isfinite(scores[1])
        assert np.isnan(scores[3])
    a, b = (dist[1].sample(50_000, seed)[0, :, ::2] for seed in (0, 1))
    terms = np.linalg.norm(a - [0, 2], axis=1) - np.linalg.norm(a - b, axis=1) / 2
    assert_allclose(dist.crps(y)[1], terms.mean(), rtol=0.03)
    for result, whole in [
        (dist.sf(y), dist.sf([0, 1, 2])),
        (dist.pit(y, 0), dist.pit([0, 1, 2], 0)),
    ]:
        assert_array_equal(result, np.where(np.isnan(y), np.nan, whole))


@pytest.mark.parametrize(
    ("dist", "y"),
    [(NORMAL, [0, np.nan, 1]), (NORMAL, [[0, np.inf, 1]]), (draws(), [[0, np.nan]])],
)
def test_only_a_table_of_outputs_may_have_gaps(dist, y):
    with pytest.raises(ValueError, match="NaN or infinity"):
        dist.logpdf(y)
