"""Scores of forecasts of a lifetime, which may be censored or have a delayed entry."""

import numpy as np
from numpy.typing import ArrayLike

from .._censoring import is_censored, read_ends, read_entry, sides
from .._checks import Floats, check_sample_weight
from ..distributions import Distribution
from ..distributions._internal import Above, Block, collect_at, count_outputs, pieces
from ._inputs import check_targets


def _read(
    dist: Distribution, y: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Distribution, Floats]:
    """Return the forecasts and (lower, upper, entry, weight) of rows with weight."""
    ends = read_ends(y) if is_censored(y) else check_targets(y, "y", False).repeat(2, 1)
    if count_outputs(dist) > 1 or ends.shape != (len(dist), 2):
        raise ValueError(
            f"A survival score needs one output, and one target for each of the "
            f"{len(dist)} rows. The model has {count_outputs(dist)}, and y has shape "
            f"{np.shape(y)}."
        )
    entry = read_entry(y)
    entry = np.full(len(ends), -np.inf) if entry is None else entry
    weight = check_sample_weight(sample_weight, len(ends))
    return dist[weight > 0], np.vstack([ends.T, entry, weight])[:, weight > 0]


def concordance(
    dist: Distribution, y: ArrayLike, sample_weight: ArrayLike | None
) -> float:
    """Return the share of comparable pairs that the medians order rightly.

    A pair is comparable if one row is known to have ended while the other was still
    followed. Equal medians count for half.
    """
    dist, columns = _read(dist, y, sample_weight)
    order = np.argsort(columns[0])
    lower, upper, entry, weight = columns[:, order]
    median, exact = dist.median().ravel()[order], lower == upper
    ended = np.flatnonzero(np.isfinite(upper))
    pairs = lead = 0.0
    for piece in pieces(len(ended), len(lower)):
        first = ended[piece, None]
        end, later = upper[first], slice(lower.searchsorted(upper[first].min()), None)
        tied = (lower[later] == end) & ~(exact[first] & exact[later])
        comparable = ((lower[later] > end) | tied) & (entry[later] < end)
        signs = np.sign(median[later] - median[first]) * comparable
        pairs += weight[first[:, 0]] @ comparable @ weight[later]
        lead += weight[first[:, 0]] @ signs @ weight[later]
    if not pairs:
        raise ValueError("The concordance needs two targets whose order is known.")
    return float(0.5 + 0.5 * lead / pairs)


def negative_brier_score(
    dist: Distribution,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    times: list[float],
) -> float:
    """Return minus the Brier score of Graf et al. (1999), averaged over the times."""
    dist, columns = _read(dist, y, sample_weight)
    lower, upper, entry, weight = columns[..., None]
    if sides(columns[:2].T) - {"right"}:
        raise ValueError(
            "The Brier score needs targets that are exact or censored on the right. "
            "Use nll_scorer for other ranges."
        )
    entered = entry < times
    alive, dead = entered & (lower > times), entered & (upper <= times)
    # Unless someone outlasts a time, all those who stayed longest must have ended.
    last_ended, last_lost = (
        np.where(entered & rows, lower, -np.inf).max(axis=0) for rows in (dead, ~dead)
    )
    if (unknown := ~alive.any(axis=0) & (last_lost >= last_ended)).any():
        raise ValueError(
            f"No row was followed at the time {times[unknown.argmax()]:g}, so its "
            "Brier score is unknown. Choose times within the follow-up."
        )

    def survival(block: Block, entries: Floats) -> Floats:
        points = np.broadcast_to(times, (block.n_rows, 1, len(times)))
        return Above(block, entries[..., None]).sf(points)

    errors = (collect_at(dist, survival, entry, len(times)) - alive) ** 2
    moments, hazard = _censoring_hazard(columns)
    start, stop = (
        hazard[moments.searchsorted(points, side="right")]
        for points in (entry, np.minimum(upper, times))
    )
    shares = weight * np.exp(np.where(alive | dead, stop - start, -np.inf))
    return -float(np.average(errors, axis=0, weights=shares).mean())


def _censoring_hazard(columns: Floats) -> tuple[Floats, Floats]:
    """Return the t times of censoring, and minus the log of its Kaplan-Meier curve.

    The curve has t + 1 values, of which the first holds before any of the times.
    """
    lower, upper, entry, weight = columns[:, columns[2] < columns[0]]
    moments, index = np.unique(lower[np.isinf(upper)], return_inverse=True)
    lost = np.bincount(index, weight[np.isinf(upper)], len(moments))
    joined, left = (
        np.bincount(moments.searchsorted(ends, side="right"), weight, len(moments) + 1)
        for ends in (entry, lower)
    )
    at_risk = np.cumsum(joined - left)[:-1]
    # Where all who were followed are lost, no row's weight spans that time.
    rates = np.where(np.isclose(lost, at_risk, atol=0), 0.0, lost / at_risk)
    return moments, np.r_[0, -np.log1p(-rates).cumsum()]
