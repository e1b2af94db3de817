"""Results on disk: one CSV per method, which several processes may extend at once."""

import csv
import fcntl
from pathlib import Path
from typing import Any

SCORES = ["crps", "nll", "rmse", "coverage_50", "coverage_90"]
TIMES = ["fit_seconds", "predict_seconds"]
COLUMNS = ["method", "dataset", "split", *SCORES, *TIMES]

Row = dict[str, Any]


def read(folder: Path, method: str) -> list[Row]:
    """Return a method's recorded rows, as text."""
    path = folder / f"{method}.csv"
    if not path.exists():
        return []
    with path.open(newline="") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        return list(csv.DictReader(file))


def append(folder: Path, row: Row) -> None:
    """Record a row, unless its split is there already. Missing values stay blank."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{row['method']}.csv").open("a+", newline="") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # held until the file is flushed and closed
        file.seek(0)
        if key(row) in map(key, list(csv.DictReader(file))):
            return
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        if file.tell() == 0:
            writer.writeheader()
        writer.writerow(
            {k: f"{v:.6g}" if isinstance(v, float) else v for k, v in row.items()}
        )


def key(row: Row) -> tuple[str, int]:
    """Return the data set and split that a row belongs to."""
    return row["dataset"], int(row["split"])
