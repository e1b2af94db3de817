"""The interface of every kind of forecast for a chunk of rows, and what follows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from .._checks import Bools, Floats
from ._arrays import LEVEL_SLACK, TINY, run_ends, safe_log, take_rows
from ._atoms import Atoms, Integrand
from ._support import Support

# The search for a shortest interval
_FIRST_GRID = np.linspace(0, 1, 65)
_FINER_GRID = np.linspace(-1, 1, 9)
_REFINEMENTS = 6  # each is four times finer than the last


def outline_levels(spacing: float) -> Floats:
    """Return the levels whose normal scores are this far apart, up to 6."""
    return ndtr(np.arange(-6, 6 + spacing / 2, spacing))


class Outline(NamedTuple):
    """One output before it is rounded and clipped.

    Its ``cdf`` is smooth between neighbouring ``knots`` (n, 1, g), which come in any
    order, and next to nothing lies beyond them.
    """

    knots: Floats
    cdf: Callable[[Floats], Floats]

    def atoms(self, support: Support, cuts: Sequence[Floats]) -> Atoms:
        """Return atoms whose cdf is a quadrature rule for the target's.

        Between two knots or ``cuts`` it takes the true values at the three
        nodes of a Gauss rule, each over the length of its weight. So the integral of
        any smooth function of the cdf is right, as a calibrated mean or a CRPS needs.
        Whole numbers get the rule for a sum, which is exact for up to three of them.
        """
        low, high = self.knots.min(-1)[..., None], self.knots.max(-1)[..., None]
        knots = np.concatenate([self.knots, *(c.clip(low, high) for c in cuts)], -1)
        knots = np.sort(support.apply(knots))
        starts, lengths = knots[..., :-1], np.diff(knots)
        inner, outer = 0.5 - np.sqrt(0.15), 5 / 18  # as shares of the length
        if support.integer:
            cell = 1 / np.maximum(lengths, 1.0) ** 2
            squares = np.maximum(3 - 7 * cell, 0.0) / 20
            inner = 0.5 - np.sqrt(squares)
            outer = (1 - cell) / (24 * np.maximum(squares, 1e-3))

        def spread(*shares: Floats | float) -> Floats:
            points = np.stack([starts + share * lengths for share in shares], axis=-1)
            return points.reshape(len(knots), 1, -1)

        levels = self.cdf(spread(inner, 0.5, 1 - inner))[:, 0].clip(0, 1)
        levels = np.hstack([levels, np.ones((len(knots), 1))])
        values = np.concatenate([spread(0.0, outer, 1 - outer), knots[..., -1:]], -1)
        return Atoms.at_levels(values, levels)


def normal_rule(n_nodes: int) -> tuple[Floats, Floats]:
    """Return evenly spaced nodes, and their weights, for a standard normal variable.

    Expectations of smooth functions converge geometrically, tails included, and
    those of functions with a kink at second order.
    """
    nodes = np.linspace(-7.0, 7.0, n_nodes)
    weights = np.exp(-0.5 * nodes**2)
    return nodes, weights / weights.sum()


class Block(ABC):
    """The forecasts of n rows and k outputs, in the target's own units.

    Arrays always have an output axis, and points go last: (n, k, j). ``vector``
    says whether users see that axis, which they do for a 2-D target.

    A subclass gives ``support``, ``quantile``, ``cdf`` and ``logpdf``, and for several
    outputs also ``marginal``, ``sample`` and ``atoms``. The rest follows by
    quadrature unless it is overridden. A block never changes its inputs or itself,
    caches apart, and treats every row on its own.
    """

    #: Whether ``atoms`` is the distribution itself rather than an approximation.
    discrete = False
    #: The values that the target can take in any row; an attribute or a property.
    support: Support

    def __init__(self, n_rows: int, n_outputs: int, vector: bool) -> None:
        self.n_rows, self.n_outputs, self.vector = n_rows, n_outputs, vector

    @abstractmethod
    def quantile(self, levels: Floats) -> Floats:
        """Return marginal quantiles (n, k, q) at levels that broadcast to that."""

    @abstractmethod
    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        """Return marginal P(Y <= y), or P(Y < y) if strict, at y (n, k, j)."""

    @abstractmethod
    def logpdf(self, y: Floats) -> Floats:
        """Return the joint log density, or log mass, (n, j) at y (n, k, j)."""

    def marginal(self, j: int) -> "Block":
        """Return the forecast of output j, as that of a 1-D target."""
        flat = copy(self)
        flat.vector = False
        return flat

    def sf(self, y: Floats) -> Floats:
        """Return marginal P(Y > y) at y (n, k, j)."""
        return 1 - self.cdf(y)

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        """Move y (n, k, j) onto near points where ``logpdf`` is a mass; flag them."""
        return self.support.snap(y, tolerance)

    def sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        """Return independent joint draws (n, k, n_samples)."""
        levels = rng.random((self.n_rows, 1, n_samples))
        return self.quantile(np.maximum(levels, 2.0**-54))

    def atoms(self, joint: bool = False) -> Atoms:
        """Return a fixed quadrature rule for the marginals, or for the joint law."""
        nodes, weights = normal_rule(512)
        values = self.quantile(ndtr(nodes))
        if self.snap(values, np.zeros(()))[1].all():
            return _with_exact_masses(self, values)
        return Atoms(values, weights)

    def outline(self, spacing: float) -> Outline | None:
        """Return an outline whose knots are that many normal scores apart, if cheap."""
        return None

    def rule(self, cuts: Sequence[Floats] = (), spacing: float = 0.4) -> Atoms:
        """Return the atoms that integrate functions of the cdf at the least cost.

        Such a function may jump at the ``cuts``, each (n, 1, j). These atoms need
        not know their members, nor be values that the target can take.
        """
        outline = self.outline(spacing)
        return outline.atoms(self.support, cuts) if outline else self.atoms()

    def mean(self) -> Floats:
        """Return the means (n, k)."""
        return self.support.clip(self.rule().mean()[..., None])[..., 0]

    def variance_components(self) -> tuple[Floats, Floats]:
        """Return the variances (n, k) within and between members."""
        return self.atoms().variance_components()

    def std(self) -> Floats:
        """Return the standard deviations (n, k), even if their squares overflow."""
        return self.rule(spacing=0.05).std()  # whose error is of the second order only

    def expect(self, function: Integrand) -> Floats:
        """Return the means (n, r) of a function of the target."""
        if self.discrete or self.support.integer or self.n_outputs > 1:
            return self.atoms(joint=self.n_outputs > 1).expect(function)
        # Users' functions have kinks and jumps, which need a finer rule than atoms.
        nodes, weights = normal_rule(2048)
        return function(self.quantile(ndtr(nodes))) @ weights

    def excess(self, threshold: Floats, sign: float) -> Floats:
        """Return the mean (n, k) of max(0, sign (Y - threshold)), given (n, k, 1)."""
        if self.discrete or self.support.integer:
            return self.atoms().excess(threshold, sign)
        # Integrating over the tail's own levels is accurate however thin it is.
        share = self.sf(threshold) if sign > 0 else self.cdf(threshold, strict=True)
        nodes, weights = normal_rule(256)
        depths = np.clip(share * ndtr(nodes), 2.0**-53, 1 - 2.0**-53)
        values = self.quantile(1 - depths if sign > 0 else depths)
        return share[..., 0] * (np.maximum(sign * (values - threshold), 0) @ weights)

    def crps(self, y: Floats) -> Floats:
        """Return the CRPS, for k > 1 the energy score, (n,) at y (n, k)."""
        if self.n_outputs > 1:
            return self.atoms(joint=True).crps(y)
        sides = [-0.5, 0.5] if self.support.integer else [0.0]
        return self.rule([y[..., None] + sides]).crps(y)


def finite_std(block: Block) -> Floats:
    """Return spreads (n, k) that compare forecasts, even those without a variance."""
    finite = np.isfinite(std := block.std())
    return std if finite.all() else np.where(finite, std, block.atoms().std())


def at_least(block: Block | Atoms, y: Floats) -> Floats:
    """Return marginal P(Y >= y) at y (n, k, j)."""
    # sf is accurate far out in the tail, but may lack a point mass on y itself.
    beyond = block.sf(np.nextafter(y, -np.inf))
    with_mass = 1 - block.cdf(y, strict=True)
    return np.where(with_mass > beyond + LEVEL_SLACK, with_mass, beyond)


def _with_exact_masses(block: Block, values: Floats) -> Atoms:
    """Give each of some rising values (n, 1, m) the probability that is nearest to it.

    Quadrature is coarse across the steps of a count's cdf, and this is not.
    """
    middles = (values[..., :-1] + values[..., 1:]) / 2
    cuts = (block.cdf(middles) + block.cdf(middles, strict=True))[:, 0] / 2
    return Atoms.at_levels(values, np.hstack([cuts, np.ones((len(cuts), 1))]))


def distinct_atoms(block: Block) -> Atoms:
    """Return one output's atoms in rising order, with equal ones merged.

    A row with fewer atoms than another repeats its last, without weight.
    """
    values, _, levels = block.atoms().ordered
    index = run_ends(np.diff(values) > 0)
    values, levels = take_rows(values, index), take_rows(levels, index)
    if block.support.integer and not block.discrete:
        return _with_exact_masses(block, values)
    return Atoms.at_levels(values, levels[:, 0])


def range_levels(block: Block, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Return P(Y < lower) and P(Y <= upper) at ends (n, k, j) that may be infinite."""
    low, high = (np.where(np.isinf(end), 0.0, end) for end in (lower, upper))
    below = np.where(np.isinf(lower), 0.0, block.cdf(low, strict=True))
    return below, np.where(np.isinf(upper), 1.0, block.cdf(high))


def log_probability(block: Block, ends: Floats) -> Floats:
    """Return the log probability (n,) of one output's closed ranges, (n, 2).

    Where the two ends are equal, it is the log density or mass of that value. A range
    that holds next to none of a forecast's draws gets its smoothed density instead, at
    the likelier end, times the range's width or at most a standard deviation.
    """
    lower, upper = ends[:, None, :1], ends[:, None, 1:]
    low, high = (np.where(np.isinf(end), 0.0, end) for end in (lower, upper))
    below, up_to = range_levels(block, lower, upper)
    from_on = at_least(block, low)
    above = np.where(np.isinf(upper), 0.0, block.sf(high))
    # The difference is taken in the nearer tail, where it is accurate.
    mass = np.where(below < 0.5, up_to - below, from_on - above).clip(0, 1)
    at_low, logs = block.logpdf(low)[:, None], safe_log(mass)
    least = LEVEL_SLACK if block.discrete else TINY
    if (is_empty := (mass < least) & (lower < upper)).any():
        densities = np.stack([at_low, block.logpdf(high)[:, None]])
        likelier = np.where(np.isinf([lower, upper]), -np.inf, densities).max(axis=0)
        with np.errstate(invalid="ignore"):
            width = np.fmin(upper - lower, finite_std(block)[..., None])
        logs = np.where(is_empty, np.maximum(logs, likelier + safe_log(width)), logs)
    return np.where(lower == upper, at_low, logs)[:, 0, 0]


def shortest_interval(block: Block, coverage: float) -> Floats:
    """Return the lower and upper ends (n, k, 2) for each output.

    For a discrete forecast, every atom is tried as the lower end. Otherwise the
    probability below the interval is searched on a grid, which is then refined.
    """
    if coverage == 1:
        return block.quantile(np.array([0.0, 1.0]))
    if block.discrete:
        return _shortest_from(block, block.atoms().ordered[0], coverage)[0]
    room = 1 - coverage
    levels = np.tile(room * _FIRST_GRID, (block.n_rows, block.n_outputs, 1))
    step = room * _FIRST_GRID[1]
    for _ in range(_REFINEMENTS + 1):
        ends, best = _shortest_from(block, block.quantile(levels), coverage, levels)
        levels = np.clip(best + step * _FINER_GRID, 0, room)
        step /= 4
    return ends


def _shortest_from(
    block: Block, lower: Floats, coverage: float, levels: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the best interval that starts at one of ``lower``, and its level."""
    finite = np.isfinite(lower)
    start = np.where(finite, lower, 0.0)
    below = np.where(finite, block.cdf(start, strict=True), 0.0)
    upper = np.maximum(block.quantile(np.minimum(below + coverage, 1)), lower)
    usable = finite & np.isfinite(upper) & (below + coverage <= 1 + LEVEL_SLACK)
    upper = np.where(usable, upper, start)
    widths = np.where(usable, upper - start, np.inf)
    # Counts have many intervals of one width; take the one that holds the most.
    held = block.cdf(upper) - below
    tied = widths == widths.min(axis=-1, keepdims=True)
    best = np.where(tied, held, -1).argmax(axis=-1, keepdims=True)
    ends = np.concatenate([take_rows(start, best), take_rows(upper, best)], axis=-1)
    return ends, take_rows(below if levels is None else levels, best)
