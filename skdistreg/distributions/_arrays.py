"""Row-wise array operations and searches that NumPy lacks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import qmc

from .._checks import Bools, Floats, Ints

CACHE_FLOATS = 2**16  # a temporary of this size stays in the processor's cache
TINY = float(np.finfo(np.float64).tiny)
# A cumulative weight this close below a level reaches it, whatever the rounding.
# Stored models depend on this constant: changing it changes their quantiles.
LEVEL_SLACK = 1e-12
_SECANT_STEPS = 24  # before `invert_cdf` turns to bisection


def pieces(count: int, item_size: int) -> Iterator[slice]:
    """Cut ``count`` items of ``item_size`` floats into slices that fit the cache."""
    step = max(1, CACHE_FLOATS // max(1, item_size))
    return (slice(start, start + step) for start in range(0, count, step))


def by_points(function: Callable[[Floats], Floats], y: Floats, size: int) -> Floats:
    """Apply ``function`` to slices of y's last axis; a point takes ``size`` floats."""
    parts = [function(y[..., piece]) for piece in pieces(y.shape[-1], size)]
    return np.concatenate(parts, axis=-1)


def row_starts(table: NDArray) -> Ints:
    """Return the flat index at which each row begins, with shape (..., 1)."""
    starts = np.arange(0, table.size, table.shape[-1])
    return starts.reshape(*table.shape[:-1], 1)


def take_rows(table: Floats, index: Ints) -> Floats:
    """Gather along the last axis, faster than ``take_along_axis`` does."""
    return table.reshape(-1).take(index + row_starts(table))


def search_rows(table: Floats, keys: Floats, *, strict: bool) -> Ints:
    """Count the entries of each sorted row up to (if strict, below) each key."""
    if keys.shape[-1] > 500 and is_sorted(keys[:1]).all():  # NumPy is quicker then
        side: Literal["left", "right"] = "left" if strict else "right"
        keys = np.broadcast_to(keys, (*table.shape[:-1], keys.shape[-1]))
        rows = np.ndindex(table.shape[:-1])
        found = [table[row].searchsorted(keys[row], side) for row in rows]
        return np.reshape(found, keys.shape)
    before = np.less if strict else np.less_equal
    flat, starts, length = table.reshape(-1), row_starts(table), table.shape[-1]
    index = starts + np.zeros(keys.shape, dtype=np.intp)
    while length > 1:
        half = length // 2
        index += before(flat[half:].take(index), keys) * half
        length -= half
    return index + before(flat.take(index), keys) - starts


def invert_weights(cumulative: Floats, levels: Floats) -> Ints:
    """Return the first atom of positive weight at which each level is reached."""
    keys = np.where(levels < 1, np.maximum(levels * (1 - LEVEL_SLACK), TINY), 1.0)
    return search_rows(cumulative, keys, strict=True)


def accumulate(weights: Floats) -> Floats:
    """Return cumulative weights that end at exactly 1."""
    cumulative = np.cumsum(weights, axis=-1)
    cumulative /= cumulative[..., -1:].copy()
    return cumulative


def sort_order(values: Floats, stable: bool = True) -> tuple[Floats, Ints]:
    """Return each row's sorted values and their flat indices.

    Ties come in the same order on every processor, and if ``stable`` in their own.
    """
    # A plain sort with the index in the keys' last bits is faster than argsort.
    m, starts = values.shape[-1], row_starts(values)
    mask = (1 << (m - 1).bit_length()) - 1
    keys = np.subtract(values, values[..., :1], order="C")
    order = keys.view(np.int64)
    if stable:  # integers in the order of the floats, whose last bits count upwards
        order ^= (order >> 63) & (2**63 - 1)
    order &= ~mask
    order |= np.arange(m)
    (order if stable else keys).sort()
    order &= mask
    order += starts
    ordered = values.take(order)
    close = ~is_sorted(ordered)  # rows with values that only those bits tell apart
    if close.any():
        order[close] = np.argsort(values[close], kind="stable") + starts[close]
        ordered[close] = values.take(order[close])
    return ordered, order


def is_sorted(values: Floats) -> Bools:
    """Tell which rows never fall."""
    return np.asarray(np.all(values[..., 1:] >= values[..., :-1], axis=-1))


def run_ends(changes: Bools) -> Ints:
    """Return where each run of a row ends, given which of its steps start a new one.

    A row with fewer runs than another repeats its last.
    """
    m = changes.shape[-1]
    ends = np.sort(np.where(changes, np.arange(m), m))[..., : changes.sum(-1).max()]
    return np.concatenate([ends, np.full((*ends.shape[:-1], 2), m)], axis=-1)


def weighted_sum(values: Floats, weights: Floats) -> Floats:
    """Reduce values (n, ..., m) with weights (n, m) over the last axis."""
    return np.einsum("n...m,nm->n...", values, weights)


def log_sum_exp(terms: Floats, axis: int = -1) -> Floats:
    """Return log(sum(exp(terms))), which is -inf where all the terms are."""
    top = terms.max(axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    return safe_log(np.exp(terms - top).sum(axis=axis)) + top.squeeze(axis)


def safe_log(values: Floats) -> Floats:
    """Return the logarithm, without a warning at zero."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def binary_unit(values: Floats, axis: int | tuple[int, ...] = -1) -> Floats:
    """Return a power of two near the largest magnitude along an axis, which is kept.

    Dividing by it is exact, and leaves numbers whose squares are neither too large
    nor too small for a float.
    """
    largest = np.abs(values).max(axis=axis, keepdims=True)
    return np.ldexp(0.5, np.frexp(largest)[1])


def root_sum_squares(values: Floats) -> Floats:
    """Return the Euclidean norm along the last axis, for values of any size."""
    unit = binary_unit(values)
    return np.linalg.norm(values / unit, axis=-1) * unit[..., 0]


def mixture_std(means: Floats, stds: Floats | None, weights: Floats) -> Floats:
    """Return the standard deviation (n, k) of parts (n, k, m) with weights (n, m).

    Without ``stds`` the parts are points. The variance need not fit into a float.
    """
    spreads = means - weighted_sum(means, weights)[..., None]
    if stds is not None:
        spreads = np.hypot(spreads, stds)
    variance = np.einsum("nkm,nkm,nm->nk", spreads, spreads, weights)
    if (ordinary := (variance > 1e-280) & (variance < 1e280)).all():
        return np.sqrt(variance)
    scaled = root_sum_squares(spreads * np.sqrt(weights)[:, None])
    return np.where(ordinary, np.sqrt(variance), scaled)


def split_variance(
    means: Floats, weights: Floats, members: Ints | None
) -> tuple[Floats, Floats]:
    """Split the variance of atoms (n, k, m) into that within and between members."""
    centred = means - weighted_sum(means, weights)[..., None]
    if members is None:
        within = weighted_sum(centred**2, weights)
        return within, np.zeros_like(within)
    order = np.argsort(members, kind="stable")
    _, starts, counts = np.unique(members[order], return_index=True, return_counts=True)
    centred, weights = centred[..., order], weights[:, order]
    shares = np.add.reduceat(weights, starts, axis=-1)
    sums = np.add.reduceat(centred * weights[:, None], starts, axis=-1)
    centres = sums / np.maximum(shares, TINY)[:, None]
    residuals = centred - np.repeat(centres, counts, axis=-1)
    return weighted_sum(residuals**2, weights), weighted_sum(centres**2, shares)


def number_labels(by: ArrayLike, n_rows: int) -> Ints:
    """Return the position of each row's label among the sorted, distinct labels."""
    labels = np.asarray(by)
    if labels.shape != (n_rows,):
        raise ValueError(
            f"by must hold one label for each of the {n_rows} rows, got shape "
            f"{labels.shape}."
        )
    with suppress(TypeError):
        if np.all((labels == labels) & np.not_equal(labels, np.array(None))):
            return np.unique(labels, return_inverse=True)[1]
    raise ValueError("by must hold labels that can be sorted, and no missing ones.")


def even_levels(n: int) -> Floats:
    """Return n numbers that fill (0, 1) evenly, to break ties without random ones."""
    return (0.5 + np.arange(n) * (np.sqrt(5) - 1) / 2) % 1


def _halfway(low: Floats, high: Floats) -> Floats:
    """Return the float with as many floats below as above it within each bracket."""
    a, b = (np.sign(x).astype(np.int64) * np.abs(x).view(np.int64) for x in (low, high))
    middle = (a >> 1) + (b >> 1) + (a & b & 1)
    return np.copysign(np.abs(middle).view(np.float64), middle)


def last_true(
    holds: Callable[[Floats], Bools], inside: Floats, outside: Floats
) -> Floats:
    """Return the last floats from ``inside`` towards ``outside`` where a test holds.

    The test must hold at ``inside``, fail at ``outside``, and change only once.
    """
    while (unsettled := np.nextafter(inside, outside) != outside).any():
        middle = np.where(unsettled, _halfway(inside, outside), inside)
        held = holds(middle)
        inside = np.where(held, middle, inside)
        outside = np.where(held, outside, middle)
    return inside


def invert_cdf(
    cdf: Callable[[Floats], Floats], levels: Floats, low: Floats, high: Floats
) -> Floats:
    """Return the smallest x in each finite bracket with ``cdf(x) >= level``.

    Secant steps (the Illinois method) solve the smooth cases. What remains is
    bisected down to neighbouring floats, which finds a jump exactly.
    """
    below = cdf(low) - levels
    last = np.maximum(np.nextafter(high, -np.inf), low)
    above = cdf(last) - levels
    roots = np.where(below >= 0, low, high)
    unsolved = (below < 0) & (above >= 0)
    high, side = last, np.zeros(low.shape)
    for step in range(_SECANT_STEPS + 65):
        if not unsolved.any():
            break
        x = _halfway(low, high)
        if step < _SECANT_STEPS:
            secant = low - (high - low) * below / np.where(unsolved, above - below, 1.0)
            x = np.where((secant > low) & (secant < high), secant, x)
        error = cdf(x) - levels
        reached = error >= 0
        # An end that stays twice counts for half, which keeps the steps superlinear.
        below = np.where(reached, np.where(side > 0, below / 2, below), error)
        above = np.where(reached, error, np.where(side < 0, above / 2, above))
        low, high = np.where(reached, low, x), np.where(reached, x, high)
        side = np.where(reached, 1.0, -1.0)
        close = np.abs(error) <= 1e-14 * levels
        roots = np.where(unsolved, np.where(close, x, high), roots)
        unsolved &= ~close & (np.nextafter(low, np.inf) < high)
    return roots


@lru_cache(maxsize=8)
def even_cube(k: int, m: int) -> Floats:
    """Return k orders (k, m) of m evenly spaced levels that fill the cube evenly."""
    engine = qmc.Sobol if k <= qmc.Sobol.MAXDIM else qmc.LatinHypercube
    return (engine(k, seed=0).random(m).T.argsort().argsort() + 0.5) / m
