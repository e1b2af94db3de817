"""Bisection down to neighbouring floats, and the inversion of a cdf that may jump."""

from collections.abc import Callable

import numpy as np

from .._checks import Bools, Floats

_SECANT_STEPS = 24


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
