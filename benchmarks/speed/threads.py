"""Time fits and forecasts beside a busy process, with default threads and with one.

    python -m benchmarks.speed.threads

Each setting runs in a process of its own, and times are those of the wall clock. The
default may take at most 1.2 times as long. Results are appended to
results/speed_threads.csv, and are not computed again without ``--again``.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchmarks.common.methods import ESTIMATORS
from benchmarks.common.store import Ledger

RESULTS = Path(__file__).parents[1] / "results" / "speed_threads.csv"
METHODS = ["additive", "weighted", "mdn", "distributional"]
WORKER = """
import json, sys, time, skdistreg
from sklearn.datasets import make_friedman1

X, y = make_friedman1(10_500, noise=1, random_state=0)
model = getattr(skdistreg, sys.argv[1])(random_state=0, device="cpu")
seconds = {}
for task, repeats, run in [
    ("fit", 2, lambda: model.fit(X[:500], y[:500])),
    ("10,000 rows", 2, lambda: model.predict_interval(X[500:])),
    ("one row", 30, lambda: model.predict_interval(X[:1])),
]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    seconds[task] = min(times)
print(json.dumps(seconds))
"""


def measure(method: str) -> pd.DataFrame:
    """Return the seconds of each task, with default threads and with one."""
    default = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    settings = {"default": default, "one_thread": default | {"OMP_NUM_THREADS": "1"}}
    command = [sys.executable, "-c", WORKER, ESTIMATORS[method]]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            seconds = {
                name: json.loads(subprocess.check_output(command, env=env))
                for name, env in settings.items()
            }
        finally:
            busy.kill()
    return pd.DataFrame(seconds).reset_index(names="task")


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--methods", nargs="+", choices=list(ESTIMATORS), default=METHODS)
    add("--results", type=Path, default=RESULTS)
    add("--again", action="store_true", help="replace results that are recorded")
    args = parser.parse_args(argv)
    ledger = Ledger(args.results, ["method"])
    for method in args.methods:
        if ledger.is_due({"method": method}, args.again):
            ledger.record({"method": method}, measure(method).to_dict("records"))
    table = ledger.read()
    table["ratio"] = table["default"] / table["one_thread"]
    print(table.round(4).to_string(index=False))


if __name__ == "__main__":
    main()
