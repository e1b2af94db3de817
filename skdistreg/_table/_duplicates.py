"""Decide which merged rows are shared out between training and validation.

Identical rows are merged into one with a weight. If such a row were always held out
whole, then in a table of few distinct rows the validation set would hold exactly the
outcomes that training never saw for the same features, and nothing would seem worth
learning. So a row that recurs by nature is cut into equal parts, which a split deals
out as it would the copies.

Other rows stay whole. Their whole-number weights may be survey weights or exposures,
and validating on a part of a row that is also trained on would reward memorising it.
"""

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats

Ints = NDArray[np.intp]

FEW_ROWS = 30  # a table of this many distinct rows, each repeated often, is complete
OFTEN = 5
_MANY_ROWS = 100
_NEARLY_WHOLE = 0.02  # the mean distance from whole numbers at which weights only weigh
_COARSE = 0.2  # the chance that two rows have one target, if that takes few values
_TOTAL_PARTS = 5000  # to which a longer table is thinned, if its rows allow
_FEWEST_PARTS = 8  # of a row with at least as many copies


def count_duplicates(weight: Floats, total: Floats, n_rows: Floats) -> Floats:
    """Return how often each distinct row was seen.

    Weights count as duplicates to the extent that they are whole numbers. ``weight``
    has those of all rows, ``total`` their sums over each distinct row, and ``n_rows``
    the number of rows that went into it.
    """
    off_whole = np.abs(weight - np.maximum(np.rint(weight), 1)).mean()
    credence = max(1 - off_whole / _NEARLY_WHOLE, 0.0)
    return np.maximum(np.rint(credence * total + (1 - credence) * n_rows), 1.0)


def duplicates_share(count: Floats, n_parts: Ints) -> Floats:
    """Return the share of each distinct row's weight that belongs to its duplicates.

    That share stays when the row itself is left out. If most rows have duplicates and
    do not recur by nature, their counts are survey weights, and nothing stays.
    """
    multiple = count / count.min()
    are_duplicates = not np.any(multiple % 1) and np.mean(multiple == 1) >= 0.5
    return 1 - 1 / np.where(n_parts > 1, n_parts, multiple if are_duplicates else 1)


def count_parts(
    group: Ints,
    y: Floats,
    weight: Floats,
    count: Floats,
    is_complete: bool,
    is_range: NDArray[np.bool_],
) -> Ints:
    """Return into how many parts each distinct row is cut.

    Parameters
    ----------
    group : ndarray of shape (n,)
        Equal for rows that have the same features.
    y : ndarray of shape (n, k)
    weight, count : ndarray of shape (n,)
        Each row's weight, and how often it was seen.
    is_complete : bool
        Whether the features are categories, and take every combination of their levels.
    is_range : ndarray of shape (n,)
        Whether the target is censored, which many rows can be at the same limit.
    """
    n, share = len(count), weight / weight.sum()
    if n > _TOTAL_PARTS and group[-1] == n - 1 and count.max() == 1:
        return np.ones(n, dtype=np.intp)
    other_outcomes = np.bincount(group)[group] > 1
    targets = y[:, 0] if y.shape[1] == 1 else y
    outcome = np.unique(targets, axis=0, return_inverse=True)[1].ravel()
    common_outcome = (np.bincount(outcome)[outcome] > 1) | is_range
    recurs = other_outcomes & common_outcome
    has_exceptions = _has_lone_exceptions(group, outcome, count)

    if count.max() == 1 and share @ recurs > 0.9 and np.ptp(weight) > 0:
        # No row is repeated although all could be: the weights are frequencies.
        count = np.ceil(share * max(_TOTAL_PARTS, _FEWEST_PARTS * n))
    elif n >= _MANY_ROWS:  # among so many rows, a true count is small somewhere
        count = np.floor(count / count.min())
    repeated = share * (count > 1)
    # In a survey, some rows share their features by chance.
    if repeated @ recurs > (0.1 if has_exceptions else 0.5) * repeated.sum():
        recurs = common_outcome
    is_lookup = is_complete and not other_outcomes.any()
    could_recur = common_outcome | (y == np.floor(y)).all(axis=1)
    is_tally = n <= FEW_ROWS and share @ (other_outcomes & could_recur) > 0.5
    if (is_lookup or is_tally) and np.median(count) >= OFTEN:
        recurs[:] = True
    # A row that outweighs the rest would otherwise decide its member's stopping alone.
    # Several such rows may be a few survey weights, unless their features recur.
    is_frequent = count >= 20 * np.quantile(count, 0.9, method="lower")
    recurs |= is_frequent & (share > np.where(other_outcomes, 0.1, 0.5))

    return thinned(np.where(recurs, count, 1.0))


def _has_lone_exceptions(group: Ints, outcome: Ints, count: Floats) -> bool:
    """Tell whether the features nearly fix a target of few values.

    Most features that occur with several outcomes then have one of them just once.
    """
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    rarest = np.minimum.reduceat(count, starts)[np.bincount(group) > 1]
    chances = np.bincount(outcome, count / count.sum())
    return bool(
        chances @ chances >= _COARSE and 3 * np.sum(rarest == 1) > 2 * len(rarest)
    )


def thinned(count: Floats) -> Ints:
    """Return a part for each copy of a row, or fewer if that would make too many."""
    fewer = np.round(count / count.sum() * max(_TOTAL_PARTS, 2 * len(count)))
    return np.minimum(count, np.maximum(fewer, _FEWEST_PARTS)).astype(np.intp)
