"""From the user's training parameters to the settings of the loop."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ..._checks import MAX_ELEMENTS
from ..._encoding import Encoding
from ..._table._folds import FEWEST_ROWS_TO_SPLIT
from .._progress import Allowance
from ._trainer import Settings

_MODERATE_STEP = 2**25  # numbers in the largest array of a step, over all members
_LEAST_PATIENT_STEPS = 180  # a shorter lull is common while a network still learns
_STREAMING_STEPS = 1600  # the budget on which partial_fit bases warm-up and averaging


@dataclass(frozen=True, kw_only=True, eq=False)
class Budget(ABC):
    """A network's size, and the rules for its automatic batch size and epochs."""

    #: Whether the training loss and the held-out loss are the same measure.
    losses_compare: ClassVar[bool] = True

    encoding: Encoding
    n_members: int
    hidden_layer_sizes: list[int]

    @abstractmethod
    def row_floats(self) -> int:
        """Return about how many numbers a member's forecast of one row holds."""

    def head_floats(self, batch_size: int) -> int:
        """Return the size of the largest array of one member's head and loss."""
        return batch_size * self.row_floats()

    def batch_size(self, n_rows: int, streaming: bool) -> int:
        """Return the automatic batch size; ``streaming`` rows get a single pass."""
        return min(int(np.clip(1.5 * math.sqrt(n_rows), 32, 512)), self.rows_that_fit())

    def n_steps(self, n_rows: int) -> int:
        """Return the automatic number of steps."""
        least = np.clip(16 * n_rows, 200, 1800)
        return int(np.clip(25 * math.sqrt(n_rows), least, 8000))

    def rows_that_fit(self) -> int:
        """Return how many rows keep a step's arrays to a moderate size."""
        widest = max([self.head_floats(1), *self.hidden_layer_sizes])
        return max(32, _MODERATE_STEP // (self.n_members * widest))

    def check_step(self, batch_size: int) -> None:
        """Refuse a training step that could not be held in memory."""
        layout = self.encoding.layout
        width = max([layout.n_continuous + layout.n_plain, *self.hidden_layer_sizes])
        size = self.n_members * max(self.head_floats(batch_size), batch_size * width)
        if size > MAX_ELEMENTS // 4:
            raise ValueError(
                f"A training step would hold {size:,} numbers, above the limit of "
                f"{MAX_ELEMENTS // 4:,}. Lower batch_size, or the number of members, "
                "columns, units, draws, heads or components."
            )


@dataclass(frozen=True, kw_only=True)
class Options:
    """The checked training parameters of an estimator. None stands for "auto"."""

    solver: str
    max_iter: int | None
    batch_size: int | None
    learning_rate: float
    learning_rate_schedule: str
    weight_decay: float
    average_weights: bool
    early_stopping: bool
    validation_fraction: float | None
    n_iter_no_change: int | None
    n_jobs: int | None
    verbose: bool
    allowance: Allowance = field(default_factory=Allowance)

    def n_held_out(self, n_rows: int) -> int:
        """Return how many rows each member holds out."""
        if not self.early_stopping or n_rows < FEWEST_ROWS_TO_SPLIT:
            return 0
        # A fifth of a small table, 400 rows of a middling one, then a twentieth.
        size = min(max(min(0.2 * n_rows, 400), 0.05 * n_rows), 5000)
        if self.validation_fraction:
            size = self.validation_fraction * n_rows
        return min(max(round(size), 1), n_rows - 1)

    def settings(self, budget: Budget, n_rows: int, streaming: bool) -> Settings:
        """Return how to train on ``n_rows`` rows per member; one epoch if streaming."""
        full_batch = self.solver == "lbfgs"
        batch_size = self.batch_size or budget.batch_size(n_rows, streaming)
        batch_size = n_rows if full_batch else min(batch_size, n_rows)
        budget.check_step(batch_size)
        batches = math.ceil(n_rows / batch_size)
        usual = 500 if full_batch else _whole_epochs(budget.n_steps(n_rows) / batches)
        epochs = math.ceil(usual * self.allowance.effort)
        n_epochs = 1 if streaming else self.max_iter or epochs
        n_steps = _STREAMING_STEPS if streaming else n_epochs * batches
        cosine = self.learning_rate_schedule == "cosine"
        patience = self.n_iter_no_change or max(3, n_epochs // 4)
        least = max(3, round(max(0.08 * n_epochs, _LEAST_PATIENT_STEPS / batches)))
        adapts = budget.losses_compare and not self.n_iter_no_change
        counts_epochs = self.max_iter or self.n_iter_no_change
        averaged = self.average_weights and not full_batch
        return Settings(
            solver=self.solver,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            batch_size=batch_size,
            n_epochs=n_epochs,
            check_every=1 if counts_epochs else max(1, max(n_epochs, usual) // 40),
            patience=patience if self.early_stopping else None,
            warmup_steps=round(n_steps * (0.03 if cosine else 0.01)),
            cosine=cosine and not streaming,
            average_steps=max(1.0, 0.03 * n_steps) if averaged else 1.0,
            least_patience=least if adapts else None,
            validation_rows=min(512, budget.rows_that_fit()),
            verbose=self.verbose,
            allowance=self.allowance,
        )


def _whole_epochs(epochs: float) -> int:
    """Round a budget up, unless it has so few epochs that one more would cost much."""
    return math.ceil(epochs) if epochs > 10 else max(3, math.floor(epochs))
