"""How the rest of the package builds, maps, combines and inspects a `Distribution`.

A distribution is a function from row numbers to the `Block` of those rows, which is
called a chunk at a time. None of the functions that return one computes a block. Their
arguments must be picklable for the result to be.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats
from ._block import Block
from ._distribution import Distribution
from ._sources import BlockSource, Built, Interleaved
from ._support import Support

_SUPPORT_ROWS = 16  # enough to see that a bound differs from row to row


def lazy(source: BlockSource, n_rows: int, row_size: int) -> Distribution:
    """Wrap ``source(rows)``, whose block takes about ``row_size`` floats a row."""
    return Distribution._lazy(source, n_rows, row_size)


def on_threads(dist: Distribution, n_jobs: int | None) -> Distribution:
    """Let this many threads share the chunks of a large forecast, unless it is None."""
    arguments = dist._source, dist._rows, dist._row_size, dist._groups
    return Distribution._build(*arguments, n_jobs or dist._n_jobs)


def map_blocks(dist: Distribution, function: Callable[[Block], Block]) -> Distribution:
    """Pass every block of a forecast through ``function``."""
    return dist._map(function)


def combine(
    dists: Sequence[Distribution],
    function: Callable[[list[Block]], Block],
    *,
    extra_row_size: int = 0,
) -> Distribution:
    """Merge the blocks of forecasts of the same rows with ``function``.

    ``extra_row_size`` is the number of floats that ``function`` adds to each row.
    """
    if len({len(dist) for dist in dists}) != 1:
        raise ValueError("The forecasts to combine must have the same length.")
    labels = [dist._groups for dist in dists if dist._groups is not None]
    groups = None
    if labels:
        groups = np.unique(labels, axis=1, return_inverse=True)[1].reshape(-1)
    source = Built(partial(_of_list, function), [dist[:]._block_at for dist in dists])
    row_size = sum(dist._row_size for dist in dists) + extra_row_size
    rows = np.arange(len(dists[0]))
    return Distribution._build(source, rows, row_size, groups, dists[0]._n_jobs)


def _of_list(function: Callable[[list[Block]], Block], *blocks: Block) -> Block:
    return function(list(blocks))


def concatenate(
    dists: Sequence[Distribution], row_indices: Sequence[ArrayLike]
) -> Distribution:
    """Join forecasts so that ``dists[i]`` supplies the rows ``row_indices[i]``."""
    places = [np.asarray(index, dtype=np.intp) for index in row_indices]
    everything = np.arange(sum(len(dist) for dist in dists))
    if not np.array_equal(np.sort(np.concatenate(places)), everything):
        raise ValueError("Every row must be forecast exactly once.")
    owners, rows, groups = (np.empty_like(everything) for _ in range(3))
    for i, (dist, place) in enumerate(zip(dists, places, strict=True)):
        owners[place], rows[place] = i, dist._rows
        own_groups = 0 if dist._groups is None else dist._groups
        groups[place] = i + own_groups * len(dists)
    source = Interleaved([dist._source for dist in dists], owners, rows)
    row_size = max(dist._row_size for dist in dists)
    return Distribution._build(source, everything, row_size, groups, dists[0]._n_jobs)


def collect(
    dist: Distribution, function: Callable[[Block], Floats], *shape: int
) -> Floats:
    """Compute ``function`` of every block, as one array of shape (n, *shape)."""
    return dist._collect(lambda block, _: function(block), *shape)


def collect_at(
    dist: Distribution,
    function: Callable[[Block, Floats], Floats],
    values: Floats,
    *shape: int,
) -> Floats:
    """Do as `collect`, and give ``function`` the block's rows of ``values`` too."""
    return dist._collect(lambda block, rows: function(block, values[rows]), *shape)


def output_shape(dist: Distribution) -> tuple[int, ...]:
    """Return the shape of one row's target: () or (k,)."""
    return dist._outputs


def count_outputs(dist: Distribution) -> int:
    """Return the number k of outputs, which is 1 for a 1-D target."""
    return dist._n_outputs


def first_block(dist: Distribution) -> Block:
    """Return the block of a forecast's first few rows."""
    return dist._first_block(_SUPPORT_ROWS)


def support_of(dist: Distribution) -> Support:
    """Return the values that a forecast's target can take."""
    return first_block(dist).support
