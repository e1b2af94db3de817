"""Decide what each column holds, and read it as that whatever its dtype.

A column's kind is "number", "date", "duration" or "category". The first three are
read as numbers (times in seconds, dates since 1970 in UTC) with NaN where missing.
Categories are read as `Labels` whose levels are sorted, distinct strings. A column
that had no value in fit is "empty": it may later hold anything, and is read as missing.
"""

import datetime as dt
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Literal, SupportsInt, TypeGuard, cast
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from .._checks import Floats, is_missing
from ._reading import Column, Labels, Table

MeasureKind = Literal["number", "date", "duration", "empty"]
Kind = MeasureKind | Literal["category"]

# Stored forecasts depend on these.
DAY = 86_400.0  # in seconds
YEAR = 365.2425 * DAY
HUGE = 1e300  # differences of values up to this size do not overflow

TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_STRAY_SHARE = 0.1
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d($|[T ])")
_ISO_DURATION = re.compile(  # without months, which have no one length
    "(-?)P(?!$){}{}{}(?:T(?!$){}{}{})?".format(
        *(rf"(?:(-?\d+(?:\.\d+)?){unit})?" for unit in "YWDHMS")
    )
)
_KIND_OF_DTYPE: dict[str, MeasureKind] = {"M": "date", "m": "duration"}
_CLOCK_STEP = 900.0  # seconds. Clocks are changed at whole quarters of an hour.
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_EARLIEST, _LATEST = -6e10, 2.5e11  # within the years that Python's dates can hold


def infer_kind(column: Column, categorical: bool | None, title: str) -> Kind:
    """Return a column's kind; ``categorical=None`` leaves that to its content."""
    if categorical:
        return "category"
    if not isinstance(column, Labels):
        return _KIND_OF_DTYPE.get(column.dtype.kind, "number")
    if categorical is None and column.holder == "category":
        return "category"
    # Numerals are codes, unless they are strays among real numbers.
    n_texts = sum(map(_is_text, column.levels))
    numerals = categorical is not None or column.holder == "strings"
    numerals |= _STRAY_SHARE * len(column.levels) > n_texts
    kind: MeasureKind
    for kind in ("number", "date", "duration"):
        if kind == "number" and not numerals and n_texts:
            continue
        if all(_measure(level, kind) is not None for level in column.levels):
            return kind
    if categorical is None:
        return "category"
    raise ValueError(
        f"{title} holds text or mixed values, but is not in categorical_features."
    )


def parse(column: Column, kind: str, title: str) -> Column:
    """Read a column as the given kind."""
    if isinstance(column, Labels):
        if kind == "category":
            return by_key(column.codes, column.levels, title)
        if kind == "empty":
            return np.full(len(column.codes), np.nan)
        return _measure_labels(column, kind, title)
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {title} is complex.")
    if column.dtype.kind == "f" and np.isinf(column).any():
        raise infinity_error(title)
    if kind == "category":
        levels, codes = np.unique(column, return_inverse=True)
        return by_key(codes, list(levels), title)
    if kind == "empty":
        return np.full(len(column), np.nan)
    found = _KIND_OF_DTYPE.get(column.dtype.kind, "number")
    values = column if found == "number" else _seconds(column)
    if found != kind and not np.isnan(values).all():
        raise ValueError(f"{title} holds {found}s, but held {kind}s in fit.")
    return values


def parse_labels(column: Column, title: str) -> Labels:
    """Read a column as categories."""
    return cast(Labels, parse(column, "category", title))


def parse_sparse(X: NDArray[np.floating] | csr_array, table: Table) -> csr_array:
    """Return a float64 copy with sorted indices, no duplicates and no stored zeros."""
    matrix = csr_array(X, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    infinite = np.isinf(matrix.data)
    if infinite.any():
        raise infinity_error(table.title(matrix.indices[infinite.argmax()]))
    return matrix


def infinity_error(title: str) -> ValueError:
    return ValueError(
        f"{title} contains infinity, or a number too large for float64. Use NaN for a "
        "missing value."
    )


def _measure_labels(column: Labels, kind: str, title: str) -> Floats:
    measures = [_measure(level, kind) for level in column.levels]
    for i in [i for i, number in enumerate(measures) if number is None]:
        # A truth value or a time of day is read only where the kind is known.
        text = str(level := column.levels[i]).strip()
        if kind == "number":
            measures[i] = TRUTH_VALUES.get(text.lower())
        elif kind == "duration" and ":" in text:
            measures[i] = measure_text(f"1970-01-01T{text}", "date")
        if measures[i] is None:
            raise ValueError(f"{title} holds {level!r}, but held {kind}s in fit.")
    values = np.array([*measures, np.nan])
    if np.isinf(values).any():
        raise infinity_error(title)
    return values[column.codes]


def by_key(codes: NDArray[np.integer], levels: Sequence[object], title: str) -> Labels:
    """Return labels whose levels are spelled as text, sorted and distinct."""
    keys = [level if type(level) is str else _key(level, title) for level in levels]
    distinct = sorted({key for key in keys if key is not None})
    rank: dict[str | None, int] = {key: i for i, key in enumerate(distinct)}
    return Labels(np.array([*(rank.get(key, -1) for key in keys), -1])[codes], distinct)


def _key(value: object, title: str) -> str | None:
    """Spell a category so that equal values of any type agree; None if missing."""
    if is_missing(value):
        return None
    if _is_text(value):
        return _text(value)
    if isinstance(value, int):  # which may be too large for a float
        return str(int(value))
    if (number := _measure(value, "number")) is not None:
        if math.isinf(number):
            raise infinity_error(title)
        exact = value if isinstance(value, SupportsInt) else number
        return str(int(exact)) if number.is_integer() else repr(number)
    if (seconds := _measure(value, "date")) is not None:
        moment = np.datetime64(round(seconds * 1e3), "ms")
        return str(np.datetime_as_string(moment, unit="auto"))
    if (seconds := _measure(value, "duration")) is not None:
        return f"{seconds!r} s"
    return str(value)


def _measure(value: object, kind: str) -> float | None:
    """Return one object as a number of the given kind, or None if it is not one."""
    if _is_text(value):
        return measure_text(_text(value).strip(), kind)
    if is_missing(value):
        return math.nan
    if isinstance(value, np.datetime64 | np.timedelta64):
        matches = _KIND_OF_DTYPE[value.dtype.kind] == kind
        return float(_seconds(value)) if matches else None
    if kind == "number" and isinstance(value, Real | Decimal | np.bool_):
        return float(Decimal(value) if isinstance(value, int) else value)  # no overflow
    if kind == "date" and isinstance(value, dt.date):
        return _timestamp(value)
    if kind == "duration" and isinstance(value, dt.timedelta):
        return value.total_seconds()
    if kind == "duration" and isinstance(value, dt.time):
        return _timestamp(dt.datetime.combine(dt.date(1970, 1, 1), value))
    return None


def measure_text(text: str, kind: str) -> float | None:
    """Return a numeral, or an ISO 8601 date or duration, as a number; else None."""
    if not text:
        return math.nan
    if kind == "date":
        return None if (moment := _iso_date(text)) is None else _timestamp(moment)
    if kind == "duration" and (match := _ISO_DURATION.fullmatch(text)):
        sign, *counts = match.groups("0")
        years, weeks, days, hours, minutes, seconds = map(float, counts)
        hours += 24 * (365 * years + 7 * weeks + days)
        return (-1 if sign else 1) * (3600 * hours + 60 * minutes + seconds)
    try:
        return float(text) if kind == "number" else None
    except ValueError:
        return None


def _iso_date(text: str) -> dt.datetime | None:
    try:
        return dt.datetime.fromisoformat(text) if _ISO_DATE.match(text) else None
    except ValueError:
        return None


def _timestamp(moment: dt.date) -> float:
    if not isinstance(moment, dt.datetime):
        moment = dt.datetime.combine(moment, dt.time())
    since = dt.datetime(1970, 1, 1, tzinfo=dt.UTC if moment.tzinfo else None)
    elapsed = moment - since
    return elapsed.days * 86_400 + elapsed.seconds + elapsed.microseconds / 1e6


def _seconds(values: ArrayLike) -> Floats:
    """Convert whole seconds apart from the rest, so that all units round alike."""
    times = np.asarray(values)
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")


def _is_text(value: object) -> TypeGuard[str | bytes]:
    return isinstance(value, str | bytes)


def _text(value: str | bytes) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def time_zones(column: Column, table: Table, j: int) -> list[object]:
    """Return the time zones of the dates in column j, with None for a date without."""
    if not isinstance(column, Labels):
        has_dates = column.dtype.kind == "M" and not np.isnat(column).all()
        return [table.time_zone(j)] * int(has_dates)
    moments = (_iso_date(_text(v).strip()) if _is_text(v) else v for v in column.levels)
    return [getattr(m, "tzinfo", None) for m in moments if not is_missing(m)]


def find_zone(column: Column, table: Table, j: int) -> str | None:
    """Return the name of the time zone of column j, if its dates name just one."""
    zones = {id(zone): zone for zone in time_zones(column, table, j)}
    names = {*map(_zone_name, zones.values())} - {None}
    return names.pop() if len(names) == 1 else None


def _zone_name(zone: object) -> str | None:
    """Return the name of a zone, unless it is UTC or just a fixed offset."""
    # zoneinfo, pytz and dateutil each keep the name elsewhere.
    names = zone, *(getattr(zone, key, None) for key in ("key", "zone", "_filename"))
    name = next((n for n in names if isinstance(n, str)), "").split("zoneinfo/")[-1]
    return name if name[:1].isalpha() and name != "UTC" else None


def on_local_clock(seconds: Floats, zone: str) -> Floats:
    """Return what a zone's clocks show at times that are seconds since 1970 in UTC.

    Daily and weekly cycles follow those clocks.
    """
    steps = np.nan_to_num(seconds).clip(_EARLIEST, _LATEST) // _CLOCK_STEP
    moments, place = np.unique(steps * _CLOCK_STEP, return_inverse=True)
    local = (
        (_EPOCH + dt.timedelta(seconds=s)).astimezone(ZoneInfo(zone)) for s in moments
    )
    offsets = [(time.utcoffset() or dt.timedelta()).total_seconds() for time in local]
    return seconds + np.array(offsets)[place]
