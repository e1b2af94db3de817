"""Time every estimator's forecasts beside quantile-forest's default forest.

    python -m benchmarks.speed_forecasts --methods mdn dense --targets plain skewed

Each figure is the least CPU time of a call, over that of the forest's 99 quantiles of
the same rows. The data are split 0 of the UCI power set, whose target is also turned
into the other kinds. A run of everything writes ``results/speed_forecasts.csv``.
"""

import argparse
import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from quantile_forest import RandomForestQuantileRegressor

from benchmarks.methods import ESTIMATORS, METHODS
from benchmarks.problems import load_split
from benchmarks.timing import least_seconds

RESULTS = Path(__file__).parent / "results" / "speed_forecasts.csv"
LEVELS = (np.arange(1, 100) / 100).tolist()
# Each kind of target: how it follows from the power's, and what is declared about it.
TARGETS = {
    "plain": (lambda y: y, {}),
    "counts": (
        lambda y: np.round((y - 430) / 2).clip(0, 30),
        {"target_bounds": (0, 30), "integer_target": True},
    ),
    "skewed": (lambda y: np.exp((y - 450) / 10), {"target_bounds": (0, None)}),
    "outputs": (lambda y: y[:, None] + np.outer(np.sin(100 * y), [0, 3, -5]), {}),
}
ONE_OUTPUT = ["kernel", "additive"]


def calls(model, X, y):
    """Return the calls to time, by name."""
    return {
        "predict": partial(model.predict, X),
        "predict_quantiles": partial(model.predict_quantiles, X, LEVELS),
        "sample": partial(model.sample, X, 100, 0),
        "score_nll": partial(model.score_nll, X, y),
        "score_crps": partial(model.score_crps, X, y),
    }


def fitted(fit, name, folder):
    """Fit a model, unless the folder has it from an earlier run."""
    if folder is None:
        return fit()
    path = folder / f"{name}.pkl"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(fit()))
    return pickle.loads(path.read_bytes())


def measure(methods, targets, sizes, training_rows=None, folder=None, repeats=2):
    """Yield one record of ratios for each method, target and number of rows."""
    problem, X_test, y_test = load_split("power", 0)
    rng = np.random.RandomState(0)
    chosen = rng.randint(len(X_test), size=max(sizes))
    X, y = X_test[chosen], y_test[chosen]
    X = X + rng.normal(0, 0.01 * X_test.std(0), X.shape)  # so that no row recurs
    forest = RandomForestQuantileRegressor(random_state=0)
    forest = fitted(partial(forest.fit, problem.X, problem.y), "forest", folder)
    for target in targets:
        change, declared = TARGETS[target]
        some = slice(training_rows)
        own = replace(
            problem,
            X=problem.X[some],
            y=change(problem.y[some]),
            target_params=declared,
        )
        for method in methods:
            if target == "outputs" and method in ONE_OUTPUT:
                continue
            model = fitted(METHODS[method](own).fit, f"{method}-{target}", folder)
            for n in sizes:
                contenders = calls(model, X[:n], change(y[:n]))
                contenders["forest"] = partial(forest.predict, X[:n], quantiles=LEVELS)
                seconds = least_seconds(contenders, repeats)[0]
                unit = seconds.pop("forest")
                case = {"method": method, "target": target, "rows": n}
                ratios = {name: value / unit for name, value in seconds.items()}
                yield case | {"the forest's seconds": unit} | ratios


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--methods", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    add("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    add("--rows", nargs="+", type=int, default=[1, 100, 100_000])
    add("--training-rows", type=int, help="fit on only so many rows")
    add("--models", type=Path, help="a folder that keeps the fitted models")
    add("--repeats", type=int, default=2)
    args = parser.parse_args(argv)
    records = []
    for record in measure(*vars(args).values()):
        cells = (f"{v:.3g}" if isinstance(v, float) else v for v in record.values())
        if not records:
            print(*record, sep="\t")
        print(*cells, sep="\t", flush=True)
        records.append(record)
    if args == parser.parse_args([]):
        pd.DataFrame(records).to_csv(RESULTS, index=False, float_format="%.3g")


if __name__ == "__main__":
    main()
