"""A continuous forecast seen through a rising curve, then rounded and clipped."""

from functools import cached_property

import numpy as np

from .._checks import Floats
from ._arrays import TINY, safe_log
from ._atoms import Atoms
from ._block import Block
from ._curve import Curve
from ._draws import Draws
from ._mapped import Mapped
from ._pool import Pool
from ._support import Support

_EXACT_CELLS = 48  # whole numbers around the median whose masses come from the cdf
_SMALLEST_MASS = 1e-290


class Warped(Mapped):
    """The distribution of ``support.apply(curve(Z))``, where ``block`` forecasts Z.

    The curve has no level piece, and None stands for the identity. The cdf, quantiles
    and density are exact. Moments and the CRPS come from the latent's quadrature.
    """

    def __init__(self, block: Block, curve: Curve | None, support: Support) -> None:
        super().__init__(block)
        self.curve, self.support = curve, support

    def _to_target(self, z: Floats) -> Floats:
        return self.support.apply(self.curve(z) if self.curve else z)

    def _to_latent(self, y: Floats) -> Floats:
        return self.curve.inverse(y) if self.curve else y

    def _cut(self, y: Floats, strict: bool) -> Floats:
        return self._to_latent(self.support.threshold(y, strict))

    def marginal(self, j: int) -> "Warped":
        return Warped(self.block.marginal(j), self.curve, self.support.marginal(j))

    def logpdf(self, y: Floats) -> Floats:
        support, z = self.support, self._to_latent(y)
        if self.n_outputs > 1:
            support.check_joint_density()
        logs = self.block.logpdf(z)
        if self.curve:
            logs = logs - np.log(self.curve.slope(z[:, 0]))
        if not support.has_masses:
            return logs
        # Differences are taken in the nearer tail, where they are accurate.
        below = self.cdf(y, strict=True)
        from_above = self._tail(y, True, above=True) - self.sf(y)
        mass = np.where(below < 0.5, self.cdf(y) - below, from_above)[:, 0]
        # Where a mass underflows, the density stands in for it and keeps it finite.
        is_mass = (support.at_bound(y) | support.integer)[:, 0]
        logs = np.where(is_mass & (mass > _SMALLEST_MASS), safe_log(abs(mass)), logs)
        return np.where(support.contains(y)[:, 0], logs, -np.inf)

    @cached_property
    def _rule(self) -> Atoms:
        return super().atoms(False)

    def atoms(self, joint: bool = False) -> Atoms:
        if joint:
            return super().atoms(True)
        return (
            self._cells if self.support.integer and self.n_outputs == 1 else self._rule
        )

    @cached_property
    def _cells(self) -> Atoms:
        """A rule with the exact masses of the likeliest whole numbers.

        Quadrature is coarse across the steps that rounding makes.
        """
        rule, median = self._rule, self.quantile(np.array([0.5]))
        first = np.maximum(median - _EXACT_CELLS // 2, self.support.lower)
        cells = first + np.arange(_EXACT_CELLS)
        edges = np.concatenate([first - 1, cells], axis=-1)
        cumulative = self.cdf(edges)[:, 0]
        weights = np.zeros(rule.weights.shape)
        for outside, mass in [
            (rule.values < first, cumulative[:, :1]),
            (rule.values > cells[..., -1:], self.sf(cells[..., -1:])[:, 0]),
        ]:
            shares = rule.weights * outside[:, 0]
            weights += shares / np.maximum(shares.sum(1, keepdims=True), TINY) * mass
        weights = np.hstack([np.maximum(np.diff(cumulative), 0.0), weights])
        values = np.concatenate([self.support.clip(cells), rule.values], axis=-1)
        return Atoms(values, weights / weights.sum(1, keepdims=True))

    def variance_components(self) -> tuple[Floats, Floats]:
        total = np.add(*self.atoms().variance_components())
        between = np.minimum(self._rule.variance_components()[1], total)
        return total - between, between


def confine(block: Block, support: Support) -> Block:
    """Return a forecast rounded and clipped to a support that it did not know of."""
    own = block.support
    if (
        own.integer >= support.integer
        and np.all(own.lower >= support.lower)
        and np.all(own.upper <= support.upper)
    ):
        return block
    support = Support(
        np.maximum(own.lower, support.lower),
        np.minimum(own.upper, support.upper),
        own.integer or support.integer,
    )
    if isinstance(block, Pool):
        return Pool([confine(part, support) for part in block.blocks], block.weights)
    if not block.discrete:
        return Warped(block, None, support)
    atoms = block.atoms()
    spread = np.sqrt(atoms.variance())
    unit = np.where(spread > 0, spread, 1.0)
    return Draws.of(atoms, block, support=support, unit=unit)
