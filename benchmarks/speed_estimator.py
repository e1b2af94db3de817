"""Time the default WeightedCRPSRegressor's forecasts and training step.

Run ``python -m benchmarks.speed_estimator`` on an idle machine with two cores or
more; it writes ``results/speed_estimator.csv``. Contenders take turns, and each
one's least time counts. The data are split 0 of the UCI power set.
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from quantile_forest import ExtraTreesQuantileRegressor, RandomForestQuantileRegressor
from threadpoolctl import threadpool_limits
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.problems import load_split
from skdistreg import WeightedCRPSRegressor

RESULTS = Path(__file__).parent / "results" / "speed_estimator.csv"


def least_seconds(contenders, repeats=3):
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(repeats):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def fit(problem, n_threads, max_iter):
    """Train, and do nothing else: no validation or calibration."""
    torch.set_num_threads(n_threads)
    model = WeightedCRPSRegressor(
        max_iter=max_iter, early_stopping=False, device="cpu", random_state=0
    )
    return model.fit(problem.X, problem.y)


def main():
    problem, _, _ = load_split("power", 0)
    X = problem.X[np.random.RandomState(0).randint(len(problem.y), size=10_000)]
    levels = (np.arange(1, 100) / 100).tolist()
    forests = {
        "quantile-forest's default forest": RandomForestQuantileRegressor(),
        "the peer random_forest": RandomForestQuantileRegressor(
            min_samples_leaf=5, max_samples_leaf=None
        ),
        "the peer extra_trees": ExtraTreesQuantileRegressor(200),
    }
    model = WeightedCRPSRegressor(max_iter=2, device="cpu", random_state=0)
    forecasts = {
        "ours": partial(model.fit(problem.X, problem.y).predict_quantiles, X, levels)
    }
    for name, forest in forests.items():
        forest.set_params(random_state=0).fit(problem.X, problem.y)
        forecasts[name] = partial(forest.predict, X, quantiles=levels)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        times = least_seconds(forecasts)

    with FlopCounterMode(display=False) as counter:
        fit(problem, 1, 1)
    square = torch.randn(1024, 1024)
    times |= least_seconds(
        {
            "one": partial(fit, problem, 1, 6),
            "product": partial(torch.mm, square, square),
            "two": partial(fit, problem, 2, 6),
        },
        repeats=5,
    )
    share = 6 * counter.get_total_flops() / times["one"] * times["product"] / 2**31
    figures = {
        "seconds for 99 quantiles of 10,000 rows": times["ours"],
        **{f"the same for {name}": times[name] for name in forests},
        "training's share of the float32 matrix-multiply rate": share,
        "training time on two threads over that on one": times["two"] / times["one"],
    }
    table = pd.Series(figures, name="value").round(3).rename_axis("figure")
    table.to_csv(RESULTS)
    print(table.to_string())


if __name__ == "__main__":
    main()
