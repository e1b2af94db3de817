"""A few hundred atoms that stand for a forecast with a smooth cdf."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from .._checks import Floats
from ._atoms import Atoms
from ._support import Support


def outline_levels(spacing: float) -> Floats:
    """Return the levels whose normal scores are this far apart, up to 6."""
    return ndtr(np.arange(-6, 6 + spacing / 2, spacing))


class Outline(NamedTuple):
    """One output before it is rounded and clipped.

    Its ``cdf`` is smooth between neighbouring ``knots`` (n, 1, g), which come in any
    order, and next to nothing lies beyond them.
    """

    knots: Floats
    cdf: Callable[[Floats], Floats]

    def atoms(self, support: Support, cuts: Sequence[Floats]) -> Atoms:
        """Return atoms whose cdf is a quadrature rule for the target's.

        Between two knots or ``cuts`` it takes the true values at the three
        nodes of a Gauss rule, each over the length of its weight. So the integral of
        any smooth function of the cdf is right, as a calibrated mean or a CRPS needs.
        Whole numbers get the rule for a sum, which is exact for up to three of them.
        """
        low, high = self.knots.min(-1)[..., None], self.knots.max(-1)[..., None]
        knots = np.concatenate([self.knots, *(c.clip(low, high) for c in cuts)], -1)
        knots = np.sort(support.apply(knots))
        starts, lengths = knots[..., :-1], np.diff(knots)
        inner, outer = 0.5 - np.sqrt(0.15), 5 / 18  # as shares of the length
        if support.integer:
            cell = 1 / np.maximum(lengths, 1.0) ** 2
            squares = np.maximum(3 - 7 * cell, 0.0) / 20
            inner = 0.5 - np.sqrt(squares)
            outer = (1 - cell) / (24 * np.maximum(squares, 1e-3))

        def spread(*shares: Floats | float) -> Floats:
            points = np.stack([starts + share * lengths for share in shares], axis=-1)
            return points.reshape(len(knots), 1, -1)

        levels = self.cdf(spread(inner, 0.5, 1 - inner))[:, 0].clip(0, 1)
        levels = np.hstack([levels, np.ones((len(knots), 1))])
        values = np.concatenate([spread(0.0, outer, 1 - outer), knots[..., -1:]], -1)
        return Atoms.at_levels(values, levels)
