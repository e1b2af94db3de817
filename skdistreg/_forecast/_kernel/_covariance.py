"""The covariance of a Gaussian process."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from ..._checks import Floats, Ints
from .._library import Array

Shape: TypeAlias = Literal["gaussian", "matern", "exponential"]

# This is added to squared distances. Without it, the square root would magnify rounding
# errors between identical rows. It is 1e-6, on the grid of `Process.embed`.
_SOFTENING = 1_099_512 / 2**40
TILE = 32  # rows whose covariances with all others fit in the cache


@dataclass(frozen=True)
class Embedded:
    """Rows as a covariance sees them. Leading batch axes are allowed.

    The covariance of rows i and j is ``trend[i] @ trend[j]`` plus, for each term t,
    ``amplitudes[i, t] * amplitudes[j, t]`` times a correlation that falls with the
    distance between ``points[t][i]`` and ``points[t][j]``.
    """

    shapes: Sequence[Shape]
    points: list[Array]  # (n, d) for each term
    amplitudes: Array  # (n, terms)
    trend: Array  # (n, p)
    noise: Array  # (n,), the variance of one observation

    def take(self, rows: Ints | slice) -> "Embedded":
        """Return some of the rows; an index with two axes adds a batch axis."""
        arrays = self.amplitudes[rows], self.trend[rows], self.noise[rows]
        return Embedded(self.shapes, [x[rows] for x in self.points], *arrays)

    def variance(self) -> Floats:
        """Return the prior variance of the function at each row, without noise."""
        return np.vecdot(self.amplitudes, self.amplitudes) + np.vecdot(
            self.trend, self.trend
        )

    @cached_property
    def factors(self) -> list[tuple[Floats, Floats]]:
        """Each term's left and right factor, whose product is the squared distances."""
        found = []
        for points in self.points:
            norms = np.vecdot(points, points)[..., None]
            ones = np.ones_like(norms)
            left = np.concat([-2 * points, norms + _SOFTENING, ones], axis=-1)
            found.append((left, np.concat([points, ones, norms], axis=-1).mT.copy()))
        return found


def distances(left: Floats, right: Floats, dtype: str) -> Floats:
    """Return the distances (..., n, m) of two `Embedded.factors`.

    The product needs float64. Distances end at 30, before correlations become denormal
    numbers, which are slow.
    """
    squares = (left @ right).astype(dtype, copy=False)
    return np.sqrt(squares.clip(_SOFTENING / 2, 30.0**2, out=squares), out=squares)


def correlation(shape: Shape, distance: Floats) -> Floats:
    """Return the correlation at these distances."""
    value = -distance
    if shape == "gaussian":
        value *= distance
        value.clip(-60, 0, out=value)
        value *= 0.5
    np.exp(value, out=value)
    if shape == "matern":  # 1 + d + d² / 3
        polynomial = distance * (1 / 3)
        polynomial += 1
        polynomial *= distance
        polynomial += 1
        value *= polynomial
    return value


def covariance(
    a: Embedded, b: Embedded, dtype: str, rows: slice = slice(None), first: int = 0
) -> Floats:
    """Return the covariances (..., n, m) of the function's values, without noise.

    Only some ``rows`` of a, and those of b from the ``first`` on, are compared. The
    correlations are computed in the ``dtype``, and the result is float64.
    """
    terms: Floats | float = 0.0
    for t, shape in enumerate(a.shapes):
        left, right = a.factors[t][0][rows], b.factors[t][1][..., first:]
        term = correlation(shape, distances(left, right, dtype))
        term *= a.amplitudes[rows][..., t, None].astype(dtype)
        term *= b.amplitudes[..., None, first:, t].astype(dtype)
        terms = np.add(term, terms, out=term)
    total = a.trend[rows] @ b.trend[..., first:, :].mT
    return np.add(total, terms, out=total)


def covariance_times(a: Embedded, b: Embedded, vector: Floats, dtype: str) -> Floats:
    """Return ``covariance(a, b, dtype) @ vector``, without ever holding that matrix."""
    total = a.trend @ (vector @ b.trend)
    for t, shape in enumerate(a.shapes):
        scaled = (b.amplitudes[:, t] * vector).astype(dtype)
        for rows in tiles(len(total)):
            apart = distances(a.factors[t][0][rows], b.factors[t][1], dtype)
            # Unlike a matrix product, this rounds each row's sum alike in any batch.
            sums = np.vecdot(correlation(shape, apart), scaled)
            total[rows] += a.amplitudes[rows, t] * sums
    return total


def tiles(n_rows: int, size: int = TILE) -> list[slice]:
    """Cut rows into runs of at most this size."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]
