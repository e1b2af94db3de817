"""The steps by which models of formats 1 and 2 correct their members' forecasts."""

from dataclasses import dataclass, field

import numpy as np

from .._checks import Floats
from ..distributions._internal import Curve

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
