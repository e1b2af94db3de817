"""The fitted encoding of a table and its targets, and the rows that it gives."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._additive import Estimates
from .._additive._features import as_columns
from .._checks import Bools, Floats, Ints
from .._table import Declared, DistinctRows, Given, TableLike
from .._table._columns import Parsed, numbers_of, take_rows
from .._table._observed import Observed
from .._table._parsing import Kind, infer_kind, parse, parse_sparse
from .._table._reading import Labels, Table, is_empty
from .._table._schema import Schema, check_time_zones
from .._table._support import DeclaredSupport, declare_support
from ._baseline import Baseline
from ._features import DenseEncoding, SparseEncoding, encode_dense, encode_sparse
from ._gaps import GapFiller
from ._guide import Guide
from ._input_warnings import (
    warn_of_far_values,
    warn_of_restarts,
    warn_of_unknown_values,
)
from ._measures import MeasureColumn
from ._rows import Features, Layout, Queries, Remainder, Rows
from ._targets import (
    TargetEncoding,
    fit_lifetime_scale,
    fit_log_scale,
    standardise_targets,
)


@dataclass(frozen=True, kw_only=True)
class Encoding(Schema):
    """How the tables and targets of one model become arrays; see `encode_dataset`.

    Stored models hold these fields, so their meaning must never change. Neither may
    the constants of this package that are marked as part of the stored format.
    """

    inputs: DenseEncoding | SparseEncoding = field(metadata={"stored_as": "features"})
    targets: TargetEncoding
    baseline: Baseline | None = None  # if so, ``targets`` describes what remains
    given_support: DeclaredSupport | None = None  # what the parameters said, if known
    guide: Guide | None = None
    gap_filler: GapFiller | None = None

    @property
    def layout(self) -> Layout:
        layout, n_added = self.inputs.layout, self.guide.n_features if self.guide else 0
        return replace(layout, n_plain=layout.n_plain + n_added)

    @property
    def measures(self) -> dict[int, MeasureColumn]:
        return self.inputs.measures if isinstance(self.inputs, DenseEncoding) else {}

    @property
    def scales_inputs(self) -> bool:
        return not any(spec.as_given for spec in self.measures.values())

    @property
    def n_outputs(self) -> int:
        return len(self.targets.center)

    @property
    def feature_names_in(self) -> NDArray[np.object_] | None:
        names = self.feature_names
        return None if names is None else np.array(names, dtype=object)

    @property
    def is_categorical(self) -> Bools:
        """One flag for each input column."""
        is_ordered = np.isin(np.arange(self.n_features), list(self.orders))
        return (np.array(self.kinds) == "category") | is_ordered

    @property
    def offset_and_exposure(self) -> list[int | None]:
        """The positions of those two columns."""
        return self.baseline.columns if self.baseline else [None, None]

    @property
    def declared(self) -> DeclaredSupport:
        """The support of the caller's target, from which no baseline is taken away."""
        if self.baseline and self.baseline.exposure:
            return self.baseline.support
        return self.given_support or self.targets

    @property
    def support(self) -> DeclaredSupport:
        """The same, with the bounds that the training targets showed."""
        return self.baseline.support if self.baseline else self.targets

    def queries(self, X: TableLike, owner: str) -> Queries:
        """Encode each row to forecast on its own, in float64."""
        if is_empty(X):  # its columns' types cannot be trusted, and no row needs them
            return Queries(np.zeros((0, 0)))
        table = self.table(X, owner)
        parsed = self._parse(table, np.arange(table.shape[0]))
        warn_of_far_values(table, parsed, self.measures, self.offset_and_exposure)
        if self.guide:
            warn_of_restarts(table, parsed, self.guide.models[0].features.clocks)
        if self.baseline and self.baseline.trend:
            self.baseline.trend.warn_of_gaps(parsed, table)
        queries = self._queries(parsed, table, np.arange(table.shape[0]), np.float64)
        if self.gap_filler and isinstance(parsed, list):
            rows, tables = self.gap_filler.fill(parsed)
            index = np.arange(len(rows))
            fills = [self._queries(own, table, index, np.float64) for own in tables]
            queries = replace(queries, filled=rows, fills=fills)
        for j, spec in self.measures.items():
            latest = spec.scaling and spec.latest
            if latest and np.mean(numbers_of(parsed, j) > latest) > 0.5:
                return replace(queries, later_dates=table.title(j))
        return queries

    def read(
        self, given: Given, owner: str, declared: Declared, checks_values: bool = True
    ) -> DistinctRows:
        """Read further rows to train or validate on, and warn of unknown values."""
        table = self.table(given.X, owner, given.names.X)
        observed = Observed.of(given, given.targets(table.shape[0]), self.declared)
        parsed = self._parse(table, observed.index, checks_values)
        exposure = self.offset_and_exposure[1]
        return DistinctRows.of(table, parsed, observed, exposure, declared)

    def rows(self, given: Given, owner: str) -> Rows:
        """Read and encode further rows, of which none are held out as the latest."""
        distinct = self.read(given, owner, Declared())
        return self.encode_rows(
            distinct, Remainder.of(distinct, self.baseline, given.names.y)
        )

    def encode_rows(
        self,
        distinct: DistinctRows,
        remainder: Remainder,
        estimates: list[Estimates] | None = None,
    ) -> Rows:
        """Encode rows that have been read and merged.

        Rows that the guide was fitted on come with ``estimates`` that are blind to
        them.
        """
        merged, table = distinct.merged, distinct.table
        return Rows(
            queries=self._queries(
                distinct.parsed, table, merged.index, np.float32, estimates
            ),
            observed=remainder.observed,
            targets=standardise_targets(remainder.y, self.targets),
            y=remainder.y,
            ends=remainder.ends,
            weight=merged.weight,
            duplicates=merged.duplicates(),
            place=np.arange(len(merged.index)),
            n_parts=merged.n_parts,
            n_given=table.shape[0],
        )

    def _queries(
        self,
        parsed: Parsed,
        table: Table,
        index: Ints,
        dtype: DTypeLike,
        estimates: list[Estimates] | None = None,
    ) -> Queries:
        if estimates is None:
            estimates = (
                self.guide.estimate(take_rows(parsed, index)) if self.guide else []
            )

        def queries(
            shown: Parsed, shift: Floats | float, factor: Floats | float
        ) -> Queries:
            """Return the rows, for a method that learns ``(y - shift) * factor``."""
            features = self._encode(shown, index, dtype, estimates)
            if not estimates:
                return Queries(features)
            centre, within, novelty = np.transpose(
                [(e.centre, e.centre_within, e.novelty) for e in estimates], (1, 2, 0)
            )
            guided = (centre - shift) * factor, (within - shift) * factor
            return Queries(features, None, None, estimates, *guided, novelty * factor)

        if (baseline := self.baseline) is None:
            return queries(parsed, 0.0, 1.0)
        effects = baseline.effects(parsed, table).take(index)
        if (exposure := baseline.exposure) is None:
            return replace(
                queries(baseline.shown(parsed), effects.shift, 1.0), effects=effects
            )
        per_unit = 1 / np.maximum(effects.exposure, 1e-100)
        held = 1.0 if exposure.per_unit else exposure.held(effects.exposure)
        own = queries(baseline.shown(parsed), 0.0, per_unit * held)
        usual = queries(
            baseline.shown(parsed, usual_exposure=True),
            0.0,
            per_unit * (1.0 if exposure.per_unit else exposure.usual),
        )
        return replace(own, effects=effects, at_usual_exposure=usual)

    def changed_by(self, declared: Declared, X: TableLike) -> list[str]:
        """Name the parameters that no longer say what they did in fit."""
        table, fitted = self.table(X, "the model"), self.given_support or self.targets
        y = np.zeros((1, self.n_outputs))
        own = declare_support(y, declared.target_bounds, declared.integer_target)
        bounds = [own.lower, own.upper], [fitted.lower, fitted.upper]
        roles = declared.offset_and_exposure(table)
        agrees = {
            "target_bounds or integer_target": np.array_equal(*bounds)
            and own.integer == fitted.integer,
            "categorical_features": self._has_categories(declared, table),
            "offset_column or exposure_column": roles == self.offset_and_exposure,
            "monotonic_cst": declared.directions(table) == self.monotonic,
        }
        return [name for name, same in agrees.items() if not same]

    def _has_categories(self, declared: Declared, table: Table) -> bool:
        if (chosen := declared.categories(table)) is None:
            if self.from_dtype or self.sparse:
                return True  # even if the dtypes of X differ from those in fit
            chosen = self.is_categorical  # which stays so for a column without values
            for j, column in enumerate(table.columns()):
                kind = infer_kind(column, None, table.title(j))
                values = parse(column, kind, table.title(j))
                if isinstance(values, Labels) or not np.isnan(values).all():
                    chosen[j] = kind == "category"
        return np.array_equal(chosen, self.is_categorical)

    def led_by(self, guide: Guide, parsed: Parsed) -> Self:
        """Return the encoding with a guide that was fitted on these rows.

        If that ``leads``, the methods see its numbers within the range of those rows.
        """
        inputs = self.inputs
        if isinstance(inputs, DenseEncoding):
            numbers = guide.models[0].features.values(as_columns(parsed))
            ends: dict[int, list[float] | None] = dict.fromkeys(numbers)
            for j in numbers if guide.leads else ():
                values = numbers_of(parsed, j)
                ends[j] = [float(np.fmin.reduce(values)), float(np.fmax.reduce(values))]
            inputs = inputs.within(ends)
        return replace(self, guide=guide, inputs=inputs)

    def having_seen(self, rows: Rows) -> Self:
        """Return the encoding without the constants and bounds that rows disprove."""
        targets = self.targets
        constant = targets.constant & (rows.y == targets.center).all(axis=0)
        targets = replace(targets.allowing(rows.y), constant=constant)
        if baseline := self.baseline:
            support = baseline.support.allowing(rows.observed.y)
            baseline = replace(baseline, support=support)
        return replace(self, targets=targets, baseline=baseline)

    def on_log_scale(self, rows: Rows) -> "Encoding | None":
        """Return this encoding with a logarithmic target, if that suits the rows.

        It suits a long tail, and censored targets that have a bound of 0.
        """
        if self.n_outputs > 1 or self.targets.constant.all():
            return None
        weight = np.maximum(rows.weight / rows.weight.max(), 1e-100)
        is_lifetime = rows.ends is not None and self.targets.lower.item() == 0
        fit_scale = fit_lifetime_scale if is_lifetime else fit_log_scale
        if (curve := fit_scale(rows.y[:, 0], weight)) is None:
            return None
        return replace(self, targets=replace(self.targets, log_scale=curve))

    def restandardise(self, rows: Rows) -> Rows:
        """Return rows with their targets on this scale, and within these bounds."""
        y = rows.y.clip(self.targets.lower, self.targets.upper)
        return replace(rows, y=y, targets=standardise_targets(y, self.targets))

    @property
    def kinds(self) -> list[Kind]:
        """How each column is read."""
        if isinstance(self.inputs, SparseEncoding):
            return ["number"] * self.n_features
        return [column.kind for column in self.inputs.columns]

    def _parse(self, table: Table, kept: Ints, checks_values: bool = True) -> Parsed:
        if self.sparse and table.is_sparse:
            return parse_sparse(table.data[kept], table)
        columns, kinds = table.columns(kept), self.kinds
        parsed = self.parse(table, columns, kinds)
        if isinstance(self.inputs, SparseEncoding):
            return parse_sparse(np.array(parsed, dtype=np.float64).T, table)
        check_time_zones(table, columns, kinds, self.zoned)
        if checks_values:
            warn_of_unknown_values(table, parsed, self.inputs)
        return parsed

    def _encode(
        self, parsed: Parsed, index: Ints, dtype: DTypeLike, estimates: list[Estimates]
    ) -> Features:
        if isinstance(self.inputs, SparseEncoding):
            return encode_sparse(parsed, self.inputs, index, dtype)
        features = encode_dense(parsed, self.inputs, index, dtype)
        if not (self.guide and self.guide.replaced):
            return features
        first_code = features.shape[1] - len(self.layout.cardinalities)
        numbers, codes = np.hsplit(features, [first_code])
        return np.hstack([numbers, self.guide.features(estimates), codes], dtype=dtype)
