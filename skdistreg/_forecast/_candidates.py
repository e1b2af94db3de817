"""The training rows that a neighbours forecast rests on."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._checks import Floats, Ints
from .._encoding import Features, Rows

MAX_ATOMS = 1024


@dataclass(frozen=True)
class SparseRows:
    """A CSR matrix as plain arrays."""

    data: NDArray[np.floating]
    indices: Ints
    indptr: Ints
    shape: list[int]


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """C distinct training rows, sorted by their first output.

    Attributes
    ----------
    features : ndarray or SparseRows of shape (C, d)
    y : ndarray of shape (C, k)
        The targets in their own units.
    weight, duplicates : ndarray of shape (C,)
        Each row's weight, and what remains of it when one copy is left out.
    index : ndarray of shape (C,)
        Positions in the caller's rows, counted over all chunks of a stream.
    place : ndarray of shape (C,)
        Positions among the latest fit's distinct rows; -1 for an earlier chunk.
    ticket : ndarray of shape (C,)
        Random numbers, of which the lowest decide who stays a candidate.
    starts : ndarray of shape (n_atoms,)
        Where each run of rows begins whose targets count as one value.
    n_seen : int
        How many rows the caller has passed so far.
    group_of_place : ndarray or None
        The group of each of the latest fit's distinct rows, if it had groups.
    """

    features: NDArray[np.floating] | SparseRows
    y: Floats
    weight: Floats
    duplicates: Floats = field(metadata={"stored_as": "twins"})
    index: Ints
    place: Ints
    ticket: Floats
    starts: Ints
    n_seen: int
    group_of_place: Ints | None = None

    @classmethod
    def choose(cls, rows: Rows, earlier: Self | None, limit: int, seed: int) -> Self:
        """Return at most ``limit`` of these and the earlier rows.

        Each row draws a random ticket, divided by its weight, and the lowest stay. So
        heavy rows are sure to, and a stream of chunks gives a fair sample of all rows.
        """
        offset = earlier.n_seen if earlier else 0
        n = len(rows.weight)
        tickets = np.random.RandomState(seed).random_sample(n)
        table: dict[str, NDArray] = {
            "y": rows.y,
            "weight": rows.weight,
            "index": rows.index + offset,
            "place": np.arange(n),
            "ticket": tickets / np.maximum(rows.weight, 1e-305),
            "duplicates": rows.weight * rows.duplicates,
        }
        features = rows.features
        if earlier:
            old = vars(earlier) | {"place": np.full(len(earlier.y), -1)}
            table = {name: np.concatenate([old[name], a]) for name, a in table.items()}
            stack = sparse.vstack if sparse.issparse(features) else np.vstack
            features = stack([earlier.matrix(), features])
        order = np.argsort(table["ticket"], kind="stable")
        if len(order) > limit:  # a light row that stays also stands for those that go
            threshold = table["ticket"][order[limit]]
            table["weight"] = np.maximum(table["weight"], 1 / threshold)
        kept = order[:limit]
        kept = kept[np.argsort(table["y"][kept, 0], kind="stable")]
        return cls(
            **{name: array[kept] for name, array in table.items()},
            features=_storable(features[kept]),
            starts=_group_starts(table["y"][kept, 0]),
            n_seen=offset + rows.n_given,
            group_of_place=rows.group,
        )

    def matrix(self) -> Features:
        """Return the encoded features, dense or CSR."""
        stored = self.features
        if not isinstance(stored, SparseRows):
            return stored
        parts = stored.data, stored.indices, stored.indptr
        return sparse.csr_array(parts, shape=tuple(stored.shape))

    def atoms(self) -> Floats:
        """Return the rising values that a forecast of one output can take."""
        y, starts = self.y[:, 0], self.starts
        return y[(starts + np.append(starts[1:], len(y)) - 1) // 2]


def _storable(features: Features) -> NDArray[np.floating] | SparseRows:
    if isinstance(features, np.ndarray):
        return features
    shape = [int(size) for size in features.shape]
    return SparseRows(features.data, features.indices, features.indptr, shape)


def _group_starts(y: Floats) -> Ints:
    """Cut sorted targets into runs that each become one atom of a forecast.

    Up to MAX_ATOMS distinct values each have their own. Beyond that, runs are equal
    steps in a blend of rank and value, so that sparse tails stay resolved.
    """
    starts = np.flatnonzero(np.diff(y, prepend=-np.inf))
    if len(starts) <= MAX_ATOMS:
        return starts
    place = 0.75 * starts / len(y) + 0.25 * (y[starts] - y[0]) / (y[-1] - y[0])
    cell = np.floor(place * (MAX_ATOMS - 64) + 0.5 + 1e-9)
    new = np.diff(cell, prepend=-1) > 0
    # The 31 most frequent values, bounds among them, are never merged with others.
    sizes = np.diff(starts, append=len(y))
    frequent = np.argsort(-sizes, kind="stable")[:31]
    frequent = frequent[sizes[frequent] > 1]
    new[frequent] = new[np.minimum(frequent + 1, len(starts) - 1)] = True
    return starts[new]
