"""Hold draws to the exact linear relations of the targets, such as a fixed total."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._checks import MANY_OUTPUTS, Floats
from ..distributions._internal import Atoms, Block, Draws, typical_size
from ._held_out import TrainingTargets


@dataclass(frozen=True)
class Relations:
    """Every target y has ``normals @ ((y - centre) / scale) == 0``.

    The ``normals`` (r, k) are orthonormal, and the other two have shape (k, 1).
    """

    normals: Floats
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, training: TrainingTargets) -> Self | None:
        """Return those that hold to the precision of float32, if there are any."""
        y = training.y
        y = y if training.missing is None else y[~training.missing.any(axis=1)]
        if not 2 <= y.shape[1] <= min(len(y) - 5, MANY_OUTPUTS):
            return None
        centre, scale = y.mean(axis=0), np.ptp(y, axis=0)
        # An output with hardly any distinct values could follow another by chance.
        varies = np.sum(y != np.median(y, axis=0), axis=0) >= 5
        z = ((y - centre) / np.where(varies, scale, 1))[:, varies]
        axes = np.linalg.eigh(z.T @ z)[1].T
        exact = axes[np.abs(z @ axes.T).max(axis=0) < 1e-5]
        normals = np.zeros((len(exact), len(varies)))
        normals[:, varies] = exact
        scale = np.where(varies, scale, 1.0)
        return cls(normals, centre[:, None], scale[:, None]) if len(exact) else None

    def apply(self, block: Block) -> Draws:
        """Return a forecast's draws, each moved the least way that meets them."""
        atoms, support = block.atoms(joint=True), block.support
        values, unit = atoms.values, typical_size(atoms)
        ends = values.min(axis=2, keepdims=True), values.max(axis=2, keepdims=True)
        # Outputs give way in proportion to their variance.
        give = np.square(unit * (np.ptp(values, axis=2) > 0) / self.scale.T) + 1e-9
        towards = give[..., None] * self.normals.T
        gain = towards @ np.linalg.inv(self.normals @ towards)
        # At first a value stays within its output's range, and on a mass at its end.
        for attempt in range(100):
            gap = self._gap(values)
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
        values = self._rounded(values) if support.integer else values
        return Draws.of(Atoms(values, atoms.weights, atoms.members), block, unit=unit)

    def _gap(self, values: Floats) -> Floats:
        return self.normals @ ((values - self.centre) / self.scale)

    def _rounded(self, values: Floats) -> Floats:
        """Round to whole numbers, the largest remainders first, to keep a total."""
        rounded, slopes = np.rint(values), self.normals / self.scale.T
        for _ in range(len(self.scale)):
            left = values - rounded
            # A step of 1 changes the squared gap by this much.
            change = 2 * np.sign(left) * (slopes.T @ self._gap(rounded))
            helps = change < -1.001 * np.square(slopes).sum(axis=0)[:, None]
            if not helps.any():
                break
            best = (np.abs(left) * helps).argmax(axis=1, keepdims=True)
            rounded += (
                np.sign(left) * helps * (np.arange(len(slopes.T))[:, None] == best)
            )
        return rounded
