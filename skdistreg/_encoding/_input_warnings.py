"""Warn about columns that are read, but probably not as the user means them.

Nothing here changes a value. Text such as "1,234" or "03/01/2020" can be read in two
ways, so its look only decides whether to ask the user to convert it.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from statistics import median
from typing import cast

import numpy as np
from scipy.special import bdtrc

from .._additive._clocks import Clock, tells_time
from .._checks import Floats
from .._table import Dataset
from .._table._columns import Parsed, count_rows, numbers_of
from .._table._merging import Merged
from .._table._parsing import measure_text
from .._table._reading import Column, Labels, Table
from .._warning import warn_user
from ._categories import (
    MAX_ONE_HOT,
    CategoryColumn,
    evenly_spaced,
    is_serial,
    seldom_repeats,
)
from ._features import DenseEncoding
from ._measures import MeasureColumn

_SAMPLE = 500  # levels whose look is judged
_MIN_UNKNOWN_SHARE = 0.1  # of new rows, which is no surprise in any column
_SURPRISE = 5e-4  # four unknown rows out of four are less likely than this; three not

_appended = ContextVar("appended", default=range(0))

_DAY_OR_YEAR = r"(\d\d?|\d{4})"
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_LOOKS = {
    "date": re.compile(
        rf"""(
            ([^\W\d]{{2,9}},?\ )?  # a weekday
            ( \d{{4}} ([-/]|\.\ ?) \d\d? ([-/]|\.\ ?) \d\d?
            | \d\d? ([-/]|\.\ ?) \d\d? ([-/]|\.\ ?) (\d\d){{1,2}} (?!\.\d)
            | ({_DAY_OR_YEAR}(st|nd|rd|th|\.)?[-/\ ]?)? {_MONTH}
              \.?,?[-/\ ]? {_DAY_OR_YEAR} (st|nd|rd|th)?
            )
            | (19|20)\d\d [-/] (0?[1-9]|1[012]) | (0?[1-9]|1[012]) [-/] (19|20)\d\d
            | \d{{1,3}}:\d\d
        ) ([-/,.:\ T].*)?""",
        re.VERBOSE | re.IGNORECASE,
    ),
    "number": re.compile(
        r"""
        ( [^\w\#]{0,3} | [A-Z]{1,2}\$\ ? | (USD|EUR|GBP|CHF|JPY|Rs\.?|kr\.?)\ ?
        | [^\W\d]{2,3} \.?\ (?=\d+[.,]\d)  # any other currency, but no "INV 1234"
        )
        ( \d{1,3} (,\d\d)* ([.,'’\s]\d{3})+ ([.,]\d+)? | \d+ ([.,]\d*)? )
        ([eE][-+]?\d{1,3})?
        (?P<unit> \W{0,3} | \s?\D{1,7}[23]? | \s[a-z]{8,12} )""",
        re.VERBOSE,
    ),
    "duration": re.compile(r"-?\d+ days?,? \+?\d\d?:\d\d:\d\d(\.\d+)?"),
}
_MAX_UNITS = 5  # with more endings than this, they are part of a code
_CURES = {
    "date": 'pandas.to_datetime(column, format=..., errors="coerce")',
    "duration": 'pandas.to_timedelta(column, errors="coerce")',
    "number": 'pandas.to_numeric(column, errors="coerce") once any units and thousands '
    "separators are removed and the decimal mark is a point",
}


def warn_of_lost_columns(
    table: Table,
    columns: list[Column],
    declared: list[bool],
    encoding: DenseEncoding,
    merged: Merged,
) -> None:
    """Warn of training columns whose information would be lost as categories.

    ``declared`` tells which columns the user called categorical, by name or by dtype.
    """
    only_text = all(
        (isinstance(spec, CategoryColumn) and spec.text) or not spec.groups()
        for spec in encoding.columns
    )
    for j, column, spec in encoding.categories(columns):
        if kind := _disguised_kind(column, declared[j], merged):
            levels = column.levels
            unreadable = (v for v in levels if measure_text(v.strip(), kind) is None)
            advice = ", and do not declare it categorical." if declared[j] else "."
            if not seldom_repeats(column, merged):
                advice += " If it holds labels, give it a categorical dtype."
            warn_user(
                f"{table.title(j)} looks like {kind}s, but is read as categories: it "
                f"holds {next(unreadable, levels[len(levels) // 2])!r}. Convert it, "
                f"for example with {_CURES[kind]}{advice}"
            )
        elif only_text and spec.text and 2 * len(spec.levels) < len(column.levels):
            warn_user(
                f"{table.title(j)} holds text that seldom repeats, such as "
                f"{column.levels[0]!r}, and {table.name} has no other kind of column "
                "to learn from. At most its alphabetical order and common words are "
                "used. Convert it to numbers, dates or a few categories."
            )


def _disguised_kind(column: Labels, declared: bool, merged: Merged) -> str | None:
    """Return "number", "date" or "duration" if the levels are better read as that."""
    levels, unique = column.levels, seldom_repeats(column, merged)
    many = len(levels) > MAX_ONE_HOT
    is_doubtful = (unique and many) if declared else (unique or many)
    if len(levels) < 3 or not is_doubtful:
        return None
    if all(level.removeprefix("-").isdecimal() for level in levels):
        return "number" if unique and not declared and not _are_codes(levels) else None
    sample = [level.strip() for level in evenly_spaced(levels, _SAMPLE)]
    for kind, look in _LOOKS.items():
        matches = [match for level in sample if (match := look.fullmatch(level))]
        units = {match.groupdict().get("unit") for match in matches}
        if 2 * len(matches) > len(sample) and len(units) <= _MAX_UNITS:
            return kind
    return None


def _are_codes(numerals: list[str]) -> bool:
    """Tell whether whole numbers look like identifiers or postcodes."""
    widths = [len(numeral) for numeral in numerals]
    return is_serial(numerals) or min(widths) == max(widths) >= 5 or median(widths) >= 8


def warn_of_unknown_values(
    table: Table, columns: list[Column], encoding: DenseEncoding
) -> None:
    """Warn of columns in which the model suddenly knows few of the values."""
    n_rows = count_rows(columns)
    for j, measure in encoding.measures.items():
        if measure.scaling and not measure.indicator:
            n_missing = int(np.isnan(cast(Floats, columns[j])).sum())
            if _is_surprising(n_missing, n_rows, 0.0):
                _warn_of_gaps(table.title(j), n_missing, n_rows)
    for j, column, spec in encoding.categories(columns):
        if not _is_surprising(n_rows, n_rows, spec.unknown_share):
            continue
        unknown = column.codes[(spec.look_up(column.levels) == 0)[column.codes]]
        if not _is_surprising(len(unknown), n_rows, spec.unknown_share):
            continue
        if unknown.max() < 0:
            _warn_of_gaps(table.title(j), len(unknown), n_rows)
        elif unknown.min() < unknown.max():  # one new level is ordinary, in any rows
            example = column.levels[np.bincount(unknown[unknown >= 0]).argmax()]
            known = ", ".join([repr(v) for v in spec.levels if v is not None][:3])
            warn_user(
                f"{table.title(j)} holds levels that fit did not learn, such as "
                f"{example!r}, in {len(unknown):,} of {n_rows:,} rows, so it cannot "
                f"tell those rows apart. Spell the levels as in fit ({known}), or fit "
                "again with the new ones."
            )


@contextmanager
def having_appended(n_given: int, n_added: int) -> Iterator[None]:
    """Warn of no far values in the columns that were appended to the user's own."""
    token = _appended.set(range(n_given, n_given + n_added))
    try:
        yield
    finally:
        _appended.reset(token)


def warn_of_far_values(
    table: Table,
    columns: Parsed,
    specs: dict[int, MeasureColumn],
    exempt: list[int | None],
) -> None:
    """Warn of values far beyond those of fit, unless their column is ``exempt``."""
    # If the appended columns are not the last, a Pipeline has made others.
    if (added := _appended.get()).stop == table.shape[1]:
        exempt = [*exempt, *added]
    for j, spec in specs.items():
        if not spec.plausible or j in exempt:
            continue
        values, (low, high) = numbers_of(columns, j), spec.plausible
        if len(far := values[(values < low) | (values > high)]):
            warn_user(
                f"{table.title(j)} lies far outside its training range in "
                f"{len(far):,} of {len(values):,} rows, with values such as "
                f"{far[0]:g}, so their forecasts are guesses. Check its units, and "
                "replace any code for a gap by NaN."
            )


def _warn_of_gaps(title: str, n_missing: int, n_rows: int) -> None:
    warn_user(
        f"{title} is missing (NaN or None) in {n_missing:,} of {n_rows:,} rows, but "
        "hardly ever was in fit. Check how the column was joined or converted, or fit "
        "again on rows with such gaps."
    )


def _is_surprising(n_unknown: int, n_rows: int, expected_share: float) -> bool:
    """Tell whether most rows are unknown, and far more than chance would give."""
    share = max(expected_share, _MIN_UNKNOWN_SHARE)
    if share >= 0.5 or n_unknown <= n_rows * (1 + expected_share) / 2:
        return False
    return bool(bdtrc(n_unknown - 1, n_rows, share) < _SURPRISE)


def warn_of_bad_dates(dataset: Dataset, clocks: list[Clock]) -> None:
    """Warn if no column of dates rises, or if one has dates far from all others."""
    table, parsed = dataset.rows.table, dataset.rows.parsed
    kinds = enumerate(dataset.kinds)
    dates = {j: numbers_of(parsed, j) for j, kind in kinds if kind == "date"}
    if dates and not any(tells_time(c, np.arange(len(c))) for c in dates.values()):
        warn_user(
            f"{table.title(min(dates))} holds dates that do not rise from row "
            'to row, but validation_split="last" takes the last rows for the latest. '
            "If that column tells the time, sort the rows by it."
        )
    for clock in clocks:
        seconds = dates.get(clock.column, np.zeros(0))
        stray = seconds[(seconds < clock.knots[0]) | (seconds > clock.knots[-1])]
        if len(stray):
            warn_user(
                f"{table.title(clock.column)} holds "
                f"{np.datetime64(int(stray[0]), 's')}, far from its other dates, "
                "which is left out of the trend. Correct it if it is a slip."
            )


def warn_of_restarts(table: Table, parsed: Parsed, clocks: list[Clock]) -> None:
    """Warn if a counter puts all rows to forecast early in the training span."""
    for clock in clocks:
        middle = clock.knots[0] / 2 + clock.knots[-1] / 2
        is_counter = clock.notation == "number"
        if is_counter and np.all(numbers_of(parsed, clock.column) < middle):
            warn_user(
                f"{table.title(clock.column)} told the time in fit, and by it these "
                "rows are earlier than most training rows, so they get the level of "
                "that time. If they are later, replace it by a date or a counter that "
                "does not restart."
            )
