"""Fit, time and score methods on the splits that have no result yet."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import torch
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from benchmarks.common import store
from benchmarks.common.methods import CONFIGURATIONS
from benchmarks.common.problems import Problem, Table, load_split, n_splits
from skdistreg._checks import Floats

# A method does its imports and set-up when called. The result's ``fit()``, which is
# timed, returns a model with ``predict_dist(X)``.
Method = Callable[[Problem], Any]


def score(model: Any, X: Table, y: Floats) -> dict[str, float]:
    """Return a model's test scores, and the CPU time of its forecast and mean."""
    start = process_time()
    forecast = model.predict_dist(X)
    mean = forecast.mean()
    seconds = process_time() - start
    # The randomised PIT is uniform for a calibrated forecast even if it has atoms.
    off_center = np.abs(forecast.pit(y, random_state=0) - 0.5)
    scores = {
        "crps": np.mean(forecast.crps(y)),
        "rmse": np.sqrt(np.mean((mean - y) ** 2)),
        "coverage_50": np.mean(off_center <= 0.25),
        "coverage_90": np.mean(off_center <= 0.45),
        "predict_seconds": seconds,
    }
    if hasattr(forecast, "logpdf"):
        scores["nll"] = -np.mean(forecast.logpdf(y))
    if broken := [name for name, value in scores.items() if np.isnan(value)]:
        raise ValueError(f"The forecast gave NaN for {', '.join(broken)}.")
    return {name: float(value) for name, value in scores.items()}


@contextmanager
def one_core_for(method: str) -> Iterator[None]:
    """Hold a peer to one thread. Our own methods run as users run them."""
    limits = nullcontext() if method in CONFIGURATIONS else threadpool_limits(1)
    # On a cluster, joblib would spread a fit's own tasks and hide their CPU time.
    with limits, parallel_config("sequential"):
        yield


def evaluate(
    name: str,
    method: Method,
    problem: Problem,
    X_test: Table,
    y_test: Floats,
    parts: bool,
) -> list[store.Row]:
    """Return the method's row, after any of a pool's ``parts``; none on failure."""
    where = {"dataset": problem.dataset, "split": problem.split}
    try:
        unfitted = method(problem)
        # The first optimiser of a process spends a second or more on imports.
        torch.optim.SGD([torch.zeros(1)])
        with one_core_for(name):
            start = process_time()
            model = unfitted.fit()
            own = {"method": name, **where, "fit_seconds": process_time() - start}
            fitted = getattr(model, "named_estimators_", {}) if parts else {}
            rows = [
                {"method": f"{name}_{label}", **where, **score(part, X_test, y_test)}
                for label, part in fitted.items()
            ]
            return [*rows, own | score(model, X_test, y_test)]
    except Exception:  # one failure must not cost the other splits
        print(f"{name} failed on {where}:\n{traceback.format_exc()}", file=sys.stderr)
        return []


def run(
    methods: Mapping[str, Method],
    datasets: Sequence[str],
    splits: Sequence[int],
    folder: Path,
    n_jobs: int = 1,
    load: Callable[[str, int], tuple[Problem, Table, Floats]] = load_split,
    again: bool = False,
    parts: bool = False,
) -> int:
    """Record every missing result, or all ``again``, and return how many failed.

    Only this process reads data and writes results, so workers need neither folder.
    """

    def tasks() -> Iterator[Any]:
        for dataset in datasets:
            for split in (split for split in splits if split < n_splits(dataset)):
                for name, method in methods.items():
                    key = {"method": name, "dataset": dataset, "split": split}
                    if store.ledger(folder, name).is_due(key, again):
                        data = load(dataset, split)
                        yield delayed(evaluate)(name, method, *data, parts)

    parallel = Parallel(
        n_jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None
    )
    n_failed = 0
    for rows in parallel(tasks()):
        n_failed += not rows
        for row in rows:
            store.append(folder, row)
        if rows:
            line = "{method} {dataset} {split}: CRPS {crps:.4g}, {fit_seconds:.1f} s"
            print(line.format(**rows[-1]), file=sys.stderr, flush=True)
    return n_failed
