"""The kernel density of draws, and the fit of its smoothing to held-out rows.

A smoothing is either ``PAPER_SMOOTHING``, the adaptive estimator of Kelen et al.
(2025), or an array of mixture weights: one for each multiple in ``_LADDER`` of the
local widths, and the last for a Cauchy distribution as wide as the forecast.

Each kind has a rule for one output, which takes time linear in its draws (n, m). It
returns their widths (n, m), and the rows' centres and spreads (n, 1).
"""

from typing import Final, Literal

import numpy as np
from scipy.ndimage import correlate1d
from scipy.special import gammaln, ndtr, ndtri

from .._checks import Floats
from ._arrays import (
    TINY,
    accumulate,
    binary_unit,
    by_points,
    even_levels,
    invert_weights,
    log_sum_exp,
    pieces,
    run_ends,
    safe_log,
    take_rows,
    weighted_sum,
)
from ._atoms import Atoms
from ._normal import MAX_SCORE, standardise
from ._support import Support

Smoothing = Literal["paper"] | Floats

PAPER_SMOOTHING: Final = "paper"
_MAX_JOINT_OUTPUTS = 5
_PRIOR_ROWS = 5.0  # how many rows DEFAULT_SMOOTHING counts for in a fit

# Stored models depend on these constants: changing one changes their forecasts.
_LADDER = np.array([1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0, 2.0, 4.0])
DEFAULT_SMOOTHING = np.array([0.01, 0.02, 0.05, 0.25, 0.62, 0.035, 0.01, 0.005])
_PAPER_MIXTURE = np.array([1 - 1e-6, 1e-6])
DEFAULT_SMOOTHING.setflags(write=False)
_FLOOR = 1e-6  # the smallest spread, in units of the target
_FREE_TAIL = 0.1  # the share of the tail that may disagree with the bounds' masses

_BINS_PER_WIDTH = 4
# Linear binning and interpolation each add a variance of 1/6 bin²; take it out.
_PILOT_KERNEL = np.exp(-0.5 * np.arange(-20, 21) ** 2 / (_BINS_PER_WIDTH**2 - 1 / 3))

_N_CELLS = 128
_LEVELS = (np.arange(_N_CELLS) + 0.5) / _N_CELLS
_TAIL = 6  # cells on each side that the spread leaves out


def _silverman(count: Floats, k: int = 1) -> Floats:
    """Return Silverman's width for ``count`` standardised draws of k outputs."""
    return (count * (k + 2) / 4) ** (-1 / (k + 4))


def _spread_floor(count: Floats, unit: Floats) -> Floats:
    """Return the least spread to believe of an effective ``count`` of draws."""
    return unit * np.maximum(_FLOOR, 0.1 / count**2)


def _paper_widths(
    values: Floats, used: Floats, unit: Floats
) -> tuple[Floats, Floats, Floats]:
    """Apply the square-root law to a binned pilot of the draws where ``used`` is 1.

    This is the estimator of Kelen et al. (2025), Appendix C.1, which ignores the
    draws' weights.
    """
    count = used.sum(axis=1, keepdims=True)
    centre = np.vecdot(values, used)[:, None] / count
    centred = (values - centre) * used
    size = binary_unit(centred)
    squares = np.vecdot(centred / size, centred / size)[:, None]
    spread = np.maximum(
        size * np.sqrt(squares / np.maximum(count - 1, 1)), _FLOOR * unit
    )
    width = _silverman(count) * spread

    position = centred - centred.min(axis=1, keepdims=True)
    position *= _BINS_PER_WIDTH / width
    left = position.astype(np.intp)
    fraction = position - left
    n_bins = int(left.max()) + 2
    left += np.arange(len(values))[:, None] * n_bins
    total_bins = len(values) * n_bins
    moved = np.bincount(left.ravel(), (fraction * used).ravel(), total_bins)
    counts = np.bincount(left.ravel(), used.ravel(), total_bins) - moved
    counts[1:] += moved[:-1]
    grid = correlate1d(counts.reshape(-1, n_bins), _PILOT_KERNEL, mode="constant")
    grid = grid.ravel()
    pilot = grid.take(left) + np.diff(grid).take(left) * fraction
    pilot = np.maximum(pilot, 0.5)  # a used draw alone contributes about 1
    typical = np.exp(np.vecdot(np.log(pilot), used)[:, None] / count)
    return width * np.sqrt(typical / pilot), centre, spread


def _quantile_widths(
    values: Floats, weights: Floats, unit: Floats
) -> tuple[Floats, Floats, Floats]:
    """Take the widths of sorted draws from a pilot with bins of equal weight.

    The local scale at a draw is the length of the shortest nearby window that holds
    a fixed share of the weight, so no kernel reaches across the gap between two
    modes and a far draw of tiny weight changes nothing. Widths follow that scale
    in full where it is below the row's spread, and by its square root in the tails.
    """
    cumulative = accumulate(weights)
    weights = weights / weights.sum(axis=1, keepdims=True)
    count = 1 / np.vecdot(weights, weights)[:, None]
    grid = take_rows(values, invert_weights(cumulative, _LEVELS))
    centre = grid[:, [_N_CELLS // 2]]
    spread = (grid[:, [-1 - _TAIL]] - grid[:, [_TAIL]]) / (-2 * ndtri(_LEVELS[_TAIL]))
    spread = np.maximum(spread, _spread_floor(count, unit))

    # Wider than the heaviest draw, which weighs at most count ** -0.5.
    share = np.clip(1.5 / np.sqrt(count), 1 / 32, 0.75)
    steps = (share * _N_CELLS + 1e-6).astype(np.intp)
    length = np.full(grid.shape, np.inf)
    for back in (0 * steps, steps // 2, steps):
        first = np.clip(np.arange(_N_CELLS) - back, 0, _N_CELLS - 1 - steps)
        window = take_rows(grid, first + steps) - take_rows(grid, first)
        length = np.minimum(length, window)
    # About 1 in the middle of a normal distribution.
    ratio = length * (_N_CELLS / np.sqrt(2 * np.pi)) / (steps * spread)
    factor = np.maximum(np.minimum(ratio, np.sqrt(ratio)), 1e-3)

    cell = ((cumulative - 0.5 * weights) * _N_CELLS - 1e-6).astype(np.intp)
    return take_rows(_silverman(count) * spread * factor, cell), centre, spread


class SmoothedAtoms(Atoms):
    """Draws on a support, and their kernel density. `Draws` sets the attributes."""

    support: Support
    smoothing: Smoothing
    unit: Floats  # (n, k), the target's overall scale

    def components(self, paper: bool) -> "Kernels | JointKernels":
        """Return what a smoothing mixes: a ladder of widths and one heavy tail.

        Calling them at y (n, k, j) gives log densities (components, n, j). Each is a
        proper distribution on the support, and the tail keeps a mixture above zero.
        """
        kind = Kernels if self.values.shape[1] == 1 else JointKernels
        return kind(self, np.ones(1) if paper else _LADDER, paper)

    def logpdf(self, y: Floats) -> Floats:
        components = self.components(isinstance(self.smoothing, str))
        shares = _PAPER_MIXTURE if isinstance(self.smoothing, str) else self.smoothing
        log_shares = safe_log(shares)[:, None, None]
        return by_points(
            lambda points: log_sum_exp(components(points) + log_shares, axis=0),
            y,
            self.values.size,
        )


def _bell(squares: Floats, multiple: float) -> Floats:
    # exp is slow where it underflows
    return np.exp((squares * (-0.5 / multiple**2)).clip(-600.0, 0.0))


class Kernels:
    """Gaussian kernels on the draws of one output.

    Draws on a bound stay there as a point mass. The kernels of the others are
    reflected at the bounds, and summed over each unit cell for an integer target.
    """

    def __init__(self, draws: SmoothedAtoms, multiples: Floats, paper: bool) -> None:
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
        rule = _paper_widths if paper else _quantile_widths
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

    def __init__(self, draws: SmoothedAtoms, multiples: Floats, paper: bool) -> None:
        n, k, m = draws.values.shape
        draws.support.check_joint_density()
        if k > _MAX_JOINT_OUTPUTS:
            raise ValueError(
                f"A kernel density of draws means little above {_MAX_JOINT_OUTPUTS} "
                f"outputs, and there are {k}. Use the energy score (crps), or the "
                "density of marginal(j)."
            )
        self.multiples = multiples
        pilot = np.full((n, m), 1 / m) if paper else draws.weights
        count = 1 / np.vecdot(pilot, pilot)[:, None]
        if paper:
            core, floor = draws.values, _FLOOR * draws.unit
        else:
            ends = draws.quantile(np.array([0.005, 0.995]))
            core = np.clip(draws.values, ends[..., :1], ends[..., 1:])
            floor = _spread_floor(count, draws.unit)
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

        width = _silverman(count, k)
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


def component_likelihoods(draws: SmoothedAtoms, y: Floats) -> Floats:
    """Return the relative likelihoods (n, components) of targets (n, k).

    They are all equal for a target that the draws' density says nothing about.
    """
    (n, k), targets = y.shape, y[..., None]
    if k > _MAX_JOINT_OUTPUTS or (k > 1 and draws.support.has_masses):
        return np.ones((n, len(DEFAULT_SMOOTHING)))
    logs = draws.components(paper=False)(targets)[..., 0].T
    logs = np.where(draws.support.contains(targets).all(1), logs, 0.0)
    return np.exp(logs - logs.max(axis=1, keepdims=True))


def fit_smoothing(likelihoods: Floats, weight: Floats) -> Floats:
    """Return the most probable smoothing, by EM, given `component_likelihoods`."""
    likelihoods = likelihoods.T
    weight = weight / weight[weight > 0].mean()
    shares = DEFAULT_SMOOTHING
    for _ in range(500):
        counts = shares * (likelihoods @ (weight / (shares @ likelihoods)))
        counts += _PRIOR_ROWS * DEFAULT_SMOOTHING
        previous, shares = shares, counts / counts.sum()
        if np.abs(shares - previous).max() < 1e-6:
            break
    return shares
