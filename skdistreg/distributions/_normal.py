"""Closed forms and root finding for normal variables and their mixtures."""

import numpy as np
from scipy.special import erf, log_ndtr, ndtr, ndtri

from .._checks import Floats
from ._arrays import binary_unit, safe_log

LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)
MAX_SCORE = 1e100  # standard scores stop here, so that their squares are finite
# Stored models depend on this constant: changing it changes their forecasts.
_SMOOTH = 4.0  # from this standard deviation on, rounding is a small correction


def standardise(y: Floats, means: Floats, scales: Floats) -> Floats:
    """Return standard scores, finite also for an infinite y."""
    with np.errstate(over="ignore"):
        return np.clip((y - means) / scales, -MAX_SCORE, MAX_SCORE)


def density(z: Floats) -> Floats:
    """Return the standard normal density."""
    return np.exp(np.maximum(-0.5 * z**2, -700.0) - LOG_ROOT_TAU)


def mean_absolute(means: Floats, scales: Floats) -> Floats:
    """Return E|X| for normal X."""
    z = standardise(means, np.zeros(()), scales)
    return means * erf(z / np.sqrt(2)) + 2 * scales * density(z)


def log_mass(low: Floats, high: Floats, scales: Floats) -> Floats:
    """Return log P(low < Z < high) for a half-line or a cell of width 1 / scales."""
    flip = low + high > 0  # the lower tail is the accurate one
    low, high = np.where(flip, -high, low), np.where(flip, -low, high)
    top = log_ndtr(high)
    mass = top + safe_log(-np.expm1(np.minimum(log_ndtr(low) - top, 0.0)))
    middle = -0.125 * (low + high) ** 2 - LOG_ROOT_TAU - np.log(scales)
    return np.where(np.isfinite(mass) & (high - low > 1e-6), mass, middle)


def moments(
    means: Floats, scales: Floats, lower: Floats, upper: Floats, integer: bool
) -> tuple[Floats, Floats, Floats]:
    """Return the means and variances of rounded and clipped normals (n, k, c).

    The third result is a unit of the target, and the variances are in its square.
    """
    unit = binary_unit(scales[..., None])[..., 0]
    if not (integer or np.isfinite(lower).any() or np.isfinite(upper).any()):
        return means, (scales / unit) ** 2, unit
    if integer:
        unit = np.where(scales < _SMOOTH, 1.0, unit)
    # Moments are taken about a nearby point of the support, so nothing cancels.
    origin = np.clip(np.floor(means + 0.5) if integer else means, lower, upper)
    a, b = (np.clip(standardise(end, means, scales), -40, 40) for end in (lower, upper))
    low, high = (
        np.where(np.isfinite(end), standardise(end, origin, unit), 0.0)
        for end in (lower, upper)
    )
    shift, widths = standardise(means, origin, unit), scales / unit
    below, above = ndtr(a), ndtr(-b)
    inside = np.where(a > 0, ndtr(-a) - above, ndtr(b) - below)
    at_a, at_b = (np.where(np.abs(z) < 37, density(z), 0.0) for z in (a, b))
    pull = widths * (at_a - at_b)
    first = low * below + high * above + shift * inside + pull
    second = low**2 * below + high**2 * above + (shift**2 + widths**2) * inside
    second += 2 * shift * pull + widths**2 * (a * at_a - b * at_b)
    if integer:
        # Euler-Maclaurin terms for wide components, a direct sum for narrow ones.
        first += (at_b - at_a) / (24 * scales) / unit
        second += (inside + (high * at_b - low * at_a) / widths) / 12 / unit / unit
        narrow = scales < _SMOOTH
        room = (lower - origin)[narrow], (upper - origin)[narrow]
        first[narrow], second[narrow] = _sum_cells(shift[narrow], scales[narrow], *room)
    return origin + first * unit, np.maximum(second - first**2, 0.0), unit


def _sum_cells(
    means: Floats, scales: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """Return two raw moments of rounded, clipped normals whose mode is 0."""
    first, second = np.zeros_like(means), np.zeros_like(means)
    for step in range(1, int(8 * scales.max(initial=0)) + 3):
        up = ndtr((means - step + 0.5) / scales) * (step <= upper)
        down = ndtr((0.5 - step - means) / scales) * (-step >= lower)
        first += up - down
        second += (2 * step - 1) * (up + down)
    return first, second


def mixture_quantile(
    levels: Floats, weights: Floats, means: Floats, scales: Floats
) -> Floats:
    """Return one quantile, at a level (p,) inside (0, 1), of each mixture (p, c).

    Newton's method runs on the probit of the cdf, which is nearly linear in the
    tails. It gives way to bisection when it leaves the bracket or stalls.
    """
    sign = np.where(levels > 0.5, -1.0, 1.0)  # solve in the accurate, lower tail
    target = ndtri(np.minimum(levels, 1 - levels))
    origin = np.vecdot(weights, means)
    means = (means - origin[:, None]) * sign[:, None]
    own = means + scales * target[:, None]
    low, high = own.min(axis=1), own.max(axis=1)
    unit = binary_unit(np.abs(means) + scales)
    squares = (means / unit) ** 2 + (scales / unit) ** 2
    x = np.sqrt(np.vecdot(weights, squares)) * unit[:, 0] * target
    x = np.clip(x, low, high)
    heights, last_step = weights / scales, high - low
    roots, active = np.empty_like(x), np.arange(len(x))
    for _ in range(300):
        z = standardise(x[:, None], means, scales)
        probit = ndtri(np.minimum(np.vecdot(weights, ndtr(z)), 1.0))
        error = probit - target
        low, high = np.where(error < 0, x, low), np.where(error < 0, high, x)
        with np.errstate(all="ignore"):
            step = error * density(probit) / np.vecdot(heights, density(z))
        newton = x - step
        bracketed = (newton >= low) & (newton <= high)
        # A last Newton step squares the remaining error.
        solved = np.abs(error) < np.where(bracketed, 1e-8, 1e-14)
        accept = bracketed & (solved | (np.abs(step) <= 0.5 * last_step))
        moved = np.where(accept, newton, np.where(solved, x, 0.5 * (low + high)))
        last_step, x = np.abs(moved - x), moved
        roots[active] = x
        keep = ~solved & (last_step > 0)
        if not keep.any():
            break
        if not keep.all():
            active, x, low, high = active[keep], x[keep], low[keep], high[keep]
            target, last_step = target[keep], last_step[keep]
            weights, heights = weights[keep], heights[keep]
            means, scales = means[keep], scales[keep]
    return origin + sign * roots
