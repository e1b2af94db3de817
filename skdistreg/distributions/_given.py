"""Forecasts that other models give: quantiles, a family of scipy.stats, or draws."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from scipy import stats
from scipy.special import xlogy

from .._checks import Bools, Floats, Ints
from ._arrays import TINY, mixture_std, safe_log, search_rows, take_rows
from ._block import Block
from ._density import DEFAULT_SMOOTHING
from ._draws import Draws
from ._gaussian import GaussianMixture
from ._mapped import Affine
from ._support import REAL_LINE, Support

Family: TypeAlias = stats.rv_continuous | stats.rv_discrete


class Quantiles(Block):
    """A cdf that is linear between given quantiles, with exponential tails.

    Each tail falls at the rate that the two outermost quantiles on its side imply.
    Equal quantiles make a point mass, and a level of 0 or 1 leaves no tail.

    Parameters
    ----------
    values : array of shape (n, q)
        Never falling within a row.
    levels : array of shape (q,)
        At least two, rising strictly within [0, 1].
    """

    support = REAL_LINE

    def __init__(self, values: Floats, levels: Floats) -> None:
        super().__init__(len(values), 1, vector=False)
        self.values, self.levels = np.ascontiguousarray(values[:, None]), levels
        self.first, self.last = self.values[..., :1], self.values[..., -1:]
        self.gaps = np.diff(self.values)
        # The probability in each tail, and the mean distance of the tail from its end.
        self.below, self.above = levels[0], 1 - levels[-1]
        self.left = _tail_scale(self.gaps[..., :1], self.below, levels[1])
        self.right = _tail_scale(self.gaps[..., -1:], self.above, 1 - levels[-2])

    def quantile(self, levels: Floats) -> Floats:
        levels = np.broadcast_to(levels, (self.n_rows, 1, levels.shape[-1]))
        place = np.interp(levels, self.levels, np.arange(len(self.levels)))
        knot = place.astype(np.intp)
        gap = take_rows(self.gaps, np.minimum(knot, len(self.levels) - 2))
        values = take_rows(self.values, knot) + (place - knot) * gap
        values += xlogy(self.left, np.minimum(levels / max(self.below, TINY), 1))
        values -= xlogy(self.right, np.minimum((1 - levels) / max(self.above, TINY), 1))
        return values

    def _depths(self, y: Floats) -> tuple[Floats, Floats]:
        """Return how far y lies in each tail, in units of that tail's scale."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            left = np.where(y < self.first, (self.first - y) / self.left, 0.0)
            right = np.where(y > self.last, (y - self.last) / self.right, 0.0)
        return left, right

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        count = search_rows(self.values, y, strict=strict)
        cell = np.clip(count - 1, 0, len(self.levels) - 2)
        start, gap = take_rows(self.values, cell), take_rows(self.gaps, cell)
        part = np.clip(y - start, 0, gap) / np.maximum(gap, TINY)
        inside = self.levels[cell] + part * np.diff(self.levels)[cell]
        left, right = self._depths(y)
        low = self.below * np.exp(-left) * (self.left > 0)
        high = 1 - self.above * np.exp(-right) * (self.right > 0)
        return np.select([count == 0, count == len(self.levels)], [low, high], inside)

    def sf(self, y: Floats) -> Floats:
        tail = self.above * np.exp(-self._depths(y)[1])
        return np.where(y > self.last, tail, 1 - self.cdf(y))

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        start = search_rows(self.values, y - tolerance, strict=True)
        cell = np.minimum(start, len(self.levels) - 2)
        nearest = take_rows(self.values, cell)
        on_mass = (take_rows(self.gaps, cell) == 0) & (np.abs(nearest - y) <= tolerance)
        return np.where(on_mass, nearest, y), on_mass

    def logpdf(self, y: Floats) -> Floats:
        count = search_rows(self.values, y, strict=False)
        cell = np.clip(count - 1, 0, len(self.levels) - 2)
        left, right = self._depths(y)
        sides = [y < self.first, y > self.last]
        share = np.select(sides, [self.below, self.above], np.diff(self.levels)[cell])
        length = np.select(sides, [self.left, self.right], take_rows(self.gaps, cell))
        logs = safe_log(share) - np.log(np.maximum(length, TINY)) - left - right
        mass = safe_log(np.abs(self.cdf(y) - self.cdf(y, strict=True)))
        return np.where(self.snap(y, np.zeros(()))[1], mass, logs)[:, 0]

    def _parts(self) -> tuple[Floats, Floats, Floats]:
        """Return the mean, standard deviation and weight of each tail and gap."""
        middles = self.values[..., :-1] + self.gaps / 2
        means = [self.first - self.left, middles, self.last + self.right]
        stds = [self.left, self.gaps / np.sqrt(12), self.right]
        shares = np.diff(self.levels, prepend=0, append=1)
        weights = np.broadcast_to(shares, (self.n_rows, len(shares)))
        return np.concatenate(means, axis=-1), np.concatenate(stds, axis=-1), weights

    def mean(self) -> Floats:
        means, _, weights = self._parts()
        return means @ weights[0]

    def std(self) -> Floats:
        return mixture_std(*self._parts())

    def variance_components(self) -> tuple[Floats, Floats]:
        variance = self.std() ** 2
        return variance, np.zeros_like(variance)

    def excess(self, threshold: Floats, sign: float) -> Floats:
        if sign < 0:
            mirrored = Quantiles(-self.values[:, 0, ::-1], 1 - self.levels[::-1])
            return mirrored.excess(-threshold, 1.0)
        # It is the integral of sf above the threshold, one piece after another.
        left, right = self._depths(threshold)
        lower = np.maximum(self.first - threshold, 0)
        lower = lower + self.below * self.left * np.expm1(-left)
        lengths = np.clip(self.values[..., 1:] - threshold, 0, self.gaps)
        rises = np.diff(self.levels) * lengths / np.maximum(self.gaps, TINY)
        middle = np.vecdot(lengths, 1 - self.levels[1:] + rises / 2)
        return middle + (lower + self.above * self.right * np.exp(-right))[..., 0]

    def crps(self, y: Floats) -> Floats:
        distance = self.excess(y[..., None], 1.0) + self.excess(y[..., None], -1.0)
        # Half the mean distance between two draws is the integral of F (1 - F).
        a, b = self.levels[:-1], self.levels[1:]
        spread = self.gaps @ ((a + b) / 2 - (a * a + a * b + b * b) / 3)
        for scale, share in [(self.left, self.below), (self.right, self.above)]:
            spread += scale[..., 0] * share * (1 - share / 2)
        return (distance - spread)[:, 0]


def _tail_scale(gap: Floats, outer: float, inner: float) -> Floats:
    """Return the scale at which a tail shrinks from ``inner`` to ``outer`` in a gap."""
    return gap / np.log(inner / outer) if outer > 0 else np.zeros_like(gap)


class Parametric(Block):
    """The distributions ``family(*args, **kwds)``, for some rows of parameters (n,)."""

    def __init__(
        self,
        family: Family,
        args: Sequence[Floats],
        kwds: Mapping[str, Floats],
        rows: Ints,
    ) -> None:
        super().__init__(len(rows), 1, vector=False)
        self.family, self.integer = family, isinstance(family, stats.rv_discrete)
        self.args = [array[rows, None] for array in args]
        self.kwds = {name: array[rows, None] for name, array in kwds.items()}
        # Each row's least and greatest value.
        self.ends = np.broadcast_to(self._call("support"), (2, len(rows), 1))
        self.support = Support.shared_by(np.moveaxis(self.ends, 0, -1), self.integer)

    def _call(self, method: str, *points: Floats) -> Floats:
        """Call one of the family's methods, on points (n, 1, j) if it takes any."""
        flat = (np.broadcast_to(p, (self.n_rows, 1, p.shape[-1]))[:, 0] for p in points)
        return np.asarray(getattr(self.family, method)(*flat, *self.args, **self.kwds))

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        return Support(integer=self.integer).snap(y, tolerance)

    def quantile(self, levels: Floats) -> Floats:
        return np.maximum(self._call("ppf", levels), self.ends[0])[:, None]

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        points = np.ceil(y) - 1 if strict and self.integer else y
        return self._call("cdf", points)[:, None]

    def sf(self, y: Floats) -> Floats:
        return self._call("sf", y)[:, None]

    def logpdf(self, y: Floats) -> Floats:
        return self._call("logpmf" if self.integer else "logpdf", y)

    def mean(self) -> Floats:
        return self._call("mean")

    def std(self) -> Floats:
        return self._call("std")

    def variance_components(self) -> tuple[Floats, Floats]:
        return self._call("var"), np.zeros((self.n_rows, 1))


def given_draws(values: Floats, weights: Floats | None = None) -> Block:
    """Return the block of a user's draws, in which each row has its own unit."""
    centre = np.median(values, axis=1, keepdims=True)
    unit = np.median(np.abs(values - centre), axis=1)
    for fallback in (np.ptp(values, axis=1), np.abs(centre[:, 0]), 1.0):
        unit = np.where(unit > 0, unit, fallback)
    unit = unit.reshape(len(values), -1)
    return Draws(values, weights, smoothing=DEFAULT_SMOOTHING, unit=unit)


def given_normals(means: Floats, stds: Floats) -> Block:
    """Return the block of means and standard deviations, (n,) or (n, k)."""
    weights, means, stds = np.ones((len(means), 1)), means[:, None], stds[:, None]
    if stds.all():
        return GaussianMixture(weights, means, stds)
    # A row without spread is a point mass, which a factor of 0 gives.
    standard = GaussianMixture(weights, np.zeros_like(means), np.ones_like(stds))
    factor, shift = (array.reshape(len(means), -1, 1) for array in (stds, means))
    return Affine(standard, factor=factor, shift=shift)
