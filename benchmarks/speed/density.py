"""Time the kernel density of draws beside torchnaut's, on one thread.

Run ``python -m benchmarks.speed.density``; it writes ``results/speed_density.csv``.
Contenders take turns on the same weighted draws, and each one's least CPU time
counts. Ours runs in float64. torchnaut is timed in its faster float32, and in float64
it is the exact algorithm that the binned pilot is held to.
"""

import csv
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import stats
from threadpoolctl import threadpool_limits
from torchnaut.kde import nll_gpu_weighted

from benchmarks.common.timing import least_seconds
from skdistreg.distributions._internal import (
    DEFAULT_SMOOTHING,
    PAPER_SMOOTHING,
    Draws,
    lazy,
)

RESULTS = Path(__file__).parents[1] / "results" / "speed_density.csv"
SMOOTHINGS = {"paper": PAPER_SMOOTHING, "fitted": DEFAULT_SMOOTHING}
TRUTHS = {
    "normal": stats.norm(),
    "lognormal": stats.lognorm(1),
    "gamma": stats.gamma(2),
}
N_ROWS = 128


def problem(truth, n_draws):
    """Return draws, their weights and targets."""
    rng = np.random.default_rng(0)
    values, y = truth.rvs((N_ROWS, n_draws), rng), truth.rvs(N_ROWS, rng)
    return values, rng.dirichlet(np.full(n_draws, 4.0), N_ROWS), y


def ours(smoothing, values, weights, y):
    def source(rows):
        return Draws(values[rows], weights[rows], smoothing=smoothing)

    return -lazy(source, len(y), 2 * values.shape[1]).logpdf(y)


def torchnaut(dtype, values, weights, y, batch_size=16):
    tensors = [torch.tensor(a, dtype=dtype) for a in (values, weights, y[:, None])]
    return nll_gpu_weighted(*tensors, batch_size=batch_size).numpy()


def microseconds_per_row(contenders, repeats=5):
    best, _ = least_seconds(contenders, repeats)
    return {name: 1e6 * seconds / N_ROWS for name, seconds in best.items()}


def measure():
    """Yield (figure, value, lowest and highest acceptable value)."""
    small, large = (problem(TRUTHS["normal"], m) for m in (1000, 16_000))
    contenders = {
        f"torchnaut in batches of {size}": partial(
            torchnaut, torch.float32, *small, size
        )
        for size in (1, 16)
    }
    peers = list(contenders)
    for name, smoothing in SMOOTHINGS.items():
        contenders[name] = partial(ours, smoothing, *small)
        contenders[f"{name} at 16,000 draws"] = partial(ours, smoothing, *large)
    times = microseconds_per_row(contenders)
    for name, value in times.items():
        yield f"microseconds a row: {name}", value, None, None
    fastest_peer = min(times[name] for name in peers)
    for name in SMOOTHINGS:
        yield f"speed-up on torchnaut: {name}", fastest_peer / times[name], 20, None
        growth = np.log(times[f"{name} at 16,000 draws"] / times[name]) / np.log(16)
        yield f"exponent of time in draws: {name}", growth, None, 1.2
    for name, truth in TRUTHS.items():
        inputs = problem(truth, 1000)
        error = np.abs(
            ours(PAPER_SMOOTHING, *inputs) - torchnaut(torch.float64, *inputs)
        ).mean()
        yield f"mean nats from the exact algorithm: {name}", error, None, 0.01


def main():
    torch.set_num_threads(1)
    rows = [["figure", "value", "at_least", "at_most", "met"]]
    with threadpool_limits(1):
        for figure, value, low, high in measure():
            met = (low or 0) <= value <= (high or np.inf) if low or high else None
            rows.append([figure, f"{value:.4g}", low, high, met])
            print(*rows[-1], sep="\t")
    with RESULTS.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main()
