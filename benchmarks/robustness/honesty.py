"""Judge forecasts of awkward targets by more than their CRPS.

    python -m benchmarks.robustness.honesty --methods weighted mdn pooled

For each case of ``benchmarks/robustness/awkward.py`` this records

- crps: the test CRPS over that of ignoring X and forecasting the training targets;
- total: the average of the test rows' means over that of the training or the test
  targets, whichever is nearer, or 1 between them, since a long tail makes both unsure;
- above_50, above_99, above_995: the share of test targets above those quantiles, with
  ties broken at random;
- mass, observed_mass: the forecast and the observed share of rows on a bound. For
  simulated cases these are test rows, and for real ones all rows.

Results are appended to RESULTS/honesty.csv and are not computed again unless
``--again`` is given. Targets that the default estimators miss are listed at the end.
"""

import argparse
import warnings
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

import skdistreg
from benchmarks.common.methods import ESTIMATORS
from benchmarks.common.store import Ledger
from benchmarks.robustness.awkward import CASES, Case
from skdistreg._checks import Floats
from skdistreg.distributions import Distribution
from skdistreg.distributions._internal import marginal_crps

JUDGED = ["distributional"]
FIGURES = "crps total above_50 above_99 above_995 mass observed_mass".split()  # noqa: SIM905
RESULTS = Path(__file__).parents[1] / "results" / "honesty.csv"
_CHUNK = 400


def answers(model: Any, X: Any, y: Floats, ask: Callable[..., Floats]) -> Floats:
    """Stack ``ask(forecast, y)`` over chunks, which are small enough to be kept."""
    dist, starts = model.predict_dist(X), range(0, len(y), _CHUNK)
    return np.hstack([ask(dist[i : i + _CHUNK], y[i : i + _CHUNK]) for i in starts])


def measure(model: Any, case: Case) -> dict[str, float]:
    """Return the figures of a fitted model."""
    weight = np.ones(len(case.y)) if case.weight is None else case.weight
    bounds = [b for b in case.params.get("target_bounds", []) if b is not None]
    end = max(bounds, key=lambda bound: np.sum(case.y == bound), default=0)
    rng = np.random.default_rng(1000)

    def mass(dist: Distribution) -> Floats:
        return dist.cdf(end) - dist.cdf(end - 1e-12 * (1 + abs(end)))

    pit, crps, masses, means = answers(
        model,
        case.X_test,
        case.y_test,
        lambda d, y: [d.pit(y, rng), d.crps(y), mass(d), d.mean()],
    )
    row = {
        "crps": crps.mean() / marginal_crps(case.y_test, case.y, weight).mean(),
        "above_50": np.mean(pit > 0.5),
        "above_99": np.mean(pit > 0.99),
        "above_995": np.mean(pit > 0.995),
    }
    if case.has_total:
        seen = sorted([np.average(case.y, weights=weight), case.y_test.mean()])
        row["total"] = means.mean() / np.clip(means.mean(), *seen)
    if bounds:
        y = case.y_test
        if not case.simulated:
            (seen_masses,) = answers(model, case.X, case.y, lambda d, y: [mass(d)])
            masses, y = np.r_[masses, seen_masses], np.r_[y, case.y]
        row |= {"mass": masses.mean(), "observed_mass": np.mean(y == end)}
    return row


def evaluate(method: str, name: str, seed: int) -> dict[str, Any]:
    """Fit one estimator on one case, and return its row of results."""
    case = CASES[name](seed)
    kind = getattr(skdistreg, ESTIMATORS[method])
    model = kind(random_state=seed, device="cpu", **case.params)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "y holds 999999")
        start = process_time()
        model.fit(case.X, case.y, case.weight)
        row = {"simulated": case.simulated, "fit_seconds": process_time() - start}
        return row | measure(model, case)


def misses(results: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that miss a target, with the names of those targets."""
    ample = results["simulated"]
    missed = pd.DataFrame(
        {
            "crps": results["crps"] > 1.01,
            "total": (results["total"] - 1).abs() > 0.05,
            "above_50": ample & ~results["above_50"].between(0.47, 0.53),
            "above_995": ample & ~results["above_995"].between(0.0025, 0.009),
            "mass": (results["mass"] - results["observed_mass"]).abs() > 0.02,
        }
    )
    names = [", ".join(missed.columns[row]) for row in missed.to_numpy()]
    return results.assign(missed=names)[missed.any(axis=1)]


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--methods", nargs="+", choices=list(ESTIMATORS), default=list(ESTIMATORS))
    add("--cases", nargs="+", choices=list(CASES), default=list(CASES), metavar="NAME")
    add("--seed", type=int, default=0, help="draws the rows and seeds the estimators")
    add("--results", type=Path, default=RESULTS)
    add("--again", action="store_true", help="replace results that are recorded")
    args = parser.parse_args(argv)

    ledger = Ledger(args.results, key := ["method", "case", "seed"])
    for name, method in product(args.cases, args.methods):
        run = {"method": method, "case": name, "seed": args.seed}
        if ledger.is_due(run, args.again):
            ledger.record(run, [evaluate(method, name, args.seed)])

    results = ledger.read()
    chosen = results["method"].isin(args.methods) & results["case"].isin(args.cases)
    results = results[chosen & (results["seed"] == args.seed)].reset_index(drop=True)
    results = results.reindex(columns=[*key[:2], "simulated", *FIGURES])
    print(results.round(4).to_string(index=False))
    missed = misses(results[results["method"].isin(JUDGED)])
    print(f"\n{len(missed)} rows miss a target.")
    if len(missed):
        print(missed[["method", "case", "missed"]].to_string(index=False))


if __name__ == "__main__":
    main()
