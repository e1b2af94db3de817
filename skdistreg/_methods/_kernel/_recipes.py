"""Which kinds of process to try on a table, and the second scale of its target."""

from dataclasses import replace

import numpy as np

from ..._checks import Floats
from ..._encoding._targets import TargetEncoding
from ...distributions._internal import Curve
from ._process import Recipe

# No kind of process is best on all tables. Further members repeat the list.
USUAL = [
    Recipe(uneven=True, loss="student"),
    Recipe(rotates=True, warps=True),
    Recipe(ramps=True, loss="student"),
    Recipe(rotates=True),
    Recipe(uneven=True, warps=True),
    Recipe(rotates=True, uneven=True),
]
# A few rows cannot tell the columns apart, and their leave-one-out scores are noisy.
FOR_FEW_ROWS = [
    Recipe(loss="likelihood", stiffness=2),
    Recipe(loss="likelihood", stiffness=100, straight=True, warps=True),
    Recipe(loss="likelihood", stiffness=100, straight=True),
    Recipe(loss="likelihood", stiffness=3, warps=True),
    Recipe(loss="likelihood", stiffness=10, straight=True, warps=True, ramps=True),
    Recipe(loss="likelihood", stiffness=3, rotates=True, uneven=True, warps=True),
]
_FEW_ROWS = 150
_BENDS = np.linspace(
    -3, 3, 25
)  # logarithms of the ratio of a warp's slopes at its ends
_N_KNOTS = 65


def choose_recipes(n_rows: int, has_groups: bool) -> list[Recipe]:
    """Return the kinds of process for a table, the most useful first."""
    if n_rows < _FEW_ROWS:
        return FOR_FEW_ROWS
    if has_groups:  # leaving one row out says nothing of new groups
        return [replace(recipe, loss="likelihood") for recipe in USUAL]
    return USUAL


def other_scale(targets: Floats, target: TargetEncoding) -> Curve | None:
    """Return the map from standardised targets to a second scale, if there is one.

    For targets on a logarithmic scale it is the plain scale. For others it is the
    shifted logarithm, or its mirror image, that leaves them least skewed.
    """
    if curve := target.log_scale:
        return Curve(curve.x, (curve.y - target.center) / target.scale)
    if len(np.unique(targets.round(6))) < 3:
        return None
    knots = np.linspace(targets.min(), targets.max(), _N_KNOTS)
    along = np.linspace(0, 1, _N_KNOTS)

    def bent(bend: float) -> Curve:
        heights = np.log1p(np.expm1(bend) * along) / bend if bend else along
        values = np.interp(targets, knots, heights)
        return Curve(knots, (heights - values.mean()) / values.std())

    return min(map(bent, _BENDS), key=lambda warp: abs(np.mean(warp(targets) ** 3)))
