"""How much work a fit may do, and where its training stands."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

_FINISHING = 0.15  # of the time, which training leaves to its held-out forecasts


@dataclass(frozen=True)
class Allowance:
    """A factor ``effort`` on the usual work, to be done between two ``time.time()``.

    ``report`` is called with the share of the work that has been done. A fit that
    runs out of time notes that in ``overruns``, which derived allowances share.
    If it ``resumes``, the estimator was just fitted on the same rows at a lower effort,
    and may go on from there so as to spend only the further effort.
    """

    effort: float = 1.0
    start: float = 0.0
    end: float = math.inf
    report: Callable[[float], None] | None = field(default=None, compare=False)
    overruns: list[str] = field(default_factory=list, compare=False)
    resumes: bool = False

    def within(self, seconds: float | None) -> Self:
        """Return the allowance from now on, for at most so many seconds."""
        now = time.time()
        return replace(self, start=now, end=min(self.end, now + (seconds or math.inf)))

    def for_training(self) -> Self:
        """Return the time that is left, less what follows training."""
        return self.within(max((1 - _FINISHING) * self.seconds_left(), 1e-9))

    def seconds_left(self) -> float:
        return self.end - time.time()

    def share_left(self) -> float:
        """Return the share of the time that is left, which is 1 if it has no end."""
        used = time.time() - self.start
        return max(1 - used / max(self.end - self.start, 1e-9), 0.0)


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
