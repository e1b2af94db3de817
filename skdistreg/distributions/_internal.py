"""All that the other layers may import from this one, besides `Distribution`.

A kind of forecast is a `Block`, such as `Draws`, `GaussianMixture` or `Pool`. A
distribution is a function from row numbers to the block of those rows, which is called
a chunk at a time. None of the functions here that return a distribution computes a
block. Their arguments must be picklable for the result to be.
"""

# ruff: noqa: F401

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, Ints
from . import _conformal as conformal
from ._above import Above
from ._arrays import LEVEL_SLACK, even_levels, number_labels, pieces, root_sum_squares
from ._atoms import NEGLIGIBLE, Atoms, energy_terms, marginal_crps, sorted_crps
from ._back_transformed import BackTransformed, apply_map
from ._block import Block, at_least, distinct_atoms, finite_std, range_levels
from ._chunked import BlockSource, chunk_rows
from ._conformal import fit_bound_mass, mass_on
from ._density import (
    DEFAULT_SMOOTHING,
    PAPER_SMOOTHING,
    Smoothing,
    component_likelihoods,
    fit_smoothing,
)
from ._distribution import Distribution
from ._draws import Draws, ModelError, typical_size
from ._exposed import scale_events, with_mean
from ._gaussian import QUADRATURE_NODES, GaussianMixture
from ._given import Family, Parametric
from ._mapped import Affine, Curve, Warped, confine
from ._outputs import Coupled, sum_outputs
from ._pool import Pool
from ._recalibrated import (
    Favours,
    LevelMap,
    ProbitMap,
    Recalibrated,
    Unchanged,
    normal_scores,
    recalibrate_draws,
)
from ._support import REAL_LINE, Support, hull

_SUPPORT_ROWS = 16  # enough to see that a bound differs from row to row

lazy, map_blocks = Distribution._lazy, Distribution._map


def on_threads(dist: Distribution, n_jobs: int | None) -> Distribution:
    """Let this many threads share the chunks of a large forecast, unless it is None."""
    return dist._with(_n_jobs=n_jobs or dist._n_jobs)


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
    sources = [dist._with()._block_at for dist in dists]
    row_size = sum(dist._row_size for dist in dists) + extra_row_size
    combined = lazy(partial(_combined, function, sources), len(dists[0]), row_size)
    if labels := [dist._groups for dist in dists if dist._groups.any()]:
        combined._groups = np.unique(labels, axis=1, return_inverse=True)[1].ravel()
    return on_threads(combined, dists[0]._n_jobs)


def _combined(
    function: Callable[[list[Block]], Block], sources: Sequence[BlockSource], rows: Ints
) -> Block:
    return function([source(rows) for source in sources])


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
        groups[place] = i + dist._groups * len(dists)
    source = partial(_interleaved, [dist._source for dist in dists], owners, rows)
    joined = lazy(source, len(rows), max(dist._row_size for dist in dists))
    return joined._with(_groups=groups, _n_jobs=dists[0]._n_jobs)


def _interleaved(
    sources: Sequence[BlockSource], owners: Ints, own_rows: Ints, rows: Ints
) -> Block:
    """Return the block of some rows, which all come from the same source."""
    return sources[owners[rows[0]]](own_rows[rows])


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
