"""A proper score that sees the dependence of several outputs.

The energy score is all but blind to the small differences between adjacent outputs,
and to whether draws lie on a thin curve. This one whitens the errors, and takes a
small power of their distances, which keeps it proper.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import pdist, squareform

from .._checks import MANY_OUTPUTS, Floats
from ..distributions._internal import Block, collect
from ._change import Change
from ._covariance import matrix_power
from ._held_out import HeldOutForecast
from ._relations import Relations

POWER = 0.1
KEENNESS = 25.0  # makes a relative change of this score as telling as one of the CRPS


def joint_rows(held: HeldOutForecast) -> int:
    """Return how many rows are worth their time and memory."""
    return int(np.clip(40_000 // held.rows.y.shape[1], 10, 600))


def drawn_errors(held: HeldOutForecast, relations: Relations | None = None) -> Floats:
    """Return draws less their targets, (n, k, m)."""
    rng, shape = np.random.default_rng(0), (held.rows.y.shape[1], 64)

    def draw(block: Block) -> Floats:
        return (relations.apply(block) if relations else block).sample(shape[1], rng)

    return collect(held.dist, draw, *shape) - held.rows.y[..., None]


def error_units(errors: Floats) -> Floats:
    """Return each output's mean absolute error, or 1 if it has none."""
    units = np.abs(errors).mean(axis=(0, 2))
    return np.where(units > 0, units, 1.0)


def joint_form(held: Sequence[HeldOutForecast]) -> Floats:
    """Return the forms (n, p, p) that take a mixture's weights to each row's score."""
    relations = Relations.of(held[0].training)
    errors = np.stack([drawn_errors(part, relations) for part in held], axis=1)
    n, p, k, m = errors.shape
    errors *= held[0].rows.seen[:, None, :, None]
    errors /= error_units(errors[:, 0])[:, None]
    rows = np.hstack(errors[:, 0] * np.sqrt(held[0].shares / m)[:, None, None])
    if k <= MANY_OUTPUTS:
        errors = matrix_power(rows @ rows.T + 1e-8 * np.eye(k), -0.5) @ errors
    form = np.empty((n, p, p))
    for i, own in enumerate(errors):
        points = own.mT.reshape(p * m, k)
        miss = (np.linalg.norm(points, axis=1) ** POWER).reshape(p, m).mean(axis=1)
        apart = squareform(pdist(points) ** POWER).reshape(p, m, p, m).mean(axis=(1, 3))
        form[i] = (miss + miss[:, None] - apart * (1 + np.eye(p) / (m - 1))) / 2
    return form


def joint_change(before: HeldOutForecast, after: HeldOutForecast) -> Change:
    """Compare two forecasts of the same rows."""
    both = [held.first(joint_rows(held)) for held in (before, after)]
    form = joint_form(both)
    return Change.between(form[:, 0, 0], form[:, 1, 1], both[0].shares)
