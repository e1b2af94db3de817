"""Hold a calibration to the total of the targets.

The likelihood of the targets' ranks hardly depends on how large the largest ones are,
yet those decide the total of a skewed target.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from .._checks import Floats
from ..distributions._internal import Block, ProbitMap, collect
from ._held_out import HeldOutForecast

MOST_ROWS = 2000
_TOLERANCE = 0.01  # the share of a total by which it is as good as right
_EDGES = np.linspace(-5, 5, 51)  # the normal scores between which quantiles are taken
_LEVELS = ndtr(np.r_[-np.inf, _EDGES[1:-1], np.inf])
_MIDDLES = ndtr((_EDGES[1:] + _EDGES[:-1]) / 2)


@dataclass(frozen=True)
class Totals:
    """The forecasts of one output, and the average that they should have.

    The target is measured in units of its mean distance from its short end.

    Attributes
    ----------
    quantiles : ndarray of shape (q,)
        The forecasts' average quantiles, whose mean is exactly that of the forecasts.
    wanted, tolerance : float
    zero, unit : float
        Where a target of 0 lies in that unit, and the unit's size.
    """

    quantiles: Floats
    wanted: float
    tolerance: float
    zero: float
    unit: float

    @classmethod
    def of_outputs(cls, held: HeldOutForecast) -> list[Self]:
        """Describe each output of some held-out forecasts."""
        held, k = held.first(MOST_ROWS), held.rows.y.shape[1]
        measures = collect(held.whole, _measure, k, len(_MIDDLES) + 1)
        return [cls._of(held, j, measures[:, j]) for j in range(k)]

    @classmethod
    def _of(cls, held: HeldOutForecast, j: int, measures: Floats) -> Self:
        shares, training = held.shares, held.training
        y, weight = training.y[:, j], training.weight / training.weight.sum()
        mean = weight @ y
        unit = min(mean - y.min(), y.max() - mean)
        unit = unit if unit > 0 else 1.0
        measures = ((measures - mean) / unit).clip(-1e100, 1e100)
        forecast, seen = measures[:, 0], (held.rows.y[:, j] - mean) / unit
        explained, unexplained = (
            shares @ np.square(a - shares @ a) for a in (forecast, seen - forecast)
        )
        wanted, variance = shares @ seen, unexplained
        if training.are_sampled:
            # The other training rows help as far as noise, and not X, decides a total.
            trust = unexplained / (unexplained + explained + 1e-300)
            wanted *= 1 - trust
            variance = trust * explained * max(1 - len(shares) / len(y), 0.0)
        tolerance = np.sqrt(variance / held.n_effective + _TOLERANCE**2)
        quantiles = shares @ measures[:, 1:]
        quantiles += shares @ forecast - np.diff(_LEVELS) @ quantiles
        return cls(
            quantiles, float(wanted), float(tolerance), float(-mean / unit), float(unit)
        )

    def stretch(self, held: HeldOutForecast) -> float:
        """Return the factor on a positive target that mends its forecasts' total.

        It moves a usual row by a small part of its own spread at most, since the total
        of sharp forecasts is off by the errors of a few rows, and not of all.
        """
        means = held.whole.mean().ravel()
        total, wanted = held.shares @ means / self.unit, self.wanted - self.zero
        if not (total > 0 and wanted > 0):
            return 1.0
        factor = total.clip(wanted - self.tolerance, wanted + self.tolerance) / total
        if factor == 1:
            return 1.0
        most = 1 + 0.2 * np.median(held.whole.std().ravel() / (means + 1e-300))
        return float(np.clip(factor, 1 / most, most))

    def misfit(self, level_map: ProbitMap) -> Floats:
        """Return how far the average is off, in nats, under each curve of a map."""
        total = np.diff(level_map.below(_LEVELS)) @ self.quantiles
        error = np.nan_to_num((total - self.wanted) / self.tolerance)
        return (np.hypot(error, 3.0) - 3.0) * 3.0  # Huber's, made smooth


def _measure(block: Block) -> Floats:
    """Return the means and the quantiles, side by side."""
    return np.concatenate([block.mean()[..., None], block.quantile(_MIDDLES)], axis=-1)
