"""A continuous forecast seen through a rising curve, then rounded and clipped."""

import numpy as np

from .._checks import Floats
from ._arrays import TINY, safe_log
from ._atoms import Atoms
from ._block import Block
from ._curve import Curve
from ._draws import Draws
from ._mapped import Mapped
from ._outline import Outline, outline_levels
from ._pool import Pool
from ._support import Support


class Warped(Mapped):
    """The distribution of ``support.apply(curve(Z))``, where ``block`` forecasts Z.

    The curve has no level piece, and None stands for the identity. The cdf, quantiles
    and density are exact. Moments and the CRPS come from quadrature.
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
        logs = np.where(is_mass & (mass > TINY), safe_log(abs(mass)), logs)
        return np.where(support.contains(y)[:, 0], logs, -np.inf)

    def outline(self, spacing: float) -> Outline | None:
        own = self.block.outline(spacing)
        if own is None and self.support.integer and self.n_outputs == 1:
            # Rounded atoms would be coarse across the steps that rounding makes.
            own = Outline(self.block.quantile(outline_levels(spacing)), self.block.cdf)
        if own is None:
            return None
        knots = self._to_target(self.block.support.clip(own.knots))
        return Outline(knots, lambda y: own.cdf(self._to_latent(y)))

    def atoms(self, joint: bool = False) -> Atoms:
        if self.n_outputs > 1 or not self.support.integer:
            return super().atoms(joint)
        rule = self.rule(spacing=0.2)
        whole, upward = np.divmod(rule.values, 1.0)  # shared, it keeps the mean
        values = self.support.clip(np.concatenate([whole, whole + (upward > 0)], -1))
        shares = np.concatenate([1 - upward, upward], axis=-1)[:, 0]
        return Atoms(values, np.tile(rule.weights, 2) * shares)

    def variance(self) -> Floats:
        return self._fine_rule().variance()

    def variance_components(self) -> tuple[Floats, Floats]:
        total = self.variance()
        between = np.minimum(super().atoms().variance_components()[1], total)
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
