"""The training rows that the kernel keeps, and how it deals them to folds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._checks import Floats, Ints
from ..._encoding import Encoding, Rows
from ..._forecast import Candidates
from ..._forecast._kernel._ensemble import LEAST_PRECISION, TrainingSet
from ..._forecast._kernel._inputs import Columns, Inputs
from ..._table._outliers import find_outliers
from ._columns import MAX_COLUMNS, fit_columns


@dataclass(frozen=True)
class Sample:
    """C distinct rows. ``parts`` lists them at random, a repeated one several times."""

    rows: Rows
    columns: Columns
    known: TrainingSet
    inputs: Inputs
    parts: Ints
    part_weight: Floats  # (C,), that of each part of a row; 1 on average

    @classmethod
    def draw(
        cls, encoding: Encoding, rows: Rows, limit: int, rng: np.random.Generator
    ) -> Self:
        """Keep at most ``limit`` of the rows, and fewer of a wide table."""
        limit = min(limit, 1_200_000 // min(rows.features.shape[1], MAX_COLUMNS))
        kept = Candidates.choose(rows, None, limit, int(rng.integers(2**31)))
        order = np.argsort(kept.place)
        rows = replace(rows.take(kept.place[order]), weight=kept.weight[order])
        columns = fit_columns(rows.features, encoding.layout, rng)
        table = columns.table(rows.features).astype(np.float32)
        targets = encoding.targets.from_units(rows.y)[:, 0].clip(-1e6, 1e6)
        weight = rows.weight / rows.weight.max()
        weight = np.maximum(weight * rows.n_parts.sum() / weight.sum(), LEAST_PRECISION)
        copies = weight * (kept.duplicates[order] / rows.weight)
        group = np.arange(len(order))
        if rows.group is not None:
            copies, group = 0 * copies, np.unique(rows.group, return_inverse=True)[1]
        known = TrainingSet(table, targets, weight, copies, group)
        parts = rng.permutation(np.repeat(np.arange(len(order)), rows.n_parts))
        return cls(
            rows, columns, known, columns.inputs(table), parts, weight / rows.n_parts
        )

    @property
    def has_groups(self) -> bool:
        return bool(self.known.group.max() + 1 < len(self.known.group))

    def trusted_parts(self) -> Ints:
        """Return the parts of the rows that are not ignored."""
        return self.parts[self.known.precision[self.parts] > LEAST_PRECISION]

    def deal(self, parts: Ints, n_folds: int) -> Ints:
        """Deal parts of rows to folds in turn; whole groups, if there are enough."""
        _, first, group = np.unique(self.known.group[parts], True, True)
        if self.has_groups and len(first) >= n_folds:
            return np.argsort(np.argsort(first))[group] % n_folds
        return np.arange(len(parts)) % n_folds

    def without_outliers(self, values: Floats) -> Self:
        """Ignore the few rows whose values (C,) are 2.5 times as far out as any other.

        A process's mean is linear in the targets, so one such row would bend it all
        around. Where nearly all targets are the same, the others are all that is known.
        """
        known, precision = self.known, self.known.precision.copy()
        lone = np.flatnonzero((precision > LEAST_PRECISION) & (known.copies == 0))
        if np.count_nonzero(known.targets[lone] != np.median(known.targets)) < 15:
            return self
        precision[lone[find_outliers(values[lone], np.ones(len(lone)), 2.5)]] = (
            LEAST_PRECISION
        )
        return replace(self, known=replace(known, precision=precision))

    def has_masses(self) -> bool:
        """Tell whether a target recurs in 3% of the rows, or most recur ten times."""
        value = np.unique(self.rows.y[:, 0], return_inverse=True)[1]
        counts = np.bincount(value, self.rows.n_parts)
        frequent, n = counts[counts >= 10], counts.sum()
        return bool(frequent.max(initial=0) >= 0.03 * n or frequent.sum() > n / 2)
