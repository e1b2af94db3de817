"""Compare the default network's fit time and CRPS with those of another release.

    python -m benchmarks.speed_fit FOLDER

FOLDER is a checkout of that release. The two take turns, on one thread, on fold 0 of
the ScoringBench tables that have published scores; see scoringbench.py for the data.
Times are CPU seconds. The result is written to ``results/speed_fit.csv``.
"""

import argparse
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.scoringbench import load_fold, published_scores

RESULTS = Path(__file__).parent / "results" / "speed_fit.csv"

# Each release needs a process of its own, which imports it from its working directory.
WORKER = """
import pickle, sys, time, warnings
from skdistreg import WeightedCRPSRegressor

warnings.simplefilter("ignore")
while sys.stdin.buffer.peek(1):
    X, y, X_test, y_test = pickle.load(sys.stdin.buffer)
    start = time.process_time()
    model = WeightedCRPSRegressor(device="cpu", random_state=0).fit(X, y)
    seconds = time.process_time() - start
    print(seconds, model.predict_dist(X_test).crps(y_test).mean(), flush=True)
"""


def start_worker(folder):
    return subprocess.Popen(
        [sys.executable, "-c", WORKER],
        cwd=folder,
        env=os.environ | {"OMP_NUM_THREADS": "1"},  # which older releases need
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def seconds_and_crps(worker, data):
    pickle.dump(data, worker.stdin)
    worker.stdin.flush()
    return [float(number) for number in worker.stdout.readline().split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, rows = parser.parse_args().folder, {}
    with start_worker(Path(__file__).parents[1]) as ours, start_worker(folder) as other:
        for name in published_scores()["dataset"].unique():
            problem, X_test, y_test = load_fold(name, 0)
            data = problem.X, problem.y, X_test, y_test
            rows[name] = seconds_and_crps(ours, data) + seconds_and_crps(other, data)
            print(name, np.round(rows[name], 4), flush=True)
    columns = ["seconds", "crps", "other_seconds", "other_crps"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    table.rename_axis("dataset").to_csv(RESULTS, float_format="%.5g")
    print(f"Total time: {table.seconds.sum() / table.other_seconds.sum():.3f}")
    crps = np.exp(np.log(table.crps / table.other_crps).mean())
    print(f"CRPS, geometric mean: {crps:.4f}")


if __name__ == "__main__":
    main()
