"""Find the value from which a skewed target is best measured on a logarithmic scale."""

import numpy as np
from scipy.optimize import minimize_scalar

from .._checks import Floats
from ._solution import Task

_ROWS = 2000  # that tell the origin well enough


def find_origin(task: Task) -> tuple[float, float] | None:
    """Return the origin and the direction, unless no logarithm beats the plain scale.

    The origin lies beyond an end of the targets, so it moves and turns with them. It is
    where the left-out errors are most likely under Laplace's law.
    """
    task = task.sample(_ROWS)
    y, weight, smoother = task.problem.y, task.problem.evidence, task.smoother()
    share, span = weight / weight.sum(), np.ptp(y)
    if not 0 < span < np.inf:
        return None

    def surprise(values: Floats, steps: int = 2) -> float:
        values = values - share @ values
        scale = np.sqrt(share @ values**2) + 1e-300
        smoother.fit(values / scale, np.ones(len(y)), steps, None)
        errors = np.abs(values - scale * smoother.left_out.mean)
        return float(np.log(share @ errors + 1e-300))

    def of_logarithm(log_room: float, distance: Floats) -> float:
        logs = np.log(distance + np.exp(log_room))
        return surprise(logs) + float(share @ logs)

    distances = {1.0: (y - y.min()) / span, -1.0: (y.max() - y) / span}
    plain = surprise(distances[1.0], 6)
    tried = {side: of_logarithm(0.0, own) for side, own in distances.items()}
    direction = min(tried, key=tried.__getitem__)
    if (plain - tried[direction]) * weight.sum() < 1:
        return None
    # New targets may lie beyond the end by about as much as the last ones lie within.
    distance = distances[direction]
    least = max(np.unique(distance)[:4][-1], 1e-9)
    best = minimize_scalar(
        of_logarithm,
        bounds=(np.log(least), 2.0),
        args=(distance,),
        options={"xatol": 0.2},
    )
    end = y.min() if direction > 0 else y.max()
    origin = float(end - direction * span * np.exp(best.x))
    return None if origin == end else (origin, direction)
