"""Who validates on what, and for how long to train: the "auto" rules."""

import math

import numpy as np

from .._encoding import Rows
from .._training import Data, Settings, Split, hold_out
from ._method import Method, Plain

_FEWEST_ROWS = 10  # to hold any out
_STREAMING_STEPS = 1600  # the budget on which partial_fit bases warm-up and averaging


def make_split(
    rows: Rows, validation: Rows | None, n_groups: int, options: Plain, seed: int
) -> Split:
    """Return the rows on which each of ``n_groups`` members trains and validates."""
    data, n = _data(rows), len(rows.weight)
    if validation is not None:
        train, held_out = (
            np.tile(np.arange(size), (n_groups, 1))
            for size in (n, len(validation.weight))
        )
        return Split(data, train, _data(validation), held_out)
    n_held_out = 0
    if options["early_stopping"] and n >= _FEWEST_ROWS:
        # A fifth of a small table, 400 rows of a middling one, then a twentieth.
        automatic = min(max(min(0.2 * n, 400), 0.05 * n), 5000)
        fraction = options["validation_fraction"]
        n_held_out = min(max(round(fraction * n if fraction else automatic), 1), n - 1)
    return hold_out(data, n_groups, n_held_out, seed)


def _data(rows: Rows) -> Data:
    return Data(rows.features, rows.targets, rows.weight)


def _whole_epochs(epochs: float) -> int:
    """Round a budget up, unless it has so few epochs that one more would cost much."""
    return math.ceil(epochs) if epochs > 10 else max(3, math.floor(epochs))


def make_settings(
    method: Method, n_rows: int, options: Plain, streaming: bool
) -> Settings:
    """Return how to train on ``n_rows`` rows per member; one epoch if streaming."""
    full_batch = options["solver"] == "lbfgs"
    automatic = method.streaming_batch_size if streaming else method.batch_size
    batch_size = options["batch_size"] or automatic(n_rows)
    batch_size = n_rows if full_batch else min(batch_size, n_rows)
    method.check_step(batch_size)
    batches = math.ceil(n_rows / batch_size)
    budget = 500 if full_batch else _whole_epochs(method.n_steps(n_rows) / batches)
    n_epochs = 1 if streaming else options["max_iter"] or budget
    n_steps = _STREAMING_STEPS if streaming else n_epochs * batches
    cosine = options["learning_rate_schedule"] == "cosine"
    patience = options["n_iter_no_change"] or max(3, n_epochs // 4)
    given = options["max_iter"] or options["n_iter_no_change"]
    averaged = options["average_weights"] and not full_batch
    return Settings(
        solver=options["solver"],
        learning_rate=options["learning_rate"],
        weight_decay=options["weight_decay"],
        batch_size=batch_size,
        n_epochs=n_epochs,
        check_every=1 if given else max(1, n_epochs // 40),
        patience=patience if options["early_stopping"] else None,
        warmup_steps=round(n_steps * (0.03 if cosine else 0.01)),
        cosine=cosine and not streaming,
        average_steps=max(1.0, 0.03 * n_steps) if averaged else 1.0,
        validation_rows=min(512, method.rows_that_fit()),
        verbose=options["verbose"],
    )
