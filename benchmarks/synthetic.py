"""Default estimators on tasks whose true distribution is known.

    python -m benchmarks.synthetic [--only PATTERN ...] [--redo]

A run is named ``task/rows/method``. Those that are not yet in results/synthetic.csv
are fitted on one thread, and then every target is printed beside its figure.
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
import torch
from threadpoolctl import threadpool_limits

import skdistreg
from benchmarks.methods import CONFIGURATIONS
from skdistreg._checks import Floats

RESULTS = Path(__file__).parent / "results" / "synthetic.csv"
SCORES = ["crps", "true_crps", "gap_share", "ring_share", "emptiest_sector"]
COLUMNS = ["task", "n_rows", "method", *SCORES, "fit_seconds"]
DEFAULTS = ["weighted", "crps", "mdn", "deep_ensemble", "dense", "neighbors", "pooled"]
N_TEST_ROWS = 4_000

# Winheim et al. do not state b_max or the number of iterations.
PUBLISHED_DENSE = {
    "hidden_layer_sizes": (50,),
    "embed_features": False,
    "condition_features": False,
    "solver": "lbfgs",
    "lcd_form": "asymptotic",
    "b_max": 100.0,
    "x_weight": 1.0,
    "early_stopping": False,
    "calibrate": False,
}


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


def _heteroscedastic(x: Floats, rng: np.random.Generator) -> Floats:
    return rng.normal(np.sin(3 * x), 0.5 * (0.1 + 0.25 * (x + 1)))


def _upper_mode(x: Floats) -> Floats:
    return np.sin(2 * np.pi * (x - 0.25)).clip(min=0)


def _bimodal(x: Floats, rng: np.random.Generator) -> Floats:
    return rng.normal(rng.choice([-1, 1], x.shape) * _upper_mode(x), 0.05)


CURVES = {
    "heteroscedastic": Curve(-1, _heteroscedastic),
    "bimodal": Curve(0, _bimodal, _upper_mode),
}
TASKS: dict[str, Curve | Circle] = {**CURVES, "circle": Circle()}
RUNS = [
    ("circle", 5000, "weighted"),
    *((task, 2000, method) for task in CURVES for method in DEFAULTS),
    *((task, 500, method) for task in CURVES for method in ("dense", "paper_dense")),
]


def make_model(method: str, task: str) -> Any:
    """Return the unfitted estimator of that name."""
    if method == "paper_dense":
        n_members = 4 if task == "bimodal" else 5
        return make_model("dense", task).set_params(
            n_members=n_members, **PUBLISHED_DENSE
        )
    return getattr(skdistreg, CONFIGURATIONS[method]["class"])(
        device="cpu", random_state=0
    )


def measure(task: str, n_rows: int, model: Any, seed: int = 0) -> dict[str, float]:
    """Fit the model, and return its scores and the CPU time of the fit."""
    rng = np.random.default_rng(seed)
    X, y = TASKS[task].draw(n_rows, rng)
    start = process_time()
    model.fit(X, y)
    return {"fit_seconds": process_time() - start} | TASKS[task].score(model, rng)


def targets(results: pd.DataFrame) -> Iterator[tuple[str, float, str, float]]:
    """Yield the name, figure, relation and limit of each target that has a figure."""
    runs = {(row.task, row.n_rows, row.method): row for row in results.itertuples()}
    for (task, n_rows, method), row in runs.items():
        name = f"{task}/{n_rows}/{method}"
        if task == "circle":
            yield f"{name}: share near the circle", row.ring_share, ">=", 0.9
            yield f"{name}: emptiest sector", row.emptiest_sector, ">=", 0.5
        elif n_rows == 2000 and (task, method) != ("bimodal", "deep_ensemble"):
            yield f"{name}: CRPS over the truth's", row.crps / row.true_crps, "<=", 1.1
            if task == "bimodal":
                yield f"{name}: share in the gap", row.gap_share, "<=", 0.05
        elif method == "dense" and (paper := runs.get((task, n_rows, "paper_dense"))):
            yield f"{name}: speed-up", paper.fit_seconds / row.fit_seconds, ">=", 5
            yield f"{name}: CRPS over the paper's", row.crps / paper.crps, "<=", 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--only", nargs="+", default=["*"], help="runs to make, such as 'circle/*'"
    )
    parser.add_argument("--redo", action="store_true", help="replace their results")
    args = parser.parse_args()
    recorded = pd.read_csv(RESULTS).to_dict("records") if RESULTS.exists() else []
    rows = {(row["task"], row["n_rows"], row["method"]): row for row in recorded}

    torch.set_num_threads(1)
    for run in RUNS:
        task, n_rows, method = run
        chosen = any(fnmatch(f"{task}/{n_rows}/{method}", only) for only in args.only)
        if chosen and (args.redo or run not in rows):
            with threadpool_limits(1):
                scores = measure(task, n_rows, make_model(method, task))
            rows[run] = {"task": task, "n_rows": n_rows, "method": method} | scores
            table = pd.DataFrame([rows[key] for key in RUNS if key in rows])
            table.reindex(columns=COLUMNS).to_csv(
                RESULTS, index=False, float_format="%.4g"
            )

    for name, figure, relation, limit in targets(pd.DataFrame(list(rows.values()))):
        met = figure <= limit if relation == "<=" else figure >= limit
        print(f"{name:<62}{figure:7.3f} {relation} {limit:<5}{'' if met else 'MISSED'}")


if __name__ == "__main__":
    main()
