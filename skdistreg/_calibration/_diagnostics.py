"""The figures by which a fit checks itself on its held-out rows."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.special import ndtr, stdtrit

from .._checks import Floats
from .._threads import one_thread
from .._warning import warn_user
from ..distributions import Distribution
from ..distributions._internal import (
    Affine,
    Block,
    collect_at,
    marginal_crps,
    sum_outputs,
)
from ._change import Change
from ._held_out import HeldOutForecast
from ._ranks import score_ranges

_COVERAGE = 0.9
_JOINT_ROWS = 200  # for the energy score, whose cost is quadratic in the draws
# A figure is warned of if it is off by this much, beyond what chance would give.
_WORSE_CRPS, _LOW_COVERAGE, _WRONG_TOTAL = 0.05, 0.1, 0.2
_CONFIDENCE = 0.999


@dataclass(frozen=True)
class Diagnostics:
    """How good the forecasts of ``n_rows`` held-out rows were; NaN if that is unknown.

    Attributes
    ----------
    crps : float
        The mean CRPS, or energy score.
    crps_skill : float
        The share of that score which is saved, against ignoring X.
    coverage : float
        The share of the targets in the central 90%, with ties shared out.
    total_ratio : float
        The total of the means over that of the targets, if none of those is negative.
    sum_coverage : float
        The same share for the sum of a row's outputs, if it has several.
    """

    crps: float = math.nan
    crps_skill: float = math.nan
    coverage: float = math.nan
    total_ratio: float = math.nan
    n_rows: int = 0
    sum_coverage: float = math.nan

    @classmethod
    @one_thread()
    def of(cls, held: HeldOutForecast | None, warns_as: str | None) -> Self:
        """Measure held-out forecasts. Warn of a fault, if given the class to name."""
        if held is None:
            return cls()
        k = held.rows.y.shape[1]
        held = held if k == 1 else held.first(_JOINT_ROWS)
        y, shares, n = held.rows.y, held.shares, held.n_effective
        is_exact = held.rows.ends is None
        measure = partial(_measure, is_exact=is_exact)
        entry = held.rows.entry
        dist = held.dist if entry is None else held.dist.given_above(entry.clip(-1e300))
        seen = held.rows.seen
        ranges = np.where(seen[..., None], held.ranges(), np.nan)
        covered, crps, means, of_sum = collect_at(dist, measure, ranges, 4).T
        crps *= held.gain
        coverage, skill, ratio = float(shares @ covered), math.nan, math.nan
        faults, sure = [], float(stdtrit(max(n - 2, 0.1), _CONFIDENCE))
        noise = math.sqrt(_COVERAGE * (1 - _COVERAGE) / n)
        if coverage < _COVERAGE - _LOW_COVERAGE - sure * noise:
            faults.append(f"its 90% intervals cover {coverage:.0%} of the targets")
        ignoring = _crps_ignoring_x(ranges[..., 0], held) if is_exact else 0 * shares
        if shares @ ignoring > 0:
            change = Change.between(ignoring, crps, shares)
            skill = -change.share
            if change.share - sure * change.error > _WORSE_CRPS:
                faults.append(f"its CRPS is {1 - skill:.3g} times that of ignoring X")
        if (
            is_exact
            and k == 1
            and held.training.y.min() >= 0
            and y.min() >= 0 < y.max()
        ):
            change = Change.between(y[:, 0], means, shares)
            ratio = 1 + change.share
            # Few large targets among the held-out rows make the ratio itself uncertain.
            noise = math.hypot(
                change.error, abs(ratio) * _relative_error(y[:, 0], shares)
            )
            if abs(change.share) - sure * noise > _WRONG_TOTAL:
                faults.append(
                    f"its means add up to {ratio:.2g} times the targets' total"
                )
        if faults and warns_as:
            warn_user(
                f"{warns_as} forecasts its {len(y):,} held-out rows badly: "
                f"{', and '.join(faults)}. See its diagnostics_. Check y for errors, "
                "and check that the held-out rows are like the others. Undo any "
                "setting that shortens the fit or switches off its calibration, or try "
                "AdditiveRegressor."
            )
        return cls(
            float(shares @ crps), skill, coverage, ratio, len(y), float(shares @ of_sum)
        )


def _measure(block: Block, ranges: Floats, is_exact: bool) -> Floats:
    """Return each row's coverage, score, first mean, and the coverage of its sum.

    The outputs whose ranges are NaN do not count.
    """
    seen, results = ~np.isnan(ranges[..., :1]), np.full((4, block.n_rows), np.nan)
    ranges = np.where(seen, ranges, 0.0)
    results[0] = np.average(_inside(block, ranges), axis=1, weights=seen[..., 0])
    if block.n_outputs > 1:
        block = Affine(block, seen * 1.0)
        rounding = 1e-6 * np.abs(ranges).sum(axis=1) * [-1, 1]  # of an exact total
        results[3] = _inside(
            sum_outputs(block), (ranges.sum(axis=1) + rounding)[:, None]
        )[:, 0]
    if is_exact:
        results[1:3] = block.crps(ranges[..., 0]), block.mean()[:, 0]
    return results.T


def _inside(block: Block, ranges: Floats) -> Floats:
    """Return each target's share (n, k) inside the central interval."""
    low, high = np.moveaxis(ndtr(score_ranges(block, ranges)), -1, 0)
    ends = (1 - _COVERAGE) / 2, (1 + _COVERAGE) / 2
    width = high - low
    inside = (high.clip(*ends) - low.clip(*ends)) / np.maximum(width, 1e-9)
    return np.where(width > 1e-9, inside, low == low.clip(*ends))


def _crps_ignoring_x(y: Floats, held: HeldOutForecast) -> Floats:
    """Return the scores (n,) of forecasting each row by all the training targets."""
    training = held.training
    values, weight = training.y, training.weight / training.weight.max()
    if y.shape[1] == 1:
        scores = marginal_crps(y[:, 0], values[:, 0], weight)
    else:
        values, weight = values[:_JOINT_ROWS], weight[:_JOINT_ROWS] + 1e-100
        dist = Distribution.from_draws(values[None], weight[None])
        scores = dist[np.zeros(len(y), np.intp)].crps(y)
    # A row that is among the training rows would help its own forecast. Repeated rows
    # were merged there, so the held-out ones may be more.
    own = training.are_sampled / max(len(values), len(y), 2)
    return scores / (1 - own) ** 2


def _relative_error(y: Floats, shares: Floats) -> float:
    return float(np.linalg.norm(shares * (y / (shares @ y) - 1)))
