"""Find the few targets that lie absurdly far from all the others."""

import numpy as np

from .._checks import Floats
from .._warning import warn_user
from ._quantiles import quantile

_GAP = 20.0  # an outlier lies this many times as far out as the farthest other
_FEWEST_OTHERS = 15  # rows off the median, to know how far targets usually lie
_WIDE_GAP, _FEWEST_FOR_WIDE_GAP = 200.0, 5  # the same, where few rows are off it
_CODE_SHARE = 0.1  # of the rows; a far value that is rarer than this may be a code
_MOST_ROWS = 3  # or one in a thousand; more than that are part of the distribution


def winsorise(y: Floats, count: Floats, name: str | None) -> Floats:
    """Return targets (n, k) with the outliers moved to the edge of the others.

    A sentinel such as 999999 would otherwise enter every row's mean and tail. ``count``
    says how often each row was seen. A warning calls the targets ``name``, if given.
    """
    clipped = y
    for j, column in enumerate(y.T):
        outliers = find_outliers(column, count)
        if not len(outliers):
            if name:
                _warn_of_code(column, count, name)
            continue
        others = np.delete(column, outliers)
        low, high = others.min(), others.max()
        clipped = clipped.copy()
        clipped[:, j] = column.clip(low, high)
        if name:
            warn_user(
                f"{name} holds {column[outliers[0]]:g}, while all but {len(outliers)} "
                f"of its values lie between {low:g} and {high:g}. It was moved to the "
                "edge of that range, so that it does not distort every forecast. "
                "Drop such rows if they are errors. If they are real, forecasts will "
                "understate the mean and the far tail."
            )
    return clipped


def find_outliers(y: Floats, count: Floats, gap: float = _GAP) -> np.ndarray:
    """Return the positions of the outliers, the farthest first."""
    distance = np.abs(y - quantile(y, count / count.max(), 0.5))
    moved = np.flatnonzero(distance)
    most = min(max(_MOST_ROWS, len(y) // 1000), len(moved) - 1)
    if most < 1:
        return moved[:0]
    farthest = moved[np.argsort(-distance[moved], kind="stable")[: most + 1]]
    n_others = len(moved) - 1 - np.arange(most)
    factor = np.where(n_others >= _FEWEST_OTHERS, gap, _WIDE_GAP)
    gaps = distance[farthest[:-1]] / factor > distance[farthest[1:]]
    n_outliers = np.cumsum(count[farthest[:-1]])
    gaps &= count[moved].sum() - n_outliers >= _FEWEST_FOR_WIDE_GAP
    gaps &= n_outliers <= np.maximum(
        0.001 * count.sum(), _MOST_ROWS * np.median(count[moved])
    )
    return farthest[: np.flatnonzero(gaps).max(initial=-1) + 1]


def _warn_of_code(y: Floats, count: Floats, name: str) -> None:
    """Warn of far values that are too frequent to be moved, and may be real."""
    distance = np.abs(y - quantile(y, count / count.max(), 0.5))
    rising = np.sort(distance[distance > 0])[_FEWEST_OTHERS - 1 :]
    for edge in rising[:-1][rising[1:] / _GAP > rising[:-1]]:
        far = distance > edge
        if (share := count[far].sum() / count.sum()) < _CODE_SHARE:
            farthest = f"{y[distance.argmax()]:g}"
            values = farthest if np.ptp(y[far]) == 0 else f"values such as {farthest}"
            warn_user(
                f"{name} holds {values} in {share:.1%} of the rows, while its other "
                f"values lie between {y[~far].min():g} and {y[~far].max():g}. Those "
                "rows are learned as real, and enter every mean. If they hold a code, "
                "such as for an unknown value, or are in another unit, drop or correct "
                "them."
            )
            return
