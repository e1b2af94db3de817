"""Fit the kernel method: tune processes, weigh and solve them, and train the head."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Self

import numpy as np
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from ..._checks import Floats
from ..._encoding import Encoding, Rows
from ..._encoding._targets import TargetEncoding
from ..._fit import Allowance
from ..._fit._training import plain_torch
from ..._forecast import Candidates
from ..._threads import one_thread
from ...distributions._internal import Curve, Ints
from ._cells import divide, trial_rows
from ._ensemble import (
    LEAST_PRECISION,
    Cell,
    Ensemble,
    LocalPosterior,
    Solution,
    TrainingSet,
)
from ._head import N_HEADS, FeatureScaling, Head
from ._head_training import train_heads
from ._inputs import MAX_COLUMNS, Columns, Inputs
from ._predictor import KernelPredictor
from ._process import Process, Recipe
from ._recipes import choose_recipes, other_scale
from ._tuning import TuningRows, positions, tune
from ._weighing import (
    estimate_optimism,
    find_gross_outliers,
    find_local_outliers,
    fit_shares,
)

_MOST_NUMBERS = 1_200_000  # in the known rows of a wide table
_MASS = 0.03  # the share of the rows that makes a recurring target a mass
_OFTEN = 10  # rows, without which no target is a mass


@dataclass(frozen=True, kw_only=True)
class KernelOptions:
    """The estimator's parameters of the same names."""

    n_members: int
    max_iter: int
    max_candidates: int
    n_jobs: int | None
    verbose: bool
    report: Callable[[float], None] | None = field(default=None, repr=False)

    def allowing(self, allowance: Allowance) -> Self:
        """Return the options that take about a factor ``effort`` of the time."""
        root = allowance.effort**0.5
        return replace(
            self,
            n_members=max(round(root * self.n_members), min(self.n_members, 2)),
            max_iter=max(round(root * self.max_iter), 1),
            max_candidates=max(round(root * self.max_candidates), 2),
            report=allowance.report,
        )


@dataclass(frozen=True)
class _Prepared:
    """The known rows. ``parts`` lists them at random, a repeated one several times."""

    columns: Columns
    known: TrainingSet
    inputs: Inputs
    parts: Ints
    part_weight: Floats  # (C,), that of each part of a row; 1 on average


@plain_torch(gradients=False)
def fit_kernel(
    encoding: Encoding, rows: Rows, options: KernelOptions, seed: int
) -> KernelPredictor:
    """Return the method fitted to rows of a single output."""
    rng = np.random.default_rng(seed)
    width = min(rows.features.shape[1], MAX_COLUMNS)
    limit = min(options.max_candidates, _MOST_NUMBERS // width)
    candidates = Candidates.choose(rows, None, limit, seed)
    order = np.argsort(candidates.place)
    kept = rows.take(candidates.place[order])
    kept = replace(kept, weight=candidates.weight[order])
    training = _prepare(encoding, kept, candidates.duplicates[order], rng)
    ensemble, optimism = _fit_ensemble(training, encoding.targets, options, rng)
    bounds = encoding.targets.standardised_bounds[:, 0]
    posterior = ensemble.posterior(training.inputs, np.arange(len(kept.y)))
    exact = np.clip(ensemble.cells[0].solutions[0].model_share, 1e-9, 1 - 1e-9)
    return KernelPredictor(
        encoding=encoding,
        ensemble=ensemble,
        head=_fit_head(training, posterior, bounds, 2 * options.max_iter, rng),
        y=kept.y[:, 0],
        places=kept.place,
        optimism=optimism,
        has_masses=_has_masses(kept),
        share_exponent=float(
            np.log(exact) / np.log(np.median(posterior.local_share()))
        ),
    )


def _prepare(
    encoding: Encoding, rows: Rows, duplicates: Floats, rng: np.random.Generator
) -> _Prepared:
    columns = Columns.fit(rows.features, encoding.layout, rng)
    table = columns.table(rows.features).astype(np.float32)
    inputs = columns.inputs(table)
    targets = encoding.targets.from_units(rows.y)[:, 0].clip(-1e6, 1e6)
    weight = rows.weight / rows.weight.max()
    weight = np.maximum(weight * (rows.n_parts.sum() / weight.sum()), LEAST_PRECISION)
    copies, group = weight * (duplicates / rows.weight), np.arange(len(targets))
    if rows.group is not None:
        copies, group = 0 * copies, np.unique(rows.group, return_inverse=True)[1]
    known = TrainingSet(table, targets, weight, copies, group)
    known = known.ignoring(find_gross_outliers(inputs, targets, known.lone_rows(), rng))
    parts = rng.permutation(np.repeat(np.arange(len(targets)), rows.n_parts))
    return _Prepared(columns, known, inputs, parts, weight / rows.n_parts)


def _fit_ensemble(
    training: _Prepared,
    target: TargetEncoding,
    options: KernelOptions,
    rng: np.random.Generator,
) -> tuple[Ensemble, float]:
    """Return the best of the processes, and the optimism of their mean."""
    known, inputs, p = training.known, training.inputs, options.n_members
    parts = training.parts[known.precision[training.parts] > LEAST_PRECISION]
    fold = _deal(parts, known, p)
    trial = trial_rows(len(inputs), rng)
    warp, tasks = other_scale(known.targets[parts], target), []
    for j, recipe in zip(range(p), cycle(choose_recipes(len(parts), known.has_groups))):
        rows = parts[fold != j] if 1 < p <= len(parts) else parts
        sample = TuningRows(inputs, known.targets, rows, training.part_weight[rows])
        plan = recipe, sample, warp if recipe.warps else None, options.max_iter
        tasks.append(delayed(_fit_process)(*plan, rng.integers(2**31), known, trial))
    shown = tqdm(tasks, unit="process", disable=not options.verbose)
    results = []
    for result in Parallel(options.n_jobs, return_as="generator")(shown):
        results.append(result)
        if options.report:
            options.report(len(results) / (p + 1))
    processes, solutions = zip(*results, strict=True)

    tried = np.isin(parts, trial)
    parts, fold = parts[tried], fold[tried]
    means = np.stack([s.left_out[np.searchsorted(trial, parts)] for s in solutions], 1)
    errors, weight = known.targets[parts, None] - means, training.part_weight[parts]
    logs = estimate_optimism(errors, weight, fold)
    shares = fit_shares(errors * np.exp(logs * (fold[:, None] != np.arange(p))), weight)
    best = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    chosen = [processes[j] for j in best]

    suspect = parts[np.abs(errors @ shares).argmax()] if len(parts) else 0
    outliers = find_local_outliers(
        chosen, inputs, known.targets, known.lone_rows(), suspect
    )
    known, cells = known.ignoring(outliers), []
    for center, rows in divide(positions(chosen[0].tensors, inputs).numpy(), rng):
        solved = [solutions[j] for j in best]
        if len(outliers) or len(trial) < len(inputs):
            solved = [Solution.of(process, known, inputs, rows) for process in chosen]
        cells.append(Cell(center, rows, solved))
    ensemble = Ensemble(training.columns, known, chosen, shares[best], cells)
    return ensemble, float(np.exp(shares @ logs * (1 - 1 / p)))


@plain_torch(gradients=False)
@one_thread()
def _fit_process(
    recipe: Recipe,
    sample: TuningRows,
    warp: Curve | None,
    n_steps: int,
    seed: int,
    known: TrainingSet,
    trial: Ints,
) -> tuple[Process, Solution]:
    process = tune(recipe, sample, warp, n_steps, seed)
    return process, Solution.of(process, known, sample.inputs, trial)


def _fit_head(
    training: _Prepared,
    posterior: LocalPosterior,
    bounds: Floats,
    n_steps: int,
    rng: np.random.Generator,
) -> Head:
    known, inputs, parts = training.known, training.inputs, training.parts
    weight = np.bincount(parts) * training.part_weight
    scaling = FeatureScaling.fit(posterior, inputs, known.targets, weight)
    owner = np.empty(len(inputs), dtype=np.intp)
    owner[parts] = fold = _deal(parts, known, N_HEADS)
    folds = [parts[fold == j] for j in range(N_HEADS)]
    features = scaling.features(posterior, inputs)
    n = int(known.group.max()) + 1 if known.has_groups else len(parts)
    weights = train_heads(
        features, known.targets, training.part_weight, folds, bounds, n_steps, n, rng
    )
    return Head(scaling, weights, owner)


def _deal(parts: Ints, known: TrainingSet, n_folds: int) -> Ints:
    """Deal parts of rows to folds in turn; whole groups, if there are enough."""
    _, first, group = np.unique(known.group[parts], True, True)
    if known.has_groups and len(first) >= n_folds:
        return np.argsort(np.argsort(first))[group] % n_folds
    return np.arange(len(parts)) % n_folds


def _has_masses(rows: Rows) -> bool:
    """Tell whether some target recurs in a notable share of the rows, or most do."""
    value = np.unique(rows.y[:, 0], return_inverse=True)[1]
    counts = np.bincount(value, rows.n_parts)
    frequent, n = counts[counts >= _OFTEN], counts.sum()
    return bool(frequent.max(initial=0) >= _MASS * n or frequent.sum() > n / 2)
