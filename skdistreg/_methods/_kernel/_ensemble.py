"""Solve tuned processes exactly, and gather what they know about a row.

A row's standard deviation is that of the leading process given the nearest rows alone,
which costs far less than the exact one and forecasts as well.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..._checks import Floats
from ...distributions._internal import Bools, Ints
from ._covariance import (
    TILE,
    Embedded,
    covariance,
    covariance_times,
    factorise,
    solve_exactly,
)
from ._inputs import Columns, Inputs
from ._process import Process
from ._tuning import positions

LEAST_PRECISION = 1e-6
# Stored forecasts depend on these.
_N_NEIGHBORS = 24
_TIE_BREAK = 1e-7  # far above rounding errors, which depend on how rows are batched


@dataclass(frozen=True)
class TrainingSet:
    """The C distinct training rows that forecasts rest on.

    Attributes
    ----------
    table : float32 ndarray of shape (C, d + c)
        As `Columns.table` gives it.
    targets : ndarray of shape (C,)
        Standardised.
    precision : ndarray of shape (C,)
        The weight relative to a typical row's. It divides the row's noise.
    copies : ndarray of shape (C,)
        What remains of the precision when one copy of the row is left out.
    group : ndarray of shape (C,)
        Rows of one group are left out together. By default each row is one.
    """

    table: NDArray[np.float32]
    targets: Floats
    precision: Floats
    copies: Floats
    group: Ints

    @property
    def has_groups(self) -> bool:
        return bool(self.group.max() + 1 < len(self.group))

    def lone_rows(self) -> Ints:
        """Return the rows that count, and that were seen only once."""
        return np.flatnonzero((self.precision > LEAST_PRECISION) & (self.copies == 0))

    def ignoring(self, rows: Ints) -> Self:
        """Return the known rows, with next to no trust in some of them."""
        precision = self.precision.copy()
        precision[rows] = LEAST_PRECISION
        return replace(self, precision=precision)


@dataclass(frozen=True)
class Solution:
    """One process, conditioned on m known rows.

    Its mean is the covariance with those rows times the ``coefficients``. ``left_out``
    has its standardised mean for each of those rows, without the row's own group.
    ``model_share`` is the typical part of such a forecast's variance that is not noise.
    """

    coefficients: Floats
    left_out: Floats
    model_share: float = 0.0

    @classmethod
    def of(
        cls, process: Process, known: TrainingSet, inputs: Inputs, rows: Ints
    ) -> Self:
        """Solve for some of the known rows, all of whose ``inputs`` are given."""
        embedded = process.embed(inputs.take(rows))
        y, noise = process.warped(known.targets[rows]), embedded.noise.numpy()
        own_noise = noise / known.precision[rows]
        solved = solve_exactly(embedded, *map(torch.from_numpy, (own_noise, y)))
        alpha, root = (tensor.numpy() for tensor in solved)
        diagonal = np.einsum("ij,ij->j", root, root)
        # The other copies of a row stay, and take back a part of its residual.
        variance = np.maximum(1 / diagonal - own_noise, 0)
        trust = variance * known.copies[rows]
        residuals = alpha / diagonal * noise / (noise + trust)
        group = known.group[rows]
        for label in np.flatnonzero(np.bincount(group) > 1):
            block = root[:, (inside := group == label)]
            residuals[inside] = np.linalg.solve(block.T @ block, alpha[inside])
        share = float(np.median(variance / (variance + noise)))
        return cls(alpha, process.unwarped(y - residuals), share)


@dataclass(frozen=True)
class Cell:
    """The known ``rows``, in rising order, that serve the region around a centre."""

    center: Floats
    rows: Ints
    solutions: list[Solution]


@dataclass(frozen=True)
class LocalPosterior:
    """What the processes know of n rows and of their k nearest known rows.

    Attributes
    ----------
    mean, disagreement : Tensor of shape (n,)
        The weighted mean and standard deviation of the processes' means.
    noise, variance : Tensor of shape (n,)
        The variance of the noise, and that of the function given the neighbours.
    neighbors : Tensor of shape (n, k)
        Their positions among the known rows, nearest first.
    targets, precision : Tensor of shape (n, k)
    separation : Tensor of shape (n, k)
        The prior variance of the function's change from the row to the neighbour.
    influence : Tensor of shape (n, k)
        The weight of the neighbour's target in the mean given the neighbours.
    """

    mean: Tensor
    disagreement: Tensor
    noise: Tensor
    variance: Tensor
    neighbors: Tensor
    targets: Tensor
    precision: Tensor
    separation: Tensor
    influence: Tensor

    def local_share(self) -> Floats:
        """Return the model's share (n,) of the variance, given the neighbours."""
        return (
            (self.variance / (self.variance + self.noise)).numpy().clip(1e-9, 1 - 1e-9)
        )

    @classmethod
    def join(cls, parts: list[Self], rows: Ints) -> Self:
        """Put the parts' rows, whose positions are ``rows``, back in order."""
        order = torch.from_numpy(np.argsort(rows))
        names = [field.name for field in fields(cls)]
        return cls(*(torch.cat([getattr(p, n) for p in parts])[order] for n in names))


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Processes with their ``shares`` of the mean. The first, the guide, has the most.

    The guide alone picks a row's cell and neighbours, and gives its variances.
    """

    columns: Columns
    known: TrainingSet
    processes: list[Process]
    shares: Floats
    cells: list[Cell]

    @cached_property
    def _embedded(self) -> list[list[Embedded]]:
        """Each cell's rows, as each process sees them."""
        tables = (self.known.table[cell.rows] for cell in self.cells)
        return [
            [process.embed(inputs) for process in self.processes]
            for inputs in map(self.columns.inputs, tables)
        ]

    def posterior(self, inputs: Inputs, own: Ints) -> LocalPosterior:
        """Return the posterior on rows, without the targets of their own groups.

        ``own`` has each row's position among the known rows, or -1 if it is new.
        """
        places = positions(self.processes[0].tensors, inputs).numpy()
        centers = np.stack([cell.center for cell in self.cells])
        nearest = (np.square(centers).sum(1) - 2 * places @ centers.T).argmin(1)
        parts, order = [], np.argsort(nearest, kind="stable")
        for c in np.unique(nearest):
            inside = np.flatnonzero(nearest == c)
            for start in range(0, len(inside), 16 * TILE):
                rows = inside[start : start + 16 * TILE]
                parts.append(self._in_cell(c, inputs.take(rows), own[rows]))
        return LocalPosterior.join(parts, order)

    def _in_cell(self, c: int, inputs: Inputs, own: Ints) -> LocalPosterior:
        cell, known = self.cells[c], self.known
        rows = [process.embed(inputs) for process in self.processes]
        # A new row belongs to no group, and a row that has copies is not wholly gone.
        gone = np.where((own >= 0) & (known.copies[own] == 0), known.group[own], -1)
        means, nearest, separation, covariances = _scan(
            cell, self._embedded[c], rows, gone[:, None] == known.group[cell.rows]
        )
        found = np.searchsorted(cell.rows, own).clip(max=len(cell.rows) - 1)
        for j, process in enumerate(self.processes):
            left_out, new = (
                cell.solutions[j].left_out[found],
                process.unwarped(means[j]),
            )
            means[j] = np.where(cell.rows[found] == own, left_out, new)
        mean = self.shares @ means

        neighbors = cell.rows[nearest.numpy()]
        is_own = (own[:, None] >= 0) & (
            known.group[neighbors] == known.group[own, None]
        )
        left = np.where(is_own, known.copies[neighbors], known.precision[neighbors])
        precision = torch.from_numpy(np.maximum(left, LEAST_PRECISION))
        influence = _influence(self._embedded[c][0], nearest, precision, covariances)
        variance = rows[0].variance() - (influence * covariances).sum(1)
        stretch = self._stretch(mean, (variance.clamp_min(0) + rows[0].noise).numpy())
        return LocalPosterior(
            mean=torch.from_numpy(mean),
            disagreement=torch.from_numpy(np.sqrt(self.shares @ (means - mean) ** 2)),
            noise=rows[0].noise * stretch,
            variance=variance.clamp_min(0) * stretch,
            neighbors=torch.from_numpy(neighbors),
            targets=torch.from_numpy(known.targets[neighbors]),
            precision=precision,
            separation=separation.clamp_min(0) * stretch[:, None],
            influence=influence,
        )

    def _stretch(self, mean: Floats, variance: Floats) -> Tensor:
        """Return the factor that takes a variance from the guide's scale to ours."""
        guide, sd = self.processes[0], np.sqrt(variance)
        low, high = (guide.unwarped(guide.warped(mean) + step) for step in (-sd, sd))
        return torch.from_numpy(np.square((high - low) / (2 * sd)) + 1e-12)


def _scan(
    cell: Cell, known: list[Embedded], rows: list[Embedded], gone: Bools
) -> tuple[Floats, Tensor, Tensor, Tensor]:
    """Compare n rows with all of a cell's, as each of p processes sees them.

    Return the means (p, n), and the guide's neighbours (n, k) with their separations
    and covariances. Rows that are ``gone`` (n, m) are the last to become neighbours.
    """
    m = len(cell.rows)
    k = max(min(_N_NEIGHBORS, m - 1), 1)
    coefficients = [torch.tensor(s.coefficients) for s in cell.solutions]
    variance, known_variance = rows[0].variance(), known[0].variance()
    evenly = torch.from_numpy(np.arange(m) * (5**0.5 - 1) / 2 % 1)
    offset = -0.5 * known_variance * (1 + _TIE_BREAK * evenly)
    means, nearest, near = np.empty((len(rows), len(gone))), [], []
    for start in range(0, len(gone), TILE):
        tile = slice(start, start + TILE)
        covariances = covariance(rows[0].take(tile), known[0])
        means[0, tile] = (covariances @ coefficients[0]).numpy()
        closeness = covariances + offset
        if gone[tile].any():
            closeness.masked_fill_(torch.from_numpy(gone[tile]), -torch.inf)
        nearest.append(closeness.topk(k).indices)
        near.append(covariances.gather(1, nearest[-1]))
    for j in range(1, len(rows)):
        means[j] = covariance_times(rows[j], known[j], coefficients[j]).numpy()
    neighbors, covariances = torch.cat(nearest), torch.cat(near)
    separation = variance[:, None] + known_variance[neighbors] - 2 * covariances
    return means, neighbors, separation, covariances


def _influence(
    known: Embedded, nearest: Tensor, precision: Tensor, covariances: Tensor
) -> Tensor:
    """Return the weights (n, k) with which a process would average these neighbours."""
    parts = []
    for start in range(0, len(nearest), TILE):
        tile = slice(start, start + TILE)
        near = known.take(nearest[tile])
        matrix = covariance(near, near)
        matrix.diagonal(dim1=1, dim2=2).add_(near.noise / precision[tile])
        parts.append(
            torch.cholesky_solve(covariances[tile, :, None], factorise(matrix))
        )
    return torch.cat(parts)[..., 0]
