"""Closed forms, root finding and tables for normal variables and their mixtures."""

import numpy as np
from numpy.polynomial import legendre, polynomial
from scipy.special import erf, log_ndtr, ndtr, ndtri

from .._checks import Floats
from ._arrays import (
    TINY,
    binary_unit,
    pieces,
    row_starts,
    safe_log,
    search_rows,
    take_rows,
)

LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)
MAX_SCORE = 1e100  # standard scores stop here, so that their squares are finite
# Stored models depend on this constant: changing it changes their forecasts.
_SMOOTH = 4.0  # from this standard deviation on, rounding is a small correction

TABLE_ERROR = 2e-9
# The powers of the nodes, in a cell that runs from -1 to 1.
_POWERS = np.vander(legendre.leggauss(16)[0], increasing=True)
# This takes the density at the nodes to the coefficients of its integral from -1.
_INTEGRAL = polynomial.polyint(np.linalg.inv(_POWERS), lbnd=-1)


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


class MixtureTable:
    """The cdf of p mixtures with parameters (p, c), as a polynomial in a few cells.

    No cell is much wider than three scales of a component that reaches into it. The
    density at the cell's Gauss-Legendre nodes then fixes the cdf to within
    `TABLE_ERROR`, and each further point costs one polynomial, however many components
    there are.

    ``knots`` (p, g) are the ends of the cells; a row with fewer repeats its last.
    """

    def __init__(self, weights: Floats, means: Floats, scales: Floats) -> None:
        scales = np.maximum(scales, 4 * np.spacing(np.abs(means)))
        # A light component ends sooner, at the same density, and allows wider cells.
        reach = np.sqrt(np.maximum(49 + 2 * np.log(weights + TINY), 0.0))
        reach = np.where(reach > 0, reach * scales, -np.inf)
        starts, stops = means - reach, means + reach
        strides = 3 * scales * np.maximum(weights, 0.02) ** (-1 / len(_INTEGRAL))
        self.knots = knots = _lay_knots(*(a.T.copy() for a in (starts, stops, strides)))
        self.lengths = np.diff(knots, append=knots[:, -1:])
        (p, g), c = knots.shape, means.shape[1]
        ends = np.hstack([knots[:, 1:], knots[:, -1:]])
        densities = np.zeros((len(_POWERS), p * g))
        for rows in pieces(p, 3 * g * c):
            meets = starts[rows, None] < ends[rows, :, None]
            meets &= knots[rows, :, None] < stops[rows, None]
            pairs = meets.ravel().nonzero()[0] + rows.start * g * c
            cells = pairs // c
            own = pairs - (cells - cells // g) * c
            widths = scales.take(own)
            radii = self.lengths.take(cells) / (2 * widths)
            scores = (knots.take(cells) - means.take(own)) / widths + radii
            # A log density is a parabola in the node, so one product gives them all.
            parabolas = np.empty((3, len(pairs)))
            parabolas[0] = np.log(weights.take(own) * radii + TINY) - scores**2 / 2
            parabolas[1], parabolas[2] = scores * radii, radii**2
            logs = _POWERS[:, :3] * [1, -1, -0.5] @ parabolas
            firsts = np.concatenate([[True], cells[1:] != cells[:-1]]).nonzero()[0]
            sums = np.add.reduceat(np.exp(logs, out=logs), firsts, axis=1)
            densities[:, cells[firsts]] = sums
        self.terms = _INTEGRAL @ densities  # the powers, and then all rows' cells
        masses = self.terms.sum(axis=0).reshape(knots.shape)
        cumulative = masses.cumsum(axis=1)
        self.terms[0] += (cumulative - masses).ravel()
        self.totals = cumulative[:, -1:]

    def cdf(self, y: Floats) -> Floats:
        """Return the probabilities below points (p, 1, j)."""
        cells = np.maximum(search_rows(self.knots, y[:, 0], strict=False) - 1, 0)
        lengths = take_rows(self.lengths, cells)
        depths = np.clip(y[:, 0] - take_rows(self.knots, cells), 0, lengths)
        t, index = 2 * depths / (lengths + TINY) - 1, cells + row_starts(self.knots)
        cdf = np.zeros(t.shape)
        for term in self.terms[::-1]:
            cdf *= t
            cdf += term.take(index)
        return (cdf / self.totals)[:, None]

    def quantile(self, levels: Floats, n_steps: int = 3) -> Floats:
        """Return the quantiles (p, q) at levels that are well inside (0, 1).

        Steps of Newton's method start from a line through an eighth of a cell.
        """
        marks, stride = np.linspace(-1, 1, 8, endpoint=False, retstep=True)
        cdf = self.terms.T @ np.vander(marks, len(self.terms), increasing=True).T
        cdf, levels = cdf.reshape(len(self.knots), -1), levels * self.totals
        index = search_rows(cdf, levels, strict=True) - 1
        low, high = take_rows(cdf, index), take_rows(cdf, index + 1)
        cells, start = index // len(marks), marks[index % len(marks)]
        t = start + stride * (levels - low) / (high - low)
        index = cells + row_starts(self.knots)
        terms = [term.take(index) for term in self.terms if n_steps]
        for _ in range(n_steps):
            value, slope = np.zeros((2, *t.shape))
            for term in terms[::-1]:
                slope *= t
                slope += value
                value *= t
                value += term
            t += (levels - value) / np.maximum(slope, TINY)
            t = t.clip(start, start + stride)
        depths = take_rows(self.lengths, cells) * (t + 1) / 2
        return take_rows(self.knots, cells) + depths


def _lay_knots(starts: Floats, stops: Floats, strides: Floats) -> Floats:
    """Step upwards, each time as far as all components (c, p) in reach allow."""
    knots, last = [starts.min(axis=0)], stops.max(axis=0)
    while ((x := knots[-1]) < last).any():
        np.putmask(starts, stops <= x, np.inf)  # those that are passed allow anything
        allowed = np.maximum(x + strides, starts)
        knots.append(np.minimum(allowed.min(axis=0), last))
    return np.stack(knots, axis=1)
