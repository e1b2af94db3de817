"""The experiments of Winheim et al.: their Tables I and II, and Figures 1 and 5 to 8.

    python -m benchmarks.papers.dense_paper [--trials 10] [--again]

Trials that are not yet in results/dense_paper.csv are run. Whenever trial
0 of a task is run, its figure is drawn into docs/figures/.

The paper does not state the numbers of rows and of iterations, ``b_max``, or the noise
of the two modes, so those are ours.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm

from benchmarks.common.forecasts import Atoms, GaussianMixture
from benchmarks.common.problems import Problem
from benchmarks.common.report import save_figure
from benchmarks.common.store import Ledger
from benchmarks.papers.baselines import Standardised
from benchmarks.papers.baselines.lipnet import fit_lipnet
from benchmarks.papers.baselines.mcmc import fit_mcmc
from benchmarks.papers.recipes import PLAIN, RELU
from benchmarks.papers.synthetic import CURVES, MODE_NOISE, growing_noise, upper_mode
from skdistreg import DeepEnsembleRegressor, DENSERegressor
from skdistreg._checks import Floats
from skdistreg.distributions import Distribution

RESULTS = Ledger(
    Path(__file__).parents[1] / "results" / "dense_paper.csv", ["task", "trial"]
)
N_ROWS, N_TEST_ROWS = 300, 2000
GAP = 0.25, 0.75
TASKS = {
    "heteroscedastic": ["DENSE", "DE", "LipNet"],
    "gap": ["DENSE", "DE", "LipNet"],
    "bimodal": ["DENSE", "LipNet", "MCMC"],
}
SMALL = PLAIN | RELU | {"hidden_layer_sizes": (50,), "early_stopping": False}
PUBLISHED_DENSE = SMALL | {
    "solver": "lbfgs",
    "lcd_form": "asymptotic",
    "b_max": 100.0,
    "x_weight": 1.0,
}
PUBLISHED_ENSEMBLE = SMALL | {
    "learning_rate": 0.01,
    "learning_rate_schedule": "cosine",
    "weight_decay": 0.0,
    "max_iter": 200,
}

Forecast = Distribution | Atoms | GaussianMixture


def fit(method: str, problem: Problem) -> Any:
    """Return a fitted model with five members or atoms, or four for two modes."""
    size = 4 if problem.dataset == "bimodal" else 5
    if method in ("LipNet", "MCMC"):
        baseline = fit_mcmc if method == "MCMC" else partial(fit_lipnet, n_atoms=size)
        return Standardised(baseline, problem).fit()
    model = DENSERegressor(**PUBLISHED_DENSE)
    if method == "DE":
        model = DeepEnsembleRegressor(**PUBLISHED_ENSEMBLE)
    model.set_params(n_members=size, random_state=problem.split)
    return model.fit(problem.X, problem.y)


def points(forecast: Forecast, rng: np.random.Generator) -> Floats:
    """Return equally likely values (n, m) of a forecast: its atoms, or draws."""
    if isinstance(forecast, Atoms):
        return forecast.values
    if isinstance(forecast, GaussianMixture):
        return rng.normal(forecast.means, forecast.scales)
    return forecast.quantile((np.arange(200) + 0.5) / 200)


def score_one_mode(values: Floats, x: Floats, y: Floats) -> dict[str, float]:
    """Return Table I's scores, and the width inside and outside Figure 6's gap.

    The NLL is that of a Gaussian with the forecast's mean and variance, without the
    constant ½ ln 2π. A width is the forecast's standard deviation over the true one.
    """
    mean, scale = values.mean(axis=1), values.std(axis=1)
    widths, inside = scale / growing_noise(x), (x > GAP[0]) & (x < GAP[1])
    return {
        "nll": np.mean(np.log(scale) + ((y - mean) / scale) ** 2 / 2),
        "rmse": np.sqrt(np.mean((y - mean) ** 2)),
        "width_inside": widths[inside].mean(),
        "width_outside": widths[~inside].mean(),
    }


def score_two_modes(values: Floats, x: Floats, y: Floats) -> dict[str, float]:
    """Return Table II's score, and the share of the values between the modes.

    The NLL is that of the forecast values under the true density, for one value.
    """
    mode = upper_mode(x)[:, None]
    sides = (norm.logpdf(values, sign * mode, MODE_NOISE) for sign in (-1, 1))
    apart = mode[:, 0] > 0.5
    return {
        "nll": np.log(2) - np.logaddexp(*sides).mean(),
        "between_modes": np.mean(np.abs(values[apart]) < mode[apart] / 2),
    }


def run_trial(task: str, trial: int) -> Iterator[dict[str, Any]]:
    """Fit every method of a task on the same new rows, and yield its scores."""
    rng = np.random.default_rng(trial)
    curve = CURVES["heteroscedastic" if task == "gap" else task]
    X, y = curve.draw(N_ROWS, rng)
    kept = (task != "gap") | (X[:, 0] < GAP[0]) | (X[:, 0] > GAP[1])
    problem = Problem(task, trial, X[kept], y[kept])
    X_test, y_test = curve.draw(N_TEST_ROWS, rng)
    score: Callable[..., Any] = score_two_modes if task == "bimodal" else score_one_mode
    shown = {}
    for method in TASKS[task]:
        start = process_time()
        model = fit(method, problem)
        seconds = process_time() - start
        shown[method] = values = points(model.predict_dist(X_test), rng)
        scores = score(values, X_test[:, 0], y_test)
        yield {"method": method, "crps": Atoms(values).crps(y_test).mean()} | (
            scores | {"fit_seconds": seconds}
        )
    if trial == 0:
        save_figure(draw(problem, X_test[:, 0], shown), f"dense_{task}")


def draw(problem: Problem, x: Floats, forecasts: dict[str, Floats]) -> Figure:
    """Plot the training rows under each method's values, or its mean and spread."""
    figure = Figure(figsize=(10, 3), layout="constrained")
    axes = figure.subplots(1, len(forecasts), sharey=True)
    order = np.argsort(x)[::5]
    for ax, (method, values) in zip(axes, forecasts.items(), strict=True):
        ax.scatter(problem.X, problem.y, s=5, color="black", linewidths=0, zorder=3)
        if problem.dataset == "bimodal":
            four = values[order][:, np.linspace(0, values.shape[1] - 1, 4).astype(int)]
            ax.plot(x[order], four, ".", color="C0", markersize=3, alpha=0.6)
        else:
            mean, scale = values[order].mean(axis=1), values[order].std(axis=1)
            ax.fill_between(x[order], mean - 2 * scale, mean + 2 * scale, alpha=0.3)
            ax.plot(x[order], mean)
        ax.set(title=method, xlabel="x")
    axes[0].set_ylabel("y")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--again", action="store_true", help="replace recorded results")
    args = parser.parse_args()
    for trial in range(args.trials):
        for task in TASKS:
            run = {"task": task, "trial": trial}
            if RESULTS.is_due(run, args.again):
                RESULTS.record(run, list(run_trial(task, trial)))
    scores = RESULTS.read().drop(columns="trial").groupby(["task", "method"])
    print(scores.mean().round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
