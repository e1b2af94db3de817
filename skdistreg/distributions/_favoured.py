"""Make some ranges of the target likelier than a forecast has them."""

from dataclasses import dataclass

import numpy as np

from .._checks import Floats
from ._arrays import Bools, search_rows, take_rows
from ._block import Block
from ._recalibrated import LevelMap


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
