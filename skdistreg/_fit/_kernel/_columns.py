"""Describe the columns of the training rows, for the kernel's views of them."""

import numpy as np

from ..._checks import Floats
from ..._encoding import Features, Layout
from ..._forecast._kernel._inputs import Columns, Narrowing, dense

MAX_COLUMNS = 384  # beyond this, columns are added up at random


def fit_columns(
    features: Features, layout: Layout, rng: np.random.Generator
) -> Columns:
    """Return the ranks, the ramps and the categories' directions of encoded rows."""
    n_numbers = layout.n_continuous + layout.n_plain
    narrowing, n_measures = None, layout.n_continuous
    if n_numbers > MAX_COLUMNS:
        narrowing, n_measures = _fit_narrowing(features[:, :n_numbers], rng), 0
    numbers = dense(features[:, :n_numbers], narrowing)
    center = numbers.mean(axis=0)
    # Without rounding, a ramp could be steep enough to magnify rounding errors.
    columns = (numbers - center).T.round(5)
    ranked = [_rank_knots(column) for column in columns[:n_measures]]
    n_ramps = int(np.clip(256 // len(columns), 1, 12))
    edges = [_ramp_edges(column, n_ramps) for column in columns]
    counts = np.array([len(column) - 1 for column in edges])
    owner = np.repeat(np.arange(len(edges)), counts)
    slopes = 1 / np.concatenate([np.diff(column) for column in edges])
    signs = np.array([-1, 1], dtype=np.int8)
    return Columns(
        narrowing=narrowing,
        center=center,
        knots=[knots for knots, _ in ranked],
        knot_ranks=[ranks for _, ranks in ranked],
        ramp_columns=owner,
        ramp_slopes=slopes,
        ramp_starts=slopes * np.concatenate([column[:-1] for column in edges]),
        ramp_heights=np.sqrt(np.where(owner < n_measures, 3, 1) / counts[owner]),
        directions=[rng.choice(signs, (n, 24)) for n in layout.cardinalities],
    )


def _fit_narrowing(numbers: Features, rng: np.random.Generator) -> Narrowing:
    """Keep the columns that are most often non-zero apart, and sum the others."""
    filled = np.asarray((numbers != 0).sum(axis=0)).ravel()
    rank = np.argsort(np.lexsort((rng.random(len(filled)), -filled)))
    # In a dense table no column stands out, and all are summed alike.
    n_apart = min(MAX_COLUMNS // 2, int(np.sum(filled > 2 * np.median(filled))))
    shared = n_apart + (rank - n_apart) % (MAX_COLUMNS - n_apart)
    bucket = np.where(rank < n_apart, rank, shared)
    size = np.maximum(np.bincount(bucket, filled / numbers.shape[0]), 1) ** 0.5
    factor = rng.choice([-1, 1], len(bucket)) / size[bucket]
    return Narrowing(bucket.astype(np.int16), factor.astype(np.float32))


def _rank_knots(column: Floats) -> tuple[Floats, Floats]:
    """Return distinct quantiles of a column, and ranks of a deviation near 1."""
    levels = np.linspace(0, 1, 65)
    quantiles = np.quantile(column, levels, method="nearest")
    knots, tie = np.unique(quantiles, return_inverse=True)
    return knots, 3.4 * (np.bincount(tie, levels) / np.bincount(tie) - 0.5)


def _ramp_edges(column: Floats, n_ramps: int) -> Floats:
    """Return a column's values, or some of its quantiles if it has more."""
    if len(values := np.unique(column)) <= n_ramps + 1:
        return values
    levels = np.linspace(0, 1, n_ramps + 1)
    return np.unique(np.quantile(column, levels, method="nearest"))
