"""Rows whose blocks are computed a chunk at a time."""

import math
from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import cached_property
from typing import Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from .._checks import MAX_ELEMENTS, Floats, Ints
from .._threads import one_thread
from ._block import Block
from ._sources import BlockSource, Built

_CHUNK_FLOATS = 2**18
_KEPT_FLOATS = 2**22  # a forecast up to this size keeps its blocks


def chunk_rows(row_size: int) -> int:
    """Return how many rows, of this many floats each, to compute at a time."""
    # Keep arrays small, but give wide rows enough company to repay a model's call.
    fewest = min(16, max(1, _KEPT_FLOATS // row_size))
    return min(max(_CHUNK_FLOATS // row_size, fewest), 1024)


class Chunked:
    """The bookkeeping behind ``Distribution``: rows and chunks.

    ``_rows`` are the row numbers to give ``_source``. Rows with different
    ``_groups`` come from different models and never share a block. ``_n_jobs`` threads
    share the chunks, which are the same for any number of them.
    """

    _source: BlockSource
    _rows: Ints
    _groups: Ints | None
    _row_size: int
    _n_jobs: int | None = None

    @classmethod
    def _build(
        cls,
        source: BlockSource,
        rows: Ints,
        row_size: int,
        groups: Ints | None,
        n_jobs: int | None = None,
    ) -> Self:
        self = object.__new__(cls)
        self._source, self._rows, self._groups = source, rows, groups
        self._row_size, self._n_jobs = max(1, int(row_size)), n_jobs
        return self

    @classmethod
    def _lazy(cls, source: BlockSource, n_rows: int, row_size: int) -> Self:
        """Wrap ``source(rows)``, whose block takes about ``row_size`` floats a row."""
        return cls._build(source, np.arange(n_rows), row_size, None)

    def _block_at(self, places: Ints) -> Block:
        """Compute the block of the rows at some places."""
        return self._source(self._rows[places])

    def _map(self, function: Callable[..., Block], **arrays: Floats | Ints) -> Self:
        """Pass every block through ``function``, with its rows of some arrays."""
        if not arrays:  # an empty forecast then still has a source for its shape
            source = Built(function, [self._source])
            return self._derive(source, self._rows, self._groups)
        source = Built(function, [self[:]._block_at], arrays)  # a copy keeps no blocks
        rows = np.arange(len(self))
        return self._derive(source, rows, self._groups) if len(self) else self

    def _derive(self, source: BlockSource, rows: Ints, groups: Ints | None) -> Self:
        """Return another forecast that is computed in the same way."""
        return self._build(source, rows, self._row_size, groups, self._n_jobs)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: slice | ArrayLike) -> Self:
        """Select rows, lazily, by an integer, slice, mask or index array."""
        if isinstance(key, slice):
            chosen: slice | Ints = key
        else:
            index = np.atleast_1d(key)
            if isinstance(key, tuple) or index.ndim > 1:
                raise IndexError(
                    "Only rows can be indexed; marginal(j) selects an output."
                )
            chosen = index if index.size else index.astype(np.intp)
        groups = None if self._groups is None else self._groups[chosen]
        return self._derive(self._source, self._rows[chosen], groups)

    def __getstate__(self) -> dict[str, object]:
        names = "_source", "_rows", "_groups", "_row_size", "_n_jobs"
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
        block = self._first_block(1)
        return (block.n_outputs,) if block.vector else ()

    @property
    def _n_outputs(self) -> int:
        return math.prod(self._outputs)

    @one_thread()
    def _first_block(self, n_rows: int) -> Block:
        """Return a block of the first rows: a kept one, or one of up to ``n_rows``."""
        if self._is_small:
            return self._kept[0][1]
        if not len(self):
            return self._source(np.zeros(1, np.intp))
        return next(self[:n_rows]._compute_blocks())[1]

    def _compute_blocks(self) -> Iterator[tuple[Ints, Block]]:
        return ((places, self._block_at(places)) for places in self._chunks())

    def _chunks(self) -> Iterator[Ints]:
        step = chunk_rows(self._row_size)
        if self._groups is None:
            groups = [np.arange(len(self))]
        else:
            groups = [
                np.flatnonzero(self._groups == g) for g in np.unique(self._groups)
            ]
        for group in groups:
            for start in range(0, len(group), step):
                yield group[start : start + step]

    @one_thread()
    def _collect(
        self,
        function: Callable[[Block, Ints], Floats],
        *shape: int,
        in_order: bool = False,
    ) -> Floats:
        """Gather ``function(block, its rows)`` into an array of shape (n, *shape).

        A function that may have a state, such as a generator, must be run ``in_order``.
        """
        shape = (len(self), *shape)
        if math.prod(shape) > MAX_ELEMENTS:
            raise ValueError(
                f"An answer of shape {shape} is above the limit of {MAX_ELEMENTS:,} "
                "elements. Ask for fewer rows at a time."
            )
        answer = np.empty(shape)

        @one_thread()  # a worker's thread has a pool of its own
        def fill(places: Ints, kept: Block | None = None) -> None:
            block = kept or self._block_at(places)
            answer[places] = function(block, places).reshape(-1, *shape[1:])

        if self._is_small:
            for places, block in self._kept:
                fill(places, block)
        elif in_order or self._n_jobs in (None, 1):
            for places in self._chunks():
                fill(places)
        else:
            context = copy_context()  # holds NumPy's error state, among others
            tasks = (delayed(context.copy().run)(fill, p) for p in self._chunks())
            Parallel(self._n_jobs, backend="threading")(tasks)
        return answer
