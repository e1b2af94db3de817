"""Weighted points: the arithmetic of a discrete distribution."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, Ints
from ._arrays import (
    CACHE_FLOATS,
    accumulate,
    binary_unit,
    invert_weights,
    is_sorted,
    mixture_std,
    pieces,
    search_rows,
    sort_order,
    split_variance,
    take_rows,
    weighted_sum,
)

# Maps targets (n, k, m) to r numbers for each of them, (n, r, m).
Integrand = Callable[[Floats], Floats]

# A lighter point only keeps a probability from being exactly 0. It may lie so far out
# that a steep function would overflow there. Stored forecasts depend on this.
NEGLIGIBLE = 1e-40


def sorted_crps(errors: Floats, weights: Floats, levels: Floats) -> Floats:
    """Return the CRPS of draws, given their errors in rising order on the last axis.

    It is twice the mean pinball loss of the draws, each taken as the quantile at its
    own level. That level is the weight below the draw plus half of its own.
    """
    return 2 * np.einsum("...m,...m->...", errors * ((errors > 0) - levels), weights)


def marginal_crps(y: Floats, values: Floats, weight: Floats) -> Floats:
    """Return the CRPS at each y of one weighted set of values, with no n x m array."""
    order = values.argsort()
    centre = values[order[len(order) // 2]]
    y, values, weight = y - centre, values[order] - centre, weight[order] / weight.sum()
    mass = np.concatenate([[0], weight.cumsum()])
    moment = np.concatenate([[0], (weight * values).cumsum()])
    below = values.searchsorted(y)
    miss = y * (2 * mass[below] - 1) + moment[-1] - 2 * moment[below]
    return miss - np.diff(values) @ (mass[1:-1] * (1 - mass[1:-1]))


class Atoms:
    """m weighted points for each of n rows and k outputs.

    They are either a forecast's draws, or a quadrature rule that stands for a
    continuous forecast. The methods have the shapes of those of `Block`.

    Parameters
    ----------
    values : array of shape (n, k, m)
    weights : array that broadcasts to (n, m)
        Summing to 1 in each row.
    members : int array of shape (m,), optional
        The ensemble member behind each point; one member by default.
    """

    def __init__(
        self, values: Floats, weights: ArrayLike, members: ArrayLike | None = None
    ) -> None:
        self.values = np.ascontiguousarray(values)
        self.weights = np.broadcast_to(np.asarray(weights, float), values.shape[::2])
        self.members = None if members is None else np.asarray(members)

    @staticmethod
    def at_levels(values: Floats, levels: Floats) -> "Atoms":
        """Make one output's atoms from rising values (n, 1, m) and the cdf at each."""
        weights = levels.copy()
        np.subtract(levels[:, 1:], levels[:, :-1], out=weights[:, 1:])
        atoms = Atoms(values, weights.clip(0.0, 1.0, out=weights))
        atoms.ordered = atoms.values, weights[:, None], levels[:, None]
        return atoms

    @cached_property
    def ordered(self) -> tuple[Floats, Floats, Floats]:
        """Each output's sorted values, their weights and cumulative weights."""
        values = self.values
        weights = np.broadcast_to(self.weights[:, None], values.shape)
        if not (is_sorted(values[:1]).all() and is_sorted(values).all()):
            if weights.strides[-1] == 0:  # equal weights need no reordering
                values = np.sort(values)
            else:
                values, order = sort_order(values, stable=False)
                weights = weights.take(order)
        return values, weights, accumulate(weights)

    def mean(self) -> Floats:
        return weighted_sum(self.values, self.weights)

    def std(self) -> Floats:
        return mixture_std(self.values, None, self.weights)

    def variance_components(self) -> tuple[Floats, Floats]:
        return split_variance(self.values, self.weights, self.members)

    def expect(self, function: Integrand) -> Floats:
        results = function(self.without_negligible().values)
        present = self.weights[:, None] > NEGLIGIBLE
        return weighted_sum(np.where(present, results, 0.0), self.weights)

    def excess(self, threshold: Floats, sign: float) -> Floats:
        return self.expect(lambda y: np.maximum(sign * (y - threshold), 0))

    def without_negligible(self) -> "Atoms":
        """Return the points with the `NEGLIGIBLE` ones moved onto the heaviest."""
        heaviest = take_rows(self.values, self.weights.argmax(axis=1)[:, None, None])
        values = np.where(self.weights[:, None] > NEGLIGIBLE, self.values, heaviest)
        return Atoms(values, self.weights, self.members)

    def quantile(self, levels: Floats) -> Floats:
        values, _, cumulative = self.ordered
        return take_rows(values, invert_weights(cumulative, levels))

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        values, _, cumulative = self.ordered
        return _first_weights(cumulative, search_rows(values, y, strict=strict))

    def sf(self, y: Floats) -> Floats:
        # Summing from the top keeps the weights that 1 - cdf would round away.
        values, weights, _ = self.ordered
        n_above = values.shape[-1] - search_rows(values, y, strict=False)
        return _first_weights(accumulate(weights[..., ::-1]), n_above)

    def sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        levels = rng.random((len(self.values), n_samples))
        index = search_rows(accumulate(self.weights), levels, strict=False)
        return take_rows(self.values, index[:, None])

    def crps(self, y: Floats) -> Floats:
        if self.values.shape[1] > 1:
            return np.subtract(*energy_terms(self.values - y[..., None], self.weights))
        values, weights, cumulative = (array[:, 0] for array in self.ordered)
        return sorted_crps(values - y, weights, cumulative - 0.5 * weights)


def _first_weights(cumulative: Floats, count: Ints) -> Floats:
    """Return the total weight of each row's first ``count`` points."""
    return take_rows(cumulative, np.maximum(count - 1, 0)) * (count > 0)


def energy_terms(errors: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return E|X - y| and E|X - X'| / 2, both (n,), whose difference is the score.

    ``errors`` (n, k, m) are the draws less the target, and ``weights`` are (n, m).
    """
    unit = binary_unit(errors, axis=(1, 2))  # so that squared distances are finite
    errors = errors / unit
    miss = np.vecdot(np.sqrt(np.einsum("nkm,nkm->nm", errors, errors)), weights)
    n, _, m = errors.shape
    strip = min(m, max(32, min(m // 8, CACHE_FLOATS // m)))
    spread = np.empty(n)
    for rows in pieces(n, strip * m):
        own = np.ascontiguousarray(weights[rows])
        spread[rows] = _half_mean_distance(errors[rows], own, strip)
    return miss * unit[:, 0, 0], spread * unit[:, 0, 0]


def _half_mean_distance(points: Floats, weights: Floats, strip: int) -> Floats:
    """Sum the upper triangle of the distances, ``strip`` of its rows at a time.

    The squares are |a|² + |b|² - 2 a·b, which is one matrix product. That cancels for
    close points, so they are centred first.
    """
    n, k, m = points.shape
    left = np.ones((n, k + 2, m))
    left[:, :k] = points - points @ weights[..., None]
    # Shrinking by the rounding error's bound gives coincident points a square <= 0.
    shrink = 1 - 2 * (k + 2) * np.finfo(np.float64).eps
    left[:, k] = shrink * np.einsum("nkm,nkm->nm", left[:, :k], left[:, :k])
    right = -2 * left
    right[:, k], right[:, k + 1] = 1, left[:, k]
    total, zeros = np.zeros(n), np.zeros(n * strip * m)
    for start in range(0, m, strip):
        own = slice(start, start + strip)
        squares = left[..., own].mT @ right[..., start:]
        flat = squares.reshape(-1)
        np.sqrt(np.maximum(flat, zeros[: len(flat)], out=flat), out=flat)
        sums = (weights[:, None, own] @ squares)[:, 0]
        sums[:, :strip] /= 2  # the pairs within the strip came in both orders
        total += np.vecdot(sums, weights[:, start:])
    return total
