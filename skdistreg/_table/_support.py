"""The values that a target can take, as declared or as the targets show them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats
from ..distributions._internal import Support

# Targets pile up on an end that holds this share of them, this many distinct rows, and
# this many times as much as any value in between.
_PILE_SHARE, _PILE_ROWS, _PILE_RATIO = 0.04, 20, 4.0


@dataclass(frozen=True)
class DeclaredSupport:
    """The shape of the targets, and the values that the user declared possible."""

    flat: bool  # whether y had one axis
    lower: Floats  # (k,), -inf where there is no bound
    upper: Floats  # (k,)
    integer: bool

    @cached_property
    def support(self) -> Support:
        return Support(self.lower, self.upper, self.integer)

    def allowing(self, y: Floats) -> Self:
        """Return the support without the bounds that targets (n, k) lie beyond."""
        lower = np.where(y.min(0) < self.lower, -np.inf, self.lower)
        upper = np.where(y.max(0) > self.upper, np.inf, self.upper)
        return replace(self, lower=lower, upper=upper)


def declare_support(
    y: NDArray[np.floating], target_bounds: object, integer: object
) -> DeclaredSupport:
    """Check the estimator's parameters against the shape of y."""
    if not isinstance(integer, bool | np.bool_):
        raise ValueError(f"integer_target must be True or False, got {integer!r}.")
    n_outputs = y.size // len(y)
    try:
        low, high = (
            (None, None) if target_bounds is None else cast(Iterable, target_bounds)
        )
        lower, upper = _bound(low, -np.inf, n_outputs), _bound(high, np.inf, n_outputs)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "target_bounds must be None or (lower, upper), each None, a number or one "
            f"for each of the {n_outputs} output(s), got {target_bounds!r}."
        ) from error
    if not np.all(lower < upper):
        raise ValueError(f"target_bounds needs lower < upper, got {target_bounds!r}.")
    if integer:
        lower, upper = np.ceil(lower) + 0.0, np.floor(upper)
    return DeclaredSupport(y.ndim == 1, lower, upper, bool(integer))


def check_support(
    y: NDArray[np.floating], support: DeclaredSupport, name: str
) -> Floats:
    """Return the targets as float64 (n, k), if they are what was declared."""
    y, lower, upper = y.reshape(len(y), -1), support.lower, support.upper
    if y.shape[1] != len(lower):
        raise ValueError(
            f"{name} has {y.shape[1]} output(s), but fit saw {len(lower)}."
        )
    # In y's own precision: float32(0.1) is above 0.1, yet is meant to be on the bound.
    with np.errstate(over="ignore"):
        outside = (y < lower.astype(y.dtype)) | (y > upper.astype(y.dtype))
    if outside.any():
        i, j = np.argwhere(outside)[0]
        raise ValueError(
            f"{name} holds {y[i, j]}, outside target_bounds ({lower[j]}, {upper[j]})."
        )
    if support.integer and (fractional := y != np.round(y)).any():
        raise ValueError(
            f"{name} holds {y[fractional][0]}, but integer_target=True needs whole "
            "numbers."
        )
    return y.clip(lower, upper) + 0.0  # adding 0 turns -0 into 0


def with_evident_bounds(
    support: DeclaredSupport, y: Floats, count: Floats
) -> DeclaredSupport:
    """Add a bound at an end of targets y (n, k) on which they pile up.

    Examples are amounts that are often 0, and values that were capped. ``count`` (n,)
    says how often each row was seen.
    """
    if y.shape[1] > 1:
        return support
    values, place = np.unique(y, return_inverse=True)
    counts, n_rows = np.bincount(place.ravel(), count), np.bincount(place.ravel())
    if len(values) < 3:  # such as yes or no
        piled = np.full(2, len(values) == 2 and counts.min() >= _PILE_ROWS)
    else:
        least = max(_PILE_SHARE * counts.sum(), _PILE_RATIO * counts[1:-1].max())
        piled = (counts >= least) & (n_rows >= _PILE_ROWS)
    return replace(
        support,
        lower=np.where(piled[0] & np.isinf(support.lower), values[0], support.lower),
        upper=np.where(piled[-1] & np.isinf(support.upper), values[-1], support.upper),
    )


def _bound(value: object, absent: float, n_outputs: int) -> Floats:
    values = np.broadcast_to(np.asarray(value, dtype=object), n_outputs)
    return np.array([absent if v is None else v for v in values], dtype=float)
