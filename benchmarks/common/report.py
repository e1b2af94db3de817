"""Means over splits, with standard errors, beside the published figures."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.common import store

PUBLISHED_SCORES = Path(__file__).parents[1] / "results" / "published"
FIGURES = Path(__file__).parents[2] / "docs" / "figures"
HEADINGS = {
    "crps": "CRPS",
    "nll": "NLL",
    "rmse": "RMSE",
    "coverage_50": "50% cover",
    "coverage_90": "90% cover",
    "fit_seconds": "fit s",
    "predict_seconds": "predict s",
}
PUBLISHED = ["crps", "nll", "rmse"]


def load_results(folder: Path, methods: Sequence[str]) -> pd.DataFrame:
    """Return one row per method, data set and split."""
    rows = [row for method in methods for row in store.read(folder, method)]
    frame = pd.DataFrame(rows, columns=store.COLUMNS)
    numeric = ["split", *HEADINGS]
    frame[numeric] = frame[numeric].apply(pd.to_numeric)
    return frame


def load_published(method: str) -> pd.DataFrame:
    """Return the UCI scores by split that Kelen et al. released for a method."""
    scores = pd.read_csv(PUBLISHED_SCORES / "uci.csv")
    if method not in (known := sorted(set(scores["method"]))):
        raise ValueError(f"The published methods are {known}, not {method!r}.")
    return scores[scores["method"] == method]


def summarise(results: pd.DataFrame, published: pd.DataFrame | None) -> pd.DataFrame:
    """Return a table of text with one row per data set and method.

    The published columns cover exactly the splits of their row.
    """
    rows = []
    for (dataset, method), own in results.groupby(["dataset", "method"]):
        row = {"data set": dataset, "method": method, "splits": str(len(own))}
        row |= {HEADINGS[name]: mean_and_error(own[name]) for name in store.SCORES}
        row |= {HEADINGS[name]: number(own[name].mean()) for name in store.TIMES}
        if (paired := _pair(own, published)) is not None:
            for name in PUBLISHED:
                row[f"published {HEADINGS[name]}"] = mean_and_error(paired[name])
            row["CRPS ratio"] = number(own["crps"].mean() / paired["crps"].mean())
        rows.append(row)
    return pd.DataFrame(rows).fillna("")


def crps_ratios(results: pd.DataFrame, published: pd.DataFrame | None) -> pd.DataFrame:
    """Return each method's geometric mean over data sets of CRPS / published CRPS."""
    logs = [
        (method, np.log(own["crps"].mean() / paired["crps"].mean()))
        for (_, method), own in results.groupby(["dataset", "method"])
        if (paired := _pair(own, published)) is not None
    ]
    groups = pd.DataFrame(logs, columns=["method", "log"]).groupby("method")["log"]
    ratios = np.exp(groups.mean().astype(float))
    return pd.DataFrame({"data sets": groups.count(), "CRPS ratio": ratios}).dropna()


def to_rst(table: pd.DataFrame) -> str:
    """Return a table of text as reStructuredText."""
    header, *rows = (
        ", ".join(f'"{cell}"' if "," in cell else cell for cell in row)
        for row in [table.columns, *table.to_numpy()]
    )
    lines = [".. csv-table::", f"   :header: {header}", ""]
    lines += [f"   {row}".rstrip() for row in rows]
    return "\n".join(lines) + "\n"


def save_figure(figure: Figure, name: str) -> None:
    """Write a figure that the manual shows."""
    FIGURES.mkdir(exist_ok=True)
    figure.savefig(FIGURES / f"{name}.png", dpi=100)


def _pair(own: pd.DataFrame, published: pd.DataFrame | None) -> pd.DataFrame | None:
    if published is None:
        return None
    paired = published.merge(own[["dataset", "split"]])
    return paired if len(paired) == len(own) else None


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.log(list(values)).mean()))


def number(value: float, digits: int = 3) -> str:
    if np.isnan(value):
        return ""
    return (
        f"{value:.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:#.{digits}g}"
    )


def mean_and_error(values: pd.Series) -> str:
    mean = number(values.mean(skipna=False))
    return f"{mean} ± {number(values.sem(), 2)}" if mean and len(values) > 1 else mean
