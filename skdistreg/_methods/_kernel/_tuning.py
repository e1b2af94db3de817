"""Tune one Gaussian process on small sets of rows.

The batches of Adam alternate between random rows and the neighbours of one row. The
first steps optimise the likelihood, and the rest a leave-one-out score. On few rows
that score overfits, so the likelihood is used throughout, with priors that keep the
columns alike.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..._checks import Floats
from ...distributions._internal import Curve, Ints
from ._covariance import solve
from ._descent import Tensors, descend
from ._inputs import Inputs
from ._process import Process, Recipe, column_scales, embed

_BATCH = 400
_LIKELIHOOD_SHARE = 1 / 3  # of the steps, after which leave-one-out scores take over
_FLOAT32_NOISE = 3e-4  # over the prior variance; with less, the solve needs float64


@dataclass(frozen=True)
class TuningRows:
    """Rows to tune on: positions in ``inputs`` and ``targets``, which may repeat.

    ``precision`` has one entry for each position, and divides its noise.
    """

    inputs: Inputs
    targets: Floats
    rows: Ints
    precision: Floats


def tune(
    recipe: Recipe, sample: TuningRows, warp: Curve | None, n_steps: int, seed: int
) -> Process:
    """Return the process of this recipe that forecasts left-out rows best.

    Steps alternate between random rows, which show the long lengths, and the neighbours
    of one row, which show the short ones.
    """
    rng, n = np.random.default_rng(seed), len(sample.rows)
    targets = sample.targets[sample.rows]
    targets = warp(targets) if warp else targets

    def batch(weights: Tensors, step: int) -> Ints:
        if n <= 1.25 * _BATCH:
            return np.arange(n)
        if step % 2 == 0:
            return rng.choice(n, _BATCH, replace=False)
        with torch.no_grad():
            places = positions(weights, sample.inputs)[sample.rows]
        distances = (places - places[rng.integers(n)]).square().sum(1).numpy()
        return np.lexsort((rng.random(n), distances))[:_BATCH]

    def loss(weights: Tensors, step: int) -> Tensor:
        chosen = batch(weights, step)
        rows = embed(weights, sample.inputs.take(sample.rows[chosen]))
        y, precision = (
            torch.from_numpy(a[chosen]) for a in (targets, sample.precision)
        )
        noise = rows.noise / precision
        is_coarse = (noise / rows.variance()).min() > _FLOAT32_NOISE
        dtype = torch.float32 if is_coarse else torch.float64
        alpha, diagonal, log_det = solve(rows, noise, y, dtype)
        if recipe.loss == "likelihood" or step < _LIKELIHOOD_SHARE * n_steps:
            return (alpha @ y + log_det) / (2 * len(y))
        sd = ((1 / diagonal - noise).clamp_min(0) + rows.noise).sqrt()
        return _score(recipe, alpha / diagonal / sd, sd, precision / precision.sum())

    steps = descend(recipe.unknowns(sample.inputs), loss, n_steps, n, (0.7, 0.9))
    (last,) = deque(steps, maxlen=1)
    return Process({name: value.numpy().copy() for name, value in last.items()}, warp)


def positions(weights: Tensors, inputs: Inputs) -> Tensor:
    """Return the rows' ranks, each scaled by how much its column matters."""
    scales = column_scales(weights) * weights["amplitude"].exp()[:, None]
    scale, d = scales.square().sum(0).sqrt(), inputs.ranks.shape[1]
    levels = inputs.levels * scale[d:, None]
    return torch.cat([inputs.ranks * scale[:d], levels.flatten(1)], 1)


def _score(recipe: Recipe, z: Tensor, sd: Tensor, shares: Tensor) -> Tensor:
    """Score forecasts by their standardised errors z, on a logarithmic scale."""
    if recipe.loss == "student":  # with 4 degrees of freedom
        return shares @ (2.5 * torch.log1p(z.square() / 4) + sd.log())
    density = torch.exp(-z.square().clamp_max(100) / 2) / math.sqrt(2 * math.pi)
    crps = z * torch.erf(z / math.sqrt(2)) + 2 * density - 1 / math.sqrt(math.pi)
    return (shares @ (sd * crps)).log()
