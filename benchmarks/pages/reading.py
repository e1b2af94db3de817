"""What the makers of tables share."""

from pathlib import Path

import pandas as pd

from benchmarks.common.methods import ESTIMATORS

# The recommended estimator leads every table.
ORDER = list(dict.fromkeys(["distributional", *ESTIMATORS]))


class Unmeasured(Exception):
    """The results that a table needs are not recorded."""


def recorded(path: Path, query: str | None = None) -> pd.DataFrame:
    """Return a file's rows that meet the query, of which there must be some."""
    if not path.exists():
        raise Unmeasured
    rows = pd.read_csv(path)
    rows = rows.query(query) if query else rows
    if rows.empty:
        raise Unmeasured
    return rows


def methods_in(folder: Path) -> list[str]:
    """Return the estimators that have a file in the folder."""
    if found := [name for name in ORDER if (folder / f"{name}.csv").exists()]:
        return found
    raise Unmeasured


def cells(values: pd.Series, digits: int = 3) -> dict[str, str]:
    return {name: f"{value:.{digits}f}" for name, value in values.dropna().items()}
