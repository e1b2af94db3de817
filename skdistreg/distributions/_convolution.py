"""The sum of independent discrete variables, by Fourier transforms on lattices."""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from .._checks import Floats
from ._arrays import Ints

N_POINTS = 2048  # the most that describe a sum
_LATTICE = 4096
_SCALE_RATIO = 16  # between the largest terms of one lattice and of the next
_NEVER = 1e-11  # tails of less probability are cut off


@dataclass(frozen=True)
class Terms:
    """Several kinds of variable, with their points in flat arrays.

    Point i has the value ``values[i]`` and belongs to the kind ``kinds[i]``. The sum
    holds ``counts[j]`` variables of kind j. Values are sorted by their magnitude.
    """

    values: Floats
    kinds: Ints
    counts: Ints
    integer: bool

    def convolve(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the points of the sum and their probabilities, given the terms'.

        No one lattice is both fine enough for the bulk and long enough for a heavy
        tail. So the outcomes are split by the size of their largest term, and each
        range of sizes gets a lattice of its own.
        """
        sizes = np.abs(self.values)
        beyond = np.cumsum((weights * self.counts[self.kinds] * (sizes > 0))[::-1])
        chances = np.array([0.5, _NEVER]) * min(beyond[-1], 1)
        usual, largest = sizes[::-1][beyond.searchsorted(chances)]
        limit, start, parts = 4 * usual, 0, []
        while not start or sizes[start - 1] < largest:
            stop = int(sizes.searchsorted(min(limit, largest), side="right"))
            if stop > start:
                parts.append(self._on_lattice(weights[:stop], start))
            limit, start = limit * _SCALE_RATIO, stop
        return condense(*np.hstack(parts))

    def _on_lattice(self, weights: Floats, start: int) -> Floats:
        """Return sums and probabilities, (2, m), of the points that are given weights.

        Only the outcomes with a term from the point ``start`` onwards count.
        """
        values, kinds = self.values[: len(weights)], self.kinds[: len(weights)]
        unit, n_kinds = abs(values[-1]) or 1.0, len(self.counts)
        first, second = (
            np.bincount(kinds, weights * (values / unit) ** power, n_kinds)
            for power in (1, 2)
        )
        std = np.sqrt(self.counts @ np.maximum(second - first**2, 0))
        width = 2 * unit * (8 * std + 4)
        step, length = width / _LATTICE, _LATTICE
        if self.integer:
            step = np.ceil(step)
            length = fft.next_fast_len(int(width / step) + 1, real=True)

        # Cubic interpolation keeps three moments of a term, even within one step.
        cells, t = np.divmod(values / step, 1)
        shares = weights * [
            t * (t - 1) * (2 - t) / 6,
            (t + 1) * (t - 1) * (t - 2) / 2,
            (t + 1) * t * (2 - t) / 2,
            (t + 1) * t * (t - 1) / 6,
        ]
        places = (cells.astype(np.intp) + np.arange(-1, 3)[:, None]) % length
        places += kinds * length

        def spectrum(stop: int) -> Floats:
            flat = places[:, :stop].ravel(), shares[:, :stop].ravel()
            table = np.bincount(*flat, n_kinds * length).reshape(n_kinds, length)
            return np.prod(fft.rfft(table) ** self.counts[:, None], axis=0)

        masses = fft.irfft(spectrum(len(t)) - (spectrum(start) if start else 0), length)
        # The lattice is a circle, which is cut open opposite the mean.
        cells = np.arange(length) + round(unit * (self.counts @ first) / step)
        cells -= length // 2
        return np.stack([cells * step, masses[cells % length]])


def condense(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Merge points into at most `N_POINTS`, evenly spaced in their normal scores.

    Interpolation and rounding leave some weights negative; those are smoothed away.
    """
    values, index = np.unique(values, return_inverse=True)
    levels = np.cumsum(np.bincount(index, weights))
    levels = levels / levels[-1]
    if len(values) > 1:  # the nearest cdf that never falls has the same mean
        levels[:-1] = isotonic_regression(levels[:-1], weights=np.diff(values)).x
    levels = np.clip(levels, _NEVER, 1 - _NEVER)
    weights = np.diff(levels, prepend=_NEVER)
    scores = ndtri(levels - weights / 2) / ndtri(_NEVER)
    cells = np.rint((1 - scores) * (N_POINTS - 1) / 2)[weights > 0]
    values, weights = values[weights > 0], weights[weights > 0]
    return merge_runs(cells, values, weights / weights.sum())


def merge_runs(keys: Floats, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Replace each run of points with equal keys by one point at their mean."""
    starts = np.flatnonzero(np.diff(keys, prepend=np.nan))
    firsts, totals = values[starts], np.add.reduceat(weights, starts)
    # Measuring from the first point keeps equal values exactly as they are.
    offsets = values - np.repeat(firsts, np.diff(starts, append=len(keys)))
    return firsts + np.add.reduceat(offsets * weights, starts) / totals, totals
