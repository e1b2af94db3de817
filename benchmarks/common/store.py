"""Results on disk, as CSV files that several processes may extend at once."""

import csv
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

SCORES = ["crps", "nll", "rmse", "coverage_50", "coverage_90"]
TIMES = ["fit_seconds", "predict_seconds"]
COLUMNS = ["method", "dataset", "split", *SCORES, *TIMES]

Row = dict[str, Any]


def _lock(path: Path) -> FileLock:
    return FileLock(path.parent / ".lock", is_singleton=True)


def read(folder: Path, method: str) -> list[Row]:
    """Return a method's recorded rows, as text."""
    path = folder / f"{method}.csv"
    if not path.exists():
        return []
    with _lock(path), path.open(newline="") as file:
        return list(csv.DictReader(file))


def ledger(folder: Path, method: str) -> "Ledger":
    """Return the file of a method's results on the splits of data sets."""
    return Ledger(folder / f"{method}.csv", COLUMNS[:3])


def append(folder: Path, row: Row) -> None:
    """Record a row, in place of any of the same split. Missing values stay blank."""
    file = ledger(folder, row["method"])
    values = dict.fromkeys(COLUMNS) | row
    file.record({name: values.pop(name) for name in file.key}, [values])


@dataclass(frozen=True)
class Ledger:
    """A file of results, in which the columns ``key`` say which run gave a row."""

    path: Path
    key: list[str]

    def read(self) -> pd.DataFrame:
        """Return all rows."""
        if not self.path.exists():
            return pd.DataFrame(columns=self.key)
        with _lock(self.path):  # Windows cannot replace a file that is being read
            return pd.read_csv(self.path)

    def is_due(self, run: Row, again: bool) -> bool:
        """Tell whether to make the run with these values of the key, or say why not."""
        if again or not _of_run(self.read(), run).any():
            return True
        _say_recorded(self.path)
        return False

    def record(self, run: Row, rows: Iterable[Row]) -> None:
        """Store a run's rows, in place of its earlier ones."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with _lock(self.path):
            before = self.read()
            kept = before[~_of_run(before, run)].to_dict("records")
            table = pd.DataFrame([*kept, *(run | row for row in rows)])
            unfinished = self.path.with_suffix(".part")
            table.to_csv(
                unfinished, index=False, float_format="%.6g", lineterminator="\n"
            )
            unfinished.replace(self.path)


@cache
def _say_recorded(path: Path) -> None:
    print(f"Skipping the runs in {path.name}; --again repeats them.", file=sys.stderr)


def _of_run(table: pd.DataFrame, run: Row) -> pd.Series:
    return (table[list(run)] == list(run.values())).all(axis=1)
