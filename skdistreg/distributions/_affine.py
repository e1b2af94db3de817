"""A forecast that is multiplied, divided and shifted, by other numbers in each row."""

from functools import cached_property

import numpy as np

from .._checks import Floats
from ._arrays import Bools
from ._atoms import Atoms, Integrand
from ._block import Block, at_least
from ._support import Support


class Affine(Block):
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
        super().__init__(block.n_rows, block.n_outputs, block.vector)
        self.block, self.discrete = block, block.discrete
        self.factor, self.divisor, self.shift = (
            np.broadcast_to(array, (block.n_rows, block.n_outputs, 1))
            for array in (factor, divisor, shift)
        )
        self.slope = self.factor / self.divisor
        self.constant, self.falling = self.slope == 0, self.slope < 0

    @cached_property
    def support(self) -> Support:  # type: ignore[override]
        inner = self.block.support
        ends = np.sort(self._to_target(np.hstack([inner.lower, inner.upper])))
        # A bound that differs from row to row says nothing about further rows.
        shared = np.all(ends == ends[:1], axis=0)
        ends = np.where(shared, ends[0], [-np.inf, np.inf])
        whole = np.all(self.slope % 1 == 0) and np.all(self.shift % 1 == 0)
        return Support(ends[:, 0], ends[:, 1], inner.integer and bool(whole))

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

    def _map_atoms(self, latent: Atoms) -> Atoms:
        return Atoms(self._to_target(latent.values), latent.weights, latent.members)

    @cached_property
    def _mapped(self) -> Atoms:
        """The forecast itself, if it is discrete."""
        return self._map_atoms(self.block.atoms())

    def atoms(self, joint: bool = False) -> Atoms:
        if self.discrete:
            return self._mapped
        return self._map_atoms(self.block.atoms(joint))

    def marginal(self, j: int) -> "Affine":
        arrays = (array[:, [j]] for array in (self.factor, self.divisor, self.shift))
        return Affine(self.block.marginal(j), *arrays)

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        latent, errors = self._to_latent(y)
        slope = np.where(self.constant, 1.0, np.abs(self.slope))
        latent, on_mass = self.block.snap(latent, errors + tolerance / slope)
        on_mass = np.where(self.constant, np.abs(y - self.shift) <= tolerance, on_mass)
        return np.where(on_mass, self._to_target(latent), y), on_mass

    def sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        return self._to_target(self.block.sample(n_samples, rng))

    def quantile(self, levels: Floats) -> Floats:
        if self.discrete:
            return self._mapped.quantile(levels)
        latent_levels = np.where(self.falling, 1 - levels, levels)
        return self._to_target(self.block.quantile(latent_levels))

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        if self.support.integer:  # whole numbers have no rounding errors to allow for
            y = np.ceil(y) if strict else np.floor(y)
        if self.discrete:
            return self._mapped.cdf(y + (-1) ** strict * self._rounding(y), strict)
        return self._tail(y, strict, above=False)

    def sf(self, y: Floats) -> Floats:
        y = np.floor(y) if self.support.integer else y
        if self.discrete:
            return self._mapped.sf(y + self._rounding(y))
        return self._tail(y, False, above=True)

    def _tail(self, y: Floats, strict: bool, above: bool) -> Floats:
        """Return P(Y <= y), or P(Y < y) if strict; or if ``above``, the rest."""
        latent, errors = self._to_latent(y)
        reached = y > self.shift if strict else y >= self.shift
        share = (reached != above).astype(np.float64)
        for falling in (False, True):
            if (rows := (self.falling == falling) & ~self.constant).any():
                # Stepping past the rounding error puts a mass at y on the right side.
                cut = latent + (errors if falling == strict else -errors)
                tail = _tail_of(self.block, cut, falling != strict, falling != above)
                share = np.where(rows, tail, share)
        return share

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

    def mean(self) -> Floats:
        return self._to_target(self.block.mean()[..., None])[..., 0]

    def variance_components(self) -> tuple[Floats, Floats]:
        slope = self.slope[..., 0]
        within, between = self.block.variance_components()
        return within * slope * slope, between * slope * slope

    def std(self) -> Floats:
        return self.block.std() * np.abs(self.slope[..., 0])

    def expect(self, function: Integrand) -> Floats:
        return self.block.expect(lambda latent: function(self._to_target(latent)))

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


def _tail_of(block: Block, cut: Floats, strict: bool, above: bool) -> Floats:
    """Return a block's cdf at some points, or if ``above``, what it leaves of 1."""
    if not above:
        return block.cdf(cut, strict)
    return at_least(block, cut) if strict else block.sf(cut)
