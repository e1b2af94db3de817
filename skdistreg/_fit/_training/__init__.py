"""The one training loop. It knows networks and losses, but no estimator."""

from ._data import Batch, Data, Split
from ._devices import borrowed_generators, plain_torch, resolve_device
from ._loop import History, train
from ._random import MemberRandom
from ._schedule import Budget, Options
from ._trainer import Objective, Settings
from ._workers import Job, load_weights, weights_of

__all__ = [
    "Batch",
    "Budget",
    "Data",
    "History",
    "Job",
    "MemberRandom",
    "Objective",
    "Options",
    "Settings",
    "Split",
    "borrowed_generators",
    "load_weights",
    "plain_torch",
    "resolve_device",
    "train",
    "weights_of",
]
