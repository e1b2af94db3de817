"""Rows whose blocks are computed a chunk at a time."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from .._checks import MAX_ELEMENTS, Floats, Ints
from .._threads import one_thread
from ._block import Block

# A picklable function that computes the block of some rows when it is needed.
BlockSource = Callable[[Ints], Block]

_CHUNK_FLOATS = 2**18
_KEPT_FLOATS = 2**22  # a forecast up to this size keeps its blocks


@dataclass(eq=False)
class Built:
    """Gives ``function`` the rows of some sources' blocks, and of some named arrays."""

    function: Callable[..., Block]
    sources: Sequence[BlockSource] = ()
    arrays: Mapping[str, Floats | Ints] = field(default_factory=dict)

    def __call__(self, rows: Ints) -> Block:
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        return self.function(*(source(rows) for source in self.sources), **arrays)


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
    _groups: Ints
    _row_size: int
    _n_jobs: int | None = None

    @classmethod
    def _lazy(cls, source: BlockSource, n_rows: int, row_size: int) -> Self:
        """Wrap ``source(rows)``, whose block takes about ``row_size`` floats a row."""
        self = object.__new__(cls)
        self._source, self._row_size = source, max(1, int(row_size))
        self._rows, self._groups = np.arange(n_rows), np.zeros(n_rows, np.intp)
        return self

    def _with(self, **changes: object) -> Self:
        """Return a copy with some other attributes, and without the kept blocks."""
        other = object.__new__(type(self))
        vars(other).update(self.__getstate__(), **changes)
        return other

    def _block_at(self, places: Ints) -> Block:
        """Compute the block of the rows at some places."""
        return self._source(self._rows[places])

    def _map(self, function: Callable[..., Block], **arrays: Floats | Ints) -> Self:
        """Pass every block through ``function``, with its rows of some arrays."""
        if not arrays:  # an empty forecast then still has a source for its shape
            return self._with(_source=Built(function, [self._source]))
        source = Built(function, [self._with()._block_at], arrays)
        rows = np.arange(len(self))
        return self._with(_source=source, _rows=rows) if len(self) else self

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
        return self._with(_rows=self._rows[chosen], _groups=self._groups[chosen])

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
        for label in np.unique(self._groups):
            group = np.flatnonzero(self._groups == label)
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
