"""The covariance of a Gaussian process, its solution and their gradients."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from scipy.linalg.lapack import dtrtri
from torch import Tensor

Shape: TypeAlias = Literal["gaussian", "matern", "exponential"]

# This is added to squared distances. Without it, the square root would magnify rounding
# errors between identical rows, and forecasts would depend on how rows are batched.
# Stored forecasts depend on it.
_SOFTENING = 1e-6
_FARTHEST = 30.0  # larger distances would lead to denormal numbers, which are slow
TILE = 64  # rows whose covariances with all others fit in the cache


@dataclass(frozen=True)
class Embedded:
    """Rows as a covariance sees them. Leading batch axes are allowed.

    The covariance of rows i and j is ``trend[i] @ trend[j]`` plus, for each term t,
    ``amplitudes[i, t] * amplitudes[j, t]`` times a correlation that falls with the
    distance between ``points[t][i]`` and ``points[t][j]``.
    """

    shapes: tuple[Shape, ...]
    points: tuple[Tensor, ...]  # (n, d) for each term
    amplitudes: Tensor  # (n, terms)
    trend: Tensor  # (n, p)
    noise: Tensor  # (n,), the variance of one observation

    def take(self, rows: Tensor | slice) -> "Embedded":
        """Return some of the rows; an index with two axes adds a batch axis."""
        return Embedded(
            self.shapes,
            tuple(points[rows] for points in self.points),
            self.amplitudes[rows],
            self.trend[rows],
            self.noise[rows],
        )

    def variance(self) -> Tensor:
        """Return the prior variance of the function at each row, without noise."""
        return self.amplitudes.square().sum(-1) + self.trend.square().sum(-1)

    @cached_property
    def factors(self) -> list[tuple[Tensor, Tensor]]:
        """The `_distance_factors` of each term."""
        return [_distance_factors(points) for points in self.points]


def _distance_factors(points: Tensor) -> tuple[Tensor, Tensor]:
    """Return a left and a right factor, whose product is the squared distances."""
    norms = points.square().sum(-1, keepdim=True)
    ones = torch.ones_like(norms)
    left = torch.cat([-2 * points, norms + _SOFTENING, ones], -1)
    return left, torch.cat([points.mT, ones.mT, norms.mT], -2)


def _root(squares: Tensor) -> Tensor:
    """Overwrite squared distances with their roots, which NumPy takes fastest."""
    array = squares.clamp_(_SOFTENING / 2, _FARTHEST**2).numpy()
    np.sqrt(array, out=array)
    return squares


def _decay(values: Tensor, rate: float = 1.0) -> Tensor:
    """Overwrite values with exp(-rate * values).

    Without AVX-512, NumPy's float64 exponential takes four times as long as this.
    """
    return values.mul_(-rate / math.log(2)).exp2_()


def correlation(shape: Shape, distance: Tensor) -> Tensor:
    """Return the correlation at these distances, which are overwritten."""
    if shape == "exponential":
        return _decay(distance)
    if shape == "gaussian":
        return _decay(distance.square_().clamp_max_(2 * _FARTHEST), 0.5)
    polynomial = torch.addcmul(distance, distance, distance, value=1 / 3).add_(1)
    return polynomial.mul_(_decay(distance))


def _correlation_and_slope(shape: Shape, distance: Tensor) -> tuple[Tensor, Tensor]:
    """Return the correlation, and -2 times its derivative by the squared distance."""
    if shape == "gaussian":
        value = correlation(shape, distance)
        return value, value.clone()
    decay = _decay(distance.clone())
    if shape == "exponential":
        return decay, torch.div(decay, distance, out=distance)
    slope = torch.addcmul(decay, decay, distance)
    return torch.addcmul(slope, distance.square_(), decay, value=1 / 3), slope.div_(3)


def covariance(a: Embedded, b: Embedded) -> Tensor:
    """Return the covariances (..., n, m) of the function's values, without noise."""
    total = a.trend @ b.trend.mT
    for t, shape in enumerate(a.shapes):
        term = correlation(shape, _root(a.factors[t][0] @ b.factors[t][1]))
        term *= a.amplitudes[..., t, None]
        total.addcmul_(term, b.amplitudes[..., None, :, t])
    return total


def covariance_times(a: Embedded, b: Embedded, vector: Tensor) -> Tensor:
    """Return ``covariance(a, b) @ vector``, without ever holding that matrix."""
    total = a.trend @ (vector @ b.trend)
    for t, shape in enumerate(a.shapes):
        left, right = a.factors[t][0], b.factors[t][1]
        scaled = b.amplitudes[:, t] * vector
        sums = [correlation(shape, _root(x @ right)) @ scaled for x in left.split(TILE)]
        total.addcmul_(a.amplitudes[:, t], torch.cat(sums))
    return total


def factorise(matrix: Tensor) -> Tensor:
    """Return a Cholesky factor, raising the diagonal in place until there is one."""
    diagonal = matrix.diagonal(dim1=-2, dim2=-1)
    for power in range(1, 17):
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if not failed.any():
            return factor
        diagonal *= 1 + (failed > 0)[..., None].to(matrix.dtype) * (
            torch.finfo(matrix.dtype).eps * 10.0**power
        )
    raise FloatingPointError("The covariance of the training rows is not finite.")


def solve_exactly(rows: Embedded, noise: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return K⁻¹y and a matrix R with RᵀR = K⁻¹, in float64; K is as in `solve`."""
    matrix = y.new_zeros(len(y), len(y))
    for start in range(0, len(y), TILE):  # only the lower triangle is read
        tile, before = slice(start, start + TILE), slice(start + TILE)
        matrix[tile, before] = covariance(rows.take(tile), rows.take(before))
    matrix.diagonal().add_(noise)
    factor = np.asfortranarray(factorise(matrix).numpy())
    inverse = torch.from_numpy(dtrtri(factor, lower=True, overwrite_c=True)[0])
    return inverse.T @ (inverse @ y), inverse


def solve(
    rows: Embedded, noise: Tensor, y: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    """Return K⁻¹y, the diagonal of K⁻¹ and log det K, with closed-form gradients.

    K is the covariance of the rows plus the diagonal ``noise``. The n x n matrices
    have the given ``dtype``, while the arguments and results are float64.
    """
    inputs = noise, rows.trend, rows.amplitudes, *rows.points
    return _Solve.apply(rows.shapes, dtype, y, *inputs)


class _Solve(torch.autograd.Function):
    """Autograd never sees an n x n matrix, which saves most of the passes over them."""

    @staticmethod
    def forward(
        ctx: Any,
        shapes: tuple[Shape, ...],
        dtype: torch.dtype,
        y: Tensor,
        noise: Tensor,
        trend: Tensor,
        amplitudes: Tensor,
        *points: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        trend, amplitudes = trend.to(dtype), amplitudes.T.contiguous().to(dtype)
        matrix, terms = trend @ trend.T, []
        for shape, z, amplitude in zip(shapes, points, amplitudes, strict=True):
            squares = torch.matmul(*_distance_factors(z)).to(dtype)
            value, slope = _correlation_and_slope(shape, _root(squares))
            slope.fill_diagonal_(0.0)  # large, and cancels exactly
            matrix.addcmul_(value.mul_(amplitude), amplitude[:, None])
            terms.append((value, slope, z.to(dtype), amplitude[:, None]))
        matrix.diagonal().add_(noise)
        factor = factorise(matrix)
        inverse = torch.cholesky_inverse(factor).T  # symmetric, and so row-major
        alpha = inverse @ y.to(dtype)
        ctx.set_materialize_grads(False)
        ctx.kept = inverse, alpha, trend, terms
        log_det = 2 * factor.diagonal().double().log().sum()
        return alpha.double().clone(), inverse.diagonal().double().clone(), log_det

    @staticmethod
    def backward(
        ctx: Any,
        by_alpha: Tensor,
        by_diagonal: Tensor | None,
        by_log_det: Tensor | None,
    ) -> tuple[Tensor | None, ...]:
        inverse, alpha, trend, terms = ctx.kept
        # The gradient by the matrix, made symmetric.
        pair = torch.stack([inverse @ by_alpha.to(alpha.dtype), alpha])
        by_matrix = (-0.5 * pair.T) @ pair.flip(0)
        if by_diagonal is not None:
            by_matrix.addmm_(inverse * by_diagonal.to(alpha.dtype), inverse, alpha=-1)
        if by_log_det is not None:
            by_matrix.add_(inverse, alpha=float(by_log_det))
        by_amplitudes, by_points = [], []
        for value, slope, z, amplitude in terms:
            by_amplitudes.append(2 * (by_matrix * value).sum(1))
            scaled = torch.cat([amplitude, amplitude * z], 1)
            sums = amplitude * ((by_matrix * slope) @ scaled)
            by_points.append(2 * (sums[:, 1:] - sums[:, :1] * z))
        gradients = (
            by_matrix.diagonal(),
            2 * by_matrix @ trend,
            torch.stack(by_amplitudes, 1),
            *by_points,
        )
        return None, None, None, *(gradient.double() for gradient in gradients)
