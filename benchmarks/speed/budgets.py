"""Check on the wall clock that ``n_jobs`` shortens a fit, and that ``max_time`` holds.

    python -m benchmarks.speed.budgets

``n_jobs=2`` is set beside one job on 20,000 rows of the UCI protein set, and
``max_time=10`` gets a million rows of 20 simulated columns. Results are appended to
results/speed_budgets.csv, and are not computed again without ``--again``.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import skdistreg
from benchmarks.common.methods import ESTIMATORS
from benchmarks.common.problems import load_split, simulate
from benchmarks.common.store import Ledger, Row

RESULTS = Path(__file__).parents[1] / "results" / "speed_budgets.csv"
MAX_TIME = 10


def seconds_to_fit(method: str, X: Any, y: Any, **params: Any) -> float:
    kind = getattr(skdistreg, ESTIMATORS[method])
    kind(device="cpu").fit(X[:30], y[:30])  # pays for imports
    start = perf_counter()
    kind(random_state=0, device="cpu", **params).fit(X, y)
    return perf_counter() - start


def two_jobs(method: str, most_rows: int) -> Row:
    """Return the seconds with two jobs, and those with one as the reference.

    The first fit with two jobs is recorded apart, since it may start the workers.
    """
    problem = load_split("protein", 0)[0]
    most_rows = min(most_rows, 20_000)  # enough for a fit of over ten seconds
    X, y = problem.X[:most_rows], problem.y[:most_rows]
    first, two, one = (seconds_to_fit(method, X, y, n_jobs=n) for n in (2, 2, 1))
    return {"rows": len(y), "seconds": two, "reference": one, "first_seconds": first}


def deadline(method: str, most_rows: int) -> Row:
    """Return the seconds under ``max_time``, and that limit as the reference."""
    X, y = simulate(most_rows, 20, 10, 0.5, 0)
    seconds = seconds_to_fit(method, X, y, max_time=MAX_TIME)
    return {"rows": len(y), "seconds": seconds, "reference": MAX_TIME}


SETTINGS = {"n_jobs=2": two_jobs, f"max_time={MAX_TIME}": deadline}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, usual = parser.add_argument, ["distributional", "weighted"]
    timed = [name for name in ESTIMATORS if name != "additive"]  # it has no max_time
    add("--methods", nargs="+", choices=timed, default=usual)
    add("--most-rows", type=int, default=1_000_000)
    add("--results", type=Path, default=RESULTS)
    add("--again", action="store_true", help="replace results that are recorded")
    args = parser.parse_args(argv)
    ledger = Ledger(args.results, ["setting", "method"])
    for setting, measure in SETTINGS.items():
        for method in args.methods:
            if ledger.is_due(run := {"setting": setting, "method": method}, args.again):
                ledger.record(run, [measure(method, args.most_rows)])
    print(ledger.read().round(1).to_string(index=False))


if __name__ == "__main__":
    main()
