"""The additive model on which the flexible methods build.

Networks, kernels and neighbours have no line that goes on, no level that is shrunk by
its number of rows, and no level that drifts. They get those from an additive model: its
forecast is their starting point, and its effects stand in for the columns that they
would learn badly. A training row gets both from a fit that did not see it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._additive import Additive, AdditiveFit, AdditiveProblem, Estimates, fit_additive
from .._checks import Floats
from .._table import Dataset
from .._table._columns import Parsed, take_rows
from .._table._observed import Observed
from .._table._reading import Labels
from .._table._support import DeclaredSupport
from ._categories import is_many_valued
from ._measures import soft_clip


@dataclass(frozen=True)
class Guide:
    """An additive model of each output, and the columns that are left to it.

    The effects of the ``replaced`` ones are features. Those that ``name_groups`` have
    no effect in a new group, and a method that saw them would think that it knew one.
    A guide that has seen all training rows ``leads`` the methods where rows are novel:
    it says how a number goes on beyond its range. If it ``shows_novelty``, that is a
    part of the uncertainty which is a feature. One that ``follows_time`` knows a level
    that moves, which the methods cannot learn.
    """

    models: list[Additive]
    replaced: list[int]
    name_groups: list[int]
    leads: bool = False
    shows_novelty: bool = False
    follows_time: bool = False

    @classmethod
    def fit(
        cls,
        dataset: Dataset,
        observed: Observed,
        support: DeclaredSupport,
        replaces: bool,
    ) -> tuple[Self, list[AdditiveFit]]:
        """Fit to a dataset's distinct rows, whose targets are those ``observed``.

        If it ``replaces`` columns, those are the ones with a great many levels, and the
        ones that tell the time of rows in time order.
        """
        rows, signs = dataset.rows, dataset.schema.monotonic
        parsed, merged = take_rows(rows.parsed, rows.merged.index), rows.merged
        fits = [
            fit_additive(
                AdditiveProblem(
                    parsed=parsed,
                    kinds=dataset.kinds,
                    y=y,
                    weight=merged.weight,
                    n_parts=merged.n_parts,
                    support=DeclaredSupport(
                        support.flat,
                        support.lower[[j]],
                        support.upper[[j]],
                        support.integer,
                    ),
                    ends=observed.ends,
                    entry=observed.entry,
                    group=observed.group,
                    offset=dataset.offset,
                    exposure=dataset.exposure,
                    time_order=observed.index if dataset.in_time_order else None,
                    monotonic=None if signs is None else np.array(signs),
                )
            )
            for j, y in enumerate(observed.y.T)
        ]
        replaced, name_groups = [], []
        if replaces and isinstance(rows.parsed, list):
            for j, column in enumerate(rows.parsed):
                if not isinstance(column, Labels):
                    continue
                if j in fits[0].nested_columns and observed.group is not None:
                    name_groups.append(j)
                elif is_many_valued(column, merged):
                    replaced.append(j)
            if dataset.in_time_order:
                replaced += sorted(
                    {*fits[0].model.clocks} - {*dataset.schema.constrained}
                )
        models, moves = [fit.model for fit in fits], any(f.follows_time for f in fits)
        return cls(models, replaced, name_groups, leads=True, follows_time=moves), fits

    @property
    def n_features(self) -> int:
        """The number of features that it adds."""
        return len(self.models) * (len(self.replaced) + bool(self.replaced))

    def estimate(self, parsed: Parsed) -> list[Estimates]:
        """Return each model's estimates of some rows."""
        return [model.estimate(parsed) for model in self.models]

    def features(self, estimates: list[Estimates]) -> Floats:
        """Return the replaced columns' effects, and how uncertain the rows are."""
        columns = []
        for model, own in zip(self.models, estimates, strict=True):
            error = np.hypot(own.model_sd, own.novel_sd * self.shows_novelty)
            columns += [np.c_[own.terms[:, self.replaced], error] / model.scale.scale]
        return soft_clip(np.nan_to_num(np.hstack(columns)))
