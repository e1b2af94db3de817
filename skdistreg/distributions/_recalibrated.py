"""A forecast whose probabilities pass through a rising map R.

The new cdf is R of the old one. That keeps the values that the target can take, the
order of any two forecasts, and the effect of an offset or a change of units.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from .._checks import Floats
from ._arrays import TINY, Bools, accumulate, safe_log, take_rows
from ._atoms import Atoms
from ._block import Block
from ._curve import Curve
from ._draws import Draws, typical_size
from .density import DEFAULT_SMOOTHING, Smoothing


class LevelMap(Protocol):
    """A rising map R of [0, 1] onto itself."""

    def below(self, levels: Floats) -> Floats:
        """Return R(u)."""

    def above(self, levels: Floats) -> Floats:
        """Return 1 - R(1 - u), accurately for a small u."""

    def inverse(self, levels: Floats) -> Floats:
        """Return the u that R takes to these levels."""

    def slope(self, below: Floats, above: Floats) -> Floats:
        """Return the derivative of R, given u and 1 - u."""


class Unchanged:
    """The map R(u) = u."""

    def below(self, levels: Floats) -> Floats:
        return levels

    above = inverse = below

    def slope(self, below: Floats, above: Floats) -> Floats:
        return np.ones_like(below)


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

    @cached_property
    def _sorted(self) -> Atoms:
        """The atoms in rising order, which loses track of their members."""
        values, _, cumulative = self.block.atoms().ordered
        return Atoms(values, self._weights(cumulative[:, 0]))

    def _weights(self, cumulative: Floats) -> Floats:
        return np.diff(self.levels.below(cumulative), prepend=0.0).clip(0)

    @cached_property
    def _unsorted(self) -> Atoms:
        atoms = self.block.atoms()
        order = np.argsort(atoms.values[:, 0], kind="stable")
        cumulative = accumulate(np.take_along_axis(atoms.weights, order, 1))
        weights = np.empty_like(cumulative)
        np.put_along_axis(weights, order, self._weights(cumulative), 1)
        return Atoms(atoms.values, weights, atoms.members)

    def atoms(self, joint: bool = False) -> Atoms:
        return self._unsorted

    def mean(self) -> Floats:
        return self.support.clip(self._sorted.mean()[..., None])[..., 0]

    def variance(self) -> Floats:
        return self._sorted.variance()

    def variance_components(self) -> tuple[Floats, Floats]:
        """Split the new variance in the proportions of the old one."""
        noise, model = self.block.variance_components()
        variance = self.variance()
        with np.errstate(invalid="ignore"):  # the old variance need not exist
            model = variance * np.nan_to_num(model / np.maximum(noise + model, TINY))
        return variance - model, model

    def crps(self, y: Floats) -> Floats:
        return self._sorted.crps(y)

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
    block: Block, maps: list[ProbitMap], smoothing: Smoothing
) -> Draws:
    """Give each output of joint draws its own map, by moving the draws.

    A draw takes the value that the new forecast has at the draw's own level. Its rank
    stays, and with it the dependence between the outputs.
    """
    atoms = block.atoms()
    order = np.argsort(atoms.values, kind="stable")
    weights = np.take_along_axis(atoms.weights[:, None], order, -1)
    levels = np.cumsum(weights, -1) - weights / 2
    for j, level_map in enumerate(maps):
        levels[:, j] = level_map.inverse(levels[:, j].clip(0, 1))
    values = take_rows(atoms.quantile(levels), np.argsort(order))
    unit = block.unit if isinstance(block, Draws) else typical_size(atoms)
    moved = Atoms(values, atoms.weights, atoms.members)
    return Draws.of(moved, block, smoothing=smoothing, unit=unit)
