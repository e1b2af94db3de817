"""The records that only stored models of formats 1 and 2 hold. No new fit makes them.

Those models' forecasts depend on every constant here.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._checks import Floats
from ..distributions._internal import Atoms, Block, Curve, Draws, Pool, Recalibrated

_MOST_LOG = 30.0
# The two factors of a stretch hold at the ends of a Gaussian's 50% and 90% intervals.
_INNER, _OUTER = (z**2 / (2 + z**2) for z in (0.674, 1.645))


@dataclass(frozen=True, kw_only=True)
class Steps:
    """Corrections of a forecast, in the order in which they apply.

    Attributes
    ----------
    stretch : ndarray of shape (2,), or None
        Factors on the spread of draws, in the middle and in the tails.
    width : float
        A factor on the scales of Gaussians.
    cuts : list
        Triples (cut, bound, side). Draws beyond the cut are shifted to lie beyond the
        bound, which is a lower one for the side 1.
    curve : Curve or None
        A rising map of all values, in the target's units, before rounding and clipping.
    output_curves : list of Curve or None
        The same for each of several outputs, if the forecast is one of draws.
    """

    stretch: Floats | None = None
    width: float = 1.0
    cuts: list[list[float]] = field(default_factory=list)
    curve: Curve | None = None
    output_curves: list[Curve | None] = field(default_factory=list)

    def stretch_and_cut(self, values: Floats, weights: Floats) -> Floats:
        """Correct draws (n, m, k), which are standardised if there is a stretch."""
        if self.stretch is not None:
            values = _stretched(values[..., 0], weights, self.stretch)[..., None]
        for cut, bound, side in self.cuts:
            inside = np.maximum(side * (values - cut), 0)
            fading = np.exp(-inside / (2 * abs(bound - cut) + 1e-12))
            values = values + (bound - cut) * fading
        return values

    def bend(self, values: Floats) -> Floats:
        """Pass draws (n, m, k) through the curves."""
        if self.curve:
            values = self.curve(values)
        if self.output_curves:
            pairs = zip(self.output_curves, np.moveaxis(values, -1, 0), strict=True)
            values = np.stack([curve(v) if curve else v for curve, v in pairs], -1)
        return values


def _stretched(values: Floats, weights: Floats, factors: Floats) -> Floats:
    mean = np.einsum("nm,nm->n", values, weights)[:, None]
    deviation = values - mean
    typical = np.einsum("nm,nm->n", np.abs(deviation), weights)[:, None]
    variance = np.pi / 2 * typical**2 + 1e-24
    slope = np.log(factors[1] / factors[0]) / (_OUTER - _INNER)
    gain = -2 * slope * variance / (deviation**2 + 2 * variance)
    gain += np.log(factors[0]) + slope * (1 - _INNER)
    return deviation * np.exp(gain) + mean


@dataclass(frozen=True)
class LinearRate:
    """``balance`` times a mean of the learned rate and ``exp(intercept + x slopes)``.

    The latter has the weight ``share``, and reads the first of the encoded features.
    A rate is a mean per unit of exposure.
    """

    balance: float = 1.0
    share: float = 0.0
    intercept: float = 0.0
    slopes: Floats | None = None
    kind: Literal["linear"] = "linear"

    def of(self, learned: Floats, features: Floats | csr_array) -> Floats:
        """Return the rates (n, 1) of rows, given the method's own."""
        if self.slopes is None:
            return self.balance * learned
        logs = (features[:, : len(self.slopes)] @ self.slopes).clip(None, _MOST_LOG)
        linear = np.exp(self.intercept + logs)[:, None]
        return self.balance * (self.share * linear + (1 - self.share) * learned)


@dataclass(frozen=True)
class Sharpening:
    """The symmetric map by which a pool narrows its mixture.

    It is R(u) = u + strength u (1 - u) (2 u - 1).
    """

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


class KnownRows:
    """A kernel's training rows that no other equals, which it forecasts without."""

    def __init__(self, table: NDArray[np.float32]) -> None:
        _, first, counts = np.unique(table, True, return_counts=True, axis=0)
        self._positions = {table[i].tobytes(): int(i) for i in first[counts == 1]}

    def find(self, table: NDArray[np.floating]) -> NDArray[np.intp]:
        """Return each row's position among the known ones, or -1."""
        rows = table.astype(np.float32)
        return np.array([self._positions.get(row.tobytes(), -1) for row in rows])
