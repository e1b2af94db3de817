"""Fitted models: a raw predictor and its calibration, frozen and typed."""

from ._finish import Finish
from ._held_out import HeldOut
from ._members import Fitted, MemberModel
from ._model import Model

__all__ = ["Finish", "Fitted", "HeldOut", "MemberModel", "Model"]
