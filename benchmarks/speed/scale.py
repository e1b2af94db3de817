"""Time and memory as the rows grow, on 20 simulated columns.

    python -m benchmarks.speed.scale --methods weighted lightgbm --rows 10000 100000

Each fit runs in a process of its own, and memory is that process's peak above what
it held with the data loaded. Results are added to results/scale.csv and
are not computed again unless ``--again`` is given. The CRPS is on the same test rows at
every size. The weighted network forecasts 9 quantiles for all the training rows, and
the other methods for 10,000 of them.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.common.forecasts import Atoms
from benchmarks.common.memory import megabytes, with_peak
from benchmarks.common.methods import METHODS
from benchmarks.common.peers import LEVELS
from benchmarks.common.problems import Problem, simulate
from benchmarks.common.store import Ledger

RESULTS = Path(__file__).parents[1] / "results" / "scale.csv"
TEST_ROWS = 5_000
MOST_ROWS = 1_000_000


class LightGBM:
    """19 quantile models with the library's default 100 trees, binned once."""

    def __init__(self, problem):
        import lightgbm

        self.library, self.problem = lightgbm, problem

    def fit(self):
        params = {"objective": "quantile", "num_threads": 1, "verbose": -1}
        data = self.library.Dataset(self.problem.X, self.problem.y, params=params)
        self.models = [self.library.train(params | {"alpha": a}, data) for a in LEVELS]
        return self

    def predict_quantiles(self, X, levels):
        models = [self.models[np.abs(LEVELS - level).argmin()] for level in levels]
        return np.column_stack([model.predict(X, num_threads=1) for model in models])

    def predict_dist(self, X):
        return Atoms.from_quantiles(self.predict_quantiles(X, LEVELS), LEVELS)


def measured(function):
    """Return a function's result, its CPU seconds and the memory that it added."""
    before, start = megabytes(), time.thread_time()
    result, peak = with_peak(function)
    return result, time.thread_time() - start, peak - before


def run(method, n_rows):
    X, y = simulate(max(n_rows, MOST_ROWS) + TEST_ROWS, 20, 10, 0.5, 0)
    problem = Problem("scale", 0, X[:n_rows], y[:n_rows])
    unfitted = (LightGBM if method == "lightgbm" else METHODS[method])(problem)
    rows = problem.X if method == "weighted" else problem.X[:10_000]
    model, fit_seconds, fit_mb = measured(unfitted.fit)
    _, seconds, predict_mb = measured(
        lambda: model.predict_quantiles(rows, np.arange(1, 10) / 10)
    )
    crps = model.predict_dist(X[-TEST_ROWS:]).crps(y[-TEST_ROWS:]).mean()
    return {
        "crps": round(crps, 4),
        "fit_seconds": round(fit_seconds, 1),
        "fit_mb": round(fit_mb),
        "predict_rows": len(rows),
        "predict_seconds": round(seconds, 2),
        "predict_mb": round(predict_mb),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    choices = [*METHODS, "lightgbm"]
    parser.add_argument("--methods", nargs="+", choices=choices, default=["weighted"])
    parser.add_argument("--rows", nargs="+", type=int, default=[10**4, 10**5, 10**6])
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--again", action="store_true", help="replace recorded results")
    args = parser.parse_args()
    ledger = Ledger(args.results, ["method", "rows"])
    for method, n_rows in product(args.methods, args.rows):
        key = {"method": method, "rows": n_rows}
        if ledger.is_due(key, args.again):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                ledger.record(key, [pool.submit(run, method, n_rows).result()])
    print(ledger.read().to_string(index=False))


if __name__ == "__main__":
    main()
