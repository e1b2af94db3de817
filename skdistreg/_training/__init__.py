"""The one training loop. It knows networks and losses, but no estimator."""

from ._data import Batch, Data, Split, hold_out
from ._loop import History, Objective, Settings, train
from ._random import MemberRandom

__all__ = [
    "Batch",
    "Data",
    "History",
    "MemberRandom",
    "Objective",
    "Settings",
    "Split",
    "hold_out",
    "train",
]
