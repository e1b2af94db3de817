"""Kernel widths for each draw of one output, in time linear in the draws.

Both rules take rows of draws (n, m) and return the widths (n, m) together with
the rows' centres and spreads (n, 1).
"""

import numpy as np
from scipy.ndimage import correlate1d
from scipy.special import ndtri

from .._checks import Floats
from ._arrays import accumulate, binary_unit, invert_weights, take_rows

# Stored models depend on these constants: changing one changes their forecasts.
FLOOR = 1e-6  # the smallest spread, in units of the target

_BINS_PER_WIDTH = 4
# Linear binning and interpolation each add a variance of 1/6 bin²; take it out.
_PILOT_KERNEL = np.exp(-0.5 * np.arange(-20, 21) ** 2 / (_BINS_PER_WIDTH**2 - 1 / 3))

_N_CELLS = 128
_LEVELS = (np.arange(_N_CELLS) + 0.5) / _N_CELLS
_TAIL = 6  # cells on each side that the spread leaves out


def silverman(count: Floats, k: int = 1) -> Floats:
    """Return Silverman's width for ``count`` standardised draws of k outputs."""
    return (count * (k + 2) / 4) ** (-1 / (k + 4))


def spread_floor(count: Floats, unit: Floats) -> Floats:
    """Return the least spread to believe of an effective ``count`` of draws."""
    return unit * np.maximum(FLOOR, 0.1 / count**2)


def paper_widths(
    values: Floats, used: Floats, unit: Floats
) -> tuple[Floats, Floats, Floats]:
    """Apply the square-root law to a binned pilot of the draws where ``used`` is 1.

    This is the estimator of Kelen et al. (2025), Appendix C.1, which ignores the
    draws' weights.
    """
    count = used.sum(axis=1, keepdims=True)
    centre = np.vecdot(values, used)[:, None] / count
    centred = (values - centre) * used
    size = binary_unit(centred)
    squares = np.vecdot(centred / size, centred / size)[:, None]
    spread = np.maximum(
        size * np.sqrt(squares / np.maximum(count - 1, 1)), FLOOR * unit
    )
    width = silverman(count) * spread

    position = centred - centred.min(axis=1, keepdims=True)
    position *= _BINS_PER_WIDTH / width
    left = position.astype(np.intp)
    fraction = position - left
    n_bins = int(left.max()) + 2
    left += np.arange(len(values))[:, None] * n_bins
    total_bins = len(values) * n_bins
    moved = np.bincount(left.ravel(), (fraction * used).ravel(), total_bins)
    counts = np.bincount(left.ravel(), used.ravel(), total_bins) - moved
    counts[1:] += moved[:-1]
    grid = correlate1d(counts.reshape(-1, n_bins), _PILOT_KERNEL, mode="constant")
    grid = grid.ravel()
    pilot = grid.take(left) + np.diff(grid).take(left) * fraction
    pilot = np.maximum(pilot, 0.5)  # a used draw alone contributes about 1
    typical = np.exp(np.vecdot(np.log(pilot), used)[:, None] / count)
    return width * np.sqrt(typical / pilot), centre, spread


def quantile_widths(
    values: Floats, weights: Floats, unit: Floats
) -> tuple[Floats, Floats, Floats]:
    """Take the widths of sorted draws from a pilot with bins of equal weight.

    The local scale at a draw is the length of the shortest nearby window that holds
    a fixed share of the weight, so no kernel reaches across the gap between two
    modes and a far draw of tiny weight changes nothing. Widths follow that scale
    in full where it is below the row's spread, and by its square root in the tails.
    """
    cumulative = accumulate(weights)
    weights = weights / weights.sum(axis=1, keepdims=True)
    count = 1 / np.vecdot(weights, weights)[:, None]
    grid = take_rows(values, invert_weights(cumulative, _LEVELS))
    centre = grid[:, [_N_CELLS // 2]]
    spread = (grid[:, [-1 - _TAIL]] - grid[:, [_TAIL]]) / (-2 * ndtri(_LEVELS[_TAIL]))
    spread = np.maximum(spread, spread_floor(count, unit))

    # Wider than the heaviest draw, which weighs at most count ** -0.5.
    share = np.clip(1.5 / np.sqrt(count), 1 / 32, 0.75)
    steps = (share * _N_CELLS + 1e-6).astype(np.intp)
    length = np.full(grid.shape, np.inf)
    for back in (0 * steps, steps // 2, steps):
        first = np.clip(np.arange(_N_CELLS) - back, 0, _N_CELLS - 1 - steps)
        window = take_rows(grid, first + steps) - take_rows(grid, first)
        length = np.minimum(length, window)
    # About 1 in the middle of a normal distribution.
    ratio = length * (_N_CELLS / np.sqrt(2 * np.pi)) / (steps * spread)
    factor = np.maximum(np.minimum(ratio, np.sqrt(ratio)), 1e-3)

    cell = ((cumulative - 0.5 * weights) * _N_CELLS - 1e-6).astype(np.intp)
    return take_rows(silverman(count) * spread * factor, cell), centre, spread
