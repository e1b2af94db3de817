"""Warn about columns that are read, but probably not as the user means them.

Nothing here changes a value. Text such as "1,234" or "03/01/2020" can be read in two
ways, so its look only decides whether to ask the user to convert it.
"""

import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from statistics import median

import numpy as np
from scipy.special import bdtrc

from .._additive._clocks import Clock, tells_time
from .._table import Dataset
from .._table._columns import Parsed, numbers_of
from .._table._merging import Merged
from .._table._parsing import Kind, measure_text, parse, time_zones
from .._table._reading import Column, Labels, Table
from .._warning import warn_user
from ._categories import MAX_ONE_HOT, CategoryColumn, seldom_repeats
from ._dense import DenseEncoding
from ._measures import MeasureColumn
from ._text import evenly_spaced, is_serial

_SAMPLE = 500  # levels whose look is judged
_MIN_UNKNOWN_SHARE = 0.1  # of new rows, which is no surprise in any column
_SURPRISE = 5e-4  # four unknown rows out of four are less likely than this; three not

_appended: ContextVar[range | None] = ContextVar("appended", default=None)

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
    for j, (column, spec) in enumerate(zip(columns, encoding.columns, strict=True)):
        if not (isinstance(column, Labels) and isinstance(spec, CategoryColumn)):
            continue
        if kind := _disguised_kind(column, declared[j], merged):
            unique = seldom_repeats(column, merged)
            warn_user(
                f"{table.title(j)} looks like {kind}s, but is read as categories: it "
                f"holds {_unreadable_level(column.levels, kind)!r}. Convert it, for "
                f"example with {_CURES[kind]}"
                + (", and do not declare it categorical." if declared[j] else ".")
                + (
                    ""
                    if unique
                    else " If it holds labels, give it a categorical dtype."
                )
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


def _unreadable_level(levels: list[str], kind: str) -> str:
    """Return a level that keeps the column from being read as that kind."""
    unreadable = (v for v in levels if measure_text(v.strip(), kind) is None)
    return next(unreadable, levels[len(levels) // 2])


def warn_of_unknown_values(
    table: Table, columns: list[Column], encoding: DenseEncoding
) -> None:
    """Warn of columns in which the model suddenly knows few of the values."""
    for j, (column, spec) in enumerate(zip(columns, encoding.columns, strict=True)):
        if isinstance(spec, MeasureColumn):
            if spec.scaling and not spec.indicator and not isinstance(column, Labels):
                missing = np.isnan(column)
                if _is_surprising(int(missing.sum()), len(missing), 0.0):
                    _warn_of_gaps(table.title(j), int(missing.sum()), len(missing))
        elif isinstance(column, Labels):
            _check_levels(table.title(j), column, encoding.with_all_levels(j))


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
    columns: list[Column],
    encoding: DenseEncoding,
    exempt: Container[int | None],
) -> None:
    """Warn of values far beyond those of fit, unless their column is ``exempt``."""
    added, specs = _appended.get(), encoding.columns
    if added and added.stop == len(specs):  # or else a Pipeline has made other columns
        specs = specs[: added.start]
    for j, spec in enumerate(specs):
        if not (isinstance(spec, MeasureColumn) and spec.plausible) or j in exempt:
            continue
        values, (low, high) = numbers_of(columns, j), spec.plausible
        if len(far := values[(values < low) | (values > high)]):
            warn_user(
                f"{table.title(j)} lies far outside its training range in "
                f"{len(far):,} of {len(values):,} rows, with values such as "
                f"{far[0]:g}, so their forecasts are guesses. Check its units, and "
                "replace any code for a gap by NaN."
            )


def warn_of_unlearned_levels(table: Table, levels: dict[int, list[str]]) -> None:
    """Warn of the levels, by column, that further training has no place for."""
    for j, names in levels.items():
        warn_user(
            f"{table.title(j)} holds levels that the first fit did not see, such as "
            f"{names[0]!r}. partial_fit, and a model with a backbone, cannot tell them "
            "from other unknown levels, whose forecasts they move. Fit afresh to learn "
            "them."
        )


def warn_of_forgotten_levels(
    table: Table, columns: list[Column], encoding: DenseEncoding, new: Container[int]
) -> None:
    """Warn of the columns with ``new`` levels in which no row holds a known one."""
    for j, column in enumerate(columns):
        if j not in new or not isinstance(column, Labels):
            continue
        spec = encoding.with_all_levels(j)
        if spec.levels and not spec.look_up(column.levels)[column.codes].any():
            warn_user(
                f"{table.title(j)} holds only new levels, so training on these rows "
                "alone moves the forecasts of all other levels too. Pass rows of the "
                "known levels with them."
            )


def _check_levels(title: str, column: Labels, spec: CategoryColumn) -> None:
    n_rows = len(column.codes)
    if not _is_surprising(n_rows, n_rows, spec.unknown_share):
        return
    unknown = column.codes[(spec.look_up(column.levels) == 0)[column.codes]]
    if not _is_surprising(len(unknown), n_rows, spec.unknown_share):
        return
    if unknown.max() < 0:
        _warn_of_gaps(title, len(unknown), n_rows)
    elif unknown.min() < unknown.max():  # one new level is ordinary, in any rows
        example = column.levels[np.bincount(unknown[unknown >= 0]).argmax()]
        known = ", ".join([repr(v) for v in spec.levels if v is not None][:3])
        warn_user(
            f"{title} holds levels that fit did not learn, such as {example!r}, in "
            f"{len(unknown):,} of {n_rows:,} rows, so it cannot tell those rows apart. "
            f"Spell the levels as in fit ({known}), or fit again with the new ones."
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


def check_time_zones(
    table: Table,
    columns: list[Column],
    kinds: list[Kind],
    fitted: list[bool | None] | None = None,
) -> list[bool | None]:
    """Return whether each column's dates have a time zone, and warn if that varies.

    ``fitted`` is the result for the training table. An entry is None for a column
    without dates, or with dates of both sorts.
    """
    zoned: list[bool | None] = []
    for j, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
        found = time_zones(column, table, j) if kind == "date" else set()
        zoned.append(next(iter(found)) if len(found) == 1 else None)
        if len(found) == 2:
            cause = "times both with and without a time zone"
        elif fitted and {zoned[j], fitted[j]} == {True, False}:
            sorts = ("with", "without") if zoned[j] else ("without", "with")
            cause = "times {} a time zone, but held times {} one in fit".format(*sorts)
        else:
            continue
        warn_user(
            f"{table.title(j)} holds {cause}. Times without a zone are taken as UTC, "
            f"and its first time is read as {_first_time(column, table.title(j))} UTC. "
            "Give all of them a zone, or none, for example with column.dt.tz_localize."
        )
    return zoned


def _first_time(column: Column, title: str) -> str:
    seconds = np.asarray(parse(column, "date", title))
    return str(np.datetime64(int(seconds[~np.isnan(seconds)][0]), "s"))


def warn_of_bad_dates(dataset: Dataset, clocks: list[Clock]) -> None:
    """Warn if no column of dates rises, or if one has dates far from all others."""
    table, parsed = dataset.rows.table, dataset.rows.parsed
    dates = {
        j: numbers_of(parsed, j)
        for j, kind in enumerate(dataset.kinds)
        if kind == "date"
    }
    if dates and not any(tells_time(c, np.arange(len(c))) for c in dates.values()):
        warn_user(
            f"{table.title(min(dates))} holds dates that do not rise from row "
            'to row, but validation_split="last" takes the last rows for the latest. '
            "If that column tells the time, sort the rows by it."
        )
    for clock in clocks:
        seconds = dates.get(clock.column, np.zeros(0))
        if len(
            stray := seconds[(seconds < clock.knots[0]) | (seconds > clock.knots[-1])]
        ):
            warn_user(
                f"{table.title(clock.column)} holds "
                f"{np.datetime64(int(stray[0]), 's')}, far from its other dates, "
                "which is left out of the trend. Correct it if it is a slip."
            )


def warn_of_restarts(table: Table, parsed: Parsed, clocks: list[Clock]) -> None:
    """Warn if a counter puts all rows to forecast early in the training span."""
    for clock in clocks:
        middle = clock.knots[0] / 2 + clock.knots[-1] / 2
        if clock.notation == "number" and np.all(
            numbers_of(parsed, clock.column) < middle
        ):
            warn_user(
                f"{table.title(clock.column)} told the time in fit, and by it these "
                "rows are earlier than most training rows, so they get the level of "
                "that time. If they are later, replace it by a date or a counter that "
                "does not restart."
            )
