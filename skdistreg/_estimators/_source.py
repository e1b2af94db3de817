"""The arguments of a fit, read, encoded and split once for all its methods."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat
from typing import Self, TypeVar, cast

import joblib
import numpy as np
from numpy.typing import ArrayLike

from .._calibration import MAX_HELD_OUT
from .._checks import Ints
from .._encoding import Encoded, Encoding, Rows, encode_dataset
from .._fit import Allowance
from .._table import (
    VALIDATION_NAMES,
    Dataset,
    Declared,
    Folds,
    Given,
    TableLike,
    read_dataset,
)

Value = TypeVar("Value")


@dataclass(frozen=True)
class Source:
    """What ``fit`` was given, and all that has been made of it so far.

    Estimators that describe the data alike get the very same dataset, encoding and
    folds. ``owner`` is the class that messages name, and ``fold_seed`` draws the folds.
    Those begin with the ``first_rows``, which are positions in the caller's table.
    """

    train: Given
    validation: Given | None
    owner: str
    fold_seed: int
    allowance: Allowance = field(default_factory=Allowance)
    first_rows: Ints | None = None
    _made: dict[object, object] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        train: Given,
        X_val: TableLike | None,
        y_val: ArrayLike | None,
        sample_weight_val: ArrayLike | None,
        owner: str,
        fold_seed: int,
    ) -> Self:
        """Gather the arguments of ``fit``, and check that they belong together."""
        if X_val is None and y_val is None and sample_weight_val is None:
            return cls(train, None, owner, fold_seed)
        if X_val is None or y_val is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        validation = Given(X_val, y_val, sample_weight_val, names=VALIDATION_NAMES)
        return cls(train, validation, owner, fold_seed)

    def of_rows(self, train: Given, validation: Given | None = None) -> Self:
        """Return the source of other rows, of which nothing has been made yet."""
        validation = validation or self.validation
        return replace(self, train=train, validation=validation, _made={})

    def outputs(self, declared: Declared, owns: Sequence[Declared]) -> Iterator[Self]:
        """Yield the source of each output, whose rows have been read already."""
        dataset = self.dataset(declared)
        trains = _each_output(self.train)
        others = _each_output(self.validation) if self.validation else repeat(None)
        for j, own in enumerate(owns):
            source = self.of_rows(train := next(trains), next(others))
            source = replace(source, owner=f"{self.owner} (output {j})")
            own = source._as_read(own)
            source._once(own, partial(dataset.of_output, train, own))
            yield source

    def merged_into(self, declared: Declared) -> Ints:
        """Return the row that stands for each one that can be held out, or else -1."""
        rows = self.dataset(declared).rows
        if self.validation:
            encoding = self.encoded(declared).encoding
            rows = encoding.read(self.validation, self.owner, Declared())
        index = np.full(rows.table.shape[0], -1)
        index[rows.given_index] = rows.observed.index[rows.merged.place_of_row]
        return index

    def within(
        self,
        seconds: float | None,
        encode: Callable[[Self], object],
        in_time_order: bool,
    ) -> Self:
        """Start the clock, and keep as many rows as a third of the time can ``encode``.

        Ever larger samples are timed: the latest rows if they are ``in_time_order``,
        and otherwise random ones.
        """
        whole = replace(self, allowance=self.allowance.within(seconds))
        n_rows, size = getattr(self.train.X, "shape", [0])[0], MAX_HELD_OUT
        if seconds is None or n_rows < 4 * size:
            return whole
        weight, limit = self.train.weights(n_rows), whole.allowance.within(seconds / 3)
        rows = np.flatnonzero(weight)[::-1]
        rows = rows if in_time_order else np.random.RandomState(0).permutation(rows)
        while size < len(rows):
            kept = np.isin(np.arange(n_rows), rows[:size])
            sample = whole.of_rows(replace(self.train, sample_weight=weight * kept))
            start = time.time()
            encode(sample)
            affordable = size * limit.seconds_left() / (time.time() - start)
            if affordable < min(2 * size, len(rows)):
                whole.allowance.overruns.append("rows")
                return sample
            size = int(
                affordable
                if affordable >= len(rows) or affordable < 8 * size
                else 4 * size
            )
        return whole

    def dataset(self, declared: Declared) -> Dataset:
        """Return the training rows, read as an estimator's parameters describe them."""
        declared = self._as_read(declared)
        return self._once(
            declared, lambda: read_dataset(self.train, declared, self.owner)
        )

    def _as_read(self, declared: Declared) -> Declared:
        """Hold no late rows out, if the user has set validation rows apart."""
        return replace(declared, late_share=0.0) if self.validation else declared

    def encoded(
        self, declared: Declared, *, condition: bool = True, adapts: bool = True
    ) -> Encoded:
        """Return the encoded training and validation rows; see `encode_dataset`."""

        def encode() -> Encoded:
            dataset = self.dataset(declared)
            encoded = encode_dataset(
                dataset,
                condition=condition,
                adapts=adapts,
                scales=declared.scales_inputs,
            )
            if (validation := self.validation_rows(encoded.encoding)) is None:
                return encoded
            return replace(encoded, validation=validation, left_out=None)

        return self._once((declared, condition, adapts), encode)

    def validation_rows(self, encoding: Encoding) -> Rows | None:
        """Return the user's validation rows, if there are any."""
        if self.validation is None:
            return None
        return encoding.restandardise(encoding.rows(self.validation, self.owner))

    def folds(self, rows: Rows) -> Folds:
        """Return the folds of training rows, which are cut into their parts."""
        n_rows = int(rows.n_parts.sum())
        folds = self._once(
            (n_rows, rows.group), lambda: Folds.draw(n_rows, rows.group, self.fold_seed)
        )
        if self.first_rows is None:
            return folds
        turn = np.full(rows.n_given + 1, len(self.first_rows))
        np.minimum.at(turn, self.first_rows, np.arange(len(self.first_rows)))
        # The parts of a repeated row keep their random places.
        order, turn = folds.order.copy(), np.repeat(turn[rows.index], rows.n_parts)
        whole = np.repeat(rows.n_parts == 1, rows.n_parts)[order]
        order[whole] = order[whole][np.argsort(turn[order[whole]], kind="stable")]
        return replace(folds, order=order)

    def _once(self, key: object, make: Callable[[], Value]) -> Value:
        key = joblib.hash(key)
        if key not in self._made:
            self._made[key] = make()
        return cast(Value, self._made[key])


def _each_output(given: Given) -> Iterator[Given]:
    """Yield each output's own targets. A row that lacks it has no weight."""
    y = given.targets(len(np.asarray(given.y)))
    weight = given.weights(len(y))
    for column in y.T:
        own = weight * ~np.isnan(column)
        yield replace(given, y=np.nan_to_num(column), sample_weight=own)
