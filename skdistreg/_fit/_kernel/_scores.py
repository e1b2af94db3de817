"""The gradients of a process's scores, in closed form.

Autograd never sees an n x n matrix, which saves most of the passes over them.
"""

import numpy as np
from scipy.special import erf

from ..._checks import Floats
from ..._forecast._kernel._covariance import Embedded, Shape, correlation, distances
from ._solving import exact_enough, inverse_root


def gradients(rows: Embedded, y: Floats, precision: Floats, loss: str) -> list[Floats]:
    """Return a `Recipe.loss`'s gradients by noise, trend, amplitudes and points."""
    dtype, own_noise = exact_enough(rows, precision), rows.noise / precision
    trend, amplitudes = rows.trend.astype(dtype), rows.amplitudes.T.astype(dtype, "C")
    matrix, terms = trend @ trend.T.copy(), []
    for t, shape in enumerate(rows.shapes):
        distance = distances(*rows.factors[t], dtype)
        term = correlation(shape, distance)
        term *= amplitudes[t]
        term *= amplitudes[t, :, None]
        matrix += term
        terms.append((term, distance))
    np.einsum("ii->i", matrix)[:] += own_noise
    root = inverse_root(matrix)
    inverse = root.T @ root
    alpha, diagonal = inverse @ y.astype(dtype), inverse.diagonal()

    if loss == "likelihood":
        by_matrix, by_noise = (inverse - np.outer(alpha, alpha)) / (2 * len(y)), 0 * y
    else:
        errors, variance = alpha / diagonal, np.maximum(1 / diagonal - own_noise, 0)
        by_errors, by_variance = _slopes(loss, errors, variance + rows.noise, precision)
        by_noise = by_variance * (1 - 1 / precision)
        by_diagonal = (by_errors * errors + by_variance / diagonal) / diagonal
        pair = np.stack([inverse @ (by_errors / diagonal).astype(dtype), alpha])
        by_matrix = (inverse * by_diagonal.astype(dtype)) @ inverse
        by_matrix -= (pair.T / 2) @ pair[::-1].copy()

    by_points, by_amplitudes = [], np.zeros_like(rows.amplitudes)
    for t, (term, distance) in enumerate(terms):
        by_amplitudes[:, t] = 2 * np.vecdot(term, by_matrix) / amplitudes[t]
        pulls = _steepened(
            rows.shapes[t], np.multiply(term, by_matrix, out=term), distance
        )
        np.fill_diagonal(pulls, 0.0)  # large, and cancels exactly
        points = (rows.points[t] - rows.points[t].mean(0)).astype(dtype)
        by_points.append(
            2 * (pulls @ points - (pulls @ np.ones_like(alpha))[:, None] * points)
        )
    by_noise += by_matrix.diagonal() / precision
    return [by_noise, 2 * (by_matrix @ trend), by_amplitudes, *by_points]


def _steepened(shape: Shape, values: Floats, distance: Floats) -> Floats:
    """Multiply by -2 times the log correlation's slope in the squared distance."""
    if shape == "exponential":
        values /= distance
    elif shape == "matern":  # (1 + d) / (3 + 3d + d²)
        distance += 1
        distance += 1 / distance
        distance += 1
        values /= distance
    return values


def _slopes(loss: str, errors: Floats, variance: Floats, weight: Floats) -> Floats:
    """Return the gradients (2, n) of a score by the left-out errors and variances."""
    sd = np.sqrt(variance)
    z = errors / sd
    if loss == "student":  # with 4 degrees of freedom
        by_z = 5 * z / (4 + z**2)
        by_errors, by_sd, total = by_z / sd, (1 - z * by_z) / sd, weight.sum()
    else:  # the logarithm of a Gaussian's mean CRPS
        by_errors = erf(z / np.sqrt(2))
        by_sd = (np.sqrt(2) * np.exp(-(z**2) / 2) - 1) / np.sqrt(np.pi)
        total = weight @ (errors * by_errors + sd * by_sd)
    return np.stack([by_errors, by_sd / (2 * sd)]) * weight / total
