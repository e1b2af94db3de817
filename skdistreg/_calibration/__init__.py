"""Mix, calibrate and check forecasts, by what held-out rows show."""

from ._calibration import Calibration
from ._change import Change
from ._copula import Copula
from ._diagnostics import Diagnostics
from ._favours import fit_favours
from ._held_out import MAX_HELD_OUT, HeldOutForecast, TrainingTargets
from ._joint_score import KEENNESS, joint_change, joint_rows
from ._mixing import Mixer, Mixture
from ._ranks import score_ranges
from ._relations import Relations

__all__ = [
    "KEENNESS",
    "MAX_HELD_OUT",
    "Calibration",
    "Change",
    "Copula",
    "Diagnostics",
    "HeldOutForecast",
    "Mixer",
    "Mixture",
    "Relations",
    "TrainingTargets",
    "fit_favours",
    "joint_change",
    "joint_rows",
    "score_ranges",
]
