"""All that the other layers may import from this one, besides `Distribution`.

A kind of forecast is a `Block`, such as `Draws`, `GaussianMixture` or `Pool`.
`lazy` makes a `Distribution` from a function that returns blocks; `map_blocks`,
`combine` and `concatenate` make one from others; `output_shape`, `count_outputs` and
`support_of` inspect one.
"""

# ruff: noqa: F401

from . import _conformal as conformal
from ._above import Above
from ._arrays import LEVEL_SLACK, even_levels, number_labels, pieces, root_sum_squares
from ._atoms import NEGLIGIBLE, Atoms, energy_terms, marginal_crps, sorted_crps
from ._back_transformed import BackTransformed
from ._block import Block, at_least, distinct_atoms, range_levels
from ._chunked import chunk_rows
from ._compose import (
    collect,
    collect_at,
    combine,
    concatenate,
    count_outputs,
    first_block,
    lazy,
    map_blocks,
    on_threads,
    output_shape,
    support_of,
)
from ._conformal import fit_bound_mass, mass_on
from ._coupled import Coupled
from ._curve import Curve
from ._density import (
    DEFAULT_SMOOTHING,
    PAPER_SMOOTHING,
    Smoothing,
    component_likelihoods,
    fit_smoothing,
)
from ._draws import Draws, ModelError, typical_size
from ._exposed import scale_events, with_mean
from ._gaussian import QUADRATURE_NODES, GaussianMixture
from ._mapped import Affine, Warped, confine
from ._monotone import apply_map
from ._outputs import sum_outputs
from ._parametric import Family, parametric_block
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
