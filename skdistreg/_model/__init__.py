"""Fitted models: a raw predictor and its calibration, frozen and typed."""

from ._additive import AdditiveModel
from ._finish import Finish
from ._held_out import HeldOut
from ._members import Fitted, MemberModel
from ._model import Model
from ._prior import Prior

__all__ = [
    "AdditiveModel",
    "Finish",
    "Fitted",
    "HeldOut",
    "MemberModel",
    "Model",
    "Prior",
]
