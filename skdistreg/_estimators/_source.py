"""The arguments of a fit, read, encoded and split once for all its methods."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol, Self, TypeVar, cast, runtime_checkable

import joblib
from numpy.typing import ArrayLike

from .._calibration import HeldOutForecast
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
    """

    train: Given
    validation: Given | None
    owner: str
    fold_seed: int
    allowance: Allowance = field(default_factory=Allowance)
    _made: dict[object, object] = field(default_factory=dict, init=False)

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

    def allowing(self, allowance: Allowance) -> Self:
        """Return the source with another allowance, and with all that has been made."""
        other = replace(self, allowance=allowance)
        object.__setattr__(other, "_made", self._made)
        return other

    def dataset(self, declared: Declared) -> Dataset:
        """Return the training rows, read as an estimator's parameters describe them."""
        if self.validation is not None:  # no training rows are held out
            declared = replace(declared, late_share=0.0)
        return self._once(
            declared, lambda: read_dataset(self.train, declared, self.owner)
        )

    def encoded(self, declared: Declared, *, condition: bool, adapts: bool) -> Encoded:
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
        return self._once(
            (n_rows, rows.group), lambda: Folds.draw(n_rows, rows.group, self.fold_seed)
        )

    def _once(self, key: object, make: Callable[[], Value]) -> Value:
        key = joblib.hash(key)
        if key not in self._made:
            self._made[key] = make()
        return cast(Value, self._made[key])


@runtime_checkable
class FitsFromSource(Protocol):
    """An estimator that can share the work of its fit with others in a pool."""

    def __skdistreg_prepare__(self, source: Source) -> Encoded | None:
        """Read and encode what the fit will need, before it moves to a worker.

        Return the encoded rows, if the estimator has a single encoding.
        """

    def __skdistreg_fit__(
        self, source: Source, finish: bool = True
    ) -> HeldOutForecast | None:
        """Fit, and return the forecasts of the held-out rows if there are any.

        Unless it is to ``finish``, the estimator leaves calibration to its pool.
        """
