"""A forecast that is multiplied, divided and shifted, by other numbers in each row."""

from functools import cached_property

import numpy as np

from .._checks import Floats
from ._arrays import Bools
from ._block import Block
from ._mapped import Mapped
from ._outline import Outline
from ._support import Support


class Affine(Mapped):
    """The distribution of ``Z * factor / divisor + shift``, where ``block`` gives Z.

    The three arrays broadcast to (n, k, 1). The divisor is kept apart so that a point
    mass at 5 divided by 3 lies at exactly ``5 / 3``. A factor of 0 gives a point mass.
    """

    def __init__(
        self,
        block: Block,
        factor: Floats | float = 1.0,
        divisor: Floats | float = 1.0,
        shift: Floats | float = 0.0,
    ) -> None:
        super().__init__(block)
        self.factor, self.divisor, self.shift = (
            np.broadcast_to(array, (block.n_rows, block.n_outputs, 1))
            for array in (factor, divisor, shift)
        )
        self.slope = self.factor / self.divisor
        self.constant, self.rising = self.slope == 0, self.slope >= 0

    @cached_property
    def support(self) -> Support:  # type: ignore[override]
        inner = self.block.support
        ends = np.sort(self._to_target(np.hstack([inner.lower, inner.upper])))
        whole = np.all(self.slope % 1 == 0) and np.all(self.shift % 1 == 0)
        return Support.shared_by(ends, inner.integer and bool(whole))

    def _to_target(self, latent: Floats) -> Floats:
        latent = np.where(self.constant, 0.0, latent)  # it may be infinite
        return latent * self.factor / self.divisor + self.shift

    def _to_latent(self, y: Floats) -> tuple[Floats, Floats]:
        """Return y's latent values, and a bound on their rounding errors."""
        factor = np.where(self.constant, 1.0, self.factor)
        errors = self._rounding(y) * np.abs(self.divisor / factor)
        return (y - self.shift) * self.divisor / factor, errors

    def _rounding(self, y: Floats) -> Floats:
        """Return how far rounding may have moved a point mass that is meant for y."""
        return 4 * np.spacing(np.maximum(np.abs(y), np.abs(self.shift)))

    def marginal(self, j: int) -> "Affine":
        arrays = (array[:, [j]] for array in (self.factor, self.divisor, self.shift))
        return Affine(self.block.marginal(j), *arrays)

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        latent, errors = self._to_latent(y)
        slope = np.where(self.constant, 1.0, np.abs(self.slope))
        latent, on_mass = self.block.snap(latent, errors + tolerance / slope)
        on_mass = np.where(self.constant, np.abs(y - self.shift) <= tolerance, on_mass)
        return np.where(on_mass, self._to_target(latent), y), on_mass

    def _tail(self, y: Floats, strict: bool, above: bool) -> Floats:
        if self.support.integer:  # whole numbers have no rounding errors to allow for
            y = np.ceil(y) if strict else np.floor(y)
        if self.discrete:
            y = y + (-1) ** strict * self._rounding(y)
        return super()._tail(y, strict, above)

    def _cut(self, y: Floats, strict: bool) -> Floats:
        latent, errors = self._to_latent(y)
        # Stepping past the rounding error puts a mass at y on the right side.
        cut = latent + np.where(self.rising == strict, -errors, errors)
        reached = y > self.shift if strict else y >= self.shift
        return np.where(self.constant, np.where(reached, np.inf, -np.inf), cut)

    def logpdf(self, y: Floats) -> Floats:
        if self.n_outputs > 1 and self.constant.any():
            raise ValueError(
                "An output that is multiplied by 0 has no joint density with others. "
                "Use the energy score (crps), or the density of marginal(j)."
            )
        latent, on_mass = self.block.snap(*self._to_latent(y))
        slopes = np.where(on_mass | self.constant, 1.0, np.abs(self.slope))
        logs = self.block.logpdf(latent) - np.log(slopes).sum(axis=1)
        certain = np.where(y == self.shift, 0.0, -np.inf)[:, 0]
        return np.where(self.constant[:, 0], certain, logs)

    def outline(self, spacing: float) -> Outline | None:
        inner, own = self.block.support, self.block.outline(spacing)
        if own is None or inner.integer or np.any(self.slope <= 0):
            return None
        knots = self._to_target(inner.clip(own.knots))
        return Outline(knots, lambda y: own.cdf(self._to_latent(y)[0]))

    def mean(self) -> Floats:
        return self._to_target(self.block.mean()[..., None])[..., 0]

    def variance(self) -> Floats:
        return self.block.variance() * self.slope[..., 0] * self.slope[..., 0]

    def variance_components(self) -> tuple[Floats, Floats]:
        slope = self.slope[..., 0]
        within, between = self.block.variance_components()
        return within * slope * slope, between * slope * slope

    def std(self) -> Floats:
        return self.block.std() * np.abs(self.slope[..., 0])

    def excess(self, threshold: Floats, sign: float) -> Floats:
        latent = self._to_latent(threshold)[0]
        excess = np.maximum(sign * (self.shift - threshold), 0.0)[..., 0]
        for direction in (-1.0, 1.0):
            if (rows := np.sign(self.slope[..., 0]) == direction).any():
                own = self.block.excess(latent, sign * direction)
                excess = np.where(rows, own * np.abs(self.slope[..., 0]), excess)
        return excess

    def crps(self, y: Floats) -> Floats:
        if self.n_outputs > 1:
            return super().crps(y)
        scores = self.block.crps(self._to_latent(y[..., None])[0][..., 0])
        slope, distance = self.slope[:, 0, 0], np.abs(y - self.shift[..., 0])[:, 0]
        return np.where(slope == 0, distance, scores * np.abs(slope))
