"""The benchmark's data: nine UCI sets, four ordinary tables and three stress cases."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from benchmarks.common import inputs
from skdistreg._checks import Floats
from skdistreg.datasets import load_uci

Table: TypeAlias = pd.DataFrame | Floats

UCI = "boston concrete energy kin8nm naval power protein wine yacht".split()  # noqa: SIM905
# What a user would declare about each table's target.
TABLES: dict[str, dict[str, Any]] = {
    "abalone": {"integer_target": True},
    "california": {"target_bounds": (None, 500_001)},
    "insurance": {},
    "seattle": {"target_bounds": (0, None)},
}
# Training rows, columns, useful columns and the level of the noise.
STRESS = {
    "few_rows": (100, 5, 5, 1.0),
    "many_columns": (2_000, 300, 300, 0.5),
    "useless_columns": (1_000, 100, 5, 0.5),
}
STRESS_TEST_ROWS = 5_000
GROUPS = {"uci": UCI, "tables": list(TABLES), "stress": list(STRESS)}
DATASETS = [*UCI, *TABLES, *STRESS]


@dataclass(frozen=True)
class Problem:
    """All that a method may know of one split: no test row is in here."""

    dataset: str
    split: int
    X: Table
    y: Floats
    target_params: dict[str, Any] = field(default_factory=dict)


def n_splits(dataset: str) -> int:
    """Return how many splits a data set has."""
    return {"protein": 5, "seattle": 1}.get(dataset, 20)


def take(X: Table, rows: Any) -> Table:
    """Return rows of an array or a data frame, by position."""
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def load_split(dataset: str, split: int) -> tuple[Problem, Table, Floats]:
    """Return the training problem, the test features and the test target."""
    if dataset in STRESS:
        n_train, n_columns, n_useful, noise = STRESS[dataset]
        X, y = simulate(n_train + STRESS_TEST_ROWS, n_columns, n_useful, noise, split)
        train, test = np.split(np.arange(len(y)), [n_train])
    elif dataset in TABLES:
        X, y = _read_table(dataset)
        order = np.arange(len(y))
        if dataset != "seattle":  # which is tested on its latest days
            order = np.random.RandomState(split).permutation(order)
        train, test = np.split(order, [round(0.75 * len(y))])
    else:
        bunch = _read_uci(dataset)
        X, y, (train, test) = bunch.data, bunch.target, bunch.splits[split]
    problem = Problem(dataset, split, take(X, train), y[train], TABLES.get(dataset, {}))
    return problem, take(X, test), y[test]


_read_uci = cache(load_uci)


def _read_table(name: str) -> tuple[pd.DataFrame, Floats]:
    frame = inputs.load(f"tables/{name.replace('seattle', 'seattle-weather')}.csv")
    if name == "abalone":
        columns = "sex length diameter height whole shucked viscera shell rings"
        frame, target = frame.set_axis(columns.split(), axis=1), "rings"
    elif name == "seattle":
        frame["date"], target = pd.to_datetime(frame["date"]), "precipitation"
        # The weather column says whether it rained.
        frame = frame.drop(columns="weather").sort_values("date")
    else:
        target = {"california": "median_house_value", "insurance": "charges"}[name]
    return frame.drop(columns=target), frame[target].to_numpy(dtype=float)


def simulate(
    n_rows: int, n_columns: int, n_useful: int, noise: float, seed: int
) -> tuple[Floats, Floats]:
    """Draw a smooth function of five factors plus skewed noise of varying size.

    The factors are orthogonal mixtures of the useful columns, or those columns
    themselves when there are five. The function's standard deviation is about 1.3.
    """
    rng = np.random.RandomState(seed)
    X = rng.standard_normal((n_rows, n_columns))
    factors = X[:, :n_useful]
    if n_useful > 5:
        factors = factors @ np.linalg.qr(rng.standard_normal((n_useful, 5)))[0]
    a, b, c, d, e = factors.T
    signal = a + np.sin(1.5 * b) + 0.5 * c * d
    skewed = (rng.standard_gamma(4, n_rows) - 4) / 2
    y = signal + noise * (1 + 0.5 * np.tanh(e)) * skewed
    return X[:, rng.permutation(n_columns)], y
