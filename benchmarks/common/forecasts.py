"""The peers' forecasts, with the methods by which skdistreg's own are scored."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import erf, logsumexp
from scipy.stats import norm

from skdistreg._checks import Floats

# Quantiles at these mid-point levels are equally weighted atoms of a distribution.
GRID = (np.arange(500) + 0.5) / 500


class Atoms:
    """Points of shape (n, m), equally weighted by default; there is no density."""

    def __init__(self, values: Floats, weights: Floats | None = None) -> None:
        values = np.asarray(values, dtype=float)
        weights = np.ones_like(values) if weights is None else weights.astype(float)
        order = np.argsort(values, axis=1)
        self.values = np.take_along_axis(values, order, axis=1)
        self.weights = np.take_along_axis(weights, order, axis=1)
        self.weights /= self.weights.sum(axis=1, keepdims=True)

    @classmethod
    def from_quantiles(cls, quantiles: Floats, levels: Floats) -> Self:
        """Complete a few quantiles, of shape (n, q), to a whole distribution.

        Averaging pinball losses over few levels flatters a forecast, and treating
        the quantiles as atoms cuts off its tails. So the sorted quantiles are joined
        by lines on the probit scale, which is exact for a Gaussian, and each tail
        continues the slope over the outer fifth of the levels.
        """
        quantiles = np.sort(quantiles, axis=1)
        knots, grid = norm.ppf(levels), norm.ppf(GRID)
        inside = np.clip(grid, knots[0], knots[-1])
        # Summing increments keeps tied quantiles exactly tied.
        ramps = make_interp_spline(knots, np.tri(len(knots), k=-1)[:, :-1], k=1)
        values = quantiles[:, :1] + np.diff(quantiles, axis=1) @ ramps(inside).T
        span = max(1, len(knots) // 5)
        for end, inner, tail in [(0, span, np.minimum), (-1, -1 - span, np.maximum)]:
            rise = quantiles[:, end] - quantiles[:, inner]
            slope = rise / (knots[end] - knots[inner])
            values += np.outer(slope, tail(grid - inside, 0))
        return cls(values)

    def mean(self) -> Floats:
        return np.vecdot(self.values, self.weights)

    def crps(self, y: Floats) -> Floats:
        error = self.values - y[:, None]
        levels = np.cumsum(self.weights, axis=1) - self.weights / 2
        return 2 * np.vecdot(self.weights, error * ((error > 0) - levels))

    def pit(self, y: Floats, random_state: int) -> Floats:
        """Return the CDF at ``y``, drawn uniformly within any jump there."""
        share = np.random.default_rng(random_state).random(len(y))
        tied = np.isclose(self.values, y[:, None], rtol=1e-12, atol=0)
        below = (self.values < y[:, None]) & ~tied
        return np.vecdot(self.weights, below + share[:, None] * tied)

    def rescale(self, center: float, scale: float) -> "Atoms":
        return Atoms(center + scale * self.values, self.weights)

    def clip(self, low: float | None, high: float | None) -> "Atoms":
        return Atoms(np.clip(self.values, low, high), self.weights)


@dataclass(frozen=True)
class Gaussian:
    """One normal distribution per row, scored in closed form."""

    loc: Floats
    scale: Floats

    def mean(self) -> Floats:
        return self.loc

    def crps(self, y: Floats) -> Floats:
        return _mean_size(y - self.loc, self.scale) - self.scale / np.sqrt(np.pi)

    def logpdf(self, y: Floats) -> Floats:
        return norm.logpdf(y, self.loc, self.scale)

    def pit(self, y: Floats, random_state: int) -> Floats:
        return norm.cdf(y, self.loc, self.scale)

    def rescale(self, center: float, scale: float) -> "Gaussian":
        return Gaussian(center + scale * self.loc, scale * self.scale)

    def clip(self, low: float | None, high: float | None) -> Atoms:
        """Move the mass beyond the bounds onto them, which leaves no density."""
        standard = np.outer(self.scale, norm.ppf(GRID))
        return Atoms(self.loc[:, None] + standard).clip(low, high)


@dataclass(frozen=True)
class GaussianMixture:
    """Equally likely Gaussians with means (n, m), and one scale or m of them."""

    means: Floats
    scales: Floats | float

    def mean(self) -> Floats:
        return self.means.mean(axis=1)

    def cdf(self, y: Floats) -> Floats:
        return norm.cdf(y[:, None], self.means, self.scales).mean(axis=1)

    def crps(self, y: Floats) -> Floats:
        variances = np.broadcast_to(np.square(self.scales), self.means.shape[1])
        pair_scales = np.sqrt(variances + variances[:, None])
        spreads = [_mean_size(m - m[:, None], pair_scales).mean() for m in self.means]
        errors = _mean_size(self.means - y[:, None], self.scales).mean(axis=1)
        return errors - np.array(spreads) / 2

    def logpdf(self, y: Floats) -> Floats:
        each = norm.logpdf(y[:, None], self.means, self.scales)
        return logsumexp(each, axis=1) - np.log(each.shape[1])

    def pit(self, y: Floats, random_state: int) -> Floats:
        return self.cdf(y)

    def rescale(self, center: float, scale: float) -> "GaussianMixture":
        return GaussianMixture(center + scale * self.means, scale * self.scales)


def _mean_size(loc: Floats, scale: Floats | float) -> Floats:
    """Return the mean absolute value of a Gaussian."""
    z = loc / scale
    return scale * (z * erf(z / np.sqrt(2)) + np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2))
