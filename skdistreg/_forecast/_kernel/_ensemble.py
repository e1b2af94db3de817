"""Gather what solved processes know about a row.

A row's standard deviation is that of the leading process given the nearest rows alone,
which costs far less than the exact one and forecasts as well.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._checks import Floats, Ints
from ._covariance import Embedded, covariance, covariance_times, tiles
from ._inputs import Columns, Inputs
from ._process import Process

LEAST_PRECISION = 1e-6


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


@dataclass(frozen=True)
class Cell:
    """The m known ``rows``, in rising order, that serve the region around a centre.

    A process's mean is the covariance with those rows times its ``coefficients``
    (p, m). ``left_out`` (p, m) is its mean for each of them, without the row's group.
    """

    center: Floats
    rows: Ints
    coefficients: Floats
    left_out: Floats


class LocalPosterior(NamedTuple):
    """What the processes know of n rows and of their k nearest known rows.

    Attributes
    ----------
    mean, disagreement : ndarray of shape (n,)
        The weighted mean and standard deviation of the processes' means.
    noise, variance : ndarray of shape (n,)
        The variance of the noise, and that of the function given the neighbours.
    neighbors : ndarray of shape (n, k)
        Their positions among the known rows, nearest first.
    targets, precision : ndarray of shape (n, k)
    separation : ndarray of shape (n, k)
        The prior variance of the function's change from the row to the neighbour.
    influence : ndarray of shape (n, k)
        The weight of the neighbour's target in the mean given the neighbours.
    """

    mean: Floats
    disagreement: Floats
    noise: Floats
    variance: Floats
    neighbors: Ints
    targets: Floats
    precision: Floats
    separation: Floats
    influence: Floats

    def local_share(self) -> Floats:
        """Return the model's share (n,) of the variance, given the neighbours."""
        return (self.variance / (self.variance + self.noise)).clip(1e-9, 1 - 1e-9)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Processes with their ``shares`` of the mean. The first, the lead, has the most.

    The lead alone picks a row's cell and its ``n_neighbors``, and gives its variances.
    """

    columns: Columns
    known: TrainingSet
    processes: list[Process]
    shares: Floats
    cells: list[Cell]
    n_neighbors: int

    @cached_property
    def _kept(self) -> dict[tuple[int, int], Embedded]:
        return {}

    def _embedded(self, c: int, j: int) -> Embedded:
        """Return the rows of cell c as process j sees them, and keep them at hand."""
        if (c, j) not in self._kept:
            inputs = self.columns.inputs(self.known.table[self.cells[c].rows])
            self._kept[c, j] = self.processes[j].embed(inputs)
        return self._kept[c, j]

    def posterior(self, inputs: Inputs, own: Ints) -> LocalPosterior:
        """Return the posterior on rows, without the targets of their own groups.

        ``own`` has each row's position among the known rows, or -1 if it is new.
        """
        centers = np.stack([cell.center for cell in self.cells])
        home = closeness(self.processes[0].positions(inputs), centers).argmax(1)
        parts = [
            self._in_cell(c, inputs.take(inside[run]), own[inside[run]])
            for c in np.unique(home)
            for inside in [np.flatnonzero(home == c)]
            for run in tiles(len(inside), 512)
        ]
        order = np.argsort(np.argsort(home, kind="stable"))
        return LocalPosterior(*(np.concat(x)[order] for x in zip(*parts, strict=True)))

    def _in_cell(self, c: int, inputs: Inputs, own: Ints) -> LocalPosterior:
        cell, known, lead = self.cells[c], self.known, self.processes[0]
        rows, others = lead.embed(inputs), self._embedded(c, 0)
        lead_mean, nearest, covariances = self._scan(c, rows, own)
        found = np.searchsorted(cell.rows, own).clip(max=len(cell.rows) - 1)
        means, new = cell.left_out[:, found], np.flatnonzero(cell.rows[found] != own)
        means[0, new] = lead.unwarped(lead_mean[new])
        for j, process in enumerate(self.processes[1:] if len(new) else [], 1):
            pair = process.embed(inputs.take(new)), self._embedded(c, j)
            sums = covariance_times(*pair, cell.coefficients[j], process.dtype)
            means[j, new] = process.unwarped(sums)
        mean = self.shares @ means

        neighbors = cell.rows[nearest]
        is_own = (
            known.group[neighbors] == np.where(own < 0, -1, known.group[own])[:, None]
        )
        left = np.where(is_own, known.copies[neighbors], known.precision[neighbors])
        precision = np.maximum(left, LEAST_PRECISION)
        prior, influence = others.variance()[nearest], np.empty_like(covariances)
        noise = others.noise[nearest] / precision + 1e-12 * prior
        for tile in tiles(len(own), 64):
            near = others.take(nearest[tile])
            matrix = covariance(near, near, lead.dtype)
            np.einsum("nii->ni", matrix)[:] += noise[tile]
            influence[tile] = np.linalg.solve(matrix, covariances[tile, :, None])[
                ..., 0
            ]
        variance = np.maximum(rows.variance() - np.vecdot(influence, covariances), 0)
        separation = rows.variance()[:, None] + prior - 2 * covariances
        stretch = lead.stretch(mean, variance + rows.noise)
        return LocalPosterior(
            mean=mean,
            disagreement=np.sqrt(self.shares @ (means - mean) ** 2),
            noise=rows.noise * stretch,
            variance=variance * stretch,
            neighbors=neighbors,
            targets=known.targets[neighbors],
            precision=precision,
            separation=np.maximum(separation, 0) * stretch[:, None],
            influence=influence,
        )

    def _scan(self, c: int, rows: Embedded, own: Ints) -> tuple[Floats, Ints, Floats]:
        """Compare n rows with all of a cell's, as the lead sees them.

        Return its means (n,), the neighbours (n, k), and the covariances with those.
        """
        cell, others, group = self.cells[c], self._embedded(c, 0), self.known.group
        m = len(cell.rows)
        k = max(min(self.n_neighbors, m - 1), 1)
        # Ties are broken by far more than rounding errors, which depend on the batch.
        evenly = np.arange(m) * (5**0.5 - 1) / 2 % 1
        offset = 0.5 * others.variance() * (1 + 1e-7 * evenly)
        # A new row belongs to no group, and a row that has copies is not wholly gone.
        gone = np.where((own >= 0) & (self.known.copies[own] == 0), group[own], -1)
        parts, groups = [], group[cell.rows]
        for tile in tiles(len(own)):
            covariances = covariance(rows, others, self.processes[0].dtype, tile)
            apart, each = offset - covariances, np.arange(len(covariances))[:, None]
            if gone[tile].max() >= 0:
                apart[gone[tile, None] == groups] = 1e300
            nearest = apart.argpartition(k - 1)[:, :k]
            nearest = nearest[each, apart[each, nearest].argsort()]
            means = covariances @ cell.coefficients[0]
            parts.append((means, nearest, covariances[each, nearest]))
        means, nearest, covariances = map(np.concat, zip(*parts, strict=True))
        return means, nearest, covariances


def closeness(places: Floats, centers: Floats) -> Floats:
    """Return minus the squared distances (n, centres), up to a term for each row."""
    return 2 * places @ centers.T - np.square(centers).sum(1)
