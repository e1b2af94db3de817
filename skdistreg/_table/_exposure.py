"""Check the columns that hold an exposure or an offset."""

import numpy as np

from .._checks import Floats, Ints
from .._warning import warn_user
from ._columns import Parsed, numbers_of
from ._observed import Observed
from ._outliers import find_outliers
from ._reading import Table

_RATE_TOLERANCE = 0.1


def read_exposure(parsed: Parsed, column: int, table: Table) -> Floats:
    """Return a column of exposures, which must be known and not negative."""
    exposure = read_complete(parsed, column, table, "exposure")
    if exposure.min() < 0:
        raise ValueError(
            f"{table.title(column)} is the exposure, but holds {exposure.min():g}. It "
            "must not be negative."
        )
    return exposure


def exposed_rows(parsed: Parsed, observed: Observed, column: int, table: Table) -> Ints:
    """Return the rows that have any exposure. The others' targets must be 0."""
    exposure, title = read_exposure(parsed, column, table), table.title(column)
    if observed.y.shape[1] > 1 or observed.ends is not None:
        raise ValueError(
            f"{title} is the exposure, which needs a single target that is not "
            "censored."
        )
    if (wrong := (exposure == 0) & (observed.y[:, 0] != 0)).any():
        raise ValueError(
            f"{title} is the exposure, and is 0 in row {observed.index[wrong][0]}, "
            f"whose target is {observed.y[wrong][0, 0]:g}. Without exposure the target "
            "must be 0."
        )
    if not exposure.any():
        raise ValueError(f"{title} is the exposure, but is 0 in every row.")
    return np.flatnonzero(exposure)


def warn_of_outlying_exposure(
    exposure: Floats, y: Floats, weight: Floats, title: str
) -> None:
    """Warn if a few absurdly large exposures (n,) decide the overall rate."""
    outliers = find_outliers(exposure, np.ones(len(y)))
    others = np.delete(np.arange(len(y)), outliers)
    overall, usual = (
        weight[rows] @ np.abs(y[rows]) / (weight[rows] @ exposure[rows])
        for rows in (slice(None), others)
    )
    if overall < (1 - _RATE_TOLERANCE) * usual:
        warn_user(
            f"{title} is the exposure and holds {exposure[outliers[0]]:g}, while all "
            f"but {len(outliers)} of its values are at most "
            f"{exposure[others].max():g}. That lowers the overall rate from "
            f"{usual:.3g} to {overall:.3g}, and every forecast with it. Correct or "
            "drop such rows if they are errors."
        )


def read_complete(parsed: Parsed, column: int, table: Table, role: str) -> Floats:
    """Return the numbers of a column whose ``role`` allows no missing value."""
    values = numbers_of(parsed, column)
    if np.isnan(values).any():
        raise ValueError(
            f"{table.title(column)} is the {role}, but has missing values. Fill them "
            "in or drop those rows."
        )
    return values
