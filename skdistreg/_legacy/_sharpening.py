"""The cubic map of probabilities by which pools of format 2 narrow their mixture."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._checks import Floats
from ..distributions._internal import Atoms, Block, Draws, Pool, Recalibrated


@dataclass(frozen=True)
class Sharpening:
    """The map R(u) = u + strength u (1 - u) (2 u - 1), which is symmetric."""

    strength: float
    kind: Literal["sharpening"]

    def apply(self, block: Block) -> Block:
        """Return the forecast whose cdf is R of the pool's."""
        return _Sharpened(block, self)

    def below(self, levels: Floats) -> Floats:
        return levels * (1 + self.strength * (1 - levels) * (2 * levels - 1))

    above = below

    def slope(self, below: Floats, above: Floats) -> Floats:
        return 1 + self.strength * (6 * below * (1 - below) - 1)

    def inverse(self, levels: Floats) -> Floats:
        # Newton's method from the nearer end, where R is convex or concave throughout.
        own = near = np.minimum(levels, 1 - levels)
        for _ in range(10):
            step = (self.below(own) - near) / self.slope(own, 1 - own)
            own = (own - step).clip(0, 0.5)
        return np.where(levels > 0.5, 1 - own, own)


class _Sharpened(Recalibrated):
    """Each part of the pool keeps its own smoothing, and its members' variances."""

    def variance_components(self) -> tuple[Floats, Floats]:
        return self.atoms().variance_components()

    def logpdf(self, y: Floats) -> Floats:
        blocks = self.block.blocks if isinstance(self.block, Pool) else [self.block]
        parts = [block for block in blocks if isinstance(block, Draws)]
        if len(parts) < len(blocks):
            return self._logpdf_by_slope(y)
        ends = np.cumsum([part.weights.shape[1] for part in parts])
        shares = np.split(self.atoms().weights + 1e-300, ends[:-1], axis=1)
        totals = [share.sum(1, keepdims=True) for share in shares]
        reweighted = [
            Draws.of(
                Atoms(part.values, share / total),
                part,
                smoothing=part.smoothing,
                unit=part.unit,
            )
            for part, share, total in zip(parts, shares, totals, strict=True)
        ]
        return Pool(reweighted, np.hstack(totals)).logpdf(y)
