"""Time the losses and ``crps_score`` beside other libraries, on one thread.

Run ``python -m benchmarks.speed.losses``; it writes ``results/speed_losses.csv``.
Contenders take turns on the same input, and each one's least CPU time counts. Losses
are timed forward and backward in float32, ``crps_score`` in float64. The ratio is the
peer's figure over ours, and the target is its lowest acceptable value.
"""

import csv
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.common.memory import with_peak
from benchmarks.common.timing import least_seconds
from skdistreg import losses, metrics

RESULTS = Path(__file__).parents[1] / "results" / "speed_losses.csv"
COLUMNS = ["task", "shape", "unit", "ours", "peer", "theirs", "ratio", "target", "met"]


def record(task, shape, unit, ours, peer, theirs, target):
    ratio = theirs / ours
    figures = [f"{ours:.2f}", peer, f"{theirs:.2f}", f"{ratio:.2f}", f"{target:.2f}"]
    row = [task, " x ".join(map(str, shape)), unit, *figures, ratio >= target]
    print(*row, sep="\t", flush=True)
    return row


def race(task, shape, ours, peers, repeats):
    """Yield a row for each of ``peers``, a dict of name: (function, target)."""
    contenders = {"ours": ours} | {name: run for name, (run, _) in peers.items()}
    best, answers = least_seconds(contenders, repeats)
    for name, (_, target) in peers.items():
        np.testing.assert_allclose(answers[name], answers["ours"], rtol=1e-4)
        yield record(
            task, shape, "ms", 1e3 * best["ours"], name, 1e3 * best[name], target
        )


def step(loss, *inputs):
    """Run one forward and backward pass, and return the mean loss."""
    value = loss(*inputs).mean()
    torch.autograd.grad(value, [tensor for tensor in inputs if tensor.requires_grad])
    return value.item()


def draws(*shape):
    """Return samples, targets and importance weights."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(shape, generator=generator)
    y = torch.randn(shape[:1] + shape[2:], generator=generator)
    w = torch.randn(shape[:2], generator=generator).softmax(-1) * shape[1]
    return x.requires_grad_(), y, w.requires_grad_()


def time_losses():
    from torch_crps import crps_ensemble
    from torchnaut import crps as naut

    for shape, repeats in [((1024, 100), 15), ((10_000, 1000), 2)]:
        x, y, w = draws(*shape)
        peers = {
            "torchnaut": (partial(step, naut.crps_loss, x, y[:, None]), 3),
            "torch-crps": (partial(step, crps_ensemble, x, y), 1),
        }
        yield from race("crps", shape, partial(step, losses.crps, x, y), peers, repeats)
        ours = partial(step, losses.crps, x, y, w)
        theirs = partial(step, naut.crps_loss_weighted, x, w, y[:, None])
        peers = {"torchnaut": (theirs, 3)}
        yield from race("weighted crps", shape, ours, peers, repeats)

    x, y, w = draws(64, 100, 64)
    for task, ours, theirs in [
        ("energy score", (x, y), (naut.crps_loss_mv, x, y)),
        ("weighted energy score", (x, y, w), (naut.crps_loss_mv_weighted, x, w, y)),
    ]:
        peers = {"torchnaut": (partial(step, *theirs), 3)}
        yield from race(
            task, x.shape, partial(step, losses.energy_score, *ours), peers, 2
        )


def time_metric():
    import properscoring
    import properscoring._gufuncs  # fails if properscoring cannot use numba
    import scoringrules

    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(10_000, 1000)), rng.normal(size=10_000)
    rules = partial(scoringrules.crps_ensemble, y, x, estimator="qd", backend="numba")
    peers = {
        "scoringrules": (lambda: rules().mean(), 1 / 1.15),
        "properscoring": (lambda: properscoring.crps_ensemble(y, x).mean(), 1 / 1.15),
    }
    ours = partial(metrics.crps_score, y, x, fair=False)
    yield from race("crps_score", x.shape, ours, peers, 5)


def peak_megabytes(shape):
    """Return the peak memory of this whole process in one energy score step."""
    torch.set_num_threads(1)
    return with_peak(partial(step, losses.energy_score, *draws(*shape)))[1]


def measure_memory():
    shape = (256, 100, 784)
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        peak = pool.submit(peak_megabytes, shape).result()
    return record("energy score, process peak", shape, "MB", peak, "limit", 2000, 1)


def main():
    torch.set_num_threads(1)
    with threadpool_limits(1):
        rows = [measure_memory(), *time_losses(), *time_metric()]
    with RESULTS.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([COLUMNS, *rows])


if __name__ == "__main__":
    main()
