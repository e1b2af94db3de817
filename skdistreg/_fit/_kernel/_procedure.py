"""Fit the kernel method: tune processes, weigh and solve them, and train the head."""

from dataclasses import dataclass

import numpy as np
from tqdm.auto import trange

from ..._encoding import Encoding, Rows
from ..._forecast._kernel import KernelPredictor
from ..._forecast._kernel._ensemble import Ensemble
from .._progress import Allowance
from .._training import plain_torch
from ._head_training import fit_head
from ._sample import Sample
from ._solving import CELL_ROWS, solve_in_cells, try_in_blocks, with_dtype
from ._tuning import Tuning
from ._weighing import weigh


@dataclass(frozen=True, kw_only=True)
class KernelOptions:
    """The estimator's parameters of the same names."""

    n_members: int
    max_iter: int
    max_candidates: int
    n_jobs: int | None
    verbose: bool


@plain_torch(gradients=False)
def fit_kernel(
    encoding: Encoding,
    rows: Rows,
    options: KernelOptions,
    allowance: Allowance,
    seed: int,
) -> tuple[KernelPredictor, int]:
    """Return the method fitted to rows of a single output, and its steps of tuning.

    A quarter of the effort halves the steps, the rows and the size of the cells. If
    time cuts the tuning short, the rest gets the effort that goes with the steps taken.
    """
    rng, root = np.random.default_rng(seed), allowance.effort**0.5
    sample = Sample.draw(
        encoding, rows, max(round(root * options.max_candidates), 2), rng
    )
    sample = sample.without_outliers(sample.known.targets)
    tuning = Tuning(sample, options.n_members, rng)
    planned = max(round(root * options.max_iter), 1)
    _tune(tuning, planned, allowance, options.verbose)
    n_steps, parts = tuning.descent.count, sample.trusted_parts()
    root = min(root * n_steps / planned, 1.0)

    processes = [with_dtype(process, sample) for process in tuning.processes()]
    size = max(round(root * CELL_ROWS), 200)
    errors, surprises = try_in_blocks(processes, sample, max(size // 3, 200), rng)
    most = int(np.clip(5000 // len(errors), 2, 4))  # each adds to a forecast's time
    shares, optimism = weigh(
        errors[parts], sample.part_weight[parts], tuning.fold, most
    )
    sample = sample.without_outliers(surprises @ shares)
    best = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    chosen, k = [processes[j] for j in best], max(round(24 * root**0.5), 8)
    cells, exact_share = solve_in_cells(chosen, sample, size, options.n_jobs, rng)
    ensemble = Ensemble(sample.columns, sample.known, chosen, shares[best], cells, k)

    bounds = encoding.targets.standardised_bounds[:, 0]
    work = max(round(root * 3000), 200), max(round(2 * n_steps * root**0.5), 1)
    head, local_share = fit_head(sample, ensemble, bounds, *work, rng)
    return KernelPredictor(
        encoding=encoding,
        ensemble=ensemble,
        head=head,
        y=sample.rows.y[:, 0],
        places=sample.rows.place,
        optimism=optimism,
        has_masses=sample.has_masses(),
        share_exponent=float(np.log(exact_share) / np.log(local_share)),
    ), n_steps


def _tune(tuning: Tuning, n_steps: int, allowance: Allowance, verbose: bool) -> None:
    """Take the steps, or as many as fit into half of the time that is left."""
    clock = allowance.within(max(allowance.seconds_left() / 2, 1e-9))
    usual = min(130 + len(tuning.fold) // 30, 200)
    size = max(round(usual * allowance.effort**0.25), 50)
    for step in trange(n_steps, disable=not verbose):
        if step and clock.seconds_left() <= 0:
            allowance.overruns.append("kernel")
            return
        tuning.step(size, max(step / n_steps, 1 - clock.share_left()))
        if allowance.report:
            allowance.report((step + 1) / n_steps / 2)
