"""From the user's training parameters to the settings of the loop."""

import math
from dataclasses import dataclass, field

from ..._table._folds import FEWEST_ROWS_TO_SPLIT
from .._allowance import Allowance
from ._budget import Budget
from ._trainer import Settings

_LEAST_PATIENT_STEPS = 180  # a shorter lull is common while a network still learns
_STREAMING_STEPS = 1600  # the budget on which partial_fit bases warm-up and averaging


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
        automatic = budget.streaming_batch_size if streaming else budget.batch_size
        batch_size = self.batch_size or automatic(n_rows)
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
