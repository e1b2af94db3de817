"""What a network keeps of its training, in order to carry on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class OptimizerState:
    """What a solver needs to carry on after ``count`` steps, a member to a row."""

    solver: str
    count: int
    arrays: list[NDArray[np.floating]]


@dataclass(frozen=True)
class Progress:
    """Where training stands. ``fixed`` has the parameters that the weights rest on.

    ``effort`` is what the latest fit was allowed.
    """

    seed: int
    fold_seed: int
    fixed: dict[str, object]
    n_calls: int = 0
    effort: float = 1.0
    optimizer: OptimizerState | None = None  # kept only while rows are streamed
