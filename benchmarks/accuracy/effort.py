"""The CRPS against the time of a fit, for several efforts and for other libraries.

    python -m benchmarks.accuracy.effort

It takes every fourth of the real tables for development that have 200 training rows or
more. Results are appended to RESULTS/effort.csv, and are not computed again unless
``--again`` is given.
"""

import argparse
import warnings
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from time import process_time

import pandas as pd

from benchmarks.accuracy import real_tables
from benchmarks.common import broad, peers
from benchmarks.common.problems import Problem
from benchmarks.common.runner import one_core_for
from benchmarks.common.simple_models import SLACK, geometric_mean
from benchmarks.common.store import Ledger, Row
from skdistreg import AdditiveRegressor, DistributionalRegressor

RESULTS = Path(__file__).parents[1] / "results" / "effort.csv"
EFFORTS = {f"effort={effort:g}": effort for effort in (0.1, 0.3, 1, 4)}
METHODS = ["additive", *EFFORTS, "random_forest", "lightgbm", "ngboost"]


def table_names() -> list[str]:
    sizes = pd.read_csv(broad.RESULTS / "real_tables" / "simple.csv", index_col="table")
    half = real_tables.listing().query("half == 'develop'").index
    return [name for name in half if sizes.loc[name, "rows"] >= 200][::4]


def measure(method: str, name: str) -> Row:
    task = real_tables.load(name)
    with one_core_for(method), warnings.catch_warnings(action="ignore"):
        start = process_time()
        if method in peers.PEERS:
            model = peers.PEERS[method](Problem(name, 0, task.X, task.y)).fit()
        elif method in EFFORTS:
            model = DistributionalRegressor(
                effort=EFFORTS[method], random_state=0, device="cpu"
            ).fit(task.X, task.y)
        else:
            model = AdditiveRegressor().fit(task.X, task.y)
        seconds = process_time() - start
        crps = model.predict_dist(task.X_test).crps(task.y_test).mean()
    return {"crps": crps, "fit_seconds": seconds}


def curve(results: pd.DataFrame) -> pd.DataFrame:
    """Return each method's CRPS and time, relative to those of the default effort."""
    crps, seconds = (
        results.pivot(index="table", columns="method", values=v).dropna()
        for v in ("crps", "fit_seconds")
    )
    simple = pd.read_csv(
        broad.RESULTS / "real_tables" / "simple.csv", index_col="table"
    )
    crps = crps.add(SLACK * simple["ignoring_x"][crps.index], axis=0)
    ratios = crps.div(crps["effort=1"], axis=0)
    summary = {
        "CRPS, geometric mean": ratios.apply(geometric_mean),
        "CRPS, median": ratios.median(),
        "time": seconds.sum() / seconds["effort=1"].sum(),
    }
    return pd.DataFrame(summary).reindex(METHODS).dropna()


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument(
        "--again", action="store_true", help="replace results that are recorded"
    )
    args = parser.parse_args(argv)
    ledger = Ledger(args.results, ["method", "table"])
    for name, method in product(table_names(), args.methods):
        if ledger.is_due(run := {"method": method, "table": name}, args.again):
            ledger.record(run, [measure(method, name)])
    print(curve(ledger.read()).round(3).to_string())


if __name__ == "__main__":
    main()
