"""Rows whose blocks are computed a chunk at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._checks import MAX_ELEMENTS, Floats
from ._arrays import Ints
from ._block import Block
from ._sources import Combined, Interleaved, Mapped, Selected, Source

_CHUNK_FLOATS = 2**17
_KEPT_FLOATS = 2**22  # a forecast up to this size keeps its blocks


def chunk_rows(row_size: int) -> int:
    """Return how many rows, of this many floats each, to compute at a time."""
    # Fit the cache, but give wide rows enough company to repay a model's call.
    fewest = min(16, max(1, _KEPT_FLOATS // row_size))
    return min(max(_CHUNK_FLOATS // row_size, fewest), 512)


class Chunked:
    """The bookkeeping behind ``Distribution``: rows, chunks and composition.

    ``_rows`` are the row numbers to give ``_source``. Rows with different
    ``_groups`` come from different models and never share a block.
    """

    _source: Source
    _rows: Ints
    _groups: Ints | None
    _row_size: int

    @classmethod
    def _build(
        cls, source: Source, rows: Ints, row_size: int, groups: Ints | None
    ) -> Self:
        self = object.__new__(cls)
        self._source, self._rows, self._groups = source, rows, groups
        self._row_size = max(1, int(row_size))
        return self

    @classmethod
    def _lazy(cls, source: Source, n_rows: int, row_size: int) -> Self:
        """Wrap ``source(rows)``, whose block takes about ``row_size`` floats a row."""
        return cls._build(source, np.arange(n_rows), row_size, None)

    def _map(self, function: Callable[[Block], Block]) -> Self:
        """Pass every block through ``function``."""
        source = Mapped(self._source, function)
        return self._build(source, self._rows, self._row_size, self._groups)

    @classmethod
    def _combine(
        cls, dists: Sequence["Chunked"], function: Callable[[list[Block]], Block]
    ) -> Self:
        """Merge the blocks of forecasts of the same rows with ``function``."""
        if len({len(dist) for dist in dists}) != 1:
            raise ValueError("The forecasts to combine must have the same length.")
        labels = [dist._groups for dist in dists if dist._groups is not None]
        groups = None
        if labels:
            groups = np.unique(labels, axis=1, return_inverse=True)[1].reshape(-1)
        source = Combined([Selected(d._source, d._rows) for d in dists], function)
        row_size = sum(dist._row_size for dist in dists)
        return cls._build(source, np.arange(len(dists[0])), row_size, groups)

    @classmethod
    def _concatenate(
        cls, dists: Sequence["Chunked"], row_indices: Sequence[ArrayLike]
    ) -> Self:
        """Join forecasts so that ``dists[i]`` supplies the rows ``row_indices[i]``."""
        places = [np.asarray(index, dtype=np.intp) for index in row_indices]
        everything = np.arange(sum(len(dist) for dist in dists))
        if not np.array_equal(np.sort(np.concatenate(places)), everything):
            raise ValueError("Every row must be forecast exactly once.")
        owners, rows, groups = (np.empty_like(everything) for _ in range(3))
        for i, (dist, place) in enumerate(zip(dists, places, strict=True)):
            owners[place], rows[place] = i, dist._rows
            groups[place] = i + (0 if dist._groups is None else dist._groups) * len(
                dists
            )
        source = Interleaved([dist._source for dist in dists], owners, rows)
        row_size = max(dist._row_size for dist in dists)
        return cls._build(source, everything, row_size, groups)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: Any) -> Self:
        """Select rows, lazily, by an integer, slice, mask or index array."""
        if not isinstance(key, slice):
            index = np.atleast_1d(key)
            if isinstance(key, tuple) or index.ndim > 1:
                raise IndexError(
                    "Only rows can be indexed; marginal(j) selects an output."
                )
            key = index if index.size else index.astype(np.intp)
        groups = None if self._groups is None else self._groups[key]
        return self._build(self._source, self._rows[key], self._row_size, groups)

    def __getstate__(self) -> dict[str, Any]:
        names = "_source", "_rows", "_groups", "_row_size"
        return {name: getattr(self, name) for name in names}

    @property
    def _is_small(self) -> bool:
        return 0 < len(self) * self._row_size <= _KEPT_FLOATS

    @cached_property
    def _kept(self) -> list[tuple[Ints, Block]]:
        return list(self._compute_blocks())

    @cached_property
    def _outputs(self) -> tuple[int, ...]:
        """The shape of one row's target: () or (k,)."""
        if self._is_small:
            block = self._kept[0][1]
        else:
            block = self._source(self._rows[:1] if len(self) else np.zeros(1, np.intp))
        return (block.n_outputs,) if block.vector else ()

    @property
    def _n_outputs(self) -> int:
        return math.prod(self._outputs)

    def _compute_blocks(self) -> Iterator[tuple[Ints, Block]]:
        step = chunk_rows(self._row_size)
        if self._groups is None:
            groups = [np.arange(len(self))]
        else:
            groups = [
                np.flatnonzero(self._groups == g) for g in np.unique(self._groups)
            ]
        for group in groups:
            for start in range(0, len(group), step):
                places = group[start : start + step]
                yield places, self._source(self._rows[places])

    def _collect(
        self, function: Callable[[Block, Ints], Floats], *shape: int
    ) -> Floats:
        """Gather ``function(block, its rows)`` into an array of shape (n, *shape)."""
        shape = (len(self), *shape)
        if math.prod(shape) > MAX_ELEMENTS:
            raise ValueError(
                f"An answer of shape {shape} is above the limit of {MAX_ELEMENTS:,} "
                "elements. Ask for fewer rows at a time."
            )
        answer = np.empty(shape)
        for places, block in self._kept if self._is_small else self._compute_blocks():
            answer[places] = function(block, places).reshape(-1, *shape[1:])
        return answer
