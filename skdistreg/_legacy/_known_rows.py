"""Recognise the training rows of a kernel of format 2, which forecasts without them."""

import numpy as np
from numpy.typing import NDArray


class KnownRows:
    """The rows of a float32 table that no other row equals."""

    def __init__(self, table: NDArray[np.float32]) -> None:
        _, first, counts = np.unique(table, True, return_counts=True, axis=0)
        self._positions = {table[i].tobytes(): int(i) for i in first[counts == 1]}

    def find(self, table: NDArray[np.floating]) -> NDArray[np.intp]:
        """Return each row's position among the known ones, or -1."""
        rows = table.astype(np.float32)
        return np.array([self._positions.get(row.tobytes(), -1) for row in rows])
