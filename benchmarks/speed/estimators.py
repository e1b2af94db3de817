"""Time every estimator's fit and forecasts beside quantile-forest's default forest.

    python -m benchmarks.speed.estimators --methods mdn dense --targets plain skewed

The data are split 0 of the UCI power set, whose target is also turned into the other
kinds. Each call takes turns with the forest's fit, or with its 99 quantiles of the same
rows, and the least CPU time counts. Results are appended to results/speed.csv, and are
not computed again without ``--again``.
"""

import argparse
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.common.methods import ESTIMATORS, METHODS
from benchmarks.common.problems import load_split
from benchmarks.common.store import Ledger
from benchmarks.common.timing import least_seconds

RESULTS = Path(__file__).parents[1] / "results" / "speed.csv"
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


def measure(method, target, sizes, training_rows=None, repeats=2):
    """Yield the seconds of the fit and of each call, beside the forest's."""
    from quantile_forest import RandomForestQuantileRegressor

    problem, X_test, y_test = load_split("power", 0)
    rng = np.random.RandomState(0)
    chosen = rng.randint(len(X_test), size=max(sizes))
    X, y = X_test[chosen], y_test[chosen]
    X = X + rng.normal(0, 0.01 * X_test.std(0), X.shape)  # so that no row recurs
    change, declared = TARGETS[target]
    X_train, y_train = problem.X[:training_rows], problem.y[:training_rows]
    own = replace(problem, X=X_train, y=change(y_train), target_params=declared)
    METHODS[method](replace(own, X=own.X[:30], y=own.y[:30])).fit()  # pays for imports
    forest = RandomForestQuantileRegressor(random_state=0)

    def race(ours, theirs, n_rows, repeats):
        seconds, answers = least_seconds(ours | {"forest": theirs}, repeats)
        shared = {"rows": n_rows, "forest_seconds": seconds.pop("forest")}
        return [{"call": k, "seconds": v} | shared for k, v in seconds.items()], answers

    ours = {"fit": METHODS[method](own).fit}
    rows, models = race(ours, partial(forest.fit, X_train, y_train), len(y_train), 1)
    yield from rows
    for n in sizes:
        ours = calls(models["fit"], X[:n], change(y[:n]))
        theirs = partial(forest.predict, X[:n], quantiles=LEVELS)
        yield from race(ours, theirs, n, repeats)[0]


def ratios(results):
    """Return our times over the forest's, with a column for each call."""
    results = results.assign(ratio=results["seconds"] / results["forest_seconds"])
    keys = ["target", "method", "rows"]
    return results.pivot_table("ratio", keys, "call", sort=False)


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--methods", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    add("--targets", nargs="+", choices=TARGETS, default=["plain"])
    add("--rows", nargs="+", type=int, default=[1, 10_000], help="to forecast")
    add("--training-rows", type=int, help="fit on only so many rows")
    add("--repeats", type=int, default=2)
    add("--results", type=Path, default=RESULTS)
    add("--again", action="store_true", help="replace results that are recorded")
    args = parser.parse_args(argv)
    ledger = Ledger(args.results, ["method", "target"])
    for target, method in product(args.targets, args.methods):
        run = {"method": method, "target": target}
        applies = target != "outputs" or method not in ONE_OUTPUT
        if applies and ledger.is_due(run, args.again):
            rows = measure(method, target, args.rows, args.training_rows, args.repeats)
            ledger.record(run, list(rows))
    print(ratios(ledger.read()).round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
