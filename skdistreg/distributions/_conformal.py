"""Conformity scores, and the forecast that a set of them calibrates.

A target's score is its place on a grid that the forecast lays along the target's
axis. The grid has points at the forecast's quantiles and is linear between them.
Beyond the outermost points it goes on for ever, in steps of the forecast's spread, so
that it tells a near miss from a far one. A place is a cell and a fraction of it:
cell 0 runs down from the first mark, and the last cell up from the last mark.

A target within a tie gets a place at random. A row's spread counts as at least a
quarter of the typical one, and without any spread the steps are in the target's units.
Of many scores only a subset is kept, rounded so that intervals can only widen.

Conformal calibration makes the ranks of the targets uniform on average over rows. That
alone does not give a bound the right probability: where a forecast's own probability
varies from row to row for no good reason, the scores of positive targets in one row are
read back as zeros in another. So that probability first goes through a logistic
regression. It is fitted on rows that do not calibrate, which keeps the guarantee.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from .._checks import Bools, Floats, Ints
from ._arrays import LEVEL_SLACK, TINY, search_rows, take_rows
from ._block import Block
from ._density import DEFAULT_SMOOTHING
from ._draws import Draws
from ._support import Support

_PRIOR = 0.5  # the pull, in nats, towards leaving a bound's probability as it is
_CLEAR = 4.0  # nats by which two fits differ beyond chance

# Stored models depend on these constants: changing one changes their forecasts.
LEVELS = np.linspace(0.005, 0.995, 100)
_LEAST = 1e-3  # the probability of a bound counts as at least this far from 0 and 1
_MIN_STEP = 0.25  # of the typical spread
_ROUNDING = 2.0**-46  # bounds the relative error of going to a score and back


@dataclass(frozen=True)
class BoundMass:
    """Turns a bound's probability p into expit(intercept + slope * logit(p))."""

    bound: float
    is_upper: bool
    intercept: float
    slope: float

    def correct(self, masses: Floats) -> Floats:
        """Return the corrected probabilities."""
        return expit(self.intercept + self.slope * _log_odds(masses))


def _log_odds(masses: Floats) -> Floats:
    return logit(np.clip(masses, _LEAST, 1 - _LEAST))


def mass_on(block: Block, bound: float, is_upper: bool) -> Floats:
    """Return the probabilities (n, 1, 1) that a forecast gives to a bound."""
    points = np.full((block.n_rows, 1, 1), bound)
    return 1 - block.cdf(points, strict=True) if is_upper else block.cdf(points)


def fit_bound_mass(
    masses: Floats, on_bound: Bools, bound: float, is_upper: bool
) -> BoundMass:
    """Fit the correction to forecast probabilities (n,) and what happened.

    The slope stays between 0 and 1: a model may have been trained on these rows, so
    they can show that it is too sure, but not that it should be surer. It is 0 if the
    probabilities clearly say nothing. Any slope would then move a few rows' bound past
    a point of the grid, whose cell can hold many targets.
    """
    design = np.column_stack([np.ones(len(masses)), _log_odds(masses)])
    identity = np.array([0.0, 1.0])

    def misfit(point: Floats) -> float:
        odds = design @ point
        return float(np.sum(np.logaddexp(0, odds) - on_bound * odds))

    def loss(point: Floats) -> float:
        return misfit(point) + _PRIOR * float(np.sum((point - identity) ** 2))

    best, flat = (
        minimize(loss, identity, bounds=[(None, None), (0, most)]).x for most in (1, 0)
    )
    says_nothing = misfit(flat) < min(misfit(best) + _CLEAR, misfit(identity) - _CLEAR)
    return BoundMass(bound, is_upper, *(flat if says_nothing else best).tolist())


def corrected_quantiles(
    block: Block, levels: Floats, corrections: list[BoundMass]
) -> Floats:
    """Return quantiles (n, 1, q) of a forecast whose bounds get other probabilities.

    Between the bounds the forecast keeps its shape.
    """
    if not corrections:
        return block.quantile(levels)
    old, new = np.zeros((2, 2, block.n_rows, 1, 1))
    for correction in corrections:
        side = int(correction.is_upper)
        old[side] = mass_on(block, correction.bound, correction.is_upper)
        new[side] = correction.correct(old[side])
    new /= np.maximum(new.sum(axis=0), 1.0)
    depth = (levels - new[0]) / np.maximum(1 - new.sum(axis=0), TINY)
    inner = old[0] + np.clip(depth, 0, 1) * (1 - old.sum(axis=0))
    values = block.quantile(np.clip(inner, LEVEL_SLACK, 1 - LEVEL_SLACK))
    for correction in corrections:
        on_bound = levels > 1 - new[1] if correction.is_upper else levels <= new[0]
        values = np.where(on_bound, correction.bound, values)
    return values


@dataclass(frozen=True)
class QuantileGrid:
    """How a model's forecasts are marked out; fitted on rows that give no score."""

    typical_spread: float
    bound_masses: list[BoundMass]

    def points(self, block: Block) -> Floats:
        """Return the points (n, q) of a forecast of one output."""
        quantiles = corrected_quantiles(block, LEVELS, self.bound_masses)
        return np.maximum.accumulate(quantiles[:, 0], axis=1)

    def cells(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the origin and the length (n, q + 1) of every cell."""
        # Without a floor, one miss of a very sharp row would blow up all the others.
        step = np.maximum(spread(points), _MIN_STEP * self.typical_spread)[:, None]
        if self.typical_spread == 0:  # point forecasts: measure in the target's units
            step = np.ones_like(step)
        origins = np.hstack([points[:, :1], points])
        return origins, np.hstack([step, np.diff(points), step])

    def standardise(self, points: Floats, y: Floats) -> Floats:
        """Return how many steps targets (n,) lie from the middle of their points."""
        return (y - points[:, len(LEVELS) // 2]) / self.cells(points)[1][:, 0]

    def score(
        self, points: Floats, final: Floats, y: Floats, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        """Return the cells and fractions (n,) of targets among their points (n, q).

        ``final`` are the same rows' points under the model that will read the scores
        off. A miss counts in its steps if they are longer, or it would be magnified.
        """
        targets = y[:, None]
        below, up_to = (search_rows(points, targets, strict=s) for s in (True, False))
        origins, lengths = self.cells(points)
        lengths[:, [0, -1]] = np.maximum(lengths[:, :1], self.cells(final)[1][:, :1])
        origins, lengths = take_rows(origins, below), take_rows(lengths, below)
        # A target on a point mass matches a run of points, and takes any place along
        # it.
        tied = up_to > below
        skipped, part = np.divmod(rng.random(targets.shape) * (up_to - below - 1), 1)
        cells = np.where(tied, below + 1 + skipped.astype(np.intp), below)
        fractions = np.where(tied, part, (targets - origins) / lengths)
        return cells[:, 0], fractions[:, 0]


@dataclass(frozen=True)
class Scores:
    """Rising scores of one model, with the fields of their `QuantileGrid`."""

    typical_spread: float
    cells: Ints
    fractions: Floats
    targets: Floats  # that gave the scores
    ranks: Ints  # from 1 to the number of calibration rows
    bound_masses: list[BoundMass] = field(default_factory=list)


def spread(points: Floats) -> Floats:
    """Return the mean distance (n,) of points (n, q) from their middle one."""
    return np.abs(points - points[:, [len(LEVELS) // 2]]).mean(axis=1)


def rank_scores(
    grid: QuantileGrid, cells: Ints, fractions: Floats, y: Floats, *, n_kept: int
) -> Scores:
    """Sort scores and keep at most ``n_kept``, most densely in the tails."""
    ranks = np.arange(1, len(y) + 1)
    if len(y) > n_kept:
        shares = np.sin(np.linspace(0, np.pi / 2, n_kept)) ** 2
        ranks = 1 + np.unique(np.rint(shares * (len(y) - 1))).astype(np.intp)
    kept = np.lexsort([fractions, cells])[ranks - 1]
    arrays = cells[kept], fractions[kept], y[kept], ranks
    return Scores(grid.typical_spread, *arrays, grid.bound_masses)


def _read_off(block: Block, scores: Scores) -> tuple[Floats, Floats]:
    """Return the targets (n, m) that would get the scores, and their rounding error."""
    grid = QuantileGrid(scores.typical_spread, scores.bound_masses)
    origins, lengths = grid.cells(grid.points(block))
    origins = origins[:, scores.cells]
    offsets = lengths[:, scores.cells] * scores.fractions
    values = origins + offsets
    errors = _ROUNDING * (np.abs(origins) + np.abs(offsets)) * (offsets != 0)
    # A row that is forecast like a calibration row gets that row's very target.
    same = np.abs(values - scores.targets) <= errors
    return np.where(same, scores.targets, values), errors * ~same


class _Guaranteed(Draws):
    """Draws whose quantiles are those of ``outer``, which weights them otherwise.

    A guarantee must allow for a new target beyond all n scores, so it counts the
    outermost ones twice. No mean or total could bear that: the largest of 20 claims is
    a quarter of their sum.
    """

    discrete = False  # so that a map or a shift asks it, not its atoms, for quantiles

    def __init__(self, outer: Draws, weights: Floats) -> None:
        super().__init__(
            outer.values[:, 0],
            weights,
            support=outer.support,
            smoothing=outer.smoothing,
            unit=outer.unit,
        )
        self.outer = outer

    def quantile(self, levels: Floats) -> Floats:
        return self.outer.quantile(levels)


def calibrate(
    blocks: list[Block],
    scores: list[Scores],
    support: Support,
    unit: float,
    keeps_zeros: bool,
    evenly: bool,
) -> Draws:
    """Return the conformal forecast, given each fold's forecast and scores.

    Each of the n scores gives one atom. The quantile at a level t is at most atom
    number floor(t (n + 1)) up to the median, and at least atom number ceil(t (n + 1))
    above it, as far as those atoms exist. For all else the scores count ``evenly``, or
    as they do for quantiles. If it ``keeps_zeros``, a row that is certain to be 0, for
    lack of exposure, stays so.
    """
    values, errors = map(np.hstack, zip(*map(_read_off, blocks, scores), strict=True))
    if keeps_zeros:
        zeros = np.zeros((len(values), 1, 1))
        elsewhere = blocks[0].sf(zeros) + blocks[0].cdf(zeros, strict=True)
        certain = elsewhere[:, 0, 0] == 0
        values[certain] = errors[certain] = 0.0
    order = np.argsort(values, axis=1, kind="stable")
    # A score that was not kept counts as its kept neighbour on the outer side.
    ranks = [fold.ranks for fold in scores]
    down = np.concatenate([np.diff(r, append=r[-1] + 1) for r in ranks])
    up = np.concatenate([np.diff(r, prepend=0) for r in ranks])
    n = up.sum()
    most = (down[order].cumsum(axis=1) + 1) / (n + 1)
    least = up[order].cumsum(axis=1) / (n + 1)
    cumulative = np.clip(0.5, least, most)
    cumulative[:, -1] = 1
    # Rounding must not shut out a value that many targets share.
    outwards = np.where(cumulative > 0.5, 1, -1)
    values = take_rows(values, order) + outwards * take_rows(errors, order)
    weights = np.diff(cumulative, axis=1, prepend=0)
    outer = Draws(
        values, weights, support=support, smoothing=DEFAULT_SMOOTHING, unit=unit
    )
    return _Guaranteed(outer, (up + down)[order] / (2 * n)) if evenly else outer
