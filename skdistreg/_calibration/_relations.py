"""Hold draws to the exact linear relations of the targets, such as a fixed total."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._checks import MANY_OUTPUTS, Floats
from ..distributions._internal import Atoms, Block, Draws, typical_size
from ._held_out import TrainingTargets


@dataclass(frozen=True)
class Relations:
    """Every target y has a tiny gap, ``normals @ ((y - centre) / scale)``.

    The ``normals`` (r, k) are orthonormal, and ``centre`` and ``scale`` have shape
    (k, 1). The ``gaps`` (r, m) are those of some training rows. They are 0 for an exact
    total, but not for rounded percentages, or for the two ends of a short event.
    """

    normals: Floats
    centre: Floats
    scale: Floats
    gaps: Floats

    @classmethod
    def of(cls, training: TrainingTargets) -> Self | None:
        """Return those that hold up to the targets' rounding, if there are any."""
        y = training.y
        y = y if training.missing is None else y[~training.missing.any(axis=1)]
        n, k = y.shape
        if not 2 <= k <= min(n - 5, MANY_OUTPUTS):
            return None
        # A few rows may break a relation, by a slip or by having been winsorised.
        y = y[np.argsort(_leverage(y))[: max(n - 1 - n // 100, k + 5)]]
        # An output with hardly any distinct values could follow another by chance.
        varies = np.sum(y != np.median(y, axis=0), axis=0) >= 5
        centre, scale = y.mean(axis=0), np.where(varies, np.ptp(y, axis=0), 1.0)
        z = (y - centre) / scale
        normals = np.zeros((varies.sum(), k))
        normals[:, varies] = np.linalg.eigh(z[:, varies].T @ z[:, varies])[1].T
        gaps, most = normals @ z.T, 1e-5  # which is the precision of float32
        if n >= 4 * k + 20:  # on fewer rows, small gaps arise by chance
            steps = np.array([_decimal_step(column) for column in y.T]) / scale
            most += np.minimum(0.6 * np.abs(normals) @ steps, 0.03)
        if not (holds := np.abs(gaps).max(axis=1) < most).any():
            return None
        some = np.random.default_rng(0).permutation(len(y))[:256]
        gaps = gaps[holds][:, some]
        return cls(normals[holds], centre[:, None], scale[:, None], gaps)

    def apply(self, block: Block) -> Draws:
        """Return a forecast's draws, each moved the least way to a training row's gap.

        A forecast whose own gaps are as small as those may know more, and keeps them.
        """
        atoms, support = block.atoms(joint=True), block.support
        values, unit = atoms.values, typical_size(atoms)
        ends = values.min(axis=2, keepdims=True), values.max(axis=2, keepdims=True)
        own, reach = self._gap(values), np.abs(self.gaps).max(axis=1, keepdims=True)
        aim = self.gaps.take(np.arange(values.shape[2]), axis=1, mode="wrap")
        aim = np.where(np.square(own).mean(2, keepdims=True) > reach**2, aim, own)
        # Outputs give way in proportion to their variance.
        give = np.square(unit * (np.ptp(values, axis=2) > 0) / self.scale.T) + 1e-9
        towards = give[..., None] * self.normals.T
        gain = towards @ np.linalg.inv(self.normals @ towards)
        # At first a value stays within its output's range, and on a mass at its end.
        for attempt in range(100):
            if attempt == 20:  # a mass is left only for a gap that no training row had
                aim = np.where(np.abs(now := self._gap(values)) <= reach, now, aim)
            gap = self._gap(values) - aim
            if not (is_off := np.abs(gap).max(axis=1, keepdims=True) > 1e-13).any():
                break
            step = -gain @ gap
            low, high = ends if attempt < 20 else (support.lower, support.upper)
            step *= (values > low) | ((step > 0) & (attempt >= 20))
            step *= (values < high) | ((step < 0) & (attempt >= 20))
            effect = self.normals @ step
            length = -np.sum(gap * effect, 1) / (np.square(effect).sum(1) + 1e-300)
            values = values + is_off * length[:, None] * step * self.scale
            values = values.clip(low, high)
        values = self._rounded(values, aim) if support.integer else values
        return Draws.of(Atoms(values, atoms.weights, atoms.members), block, unit=unit)

    def _gap(self, values: Floats) -> Floats:
        return self.normals @ ((values - self.centre) / self.scale)

    def _rounded(self, values: Floats, aim: Floats) -> Floats:
        """Round to whole numbers, the largest remainders first, to keep a total."""
        rounded, slopes = np.rint(values), self.normals / self.scale.T
        for _ in range(len(self.scale)):
            left = values - rounded
            # A step of 1 changes the squared gap by this much.
            change = 2 * np.sign(left) * (slopes.T @ (self._gap(rounded) - aim))
            helps = change < -1.001 * np.square(slopes).sum(axis=0)[:, None]
            if not helps.any():
                break
            best = (np.abs(left) * helps).argmax(axis=1, keepdims=True)
            rounded += (
                np.sign(left) * helps * (np.arange(len(slopes.T))[:, None] == best)
            )
        return rounded


def _leverage(y: Floats) -> Floats:
    """Return how much of some direction's spread each row of y (n, k) makes alone."""
    z = (y - y.mean(axis=0)) / (np.ptp(y, axis=0) + 1e-300)
    return np.vecdot(z @ np.linalg.pinv(z.T @ z, rtol=1e-12, hermitian=True), z)


def _decimal_step(values: Floats) -> float:
    """Return the power of ten to which the values were rounded, or 0 for none."""
    some = values[:1000]
    for digits in range(7):
        if np.allclose(some.round(digits), some, rtol=2e-7, atol=0):
            return 10.0**-digits
    return 0.0
