"""Fit one estimator on many tables, for the real and the generated benchmark."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

import skdistreg
from benchmarks.common.methods import ESTIMATORS
from benchmarks.common.simple_models import (
    best_simple_crps,
    crps_ratio,
    geometric_mean,
    simple_scores,
)
from benchmarks.common.store import Ledger, Row
from skdistreg._checks import Floats

RESULTS = Path(__file__).parents[1] / "results"
LAST_RELEASE = "1.2.0"  # whose results are in <method>_1.2.0.csv
UNCENSORED = {"dense", "kernel", "neighbors", "pooled"}  # are spared the censoring


@dataclass(frozen=True)
class Task:
    """Training and test rows, and what a user would say about them.

    ``given`` replaces X, y or other arguments of our estimator's ``fit``. It holds the
    censoring and the slips, which the simple models are spared.
    """

    X: pd.DataFrame
    y: Floats
    X_test: pd.DataFrame
    y_test: Floats
    params: dict[str, Any] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)
    description: str = ""


def measure(method: str, task: Task) -> Row:
    """Return an estimator's test figures. A fit that fails has an infinite CRPS."""
    kind = getattr(skdistreg, ESTIMATORS[method])
    model, y = kind(**{"random_state": 0, "device": "cpu"} | task.params), task.y_test
    given = {"X": task.X, "y": task.y} | task.given
    if np.asarray(given["y"]).dtype.names and method in UNCENSORED:
        given["y"] = task.y[given["X"].index]
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            start = process_time()
            model.fit(**given)
            seconds = process_time() - start
            dist = model.predict_dist(task.X_test)
            dist = dist.marginal(0) if np.ndim(given["y"]) > 1 else dist
            figures = {
                "crps": dist.crps(y).mean(),
                "coverage": np.mean(np.abs(dist.pit(y, 0) - 0.5) <= 0.45),
                "mean": dist.mean().mean(),
                "fit_seconds": seconds,
            }
        except Exception as error:  # one failure must not cost the other tables
            print(f"{type(error).__name__}: {error}", file=sys.stderr)
            figures = {"crps": np.inf}
    return figures | {"warnings": sum(w.category is UserWarning for w in caught)}


def describe(task: Task) -> Row:
    """Return the size and the targets of a task, and the simple models' scores."""
    return {
        "rows": len(task.y),
        "test_rows": len(task.y_test),
        "least": min(task.y.min(), task.y_test.min()),
        "test_mean": task.y_test.mean(),
        "test_std": task.y_test.std(),
        **simple_scores(task.X, task.y, task.X_test, task.y_test),
        "description": task.description,
    }


def make_parser(description: str | None, name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--method", choices=list(ESTIMATORS), default="distributional")
    add("--label", help="the name of the results' file (default: the method)")
    add("--results", type=Path, default=RESULTS / name)
    add("--again", action="store_true", help="replace results that are recorded")
    return parser


def run(
    args: argparse.Namespace, tables: Iterable[Any], load: Callable[[Any], Task]
) -> pd.DataFrame:
    """Record the missing results of these tables, and return all of theirs."""
    tables, label = list(tables), args.label or args.method
    simple, own = (_ledger(args.results, name) for name in ("simple", label))
    for table in tables:
        key = {"table": table}
        if simple.is_due(key, again=False):
            simple.record(key, [describe(load(table))])
        if own.is_due(key, args.again):
            own.record(key, [measure(args.method, load(table))])
    results = read(args.results, args.method, label)
    return results[results.index.isin(tables)]


def read(folder: Path, method: str, label: str | None = None) -> pd.DataFrame:
    """Return results by table, with their CRPS over each of two references.

    ``ratio`` refers to the best simple model of the method's kind, and ``over_release``
    to the last release.
    """
    own, simple, release = (
        _ledger(folder, name).read().set_index("table")
        for name in (label or method, "simple", f"{method}_{LAST_RELEASE}")
    )
    results = own.join(simple)
    released = release.reindex(index=results.index, columns=["crps"])["crps"]
    return results.assign(
        ratio=crps_ratio(results, best_simple_crps(results, method)),
        over_release=crps_ratio(results, released),
    )


def summarise(results: pd.DataFrame) -> Row:
    """Return the averages over some tables."""
    fitted = results[np.isfinite(results["crps"])]
    over_release = fitted["over_release"]
    return {
        "tables": len(results),
        "failed": len(results) - len(fitted),
        "CRPS over the best simple model": geometric_mean(fitted["ratio"]),
        "CRPS over the last release": geometric_mean(over_release[over_release > 0]),
        "90% coverage": fitted["coverage"].mean(),
        "with a warning": int(np.sum(results["warnings"] > 0)),
        "mean fit s": fitted["fit_seconds"].mean(),
    }


def _ledger(folder: Path, name: str) -> Ledger:
    return Ledger(folder / f"{name}.csv", ["table"])
