"""Compare one CPU thread with a GPU, for the fit time, forecast time and CRPS.

    python -m benchmarks.speed.gpu

Each estimator that trains networks is fitted with its defaults on 20 simulated columns,
at 1,000 and 50,000 rows. It then forecasts 9 quantiles of 20,000 new rows.
Times are seconds on the clock. Results are appended to results/gpu.csv, and are not
computed again unless ``--again`` is given.
"""

import argparse
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import torch

import skdistreg
from benchmarks.common.methods import ESTIMATORS
from benchmarks.common.problems import simulate
from benchmarks.common.store import Ledger

RESULTS = Path(__file__).parents[1] / "results" / "gpu.csv"
FIGURES = ["fit_seconds", "predict_seconds", "crps"]
METHODS = [name for name in ESTIMATORS if name not in ("kernel", "additive", "pooled")]


def measure(method: str, n_rows: int, n_test: int, device: str) -> dict[str, float]:
    """Return the figures of one fit. Each call waits for the device to finish."""
    X, y = simulate(n_rows + n_test, 20, 10, 0.5, 0)
    model = getattr(skdistreg, ESTIMATORS[method])(device=device, random_state=0)
    start = perf_counter()
    model.fit(X[:n_rows], y[:n_rows])
    fitted = perf_counter()
    model.predict_quantiles(X[n_rows:], np.arange(1, 10) / 10)
    end = perf_counter()
    crps = model.score_crps(X[n_rows:][:5000], y[n_rows:][:5000])
    return dict(zip(FIGURES, [fitted - start, end - fitted, crps], strict=True))


def compare(results: pd.DataFrame, device: str) -> pd.DataFrame:
    """Return the device's figures, and each of them over the CPU's."""
    table = results.set_index(["device", "method", "rows"])[FIGURES]
    ratios = table.loc[device] / table.loc["cpu"]
    return table.loc[device].join(ratios, rsuffix=" over the CPU's")


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--device", default="cuda", help="the torch device to compare with the CPU")
    add("--methods", nargs="+", choices=METHODS, default=METHODS)
    add("--rows", nargs="+", type=int, default=[1000, 50_000])
    add("--test-rows", type=int, default=20_000)
    add("--results", type=Path, default=RESULTS)
    add("--again", action="store_true", help="replace results that are recorded")
    args = parser.parse_args(argv)

    devices = list(dict.fromkeys([args.device, "cpu"]))
    for device in devices:  # which refuses a missing one, and pays for starting it
        skdistreg.MDNRegressor(device=device, max_iter=1).fit(*simulate(50, 5, 5, 1, 0))
    if torch.device(args.device).type == "cuda":
        print(torch.cuda.get_device_name(args.device), "with torch", torch.__version__)
    ledger = Ledger(args.results, ["device", "method", "rows"])
    for n_rows, method, device in product(args.rows, args.methods, devices):
        key = {"device": device, "method": method, "rows": n_rows}
        if ledger.is_due(key, args.again):
            ledger.record(key, [measure(method, n_rows, args.test_rows, device)])
    print(compare(ledger.read(), args.device).round(3).to_string())


if __name__ == "__main__":
    main()
