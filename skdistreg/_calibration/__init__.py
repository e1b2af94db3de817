"""Mix, calibrate and check forecasts, by what held-out rows show."""

from ._calibration import Calibration
from ._change import Change
from ._diagnostics import Diagnostics
from ._favours import fit_favours
from ._held_out import MAX_HELD_OUT, HeldOutForecast, TrainingTargets
from ._mixing import Mixer, Mixture

__all__ = [
    "MAX_HELD_OUT",
    "Calibration",
    "Change",
    "Diagnostics",
    "HeldOutForecast",
    "Mixer",
    "Mixture",
    "TrainingTargets",
    "fit_favours",
]
