"""Spread part of a neighbours forecast to nearby targets."""

import numpy as np

from ..._checks import Floats
from ..._encoding._targets import TargetEncoding
from ..._forecast._candidates import Candidates

# The part of an atom's probability that blurring spreads. Stored forecasts rest on it.
_BLURRED = 0.35
_RUN = 32  # atoms that are handled together
_FARTHEST = 150.0  # widths; smaller factors would lead to slow, denormal numbers


class Blur:
    """Pass part of each atom's probability to targets within about ``width``.

    A forecast that rests on a few rows has gaps between their targets, and ends too
    soon. Atom i gives to atom j in proportion to j's weight times exp(-distance /
    width), with the width in mean absolute deviations on the scale of training.
    Blurring leaves the probability of a bound unchanged.
    """

    def __init__(
        self, candidates: Candidates, width: float, target: TargetEncoding
    ) -> None:
        atoms = candidates.atoms()
        inside = ~np.isin(atoms, [target.lower, target.upper])
        if target.log_scale:
            atoms = target.log_scale.inverse(atoms)
        mass = np.add.reduceat(candidates.weight, candidates.starts)
        mass = np.maximum(mass / mass.sum(), 1e-100)
        width = width * (mass @ np.abs(atoms - mass @ atoms)) + 1e-300

        def decay(gaps: Floats) -> Floats:
            return np.exp(np.minimum(np.abs(gaps), _FARTHEST * width) / -width)

        runs = np.pad(atoms, (0, -len(atoms) % _RUN), mode="edge").reshape(-1, _RUN)
        ends = runs[:, [0, -1]]
        self._within = decay(runs[:, :, None] - runs[:, None])
        self._to_ends = decay(runs[:, :, None] - ends[:, None])
        # From the upper end of a run to the lower end of each later one, and back.
        self._between = np.zeros((len(runs), 2, len(runs), 2))
        upwards = np.triu(decay(ends[:, 1:] - ends[:, 0]), 1)
        self._between[:, 1, :, 0], self._between[:, 0, :, 1] = upwards, upwards.T

        self._taken = inside * mass
        reached = np.where(inside, self._convolve(self._taken[None])[0], 1.0)
        self._given = inside * _BLURRED / reached
        self._kept = 1 - inside * _BLURRED

    def __call__(self, weights: Floats) -> Floats:
        """Return the blurred probabilities of the atoms, (..., n_atoms)."""
        rows = weights.reshape(-1, weights.shape[-1])
        blurred = self._convolve(rows * self._given) * self._taken
        blurred += rows * self._kept
        return blurred.reshape(weights.shape)

    def _convolve(self, rows: Floats) -> Floats:
        """Return the sums over i of ``rows[:, i]`` times the decay from i to each j.

        The decay over a distance is the product of those over its parts. So all that
        passes between two runs goes by way of their ends, at nearly linear cost.
        """
        (n, n_atoms), n_runs = rows.shape, len(self._within)
        padded = np.zeros((n, n_runs * _RUN))
        padded[:, :n_atoms] = rows
        runs = padded.reshape(n, n_runs, _RUN).swapaxes(0, 1)
        leaving = (runs @ self._to_ends).swapaxes(0, 1).reshape(n, -1)
        arriving = leaving @ self._between.reshape(2 * n_runs, -1)
        sums = runs @ self._within
        sums += arriving.reshape(n, n_runs, 2).swapaxes(0, 1) @ self._to_ends.mT
        return sums.swapaxes(0, 1).reshape(n, -1)[:, :n_atoms]
