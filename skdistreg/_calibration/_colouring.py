"""Give draws of several outputs the covariance that held-out errors have.

The energy score hardly tells a smooth path from a jagged one. So a network that is
trained on it has ragged means, and draws steps that are far too large.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._checks import Floats
from ..distributions._internal import Atoms, Block, Draws
from ._covariance import covariance, matrix_power
from ._held_out import HeldOutForecast
from ._joint_score import drawn_errors, error_units


@dataclass(frozen=True)
class Colouring:
    """Linear maps (k, k) of means less the ``centre``, and of draws less means."""

    centre: Floats
    of_means: Floats
    of_draws: Floats

    @classmethod
    def fit(cls, held: HeldOutForecast) -> Self:
        """Return the maps that match the held-out errors, and move the draws least."""
        y, training = held.rows.y, held.training
        errors = drawn_errors(replace(held, dist=held.whole))
        unit, (k, m) = error_units(errors), errors.shape[1:]
        drawn = (errors - errors.mean(axis=2, keepdims=True)) / unit[:, None]
        centre = np.average(training.y, axis=0, weights=training.weight)
        means, y = (held.dist.mean() - centre) / unit, (y - centre) / unit
        # The widest forecasts, and the largest errors, must not decide alone.
        size = (
            np.square(drawn).mean(axis=(1, 2)) + np.square(y - means).mean(axis=1) / 10
        )
        weight = held.shares / (size + np.median(size) / 10 + 1e-300)
        weight /= weight.sum()

        # Along an axis on which the targets hardly vary, the means are mostly noise.
        axes = np.linalg.eigh(np.cov((training.y / unit).T, aweights=training.weight))[
            1
        ]
        said, wrong = means @ axes, (y - means) @ axes
        doubt = 20 * weight @ wrong**2 / held.n_effective + 1e-300
        slopes = 1 + weight @ (said * wrong) / (weight @ said**2 + doubt)
        of_means = axes * slopes.clip(0, 1) @ axes.T

        rows = np.hstack(drawn * np.sqrt(weight / (m - 1))[:, None, None])
        given = rows @ rows.T + 1e-9 * np.eye(k)
        wanted = covariance(y - means @ of_means, weight) + 1e-9 * np.eye(k)
        root, inverse = matrix_power(given, 0.5), matrix_power(given, -0.5)
        of_draws = inverse @ matrix_power(root @ wanted @ root, 0.5) @ inverse
        return cls(
            centre, *(unit[:, None] * own / unit for own in (of_means, of_draws))
        )

    def apply(self, block: Block) -> Draws:
        """Return the moved draws. No value leaves a bound, or reaches one."""
        atoms, centre = block.atoms(), self.centre[:, None]
        mean = atoms.mean()[..., None]
        values = (
            centre
            + self.of_means @ (mean - centre)
            + self.of_draws @ (atoms.values - mean)
        )
        support = block.support
        stays = support.at_bound(atoms.values) | support.at_bound(support.clip(values))
        values = np.where(stays, atoms.values, values)
        moved = Atoms(values, atoms.weights, atoms.members)
        kept = {
            k: getattr(block, k) for k in ("unit", "smoothing") if hasattr(block, k)
        }
        return Draws.of(moved, block, **kept)
