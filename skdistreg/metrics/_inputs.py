"""Checking, chunking and averaging, shared by all metrics."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import (
    Bools,
    Floats,
    check_draw_weights,
    check_finite,
    observed_weights,
    read_array,
    read_target64,
)
from .._threads import one_thread
from ..distributions import Distribution
from ..distributions._internal import count_outputs, output_shape, pieces

LEAST_MASS = 1e-9  # dividing by a smaller probability would magnify rounding errors

# Maps targets (n, k), forecasts (n, k, m) and their probabilities, (n, 1, m) or
# (1, 1, m), to an array with one entry per row. It may overwrite the forecasts.
RowScore = Callable[[Floats, Floats, Floats], Floats]


def check_targets(y: ArrayLike, name: str = "y_true", gaps: bool = True) -> Floats:
    """Return targets (n, k), which with ``gaps`` are NaN where a 2-D y has NaN."""
    array = read_target64(y if y is None else as_array(y, name), name, gaps)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(
            f"{name} must have shape (n,) or (n, k) and not be empty, "
            f"got {array.shape}."
        )
    return array.reshape(len(array), -1)


def targets_of(dist: Distribution, y: ArrayLike, name: str) -> Floats:
    """Return one target for each row and output of a forecast, (n, k)."""
    targets = check_targets(y, name)
    if targets.shape != (len(dist), count_outputs(dist)):
        raise ValueError(
            f"{name} must have shape {(len(dist), *output_shape(dist))}, with a target "
            f"for each row and output, got {np.shape(y)}."
        )
    return targets


def as_array(values: ArrayLike, name: str) -> NDArray:
    """Return an array of any type, so that a large one is converted in chunks."""
    if isinstance(values, Distribution):
        raise ValueError(
            f"{name} must be an array of numbers, not a Distribution. Get one from its "
            "sample, quantile or interval, or use its own crps, logpdf or pit."
        )
    return read_array(values, name)


def check_forecasts(
    values: ArrayLike, name: str, shape: tuple[int, ...], width: int | None = None
) -> NDArray:
    """Return forecasts of shape (n, k, m) for targets of ``shape`` (n, k)."""
    given = as_array(values, name)
    array = given[..., None] if given.ndim == 2 else given
    n, k = shape
    if array.ndim != 3 or array.shape != (n, width or max(array.shape[1], 1), k):
        expected = f"({n}, {width or 'n_draws'}{f', {k}' if k > 1 else ''})"
        raise ValueError(
            f"{name} must have shape {expected}, with one row per target, "
            f"got {given.shape}."
        )
    return array.swapaxes(1, 2)


@one_thread()
def map_rows(
    score: RowScore,
    y: Floats,
    forecasts: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    name: str = "samples",
    width: int | None = None,
) -> Floats:
    """Apply ``score`` to checked chunks of rows, and join the results."""
    array = check_forecasts(forecasts, name, y.shape, width)
    n, k, m = array.shape
    weights = np.ones(m) if weights is None else as_array(weights, "weights")
    if weights.shape not in ((n, m), (m,)):
        raise ValueError(
            f"weights must have shape ({n}, {m}) or ({m},), got {weights.shape}."
        )
    parts = []
    for rows in pieces(n, k * m):
        chunk = check_finite(array[rows].copy(), name)
        own = check_draw_weights(weights if weights.ndim == 1 else weights[rows])
        parts.append(score(y[rows].copy(), chunk, own.reshape(-1, 1, m)))
    return np.concatenate(parts)


def average(scores: NDArray, sample_weight: ArrayLike | None, observed: Bools) -> float:
    """Return the mean over outputs of each one's mean over its ``observed`` rows.

    Both arrays are (n, k). Rows of weight 0 have no effect, whatever their score.
    """
    weight = observed_weights(sample_weight, observed)
    sums, totals = np.sum(np.where(weight > 0, scores, 0) * weight, 0), weight.sum(0)
    return float(np.mean(sums[totals > 0] / totals[totals > 0]))


def observed_outputs(
    y: Floats, sample_weight: ArrayLike | None
) -> list[tuple[int, Bools, Floats]]:
    """Return each output of y (n, k) with the rows that count, and their weights."""
    weights = observed_weights(sample_weight, ~np.isnan(y))
    return [(j, w > 0, w[w > 0]) for j, w in enumerate(weights.T) if w.any()]
