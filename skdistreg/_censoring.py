"""Targets of which only a range is known."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._checks import Bools, Floats, check_finite, read_array

Side: TypeAlias = Literal["right", "left", "interval", "entry"]

_ENDS = ("lower", "upper")
_WITH_ENTRY = (*_ENDS, "entry")


def censored_target(
    lower: ArrayLike, upper: ArrayLike, *, entry: ArrayLike | None = None
) -> NDArray[np.void]:
    """Return a ``y`` that says in which range each target lies, ends included.

    Equal ends are an exact value, and an infinite end is open. A machine that still
    ran after 300 days has the range (300, inf), and a reading under a detection limit
    of 0.1 has (-inf, 0.1). scikit-survival's arrays of (event, time) need no
    converting; in them, censored at c means strictly beyond c.

    Parameters
    ----------
    lower, upper : array-like of shape (n,), or float
        The ends of each row's range. At least one of them must be finite.
    entry : array-like of shape (n,), or float, default=None
        For delayed entry: a row was only seen because its target exceeded this value,
        such as the age on joining a study. It is at most ``lower``, and -inf for a row
        that would have been seen anyway.

    Returns
    -------
    structured ndarray of shape (n,)
        With the fields "lower" and "upper", and "entry" if that is given. Splitters,
        searches and Pipelines pass it on as they do any target.

    Examples
    --------
    >>> import numpy as np
    >>> from skdistreg import censored_target
    >>> days, failed = np.array([120, 300]), np.array([True, False])
    >>> y = censored_target(days, np.where(failed, days, np.inf))
    >>> y["upper"]
    array([120.,  inf])
    """
    ends = _checked_ends(lower, upper, "The censored target")
    fields = _ENDS if entry is None else _WITH_ENTRY
    y = np.empty(len(ends), [(field, np.float64) for field in fields])
    y["lower"], y["upper"] = ends.T
    if entry is not None:
        y["entry"] = _checked_entry(entry, ends[:, 0], "The censored target")
    return y


def is_censored(y: object) -> bool:
    """Tell whether y is a structured array, as censored targets are."""
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def read_ends(y: object, name: str = "y") -> Floats:
    """Return the lower and upper ends, (n, 2), of a y that `is_censored`."""
    array = read_array(y, name)
    fields = array.dtype.names or ()
    if fields in (_ENDS, _WITH_ENTRY):
        return _checked_ends(array["lower"], array["upper"], name)
    if len(fields) == 2 and array.dtype[0].kind == "b" and array.dtype[1].kind in "iuf":
        event, time = array[fields[0]], check_finite(array[fields[1]], name)
        # Ranges include their ends, and a row censored at c lasted beyond c.
        lower = np.where(event, time, np.nextafter(time, np.inf))
        return _checked_ends(lower, np.where(event, time, np.inf), name)
    raise ValueError(
        f"{name} is a structured array with the fields {list(fields)}. Make a censored "
        "target with skdistreg.censored_target, or give (event, time) with a boolean "
        "event."
    )


def read_entry(y: object, name: str = "y") -> Floats | None:
    """Return the value that each target is known to exceed, (n,), if y has entries.

    It is -inf for a row without one.
    """
    if not isinstance(y, np.ndarray) or y.dtype.names != _WITH_ENTRY:
        return None
    return _checked_entry(y["entry"], read_ends(y, name)[:, 0], name)


def _checked_entry(entry: ArrayLike, lower: Floats, name: str) -> Floats:
    given = read_array(entry, "entry")
    try:
        if given.dtype.kind not in "biufO":
            raise TypeError("they are text, dates or durations")
        values = np.broadcast_to(given, lower.shape).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} needs one number as the entry of each row: {error}."
        ) from error
    for wrong, cause in [
        (np.isnan(values), "a missing entry; use -inf for none"),
        (values > lower, "an entry above its lower end"),
    ]:
        if wrong.any():
            raise ValueError(f"{name} has {cause} (row {wrong.argmax()}).")
    return values


def _checked_ends(lower: ArrayLike, upper: ArrayLike, name: str) -> Floats:
    given = read_array(lower, "lower"), read_array(upper, "upper")
    try:
        if any(end.dtype.kind not in "biufO" for end in given):
            raise TypeError("they are text, dates or durations")
        ends = np.stack(np.broadcast_arrays(*given), axis=-1).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} needs a lower and an upper number for each row: {error}."
        ) from error
    if ends.ndim != 2:
        raise ValueError(f"{name} must have shape (n,), got {ends.shape[:-1]}.")
    for wrong, cause in [
        (np.isnan(ends).any(1), "a missing end; use -inf or inf for an open one"),
        (np.isinf(ends).all(1), "no finite end"),
        (ends[:, 0] > ends[:, 1], "a lower end above its upper end"),
    ]:
        if wrong.any():
            raise ValueError(f"{name} has {cause} (row {wrong.argmax()}).")
    return ends


def sides(ends: Floats) -> set[Side]:
    """Return the kinds of censoring among rows with these ends, (n, 2)."""
    lower, upper = ends.T
    found: dict[Side, Bools] = {
        "right": np.isinf(upper),
        "left": np.isinf(lower),
        "interval": (lower < upper) & np.isfinite(ends).all(1),
    }
    return {side for side, rows in found.items() if rows.any()}


def informative_rows(lower: Floats, upper: Floats, weight: Floats) -> Bools:
    """Tell which ranges (n,) show where the targets lie, and how far they spread.

    Those are the ranges with two finite ends, and of those with one the rarer kind.
    """
    below, above = np.isinf(lower), np.isinf(upper)
    return ~(below if weight @ below > weight @ above else above)


def typical_value(ends: Floats) -> Floats:
    """Return each range's finite end, or its middle if it has two; (n,)."""
    lower, upper = np.where(np.isinf(ends), ends[:, ::-1], ends).T
    return np.where(lower == upper, lower, lower / 2 + upper / 2)
