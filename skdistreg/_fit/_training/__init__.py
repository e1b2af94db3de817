"""The one training loop. It knows networks and losses, but no estimator."""

from ._budget import Budget
from ._data import Batch, Data, Split
from ._devices import check_abilities, forecast_device, resolve_device
from ._loop import History, OptimizerState, train
from ._modes import borrowed_generators, plain_torch
from ._random import MemberRandom
from ._schedule import Options
from ._trainer import Objective, Settings
from ._workers import Job, Weights, weights_of

__all__ = [
    "Batch",
    "Budget",
    "Data",
    "History",
    "Job",
    "MemberRandom",
    "Objective",
    "OptimizerState",
    "Options",
    "Settings",
    "Split",
    "Weights",
    "borrowed_generators",
    "check_abilities",
    "forecast_device",
    "plain_torch",
    "resolve_device",
    "train",
    "weights_of",
]
