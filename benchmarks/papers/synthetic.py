"""Default estimators on tasks whose true distribution is known.

    python -m benchmarks.papers.synthetic [--only PATTERN ...] [--again]

A run is named ``task/rows/method``. Those that are not yet in results/synthetic.csv
are fitted, and then every target is printed beside its figure.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

import skdistreg
from benchmarks.common.methods import METHODS
from benchmarks.common.problems import Problem
from benchmarks.common.runner import one_core_for
from benchmarks.common.store import Ledger
from skdistreg._checks import Floats

RESULTS = Ledger(
    Path(__file__).parents[1] / "results" / "synthetic.csv",
    ["task", "n_rows", "method"],
)
DEFAULTS = [
    "weighted",
    "crps",
    "mdn",
    "deep_ensemble",
    "dense",
    "neighbors",
    "distributional",
]
N_TEST_ROWS = 4_000
MODE_NOISE = 0.05


@dataclass(frozen=True)
class Curve:
    """A task of Winheim et al.: x is uniform, and ``noisy`` draws a y for each x."""

    low: float
    noisy: Callable[[Floats, np.random.Generator], Floats]
    half_gap: Callable[[Floats], Floats] | None = None  # of two modes around zero

    def draw(self, n_rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        x = rng.uniform(self.low, 1, n_rows)
        return x[:, None], self.noisy(x, rng)

    def score(self, model: Any, rng: np.random.Generator) -> dict[str, float]:
        """Return both CRPS on the same rows, and the share of draws in the gap."""
        X, y = self.draw(N_TEST_ROWS, rng)
        forecast = model.predict_dist(X)
        truth = self.noisy(np.tile(X, 1000), rng)
        scores = {
            "crps": forecast.crps(y).mean(),
            "true_crps": skdistreg.metrics.crps_score(y, truth),
        }
        if self.half_gap is not None:
            # Where the modes are far apart, the middle half of the way between them
            # is at least five standard deviations from both.
            mode = self.half_gap(X)
            apart = np.flatnonzero(mode > 0.5)
            draws = forecast[apart].sample(100, random_state=rng)
            scores["gap_share"] = np.mean(np.abs(draws) < mode[apart] / 2)
        return scores


class Circle:
    """The inverse of z² = x² + y², from points spread evenly over a disc."""

    def draw(self, n_rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        z = 2 * np.sqrt(rng.random((n_rows, 1)))
        points = z * np.exp(2j * np.pi * rng.random((n_rows, 1)))
        return z, np.hstack([points.real, points.imag])

    def score(self, model: Any, rng: np.random.Generator) -> dict[str, float]:
        """Return the share of draws near the unit circle, and how evenly they lie.

        The latter is the count in the emptiest 30° over the mean count, at best 1.
        """
        points = model.sample([[1.0]], 20_000, random_state=rng)[0] @ [1, 1j]
        near = np.abs(np.abs(points) - 1) <= 0.15
        counts = np.histogram(np.angle(points[near]), 12, (-np.pi, np.pi))[0]
        evenness = counts.min() / counts.mean()
        return {"ring_share": near.mean(), "emptiest_sector": evenness}


def growing_noise(x: Floats) -> Floats:
    """Return the standard deviation of the heteroscedastic task."""
    return 0.5 * (0.1 + 0.25 * (x + 1))


def _heteroscedastic(x: Floats, rng: np.random.Generator) -> Floats:
    return rng.normal(np.sin(3 * x), growing_noise(x))


def upper_mode(x: Floats) -> Floats:
    """Return the upper of the bimodal task's modes, which mirror each other."""
    return np.sin(2 * np.pi * (x - 0.25)).clip(min=0)


def _bimodal(x: Floats, rng: np.random.Generator) -> Floats:
    return rng.normal(rng.choice([-1, 1], x.shape) * upper_mode(x), MODE_NOISE)


CURVES = {
    "heteroscedastic": Curve(-1, _heteroscedastic),
    "bimodal": Curve(0, _bimodal, upper_mode),
}
TASKS: dict[str, Curve | Circle] = {**CURVES, "circle": Circle()}
RUNS = [
    ("circle", 5000, "weighted"),
    *((task, 2000, method) for task in CURVES for method in DEFAULTS),
]


def measure(task: str, n_rows: int, method: str) -> dict[str, float]:
    """Fit a default estimator, and return its scores and the CPU time of the fit."""
    rng = np.random.default_rng(0)
    unfitted = METHODS[method](Problem(task, 0, *TASKS[task].draw(n_rows, rng)))
    start = process_time()
    model = unfitted.fit()
    seconds = process_time() - start
    return TASKS[task].score(model, rng) | {"fit_seconds": seconds}


def targets(results: pd.DataFrame) -> Iterator[tuple[str, float, str, float]]:
    """Yield the name, figure, relation and limit of each target that has a figure."""
    for row in results.itertuples():
        task, n_rows, method = row.task, row.n_rows, row.method
        name = f"{task}/{n_rows}/{method}"
        if task == "circle":
            yield f"{name}: share near the circle", row.ring_share, ">=", 0.9
            yield f"{name}: emptiest sector", row.emptiest_sector, ">=", 0.5
        elif (task, method) != ("bimodal", "deep_ensemble"):
            yield f"{name}: CRPS over the truth's", row.crps / row.true_crps, "<=", 1.1
            if task == "bimodal":
                yield f"{name}: share in the gap", row.gap_share, "<=", 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--only", nargs="+", default=["*"], help="runs to make, such as 'circle/*'"
    )
    parser.add_argument("--again", action="store_true", help="replace their results")
    args = parser.parse_args()
    for task, n_rows, method in RUNS:
        run = {"task": task, "n_rows": n_rows, "method": method}
        chosen = any(fnmatch(f"{task}/{n_rows}/{method}", only) for only in args.only)
        if chosen and RESULTS.is_due(run, args.again):
            with one_core_for(method):
                RESULTS.record(run, [measure(task, n_rows, method)])

    for name, figure, relation, limit in targets(RESULTS.read()):
        met = figure <= limit if relation == "<=" else figure >= limit
        print(f"{name:<62}{figure:7.3f} {relation} {limit:<5}{'' if met else 'MISSED'}")


if __name__ == "__main__":
    main()
