"""Learn the encoding of a dataset, and encode it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._additive import AdditiveFit, Estimates
from .._censoring import Side, sides
from .._checks import FEW_OUTPUTS, Bools
from .._table import Dataset, Declared, DistinctRows, Given
from .._warning import warn_user
from ._baseline import Baseline
from ._encoding import Encoding
from ._features import DenseEncoding, SparseEncoding, fit_dense, fit_sparse
from ._gaps import GapFiller
from ._guide import Guide
from ._input_warnings import (
    warn_of_bad_dates,
    warn_of_lost_columns,
    warn_of_unknown_values,
)
from ._rows import Remainder, Rows
from ._targets import fit_targets

_LEARNABLE_ROWS = 5  # a later level with fewer stays unknown


@dataclass(frozen=True)
class Encoded:
    """An encoding, the rows to train on, and those to validate on if any are set apart.

    ``late`` flags the training rows that are the latest, if those are to be held out.
    ``left_out`` has the guide's estimates of the rows that it was fitted on, each
    without its own target, unless the user has set validation rows apart.
    """

    encoding: Encoding
    rows: Rows
    validation: Rows | None = None
    late: Bools | None = None
    in_time_order: bool = False
    left_out: Estimates | None = None

    def censored_sides(self) -> set[Side]:
        """Return the kinds of censoring. A range that reaches a bound is open there."""
        ranges = [rows.ends for rows in (self.rows, self.validation) if rows]
        found = {side for ends in ranges if ends is not None for side in sides(ends)}
        return found if self.rows.observed.entry is None else {*found, "entry"}

    def split_by_time(self) -> Self:
        """Return the earlier rows to train on, and the late ones to validate on."""
        assert self.late is not None
        early, late = (
            self.rows.take(np.flatnonzero(f)) for f in (~self.late, self.late)
        )
        early = replace(early, place=np.arange(len(early.place)))
        return replace(self, rows=early, validation=late, late=None)

    def on_scale_of(self, encoding: Encoding) -> Self:
        """Return the same rows under an encoding with another scale of the target."""
        validation = self.validation and encoding.restandardise(self.validation)
        rows = encoding.restandardise(self.rows)
        return replace(self, encoding=encoding, rows=rows, validation=validation)


def encode_dataset(
    dataset: Dataset, *, condition: bool, adapts: bool, scales: bool = True
) -> Encoded:
    """Learn the encoding of a training set, and encode it.

    Parameters
    ----------
    dataset : Dataset
    condition : bool
        Whether to scale dense columns robustly, drop constant ones and add whitened
        copies. Otherwise each numeric column is standardised by its mean and sd.
    adapts : bool
        Whether an end of the targets on which they pile up counts as a bound, and an
        additive model guides the methods. A time order or a constraint needs that
        anyway.
    scales : bool
        Whether to scale numbers at all.
    """
    rows, kinds = dataset.rows, dataset.kinds
    table, parsed, merged = rows.table, rows.parsed, rows.merged
    finds_bounds = adapts and dataset.exposure is None
    support = learned = dataset.evident_support if finds_bounds else dataset.support
    baseline = None
    if dataset.offset is not None or dataset.exposure is not None:
        baseline = Baseline.fit(dataset, support)
        parsed = baseline.shown(parsed)
        support, learned = baseline.support, baseline.learned_support
    remainder = Remainder.of(rows, baseline, "y")

    guide, fits, constrained = None, list[AdditiveFit](), dataset.schema.constrained
    # Joint draws that start from a guide put too much mass on their bounds.
    on_bounds = support.support.at_bound(remainder.observed.y[..., None]).mean(axis=0)
    k = len(support.lower)
    suits = k == 1 or (k <= FEW_OUTPUTS and on_bounds.max() < 0.05)
    wants_guide = (condition or dataset.exposure is not None) and suits
    if (adapts and wants_guide) or dataset.in_time_order or constrained:
        guide, fits = Guide.fit(dataset, remainder.observed, support, condition)
    hidden = {*constrained, *(guide.replaced + guide.name_groups if guide else [])}
    if guide and dataset.in_time_order:
        hidden.update(guide.models[0].clocks)
        warn_of_bad_dates(dataset, guide.models[0].features.clocks)

    inputs: DenseEncoding | SparseEncoding
    gap_filler = None
    if isinstance(parsed, list):
        inputs = fit_dense(
            parsed, kinds, merged, condition, hidden, constrained, scales
        )
        warn_of_lost_columns(table, parsed, dataset.is_declared, inputs, merged)
        if adapts:
            gap_filler = GapFiller.fit(dataset)
    else:
        inputs = fit_sparse(parsed, merged)
        inputs.scale[constrained] = 0.0

    encoding = Encoding(
        **vars(dataset.schema),
        inputs=inputs,
        targets=fit_targets(remainder.y, merged.shares(), learned),
        baseline=baseline,
        given_support=dataset.support,
        gap_filler=gap_filler,
    )
    encoding = encoding.led_by(guide, rows.parsed) if guide else encoding
    encoded = encoding.encode_rows(rows, remainder, [fit.out_of_fold for fit in fits])
    left_out = fits[0].left_out if len(fits) == 1 else None
    return Encoded(encoding, encoded, None, rows.late, dataset.in_time_order, left_out)


def encode_further(
    encoding: Encoding, given: Given, declared: Declared, owner: str, grows: bool
) -> Encoded:
    """Encode more training rows for a fitted model, whose bounds they may disprove.

    Rows in time order get a new guide, since the old one stops at its own last date.
    If the model ``grows``, new levels get features.
    """
    distinct = encoding.read(given, owner, declared, checks_values=False)
    encoding = _meet_levels(encoding, distinct, grows)
    remainder, estimates = Remainder.of(distinct, encoding.baseline, "y"), None
    if (guide := encoding.guide) and declared.in_time_order:
        offset, exposure = encoding.offset_and_exposure
        support = encoding.support.allowing(remainder.observed.y)
        kinds = encoding.kinds
        dataset = Dataset(distinct, encoding, kinds, support, offset, exposure, True)
        fresh, fits = Guide.fit(dataset, remainder.observed, support, replaces=False)
        encoding = encoding.led_by(replace(guide, models=fresh.models), distinct.parsed)
        estimates = [fit.out_of_fold for fit in fits]
    elif guide:  # the method learns from rows that the guide has not seen
        encoding = encoding.led_by(replace(guide, leads=False), distinct.parsed)
    rows = encoding.encode_rows(distinct, remainder, estimates)
    encoding = encoding.having_seen(rows)
    return Encoded(encoding, rows, None, distinct.late, declared.in_time_order)


def _meet_levels(encoding: Encoding, rows: DistinctRows, grows: bool) -> Encoding:
    """Return the encoding with the rows' new levels, or warn that it has no room."""
    parsed, inputs, guide = rows.parsed, encoding.inputs, encoding.guide
    if not (isinstance(parsed, list) and isinstance(inputs, DenseEncoding)):
        return encoding
    new = {}
    for j, column, spec in inputs.categories(parsed):
        is_known = spec.look_up(column.levels) > 0
        counts = np.bincount(column.codes + 1, minlength=len(is_known))[1:]
        learnable = np.flatnonzero(~is_known[:-1] & (counts >= _LEARNABLE_ROWS))
        if not len(learnable) or (guide and j in guide.name_groups):
            continue
        new[j] = [column.levels[code] for code in learnable]
        if spec.levels and not grows:
            warn_user(
                f"{rows.table.title(j)} holds levels that the first fit did not see, "
                f"such as {new[j][0]!r}. partial_fit, and a model with a backbone, "
                "cannot tell them from other unknown levels, whose forecasts they "
                "move. Fit afresh to learn them."
            )
        elif spec.levels and not is_known[column.codes].any():
            warn_user(
                f"{rows.table.title(j)} holds only new levels, so training on these "
                "rows alone moves the forecasts of all other levels too. Pass rows of "
                "the known levels with them."
            )
    if grows and new:
        inputs = inputs.with_levels(new)
        guide = guide and replace(
            guide, models=[m.accepting(new) for m in guide.models]
        )
    warn_of_unknown_values(rows.table, parsed, inputs)
    return replace(encoding, inputs=inputs, guide=guide)
