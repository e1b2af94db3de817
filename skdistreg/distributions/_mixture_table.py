"""The cdf of Gaussian mixtures, as a polynomial in each of a few cells.

No cell is much wider than three scales of a component that reaches into it. The density
at the cell's Gauss-Legendre nodes then fixes the cdf to within `TABLE_ERROR`, and each
further point costs one polynomial, however many components there are.
"""

import numpy as np
from numpy.polynomial import legendre, polynomial

from .._checks import Floats
from ._arrays import TINY, pieces, row_starts, search_rows, take_rows

TABLE_ERROR = 2e-9
# The powers of the nodes, in a cell that runs from -1 to 1.
_POWERS = np.vander(legendre.leggauss(16)[0], increasing=True)
# This takes the density at the nodes to the coefficients of its integral from -1.
_INTEGRAL = polynomial.polyint(np.linalg.inv(_POWERS), lbnd=-1)


class MixtureTable:
    """The mixtures of p rows, whose weights, means and scales are (p, c).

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
