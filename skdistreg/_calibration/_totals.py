"""Hold a calibration to the total of the targets, and to their share on each bound.

The likelihood of the targets' ranks hardly depends on how large the largest ones are,
yet those decide the total of a skewed target.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from .._checks import Floats
from ..distributions._internal import Block, ProbitMap, collect, support_of
from ._held_out import HeldOutForecast

MOST_ROWS = 2000
_TOLERANCE = 0.01  # the share of a total by which it is as good as right
_EDGES = np.linspace(-5, 5, 51)  # the normal scores between which quantiles are taken
_LEVELS = ndtr(np.r_[-np.inf, _EDGES[1:-1], np.inf])
_MIDDLES = ndtr((_EDGES[1:] + _EDGES[:-1]) / 2)


@dataclass(frozen=True)
class Totals:
    """The forecasts of one output, and the three averages that they should have.

    Those are of the target, and of its being on the lower and on the upper bound. The
    target is measured in units of its mean distance from its short end.

    Attributes
    ----------
    quantiles : ndarray of shape (q,)
        The forecasts' average quantiles, whose mean is exactly that of the forecasts.
    masses : list of ndarray of shape (2, m)
        For each bound, the probabilities that forecasts give it, and the share of the
        rows that has each.
    wanted, tolerance : ndarray of shape (3,)
    zero, unit : float
        Where a target of 0 lies in that unit, and the unit's size.
    """

    quantiles: Floats
    masses: list[Floats]
    wanted: Floats
    tolerance: Floats
    zero: float
    unit: float

    @classmethod
    def of_outputs(cls, held: HeldOutForecast) -> list[Self]:
        """Describe each output of some held-out forecasts."""
        held = held.first(MOST_ROWS)
        k, support = held.rows.y.shape[1], support_of(held.whole)
        measures = collect(held.whole, _measure, k, len(_MIDDLES) + 3)
        bounds = np.broadcast_to(np.hstack([support.lower, support.upper]), (k, 2))
        return [cls._of(held, j, measures[:, j], bounds[j]) for j in range(k)]

    @classmethod
    def _of(
        cls, held: HeldOutForecast, j: int, measures: Floats, bounds: Floats
    ) -> Self:
        shares, training = held.shares, held.training
        y, weight = training.y[:, j], training.weight / training.weight.sum()
        mean = weight @ y
        unit = min(mean - y.min(), y.max() - mean)
        unit = unit if unit > 0 else 1.0

        def statistics(targets: Floats) -> Floats:
            return np.column_stack(
                [(targets - mean) / unit, targets[:, None] == bounds]
            )

        forecast, seen = measures[:, :3].copy(), statistics(held.rows.y[:, j])
        forecast[:, 0] = ((forecast[:, 0] - mean) / unit).clip(-1e100, 1e100)
        explained, unexplained = (
            shares @ np.square(a - shares @ a) for a in (forecast, seen - forecast)
        )
        wanted, variance = shares @ seen, unexplained
        if training.are_sampled:
            # The other training rows help as far as noise, and not X, decides a total.
            trust = unexplained / (unexplained + explained + 1e-300)
            wanted += trust * (weight @ statistics(y) - wanted)
            variance = trust * explained * max(1 - len(shares) / len(y), 0.0)
        sizes = np.r_[1.0, np.minimum(wanted, 1 - wanted)[1:] + _TOLERANCE]
        tolerance = np.sqrt(variance / held.n_effective + (_TOLERANCE * sizes) ** 2)
        quantiles = shares @ ((measures[:, 3:] - mean) / unit).clip(-1e100, 1e100)
        quantiles += shares @ forecast[:, 0] - np.diff(_LEVELS) @ quantiles
        return cls(
            quantiles,
            [_tally(masses, shares) for masses in forecast[:, 1:].T],
            wanted,
            tolerance,
            float(-mean / unit),
            float(unit),
        )

    def stretch(self, level_map: ProbitMap, mean: float | None = None) -> float:
        """Return the factor on a positive target that mends what a map leaves wrong.

        ``mean`` is the average mean under the map, if the quantiles tell it too
        roughly.
        """
        total = float(np.diff(level_map.below(_LEVELS)) @ self.quantiles - self.zero)
        total = total if mean is None else mean / self.unit
        wanted, slack = self.wanted[0] - self.zero, self.tolerance[0]
        if not min(total, wanted) > 0:
            return 1.0
        return float(np.clip(total, wanted - slack, wanted + slack) / total)

    def misfit(self, level_map: ProbitMap) -> Floats:
        """Return how far the averages are off, in nats, under each curve of a map."""
        (lower, lower_shares), (upper, upper_shares) = self.masses
        total = np.diff(level_map.below(_LEVELS)) @ self.quantiles
        averages = [
            total,
            level_map.below(lower) @ lower_shares
            if len(lower)
            else np.zeros_like(total),
            level_map.above(upper) @ upper_shares
            if len(upper)
            else np.zeros_like(total),
        ]
        errors = np.nan_to_num((np.stack(averages, -1) - self.wanted) / self.tolerance)
        return np.sum(np.hypot(errors, 3.0) - 3.0, -1) * 3.0  # Huber's, made smooth


def _tally(masses: Floats, shares: Floats) -> Floats:
    """Merge the positive masses that are nearly equal, to save time under a map."""
    masses, shares = (a[(masses > 0) & (shares > 0)] for a in (masses, shares))
    cell = np.unique(np.round(20 * ndtri(masses.clip(max=1))), return_inverse=True)[1]
    totals = np.bincount(cell, shares)
    return np.stack([np.bincount(cell, shares * masses) / totals, totals])


def _measure(block: Block) -> Floats:
    """Return the means, the masses on both bounds and the quantiles, side by side."""
    support, atoms = block.support, block.atoms()
    shape = block.n_rows, block.n_outputs, 1
    lower, upper = (
        np.broadcast_to(np.where(np.isinf(bound), 0.0, bound), shape)
        for bound in (support.lower, support.upper)
    )
    on_lower = np.isfinite(support.lower) * block.cdf(lower)
    on_upper = np.isfinite(support.upper) * (1 - block.cdf(upper, strict=True))
    columns = atoms.mean()[..., None], on_lower, on_upper, atoms.quantile(_MIDDLES)
    return np.concatenate(columns, axis=-1)
