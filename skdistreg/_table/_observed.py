"""Read what the user says of each row: its target and its limits, weight and group."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._censoring import is_censored, read_ends, read_entry, typical_value
from .._checks import (
    MAX_OUTPUTS,
    Bools,
    Floats,
    Ints,
    check_sample_weight,
    read_array,
    read_target,
)
from .._warning import warn_user
from ..distributions._internal import even_levels
from ._parsing import parse_labels
from ._reading import TableLike, from_numpy
from ._support import DeclaredSupport, check_support


class Names(NamedTuple):
    """What messages call the arguments."""

    X: str = "X"
    y: str = "y"
    weight: str = "sample_weight"


VALIDATION_NAMES = Names("X_val", "y_val", "sample_weight_val")


def check_row_order(X: Any, others: Mapping[str, Any], name: str = "X") -> None:
    """Warn of pandas objects whose index holds the labels of X's in another order.

    Either order may be the right one: an index that was reset looks the same.
    """
    for other, values in others.items():
        if not (hasattr(X, "iloc") and hasattr(values, "iloc")):
            continue
        own, theirs = X.index, values.index
        if len(own) == len(theirs) and not own.equals(theirs) and {*own} == {*theirs}:
            warn_user(
                f"The index of {other} holds the labels of {name}'s in another order, "
                f"but rows are paired by position. Pass {other}.loc[{name}.index] to "
                f"pair them by label, or {other}.to_numpy() if the positions are right."
            )


@dataclass(frozen=True)
class Given:
    """A table with its targets, weights and groups, as the user passed them."""

    X: TableLike
    y: ArrayLike
    sample_weight: ArrayLike | None = None
    groups: ArrayLike | None = None
    names: Names = Names()  # noqa: RUF009

    def check_order(self) -> None:
        """Warn if the arguments' indices pair the rows otherwise than their order."""
        X, y, weight = self.names
        others = {y: self.y, weight: self.sample_weight, "groups": self.groups}
        check_row_order(self.X, others, X)

    def targets(self, n_rows: int) -> NDArray[np.floating]:
        """Return targets (n,), or (n, k) with any gaps; float32 stays so.

        A censored target gives a typical value.
        """
        y, name = self.y, self.names.y
        y = typical_value(read_ends(y, name)) if is_censored(y) else y
        y = read_target(y, name, gaps=True)
        if y.ndim not in (1, 2) or len(y) != n_rows or y.size == 0:
            raise ValueError(
                f"{name} must have shape ({n_rows},) or ({n_rows}, n_outputs), a row "
                f"for each sample, got {y.shape}."
            )
        if y.ndim == 2 and y.shape[1] > MAX_OUTPUTS:
            raise ValueError(
                f"{name} has {y.shape[1]:,} outputs, above the limit of "
                f"{MAX_OUTPUTS:,}."
            )
        return y

    def weights(self, n_rows: int) -> Floats:
        """Return the weight of every row."""
        weight = check_sample_weight(self.sample_weight, n_rows, self.names.weight)
        with np.errstate(over="ignore"):
            if np.isinf(weight.sum()):
                raise ValueError(
                    f"The sum of {self.names.weight} is too large for float64."
                )
        return weight

    def group_codes(self, n_rows: int) -> Ints | None:
        """Return a number for each row's group, which depends on its label alone."""
        if self.groups is None:
            return None
        labels = read_array(self.groups, "groups")
        if labels.shape not in [(n_rows,), (n_rows, 1)]:
            raise ValueError(f"groups must have shape ({n_rows},), got {labels.shape}.")
        parsed = parse_labels(from_numpy(labels.ravel()), "groups")
        if parsed.codes.min() < 0:
            raise ValueError("groups contains missing values.")
        return parsed.codes.astype(np.intp)


@dataclass(frozen=True)
class Observed:
    """The checked targets of the rows that count, before identical ones are merged.

    Attributes
    ----------
    index : ndarray of shape (n,)
        The rows' positions in the caller's table.
    y : ndarray of shape (n, k)
    weight : ndarray of shape (n,)
        All positive.
    ends : ndarray of shape (n, 2), or None
        The range of each target, if any is censored.
    group : ndarray of shape (n,), or None
    entry : ndarray of shape (n,), or None
        The value that each target had to exceed to be seen, if any had one.
    missing : ndarray of shape (n, k), or None
        Which outputs were not observed, if any. ``y`` has a stand-in for those.
    """

    index: Ints
    y: Floats
    weight: Floats
    ends: Floats | None
    group: Ints | None
    entry: Floats | None = None
    missing: Bools | None = None

    @classmethod
    def of(
        cls, given: Given, y: NDArray[np.floating], support: DeclaredSupport
    ) -> Self:
        """Drop rows without a weight or a target, and check ``given.targets(n)``."""
        given.check_order()
        weight, group = given.weights(len(y)), given.group_codes(len(y))
        has_target = ~np.isnan(y).reshape(len(y), -1).all(axis=1)
        index, name = np.flatnonzero(weight * has_target), given.names.y
        y, ends, entry = y[index], None, read_entry(given.y, name)
        if len(unseen := np.flatnonzero((missing := np.isnan(y)).all(axis=0))):
            raise ValueError(
                f"Output {unseen[0]} of {name} is NaN in every row that has a weight. "
                "Give rows in which it was observed, or leave it out."
            )
        if missing.any():
            y = np.where(missing, np.nanquantile(y, 0.5, axis=0, method="lower"), y)
        if is_censored(given.y):
            ends = read_ends(given.y, name)[index]
            y, ends = _within_support(ends, support, name)
        entry = None if entry is None or np.isinf(entry[index]).all() else entry[index]
        if entry is not None and ends is None:
            ends = np.stack([y, y], axis=1)
        y = check_support(y, support, name)
        group = None if group is None else group[index]
        gaps = missing if missing.any() else None
        return cls(index, y, weight[index], ends, group, entry, gaps)

    @property
    def seen(self) -> Bools:
        """Which targets were observed, (n, k)."""
        return np.ones(self.y.shape, bool) if self.missing is None else ~self.missing

    def take(self, rows: Ints) -> Self:
        """Return some of the rows."""
        arrays = {k: a[rows] for k, a in vars(self).items() if a is not None}
        return replace(self, **arrays)

    def moved_to(self, y: Floats) -> Self:
        """Return the rows with other targets, whose ranges move with them."""
        if self.ends is None:
            return replace(self, y=y)
        ends = np.where(self.ends == self.y, y, self.ends + (y - self.y))
        return replace(self, y=y, ends=ends)

    def outcomes(self) -> Floats:
        """Return all that is known of each target, by which rows are told apart."""
        y = self.y if self.missing is None else np.c_[self.y * self.seen, self.missing]
        known = (a for a in (y, self.ends, self.entry) if a is not None)
        return np.column_stack(list(known))


def _within_support(
    ends: Floats, support: DeclaredSupport, name: str
) -> tuple[Floats, Floats | None]:
    """Return typical values, and the ends unless every target is exact.

    A range that reaches a bound is open on that side, since nothing lies beyond.
    """
    low, high = support.lower.item(), support.upper.item()
    lower, upper = np.maximum(ends[:, 0], low), np.minimum(ends[:, 1], high)
    if support.integer:
        lower, upper = np.ceil(lower), np.floor(upper)
    if (empty := lower > upper).any():
        raise ValueError(
            f"{name} holds the range {ends[empty][0].tolist()}, which has no "
            f"{'whole number' if support.integer else 'value'} within target_bounds "
            f"({low}, {high})."
        )
    if (exact := lower == upper).all():
        return lower, None
    open_above = ~exact & (upper == high)
    open_below = ~exact & (lower == low) & ~open_above
    ends = np.c_[
        np.where(open_below, -np.inf, lower), np.where(open_above, np.inf, upper)
    ]
    y = typical_value(ends)
    return np.floor(y) if support.integer else y, ends


def censoring_limits(ends: Floats, weight: Floats) -> Floats:
    """Return the values, (n, 2), below and above which each row was not observable.

    A censored row shows its limit. An exact one shows only that its limit lay further
    out, so that limit is drawn from the Kaplan-Meier estimate of the limits'
    distribution. The draws are spread evenly over rows of similar value.
    """
    y = typical_value(ends)
    levels = np.empty(len(y))
    levels[np.argsort(y, kind="stable")] = even_levels(len(y))
    upper = _upper_limits(y, np.isinf(ends[:, 1]), weight, levels)
    lower = -_upper_limits(-y, np.isinf(ends[:, 0]), weight, levels)
    return np.stack([lower, upper], axis=1)


def _upper_limits(y: Floats, censored: Bools, weight: Floats, levels: Floats) -> Floats:
    values, place = np.unique(y, return_inverse=True)
    lost = np.bincount(place, weight * censored)
    at_risk = np.cumsum(np.bincount(place, weight)[::-1])[::-1]
    later = np.cumprod(1 - np.minimum(lost / at_risk, 1))  # P(limit > each value)
    drawn = np.maximum(np.searchsorted(-later, -levels * later[place]), place + 1)
    return np.where(censored, y, np.r_[values, np.inf][drawn])
