"""All that the other layers may import from this one, besides `Distribution`.

A kind of forecast is a `Block`, such as `Draws`, `GaussianMixture` or `Pool`.
`lazy` makes a `Distribution` from a function that returns blocks; `map_blocks`,
`combine` and `concatenate` make one from others; `output_shape`, `count_outputs` and
`support_of` inspect one.
"""

from . import _conformal as conformal
from ._above import Above
from ._affine import Affine
from ._arrays import (
    LEVEL_SLACK,
    Bools,
    Ints,
    binary_unit,
    even_levels,
    number_labels,
    pieces,
    root_sum_squares,
)
from ._atoms import NEGLIGIBLE, Atoms, marginal_crps, sorted_crps
from ._block import Block, at_least, distinct_atoms, log_probability, range_levels
from ._bound_masses import fit_bound_mass, mass_on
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
from ._curve import Curve
from ._draws import Draws, ModelError
from ._energy import energy_terms
from ._exposed import scale_events, with_mean
from ._favoured import Favours
from ._gaussian import QUADRATURE_NODES, GaussianMixture
from ._monotone import apply_map
from ._parametric import Family, parametric_block
from ._pool import Pool
from ._recalibrated import (
    LevelMap,
    ProbitMap,
    Recalibrated,
    Unchanged,
    normal_scores,
    recalibrate_draws,
)
from ._support import REAL_LINE, Support, hull
from ._transformed import Transformed
from ._warped import Warped, confine
from .density import (
    DEFAULT_SMOOTHING,
    PAPER_SMOOTHING,
    Smoothing,
    component_likelihoods,
    fit_smoothing,
)

__all__ = [
    "DEFAULT_SMOOTHING",
    "LEVEL_SLACK",
    "NEGLIGIBLE",
    "PAPER_SMOOTHING",
    "QUADRATURE_NODES",
    "REAL_LINE",
    "Above",
    "Affine",
    "Atoms",
    "Block",
    "Bools",
    "Curve",
    "Draws",
    "Family",
    "Favours",
    "GaussianMixture",
    "Ints",
    "LevelMap",
    "ModelError",
    "Pool",
    "ProbitMap",
    "Recalibrated",
    "Smoothing",
    "Support",
    "Transformed",
    "Unchanged",
    "Warped",
    "apply_map",
    "at_least",
    "binary_unit",
    "chunk_rows",
    "collect",
    "collect_at",
    "combine",
    "component_likelihoods",
    "concatenate",
    "confine",
    "conformal",
    "count_outputs",
    "distinct_atoms",
    "energy_terms",
    "even_levels",
    "first_block",
    "fit_bound_mass",
    "fit_smoothing",
    "hull",
    "lazy",
    "log_probability",
    "map_blocks",
    "marginal_crps",
    "mass_on",
    "normal_scores",
    "number_labels",
    "on_threads",
    "output_shape",
    "parametric_block",
    "pieces",
    "range_levels",
    "recalibrate_draws",
    "root_sum_squares",
    "scale_events",
    "sorted_crps",
    "support_of",
    "with_mean",
]
