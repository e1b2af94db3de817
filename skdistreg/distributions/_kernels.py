"""The components of a kernel density: a ladder of widths and one heavy tail.

Calling either class at y (n, k, j) gives log densities (len(multiples) + 1, n, j).
Each component is a proper distribution on the support. The last is a Cauchy
distribution, which keeps any mixture that includes it above zero.
"""

from typing import Protocol

import numpy as np
from scipy.special import gammaln, ndtr

from .._checks import Floats
from ._arrays import (
    TINY,
    accumulate,
    binary_unit,
    even_levels,
    invert_weights,
    pieces,
    run_ends,
    safe_log,
    take_rows,
    weighted_sum,
)
from ._bandwidth import FLOOR, paper_widths, quantile_widths, silverman, spread_floor
from ._normal import MAX_SCORE, standardise
from ._support import Support

MAX_JOINT_OUTPUTS = 5

# Stored models depend on these constants: changing one changes their forecasts.
_FREE_TAIL = 0.1  # the share of the tail that may disagree with the bounds' masses


class WeightedDraws(Protocol):
    """m weighted draws for each of n rows and k outputs; `Draws` is one."""

    n_rows: int
    n_outputs: int
    values: Floats  # (n, k, m)
    weights: Floats  # (n, m)
    unit: Floats  # (n, k), the target's overall scale
    support: Support

    @property
    def ordered(self) -> tuple[Floats, Floats, Floats]:
        """Each output's sorted values, their weights and cumulative weights."""

    def quantile(self, levels: Floats) -> Floats:
        """Return marginal quantiles (n, k, q)."""


def _bell(squares: Floats, multiple: float) -> Floats:
    # exp is slow where it underflows
    return np.exp((squares * (-0.5 / multiple**2)).clip(-600.0, 0.0))


class Kernels:
    """Gaussian kernels on the draws of one output.

    Draws on a bound stay there as a point mass. The kernels of the others are
    reflected at the bounds, and summed over each unit cell for an integer target.
    """

    def __init__(self, draws: WeightedDraws, multiples: Floats, paper: bool) -> None:
        self.support = support = draws.support
        self.multiples = multiples
        if paper:
            values, weights = draws.values[:, 0], draws.weights
        else:
            values, weights = draws.ordered[0][:, 0], draws.ordered[1][:, 0]
        self.values = values
        self.masses = [
            np.vecdot(weights, values == bound)[:, None] if np.isfinite(bound) else 0.0
            for bound in (support.lower.item(), support.upper.item())
        ]
        inside = ~support.at_bound(values)
        self.weights = weights * inside
        pilot = inside.astype(np.float64) if paper else self.weights.copy()
        # A row that lies wholly on the bounds takes its scale from one draw there.
        empty = np.flatnonzero(~pilot.any(axis=1))
        pilot[empty, weights[empty].argmax(axis=1)] = 1.0
        rule = paper_widths if paper else quantile_widths
        self.widths, self.centre, self.spread = rule(values, pilot, draws.unit)
        if support.integer:  # let the tail reach the neighbouring whole numbers
            self.spread = np.maximum(self.spread, 0.5)
            # Their kernels are dear, so each run of equal ones is merged.
            ends = run_ends((np.diff(values) != 0) | (np.diff(self.widths) != 0))
            self.values, self.widths, total = (
                take_rows(own, ends)
                for own in (values, self.widths, self.weights.cumsum(axis=1))
            )
            self.weights = np.diff(total, prepend=0.0)

        margin = 0.5 * support.integer
        low, high = support.lower.item() + margin, support.upper.item() - margin
        self.mirrors = [edge for edge in (low, high) if np.isfinite(edge)]
        self.shares = [self.weights] * len(multiples)
        if len(self.mirrors) == 2:  # one reflection on each side leaves a remainder
            self.shares = [
                self.weights / np.maximum(self._kept(low, high, multiple), TINY)
                for multiple in multiples
            ]

    def _kept(self, low: float, high: float, multiple: float) -> Floats:
        widths = self.widths * multiple
        below = ndtr((2 * low - high - self.values) / widths)
        return ndtr((2 * high - low - self.values) / widths) - below

    def __call__(self, y: Floats) -> Floats:
        support, y = self.support, y[:, 0]
        total = np.zeros((len(self.multiples), *y.shape))
        for image in [y, *(2 * edge - y for edge in self.mirrors)]:
            distances = np.abs(image[..., None] - self.values[:, None])
            total += self._cells(distances) if support.integer else self._at(distances)
        on_lower, on_upper = y == support.lower, y == support.upper
        masses = np.where(on_lower, self.masses[0], self.masses[1])
        total = np.where(on_lower | on_upper, masses, total)
        tail = self._log_cauchy(y)
        if support.bounded and not support.integer:
            # Most of the tail keeps the draws' masses, so that they agree with the cdf.
            kept = np.where(
                on_lower | on_upper, safe_log(masses), tail + self._refill()
            )
            tail = np.logaddexp(np.log1p(-_FREE_TAIL) + kept, np.log(_FREE_TAIL) + tail)
        logs = np.concatenate([safe_log(total), tail[None]])
        return np.where(support.contains(y), logs, -np.inf)

    def _refill(self) -> Floats:
        """Return the log of the draws' mass between the bounds over the Cauchy's."""
        cauchy = self._cauchy_mass(self.support.lower, self.support.upper)
        return safe_log(self.weights.sum(1, keepdims=True) / np.maximum(cauchy, TINY))

    def _cauchy_mass(self, lower: Floats, upper: Floats) -> Floats:
        low, high = (standardise(y, self.centre, self.spread) for y in (lower, upper))
        return np.arctan2(high - low, 1 + low * high) / np.pi

    def _at(self, distances: Floats) -> Floats:
        with np.errstate(over="ignore"):
            squares = np.minimum(distances / self.widths[:, None], MAX_SCORE) ** 2
        sums = [
            weighted_sum(_bell(squares, multiple), shares / self.widths) / multiple
            for multiple, shares in zip(self.multiples, self.shares, strict=True)
        ]
        return np.stack(sums) / np.sqrt(2 * np.pi)

    def _cells(self, distances: Floats) -> Floats:
        near = (0.5 - distances) / self.widths[:, None]
        far = (-0.5 - distances) / self.widths[:, None]
        sums = [
            weighted_sum(ndtr(near / multiple) - ndtr(far / multiple), shares)
            for multiple, shares in zip(self.multiples, self.shares, strict=True)
        ]
        return np.maximum(np.stack(sums), 0.0)

    def _log_cauchy(self, y: Floats) -> Floats:
        support, centre, spread = self.support, self.centre, self.spread
        density = np.log(spread / np.pi) - 2 * np.log(np.hypot(spread, y - centre))
        if not support.has_masses:
            return density
        mass = self._cauchy_mass(support.threshold(y, True), support.threshold(y))
        # Far out, a unit cell is too thin to resolve, and its mass is the density.
        return np.where(mass > 0, safe_log(np.abs(mass)), density)


class JointKernels:
    """Gaussian kernels on whitened draws of several outputs, by the square-root law."""

    def __init__(self, draws: WeightedDraws, multiples: Floats, paper: bool) -> None:
        n, k, m = draws.values.shape
        draws.support.check_joint_density()
        if k > MAX_JOINT_OUTPUTS:
            raise ValueError(
                f"A kernel density of draws means little above {MAX_JOINT_OUTPUTS} "
                f"outputs, and there are {k}. Use the energy score (crps), or the "
                "density of marginal(j)."
            )
        self.multiples = multiples
        pilot = np.full((n, m), 1 / m) if paper else draws.weights
        count = 1 / np.vecdot(pilot, pilot)[:, None]
        if paper:
            core, floor = draws.values, FLOOR * draws.unit
        else:
            ends = draws.quantile(np.array([0.005, 0.995]))
            core = np.clip(draws.values, ends[..., :1], ends[..., 1:])
            floor = spread_floor(count, draws.unit)
        self.centre = weighted_sum(core, pilot)[..., None]
        core = core - self.centre
        size = binary_unit(core)
        spreads = size[..., 0] * np.sqrt(weighted_sum((core / size) ** 2, pilot))
        spreads = np.maximum(spreads, floor)[..., None]
        core /= spreads
        # The ridge keeps constant and collinear outputs invertible.
        ridge = np.eye(k) * np.maximum((floor[..., None] / spreads) ** 2, 1e-6)
        factor = np.linalg.cholesky((core * pilot[:, None]) @ core.mT + ridge)
        self.whiten = np.linalg.inv(factor) / spreads.mT
        self.log_volume = -np.log(self.whiten.diagonal(0, 1, 2)).sum(1, keepdims=True)
        self.points = self._standardise(draws.values)

        width = silverman(count, k)
        log_pilot = np.log(self._pilot(self.points / width[..., None], pilot))
        typical = np.vecdot(log_pilot, pilot)[:, None]
        self.widths = width * np.exp(0.5 * (typical - log_pilot))
        self.heights = draws.weights / (np.sqrt(2 * np.pi) * self.widths) ** k

    def _standardise(self, values: Floats) -> Floats:
        return np.clip(self.whiten @ (values - self.centre), -MAX_SCORE, MAX_SCORE)

    @staticmethod
    def _pilot(points: Floats, weights: Floats) -> Floats:
        n, _, m = points.shape
        levels = even_levels(128)  # which are in step with no pattern of heads
        index = invert_weights(accumulate(weights), levels)
        chosen = take_rows(points, index[:, None])
        density = np.empty((n, m))
        for rows in pieces(n, m * len(levels)):
            a, b = points[rows], chosen[rows]
            squares = (-2 * a.mT) @ b
            squares += (a**2).sum(axis=1)[:, :, None]
            squares += (b**2).sum(axis=1)[:, None]
            density[rows] = _bell(np.abs(squares), 1.0).mean(axis=2)
        return density + 1 / len(levels)  # as if each draw were chosen too

    def __call__(self, y: Floats) -> Floats:
        k = y.shape[1]
        z = self._standardise(y)
        squares = ((z[..., None] - self.points[:, :, None]) ** 2).sum(axis=1)
        squares /= self.widths[:, None] ** 2
        logs = [
            safe_log(weighted_sum(_bell(squares, multiple), self.heights) / multiple**k)
            for multiple in self.multiples
        ]
        power = (k + 1) / 2
        cauchy = gammaln(power) - power * np.log(np.pi * (1 + (z**2).sum(axis=1)))
        return np.stack([*logs, cauchy]) - self.log_volume
