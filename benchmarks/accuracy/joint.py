"""Score joint forecasts of several outputs, beside peers and the truth.

    python -m benchmarks.accuracy.joint --methods distributional forest ridge engression

The cases are in joint_cases.py, and the forecasters in joint_peers.py. All are scored
on 500 draws for each test row, by this file's own fair estimates of

- energy, variogram: those scores, the latter of order 1/2;
- crps: the outputs' mean CRPS, with each one's in crps_by_output;
- sum, difference, maximum: the CRPS of the outputs' sum, of the differences between
  adjacent outputs and of the largest output, each with the coverage of 90% intervals;
- figure: what the case is there to show, if anything.

Results are appended as they come, and are not computed again without ``--again``.
To record a release, put it first on the path and give ``--suffix _1.2.0``.
"""

import argparse
import warnings
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.joint_cases import CASES, SIMULATED, Case
from benchmarks.accuracy.joint_peers import METHODS, PEERS
from benchmarks.common.store import Ledger, Row
from skdistreg._checks import Floats

RESULTS = Path(__file__).parents[1] / "results" / "joint.csv"
KEY = ["method", "case", "seed"]


def crps(draws: Floats, y: Floats) -> Floats:
    """Return the mean CRPS (k,) of draws (n, m, k)."""
    m = draws.shape[1]
    spread = (2 * np.arange(m) - m + 1) / (m * (m - 1)) @ np.sort(draws, axis=1)
    return (np.abs(draws - y[:, None]).mean(axis=1) - spread).mean(axis=0)


def coverage(draws: Floats, y: Floats) -> float:
    """Return the coverage of 90% intervals, with ties broken at random."""
    errors = (draws - y[:, None]).round(9)
    ties = np.random.default_rng(0).random(y.shape) * (errors == 0).mean(axis=1)
    return float(np.mean(np.abs((errors < 0).mean(axis=1) + ties - 0.5) <= 0.45))


def energy(draws: Floats, y: Floats) -> Floats:
    """Return the energy scores (n,) of draws (n, m, k)."""
    spread = np.array([pdist(own).mean() for own in draws]) / 2
    return np.linalg.norm(draws - y[:, None], axis=2).mean(axis=1) - spread


def variogram(draws: Floats, y: Floats) -> float:
    first, second = np.triu_indices(y.shape[1], 1)

    def gaps(values: Floats) -> Floats:
        return np.abs(values[..., first] - values[..., second]) ** 0.5

    expected = np.array([gaps(own).mean(axis=0) for own in draws])
    return float(np.square(expected - gaps(y)).sum(axis=1).mean())


def measure(case: Case, draws: Floats) -> Row:
    """Return the figures of draws (n, m, k) for a case's test rows."""
    row = {"figure": case.figure(case, draws) if case.figure else np.nan}
    y = case.y_test
    if case.standardises:
        draws, y = ((a - case.y.mean(axis=0)) / case.y.std(axis=0) for a in (draws, y))
    row |= {"energy": energy(draws, y).mean(), "variogram": variogram(draws, y)}
    by_output = crps(draws, y)
    row |= {"crps": by_output.mean(), "coverage": coverage(draws, y)}
    for name, function in {
        "sum": lambda a: a.sum(axis=-1, keepdims=True),
        "difference": np.diff,
        "maximum": lambda a: a.max(axis=-1, keepdims=True),
    }.items():
        pair = function(draws), function(y)
        row |= {name: crps(*pair).mean(), f"{name}_coverage": coverage(*pair)}
    return row | {"crps_by_output": " ".join(f"{c:.4g}" for c in by_output)}


def evaluate(method: str, name: str, seed: int) -> Row:
    """Fit one forecaster on one case, and return its row of results."""
    case = CASES[name](seed)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        start = process_time()
        draw = METHODS[method](case, seed)
        seconds = process_time() - start
        return measure(case, draw(case.X_test)) | {"fit_seconds": seconds}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    usual = ["distributional", *PEERS, "truth"]
    add("--methods", nargs="+", choices=list(METHODS), default=usual)
    add("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    add("--seeds", nargs="+", type=int, default=[0, 1], help="of the rows and the fits")
    add("--suffix", default="", help="to record after each method's name")
    add("--results", type=Path, default=RESULTS)
    add("--again", action="store_true", help="replace results that are recorded")
    args = parser.parse_args(argv)

    ledger = Ledger(args.results, KEY)
    for seed, name, method in product(args.seeds, args.cases, args.methods):
        run = {"method": method + args.suffix, "case": name, "seed": seed}
        if (method != "truth" or name in SIMULATED) and ledger.is_due(run, args.again):
            ledger.record(run, [evaluate(method, name, seed)])
    results = ledger.read().query("case in @args.cases and seed in @args.seeds")
    means = results.drop(columns="seed").groupby(["case", "method"])
    with pd.option_context("display.float_format", "{:.3f}".format):
        print(means.mean(numeric_only=True).to_string())


if __name__ == "__main__":
    main()
