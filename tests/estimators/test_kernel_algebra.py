"""The kernel method's covariances, solves and gradients, against their definitions."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import RBF, Matern

from skdistreg._methods._kernel._covariance import (
    Embedded,
    covariance,
    factorise,
    solve,
    solve_exactly,
)
from skdistreg._methods._kernel._weighing import estimate_optimism, fit_shares

SHAPES = "matern", "exponential", "gaussian"


def random_rows(n):
    """Return the tensors of `embedded`."""
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(0.1, 1, shape) for shape in [(n, 3), (n, 2), n]]
    return [torch.tensor(a) for a in [*arrays, *rng.normal(size=(3, n, 2))]]


def embedded(amplitudes, trend, noise, *points):
    return Embedded(SHAPES, points, amplitudes, trend, noise)


def test_covariances_are_those_of_scikit_learn():
    rows = embedded(*random_rows(20))
    expected = (rows.trend @ rows.trend.T).numpy()
    for t, kernel in enumerate([Matern(5**0.5, nu=2.5), Matern(nu=0.5), RBF()]):
        amplitude = rows.amplitudes[:, t].numpy()
        expected += np.outer(amplitude, amplitude) * kernel(rows.points[t].numpy())
    assert_allclose(covariance(rows, rows), expected, atol=1e-3)
    assert_allclose(rows.variance(), expected.diagonal())


def test_both_solves_invert_the_covariance():
    rows, y = embedded(*random_rows(150)), torch.linspace(-1, 1, 150).double()
    matrix = covariance(rows, rows) + rows.noise.diag()
    expected = matrix.inverse() @ y, matrix.inverse().diagonal(), matrix.logdet()
    for found, truth in zip(solve(rows, rows.noise, y, y.dtype), expected, strict=True):
        assert_allclose(found, truth, rtol=1e-8, atol=1e-10)
    alpha, root = solve_exactly(rows, rows.noise, y)
    assert_allclose(alpha, expected[0], atol=1e-8)
    assert_allclose(root.T @ root, matrix.inverse(), atol=1e-8)


def test_the_gradients_match_finite_differences():
    y = torch.linspace(-1, 1, 6).double()

    def scores(*tensors):
        rows = embedded(*tensors)
        alpha, diagonal, log_det = solve(rows, rows.noise, y, torch.float64)
        return alpha @ y + log_det, (alpha / diagonal).square().sum()

    tensors = [tensor.requires_grad_() for tensor in random_rows(6)]
    assert torch.autograd.gradcheck(scores, tensors, check_undefined_grad=False)


def test_a_singular_covariance_is_factorised():
    factor = factorise(torch.ones(5, 5, dtype=torch.float64))
    assert_allclose(factor @ factor.T, np.ones((5, 5)), atol=1e-12)


def test_optimism_is_told_from_skill():
    rng = np.random.default_rng(0)
    fold = np.arange(6000) % 4
    errors = rng.normal(size=(6000, 1)) * [1, 2, 1.5, 1]
    assert_allclose(estimate_optimism(errors, np.ones(6000), fold), 0, atol=0.01)
    errors *= np.where(fold[:, None] == np.arange(4), np.exp(0.2), 1)
    assert_allclose(estimate_optimism(errors, np.ones(6000), fold), 0.2, atol=0.02)


def test_independent_errors_are_weighted_by_their_precision():
    errors = np.random.default_rng(0).normal(size=(20_000, 3)) * [1, 2**0.5, 10]
    assert fit_shares(errors, np.ones(20_000)) == pytest.approx(
        [2 / 3, 1 / 3, 0], abs=0.02
    )
