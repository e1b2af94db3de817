"""Compare ways to put a distribution around one LightGBM model.

    python -m benchmarks.accuracy.residual

- residual: ``ResidualRegressor`` with its default forecaster;
- residual_bounded: the same with the target's bounds declared, where it has any;
- pooled_residuals: the model's prediction plus all of its out-of-fold residuals;
- mapie_cv_plus: MAPIE's CV+ intervals around the same model;
- mapie_cqr: MAPIE's conformalised quantile regression, which fits three quantile
  models of the same settings on three quarters of the rows.

The others use five folds, and the peers are clipped to the bounds. Results are appended
to RESULTS/residual.csv and are not computed again unless ``--again`` is given.
"""

import argparse
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, cross_val_predict, train_test_split

from benchmarks.accuracy.uci import parse_splits
from benchmarks.common.problems import TABLES, Problem, Table, load_split
from benchmarks.common.runner import one_core_for
from benchmarks.common.store import Ledger
from skdistreg import ResidualRegressor, WeightedCRPSRegressor, metrics
from skdistreg._checks import Floats
from skdistreg.distributions import Distribution

RESULTS = Path(__file__).parents[1] / "results" / "residual.csv"
COVERAGE = 0.9
FOLDS = KFold(5, shuffle=True, random_state=0)

# Each method returns the test rows' distributions, or their intervals (n, 2).
Forecast = Distribution | Floats


def booster(**params: Any) -> Any:
    """Return the point model, which has one setting for all data sets."""
    from lightgbm import LGBMRegressor

    return LGBMRegressor(
        n_estimators=500, learning_rate=0.05, n_jobs=1, verbose=-1, **params
    )


def clip(values: Floats, problem: Problem) -> Floats:
    bounds = problem.target_params.get("target_bounds")
    return values if bounds is None else values.clip(*bounds)


def residual(problem: Problem, X: Floats, X_test: Floats) -> Forecast:
    return ResidualRegressor(booster(), cv=FOLDS).fit(X, problem.y).predict_dist(X_test)


def residual_bounded(problem: Problem, X: Floats, X_test: Floats) -> Forecast:
    forecaster = WeightedCRPSRegressor(random_state=0, **problem.target_params)
    model = ResidualRegressor(booster(), forecaster=forecaster, cv=FOLDS)
    return model.fit(X, problem.y).predict_dist(X_test)


def pooled_residuals(problem: Problem, X: Floats, X_test: Floats) -> Forecast:
    errors = problem.y - cross_val_predict(booster(), X, problem.y, cv=FOLDS)
    errors = np.quantile(errors, (np.arange(1000) + 0.5) / 1000)
    points = booster().fit(X, problem.y).predict(X_test)
    return Distribution.from_draws(clip(points[:, None] + errors, problem))


def mapie_cv_plus(problem: Problem, X: Floats, X_test: Floats) -> Forecast:
    from mapie.regression import CrossConformalRegressor

    model = CrossConformalRegressor(booster(), COVERAGE, method="plus", cv=FOLDS)
    model.fit_conformalize(X, problem.y)
    chunks = np.array_split(X_test, 1 + len(X_test) // 500)  # to bound its memory
    return clip(
        np.vstack([model.predict_interval(c)[1][..., 0] for c in chunks]), problem
    )


def mapie_cqr(problem: Problem, X: Floats, X_test: Floats) -> Forecast:
    from mapie.regression import ConformalizedQuantileRegressor

    X, X_held, y, y_held = train_test_split(X, problem.y, random_state=0)
    model = ConformalizedQuantileRegressor(
        booster(objective="quantile", alpha=0.5), COVERAGE
    )
    model.fit(X, y).conformalize(X_held, y_held)
    return clip(np.sort(model.predict_interval(X_test)[1][..., 0]), problem)


METHODS: dict[str, Callable[[Problem, Floats, Floats], Forecast]] = {
    method.__name__: method
    for method in (
        residual,
        residual_bounded,
        pooled_residuals,
        mapie_cv_plus,
        mapie_cqr,
    )
}


def _numeric(X: Table, X_test: Table) -> tuple[Floats, Floats]:
    """Give each training level of a text column an indicator; gaps stay."""
    train, test = (pd.get_dummies(pd.DataFrame(table)) for table in (X, X_test))
    test = test.reindex(columns=train.columns, fill_value=0)
    return train.to_numpy(float), test.to_numpy(float)


def evaluate(method: str, dataset: str, split: int) -> dict[str, Any]:
    """Fit one method on one split, and return its row of results."""
    problem, X_test, y = load_split(dataset, split)
    with one_core_for(method):
        start = process_time()
        forecast = METHODS[method](problem, *_numeric(problem.X, X_test))
        if isinstance(forecast, Distribution):
            intervals = forecast.interval(COVERAGE)
            seconds, crps = process_time() - start, forecast.crps(y).mean()
        else:
            intervals, seconds, crps = forecast, process_time() - start, np.nan
    return {
        "crps": crps,
        "interval_score": metrics.interval_score(y, intervals, COVERAGE),
        "coverage": metrics.coverage_score(y, intervals),
        "seconds": seconds,
    }


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    add("--datasets", nargs="+", default=["concrete", "california"], metavar="NAME")
    add("--splits", type=parse_splits, default="0-4", help="such as 0-4")
    add("--results", type=Path, default=RESULTS)
    add("--again", action="store_true", help="replace results that are recorded")
    args = parser.parse_args(argv)

    ledger = Ledger(args.results, ["method", "dataset", "split"])
    for dataset, split, method in product(args.datasets, args.splits, args.methods):
        run = {"method": method, "dataset": dataset, "split": split}
        applies = method != "residual_bounded" or TABLES.get(dataset)
        if applies and ledger.is_due(run, args.again):
            ledger.record(run, [evaluate(method, dataset, split)])
    results = ledger.read()
    means = results.drop(columns="split").groupby(["dataset", "method"]).mean()
    print(means.round(3).to_string())


if __name__ == "__main__":
    main()
