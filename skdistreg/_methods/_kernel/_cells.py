"""Cut more rows than one solve can hold into overlapping cells."""

import numpy as np

from ..._checks import Floats
from ...distributions._internal import Ints

MOST_ROWS = 3000  # for a single cell
CELL_ROWS = 2400  # in each of several cells
CORE_ROWS = 1500  # that are nearest to a cell's centre, on average
_ROUNDS = 10


def trial_rows(n_rows: int, rng: np.random.Generator) -> Ints:
    """Return the rows on which to compare processes; all, if they fit in one cell."""
    if n_rows <= MOST_ROWS:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, CELL_ROWS, replace=False))


def divide(places: Floats, rng: np.random.Generator) -> list[tuple[Floats, Ints]]:
    """Return the centre and the rows of each cell, for rows at these places (n, d).

    The centres come from k-means. A cell holds the rows whose nearest centre is its
    own, and is filled up with the rows that are closest to its border.
    """
    n = len(places)
    if n <= MOST_ROWS:
        return [(places.mean(0), np.arange(n))]
    centers = places[rng.choice(n, -(-n // CORE_ROWS), replace=False)]
    for _ in range(_ROUNDS):
        nearest = _closeness(places, centers).argmax(1)
        centers = np.stack([places[nearest == c].mean(0) for c in np.unique(nearest)])
    closeness = _closeness(places, centers)
    nearest, cells = closeness.argmax(1), []
    for c, center in enumerate(centers):
        apart = np.linalg.norm(centers - center, axis=1)[nearest] + 1e-12
        beyond = (closeness.max(1) - closeness[:, c]) / apart
        rows = np.lexsort((rng.random(n), beyond))[:CELL_ROWS]
        cells.append((center, np.sort(rows)))
    return cells


def _closeness(places: Floats, centers: Floats) -> Floats:
    """Return minus the squared distances (n, centres), up to a term for each row."""
    return 2 * places @ centers.T - np.square(centers).sum(1)
