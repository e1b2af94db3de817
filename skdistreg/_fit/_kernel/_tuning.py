"""Tune Gaussian processes side by side, on small batches of rows.

Batches alternate between random rows, which show the long lengths, and the neighbours
of one row, which show the short ones. They grow as the tuning goes on.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..._checks import Ints
from ..._forecast._kernel._covariance import Embedded
from ..._forecast._kernel._inputs import Inputs
from ..._forecast._kernel._process import Process, embed
from ...nn._library import TORCH
from ._descent import Descent
from ._recipes import Recipe, as_weights, choose_recipes
from ._sample import Sample
from ._scores import gradients


class Tuning:
    """The tuning of p processes. The j-th misses the trusted parts in ``fold`` j."""

    def __init__(self, sample: Sample, p: int, rng: np.random.Generator) -> None:
        self.sample, self.columns, self.rng = sample, sample.columns, rng
        parts = sample.trusted_parts()
        self.fold = sample.deal(parts, p)
        self.rows = [
            parts[self.fold != j] if 1 < p <= len(parts) else parts for j in range(p)
        ]
        self.n_rows = min(map(len, self.rows))
        self.recipes = choose_recipes(len(parts), sample.has_groups, p)
        unknowns = [recipe.unknowns(self.columns) for recipe in self.recipes]
        self.descent = Descent(unknowns, self.n_rows)
        self.inputs = Inputs(*(view.astype(np.float32) for view in sample.inputs))
        # Once glibc has freed a block this large, it keeps smaller ones for reuse.
        # Otherwise each step's arrays are mapped anew, which can double its time.
        np.empty(2**21)

    def processes(self) -> list[Process]:
        """Return the processes as they stand."""
        weights = as_weights(self.descent.tensors, self.columns)
        arrays = {name: tensor.detach().numpy() for name, tensor in weights.items()}
        return [
            recipe.process({name: a[j] for name, a in arrays.items()}, self.columns)
            for j, recipe in enumerate(self.recipes)
        ]

    def step(self, mean_size: int, done: float) -> None:
        """Improve each process on a batch, with this share of the tuning ``done``."""
        size = round(mean_size * (0.5 + done))
        size = self.n_rows if self.n_rows <= 1.25 * size else size
        if size < self.n_rows and self.descent.count % 2:
            pairs = zip(self.processes(), self.rows, strict=True)
            batches = [self._neighbors(process, rows, size) for process, rows in pairs]
        else:
            batches = [self.rng.choice(rows, size, replace=False) for rows in self.rows]
        self.descent.advance(partial(self._losses, np.stack(batches)), done)

    def _neighbors(self, process: Process, rows: Ints, size: int) -> Ints:
        places = process.positions(self.sample.inputs)
        places -= places[self.rng.choice(rows)]
        distances = np.vecdot(places, places)[rows] + 1e-9 * self.rng.random(len(rows))
        return rows[distances.argpartition(size)[:size]]

    def _losses(self, batches: Ints) -> Tensor:
        """Return a function of the unknowns that has the gradient of the scores.

        One pass embeds all batches with every term. Each process then takes its own.
        """
        inputs = Inputs(*map(torch.from_numpy, self.inputs.take(batches)))
        weights = as_weights(self.descent.tensors, self.columns)
        rows = embed(TORCH, weights, Recipe(ramps=True).shapes(self.columns), inputs)
        tensors = rows.noise, rows.trend, rows.amplitudes, *rows.points
        noise, trend, amplitudes, *points = (t.detach().numpy() for t in tensors)
        slopes = [np.zeros(tensor.shape, np.float32) for tensor in tensors]
        y, precision = self.sample.known.targets, self.sample.part_weight
        for j, (recipe, batch) in enumerate(zip(self.recipes, batches, strict=True)):
            shapes = recipe.shapes(self.columns)
            own = Embedded(
                shapes,
                [x[j].astype(np.float64) for x in points[: len(shapes)]],
                amplitudes[j, :, : len(shapes)],
                trend[j, :, : None if recipe.ramps else 1 + len(self.columns.center)],
                noise[j],
            )
            found = gradients(own, y[batch], precision[batch], recipe.loss)
            for slope, part in zip(slopes, found, strict=False):
                slope[j, ..., : part.shape[-1]] = part
        pairs = zip(tensors, map(torch.from_numpy, slopes), strict=True)
        return torch.stack([torch.sum(tensor * slope) for tensor, slope in pairs])
