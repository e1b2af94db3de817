"""Time the main estimators beside quantile-forest's default forest.

Run ``python -m benchmarks.speed_estimator`` on an idle machine; it writes
``results/speed_estimator.csv``. Contenders take turns, and the least
CPU time of a forecast counts. The data are split 0 of the UCI power set.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from quantile_forest import RandomForestQuantileRegressor

from benchmarks.methods import METHODS
from benchmarks.problems import load_split
from benchmarks.timing import least_seconds

RESULTS = Path(__file__).parent / "results" / "speed_estimator.csv"
OURS = ["weighted", "pooled", "distributional"]
LEVELS = (np.arange(1, 100) / 100).tolist()


def main():
    problem, X_test, _ = load_split("power", 0)
    rng = np.random.RandomState(0)
    X = X_test[rng.randint(len(X_test), size=10_000)]
    X = X + rng.normal(0, 0.01 * X.std(0), X.shape)  # so that no row recurs
    forest = RandomForestQuantileRegressor(random_state=0)
    fits = {"forest": partial(forest.fit, problem.X, problem.y)}
    fits |= {name: METHODS[name](problem).fit for name in OURS}

    def forecasts(rows):
        ours = {k: partial(models[k].predict_quantiles, rows, LEVELS) for k in OURS}
        return {"forest": partial(forest.predict, rows, quantiles=LEVELS)} | ours

    fit_seconds, models = least_seconds(fits, 1)
    seconds = {
        "fit": fit_seconds,
        "99 quantiles of 10,000 rows": least_seconds(forecasts(X), 5)[0],
        "99 quantiles of one row": least_seconds(forecasts(X[:1]), 10)[0],
    }
    table = pd.DataFrame(seconds).T.rename_axis("task")
    table[OURS] = table[OURS].div(table["forest"], axis=0).round(2)
    table = table.rename(columns={"forest": "the forest's seconds"})
    table.to_csv(RESULTS, float_format="%.3g")
    print(table.to_string())


if __name__ == "__main__":
    main()
