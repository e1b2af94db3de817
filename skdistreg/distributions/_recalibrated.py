"""A forecast whose probabilities pass through a rising map R.

The new cdf is R of the old one. That keeps the values that the target can take, the
order of any two forecasts, and the effect of an offset or a change of units.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from .._checks import Bools, Floats
from ._arrays import TINY, invert_weights, safe_log, search_rows, sort_order, take_rows
from ._atoms import Atoms
from ._block import Block
from ._density import DEFAULT_SMOOTHING, Smoothing
from ._draws import Draws, typical_size
from ._mapped import Curve


class LevelMap(Protocol):
    """A rising map R of [0, 1] onto itself, which by default changes nothing."""

    def below(self, levels: Floats) -> Floats:
        """Return R(u)."""
        return levels

    def above(self, levels: Floats) -> Floats:
        """Return 1 - R(1 - u), accurately for a small u."""
        return levels

    def inverse(self, levels: Floats) -> Floats:
        """Return the u that R takes to these levels."""
        return levels

    def slope(self, below: Floats, above: Floats) -> Floats:
        """Return the derivative of R, given u and 1 - u."""
        return np.ones_like(below)


class Unchanged(LevelMap):
    """The map R(u) = u."""


@dataclass(frozen=True)
class ProbitMap:
    """The map R(u) = Φ(curve(Φ⁻¹(u))). A straight curve stretches a Gaussian."""

    curve: Curve

    def below(self, levels: Floats) -> Floats:
        return ndtr(self.curve(ndtri(levels.clip(0, 1))))

    def above(self, levels: Floats) -> Floats:
        return ndtr(-self.curve(-ndtri(levels.clip(0, 1))))

    def inverse(self, levels: Floats) -> Floats:
        own = ndtr(self.curve.inverse(ndtri(np.asarray(levels, dtype=np.float64))))
        return np.where(levels < 1, np.minimum(own, 1 - 2.0**-53), 1.0)

    def slope(self, below: Floats, above: Floats) -> Floats:
        z = normal_scores(below, above).clip(-37, 37)
        moved = self.curve(z)
        return self.curve.slope(z) * np.exp((z - moved) * (z + moved) / 2)


def normal_scores(below: Floats, above: Floats) -> Floats:
    """Return Φ⁻¹(u), given u and 1 - u, from whichever of the two is more accurate."""
    nearer = ndtri(np.minimum(below, above).clip(0, 1))
    return np.where(above == below, 0.0, np.where(above > below, nearer, -nearer))


class Recalibrated(Block):
    """The forecast of one output whose cdf is R of that of ``block``.

    If that is made of draws, the density is their kernel density with ``smoothing``.
    """

    def __init__(
        self, block: Block, levels: LevelMap, smoothing: Smoothing = DEFAULT_SMOOTHING
    ) -> None:
        super().__init__(block.n_rows, block.n_outputs, block.vector)
        self.block, self.levels, self.smoothing = block, levels, smoothing
        self.discrete, self.support = block.discrete, block.support

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        return self.levels.below(self.block.cdf(y, strict))

    def sf(self, y: Floats) -> Floats:
        return self.levels.above(self.block.sf(y))

    def quantile(self, levels: Floats) -> Floats:
        return self.block.quantile(self.levels.inverse(levels))

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        return self.block.snap(y, tolerance)

    def _reweighted(self, atoms: Atoms) -> Atoms:
        """Return the atoms in rising order, which loses track of their members."""
        values, _, cumulative = atoms.ordered
        return Atoms.at_levels(values, self.levels.below(cumulative[:, 0]))

    @cached_property
    def _sorted(self) -> Atoms:
        return self._reweighted(self.block.atoms())

    def rule(self, cuts: Sequence[Floats] = (), spacing: float = 0.4) -> Atoms:
        if self.discrete:
            return self._sorted
        bends = np.tile(getattr(self.levels, "cuts", ()), (self.n_rows, 1, 1))
        return self._reweighted(self.block.rule([*cuts, bends], spacing))

    def atoms(self, joint: bool = False) -> Atoms:
        atoms = self.block.atoms()
        values, order = sort_order(atoms.values)
        ordered = Atoms(values, atoms.weights.take(order[:, 0]))
        weights = np.empty(atoms.weights.shape)
        weights.put(order, self._reweighted(ordered).weights)
        return Atoms(atoms.values, weights, atoms.members)

    def variance_components(self) -> tuple[Floats, Floats]:
        """Split the new variance in the proportions of the old one."""
        noise, model = self.block.variance_components()
        variance = self.std() ** 2
        with np.errstate(invalid="ignore"):  # the old variance need not exist
            model = variance * np.nan_to_num(model / np.maximum(noise + model, TINY))
        return variance - model, model

    def draws(self) -> Draws:
        """Return the same forecast as weighted draws, if it is discrete."""
        unit = getattr(self.block, "unit", None)
        return Draws.of(self._sorted, self, smoothing=self.smoothing, unit=unit)

    def logpdf(self, y: Floats) -> Floats:
        return self.draws().logpdf(y) if self.discrete else self._logpdf_by_slope(y)

    def _logpdf_by_slope(self, y: Floats) -> Floats:
        block, levels = self.block, self.levels
        below, up_to, above = block.cdf(y, strict=True), block.cdf(y), block.sf(y)
        mass = up_to - below
        # Over a point mass, the slope is the mean one.
        gained = levels.below(up_to) - levels.below(below)
        is_mass = mass > 1e-9
        slope = np.where(
            is_mass, gained / np.where(is_mass, mass, 1.0), levels.slope(below, above)
        )
        return block.logpdf(y) + safe_log(slope)[:, 0]


def recalibrate_draws(
    block: Block, maps: list[LevelMap], smoothing: Smoothing
) -> Draws:
    """Give each output of joint draws its own map, by moving the draws.

    A draw takes the value that the new forecast has at the draw's own level. Its rank
    stays, and with it the dependence between the outputs.
    """
    atoms = block.atoms(joint=True)
    ordered, order = sort_order(atoms.values)
    weights = np.broadcast_to(atoms.weights[:, None], order.shape).take(order)
    cumulative = np.cumsum(weights, -1)
    levels = cumulative - weights / 2
    for j, level_map in enumerate(maps):
        levels[:, [j]] = level_map.inverse(levels[:, [j]].clip(0, 1))
    values = np.empty(order.shape)
    cumulative /= cumulative[..., -1:].copy()
    values.put(order, take_rows(ordered, invert_weights(cumulative, levels)))
    unit = block.unit if isinstance(block, Draws) else typical_size(atoms)
    moved = Atoms(values, atoms.weights, atoms.members)
    return Draws.of(moved, block, smoothing=smoothing, unit=unit)


@dataclass(frozen=True)
class Favours:
    """A factor on the probability of each of the cells that rising ``cuts`` make.

    A value on a cut belongs to the cell above if the cut is ``strict``, and otherwise
    to that below.
    """

    cuts: Floats  # (c,)
    strict: Bools  # (c,)
    factors: Floats  # (c + 1,)

    def cell_of(self, y: Floats) -> np.ndarray:
        """Return the cell of each target."""
        limits = np.where(self.strict, self.cuts, np.nextafter(self.cuts, np.inf))
        return np.searchsorted(limits, y, side="right")

    def levels(self, block: Block) -> Floats:
        """Return the levels (n, c + 2) that bound the cells in a forecast."""
        levels = np.zeros((block.n_rows, len(self.cuts) + 2))
        for strict in set(self.strict.tolist()):
            own = np.flatnonzero(self.strict == strict)
            cuts = np.broadcast_to(self.cuts[own], (block.n_rows, 1, len(own)))
            levels[:, 1 + own] = block.cdf(cuts, strict)[:, 0]
        levels[:, -1] = 1.0
        return np.maximum.accumulate(levels, axis=1)

    def level_map(self, block: Block, then: LevelMap) -> "FavouredLevels":
        """Return the map that gives a forecast these factors, followed by another."""
        before = self.levels(block)
        after = np.cumsum(
            np.diff(before, prepend=0.0) * np.r_[0.0, self.factors], axis=1
        )
        total = after[:, -1:]
        return FavouredLevels(
            before, after / total, self.factors / total, then, self.cuts
        )


@dataclass(frozen=True)
class FavouredLevels:
    """A `LevelMap` for each of n rows: a broken line, followed by the map ``then``.

    The line takes the levels ``before`` to those ``after``, with ``slopes`` in between.
    It bends at the levels of the targets ``cuts``.
    """

    before: Floats
    after: Floats
    slopes: Floats
    then: LevelMap
    cuts: Floats

    def below(self, levels: Floats) -> Floats:
        return self.then.below(_along(levels, self.before, self.after, self.slopes))

    def above(self, levels: Floats) -> Floats:
        return self.then.above(self._from_above(levels))

    def _from_above(self, levels: Floats) -> Floats:
        before, after = 1 - self.before[:, ::-1], 1 - self.after[:, ::-1]
        return _along(levels, before, after, self.slopes[:, ::-1])

    def inverse(self, levels: Floats) -> Floats:
        levels = self.then.inverse(levels) + np.zeros((len(self.before), 1, 1))
        own = _along(levels, self.after, self.before, 1 / self.slopes)
        return np.minimum(own, 1 - 2.0**-53 * (levels < 1))

    def slope(self, below: Floats, above: Floats) -> Floats:
        own = take_rows(self.slopes, _piece(self.before, below)).reshape(below.shape)
        moved = _along(below, self.before, self.after, self.slopes)
        return own * self.then.slope(moved, self._from_above(above))


def _piece(knots: Floats, levels: Floats) -> np.ndarray:
    """Return the piece (n, j) that each of a row's levels lies in, or ends."""
    flat = levels.reshape(len(knots), -1)
    return (search_rows(knots, flat, strict=True) - 1).clip(0, knots.shape[1] - 2)


def _along(levels: Floats, knots: Floats, heights: Floats, slopes: Floats) -> Floats:
    """Follow each row's broken line to that row's levels, (n, ...)."""
    piece, flat = _piece(knots, levels), levels.reshape(len(knots), -1)
    rise = (flat - take_rows(knots, piece)) * take_rows(slopes, piece)
    end = take_rows(heights, piece + 1)
    inside = np.minimum(take_rows(heights, piece) + rise, end)
    return np.where(flat >= 1, 1.0, inside).reshape(levels.shape)
