"""How large a training step is, and how many steps a table gets."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..._checks import MAX_ELEMENTS

_MODERATE_STEP = 2**25  # numbers in the largest array of a step, over all members


@dataclass(frozen=True)
class Budget:
    """The rules behind ``batch_size="auto"`` and ``max_iter="auto"``.

    The widths say how many numbers one member holds for one row: in its input, in its
    widest hidden layer, and in the largest array of its head and loss.
    """

    #: Whether the training loss and the held-out loss are the same measure.
    losses_compare: ClassVar[bool] = True

    n_members: int
    input_width: int
    trunk_width: int
    head_width: int

    def batch_size(self, n_rows: int) -> int:
        """Return the automatic batch size."""
        return min(int(np.clip(1.5 * math.sqrt(n_rows), 32, 512)), self.rows_that_fit())

    def streaming_batch_size(self, n_rows: int) -> int:
        """Return the automatic batch size for a single pass over a chunk of rows."""
        return self.batch_size(n_rows)

    def n_steps(self, n_rows: int) -> int:
        """Return the automatic number of steps."""
        least = np.clip(16 * n_rows, 200, 1800)
        return int(np.clip(25 * math.sqrt(n_rows), least, 8000))

    def head_floats(self, batch_size: int) -> int:
        """Return the size of the largest array of one member's head and loss."""
        return batch_size * self.head_width

    def rows_that_fit(self) -> int:
        """Return how many rows keep a step's arrays to a moderate size."""
        widest = max(self.head_floats(1), self.trunk_width)
        return max(32, _MODERATE_STEP // (self.n_members * widest))

    def check_step(self, batch_size: int) -> None:
        """Refuse a training step that could not be held in memory."""
        width = max(self.input_width, self.trunk_width)
        size = self.n_members * max(self.head_floats(batch_size), batch_size * width)
        if size > MAX_ELEMENTS // 4:
            raise ValueError(
                f"A training step would hold {size:,} numbers, above the limit of "
                f"{MAX_ELEMENTS // 4:,}. Lower batch_size, or the number of members, "
                "columns, units, draws, heads or components."
            )
