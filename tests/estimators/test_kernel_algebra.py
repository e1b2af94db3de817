"""The kernel method's covariances, solves and gradients, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.gaussian_process.kernels import RBF, Matern

from skdistreg._fit._kernel import _scores
from skdistreg._fit._kernel._solving import cut, inverse_root
from skdistreg._fit._kernel._weighing import estimate_optimism, weigh
from skdistreg._forecast._kernel._covariance import (
    Embedded,
    covariance,
    covariance_times,
)

SHAPES = "matern", "exponential", "gaussian"


def random_rows(n):
    """Return the arrays of `embedded`."""
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(0.1, 1, shape) for shape in [n, (n, 2), (n, 3)]]
    return [*arrays, *rng.normal(size=(3, n, 2))]


def embedded(noise, trend, amplitudes, *points):
    return Embedded(SHAPES, list(points), amplitudes, trend, noise)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_covariances_are_those_of_scikit_learn(dtype):
    rows = embedded(*random_rows(40))
    expected = rows.trend @ rows.trend.T
    for t, kernel in enumerate([Matern(5**0.5, nu=2.5), Matern(nu=0.5), RBF()]):
        amplitude = rows.amplitudes[:, t]
        expected += np.outer(amplitude, amplitude) * kernel(rows.points[t])
    assert_allclose(matrix := covariance(rows, rows, dtype), expected, atol=1e-3)
    assert_allclose(rows.variance(), expected.diagonal())
    product = covariance_times(rows, rows, rows.noise, dtype)
    assert_allclose(product, matrix @ rows.noise, rtol=1e-6)


@pytest.mark.parametrize("n", [150, 510])
def test_the_root_inverts_the_covariance(n):
    rows = embedded(*random_rows(n))
    matrix = covariance(rows, rows, "float64") + np.diag(rows.noise)
    root = inverse_root(np.triu(matrix))
    assert_allclose(root.T @ root, np.linalg.inv(matrix), atol=1e-8)


def test_a_singular_covariance_is_factorised():
    factor = np.linalg.inv(inverse_root(np.ones((5, 5))))
    assert_allclose(factor @ factor.T, np.ones((5, 5)), atol=1e-12)


def score(loss, rows, y, precision):
    """Return a loss by its definition, with one solve for each row left out."""
    matrix = covariance(rows, rows, "float64") + np.diag(rows.noise / precision)
    if loss == "likelihood":
        return -stats.multivariate_normal(cov=matrix).logpdf(y) / len(y)
    errors, variances = y.copy(), matrix.diagonal() + rows.noise * (1 - 1 / precision)
    for i, others in enumerate(~np.eye(len(y), dtype=bool)):
        weights = np.linalg.solve(matrix[others][:, others], matrix[i, others])
        errors[i] -= weights @ y[others]
        variances[i] -= weights @ matrix[i, others]
    sd = np.sqrt(variances)
    if loss == "student":
        return -np.average(stats.t.logpdf(errors, 4, scale=sd), weights=precision)
    crps = stats.foldnorm.mean(np.abs(errors) / sd, scale=sd) - sd / np.sqrt(np.pi)
    return np.log(precision @ crps)


@pytest.mark.parametrize("loss", ["likelihood", "student", "crps"])
def test_the_gradients_match_finite_differences(loss, monkeypatch):
    monkeypatch.setattr(_scores, "exact_enough", lambda *_: "float64")
    arrays, y, precision = random_rows(6), np.linspace(-1, 1, 6), np.linspace(0.5, 2, 6)
    found = _scores.gradients(embedded(*arrays), y, precision, loss)
    for array, gradient in zip(arrays, found, strict=True):
        for index in np.ndindex(array.shape):
            ends = []
            for step in 1e-4, -2e-4:
                array[index] += step
                ends.append(score(loss, embedded(*arrays), y, precision))
            array[index] += 1e-4
            slope = (ends[0] - ends[1]) / 2e-4
            assert gradient[index] == pytest.approx(slope, abs=1e-6)


def test_blocks_are_equal_and_cut_across_the_widest_axis():
    places = np.random.default_rng(0).uniform(size=(300, 2)) * [1, 100]
    blocks = cut(places, 3)
    assert sorted(np.concatenate(blocks)) == list(range(300))
    assert [len(block) for block in blocks] == [100] * 3
    assert max(np.ptp(places[block, 1]) for block in blocks) < 50


def test_optimism_is_told_from_skill():
    rng = np.random.default_rng(0)
    fold = np.arange(6000) % 4
    errors = rng.normal(size=(6000, 1)) * [1, 2, 1.5, 1]
    assert_allclose(estimate_optimism(errors, np.ones(6000), fold), 0, atol=0.01)
    errors *= np.where(fold[:, None] == np.arange(4), np.exp(0.2), 1)
    assert_allclose(estimate_optimism(errors, np.ones(6000), fold), 0.2, atol=0.02)


def test_independent_errors_are_weighted_by_their_precision():
    errors = np.random.default_rng(0).normal(size=(20_000, 3)) * [1, 2**0.5, 10]
    shares, _ = weigh(errors, np.ones(20_000), np.arange(20_000) % 3, 4)
    assert shares == pytest.approx([2 / 3, 1 / 3, 0], abs=0.02)
