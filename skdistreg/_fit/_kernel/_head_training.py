"""Train the heads on the leave-one-out posterior of the training rows."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..._checks import Floats, Ints
from ..._forecast._kernel._ensemble import Ensemble, LocalPosterior
from ..._forecast._kernel._head import (
    KNOTS,
    FeatureScaling,
    Head,
    HeadFeatures,
    raw_features,
    run_heads,
)
from ..._forecast._kernel._inputs import Inputs
from ...losses import crps
from ...nn._library import TORCH
from ._descent import Descent, Unknown
from ._sample import Sample

_N_HEADS = 4  # each is trained without its own share of the rows


class _HeadDescent(Descent):
    betas = (0.8, 0.97)


def fit_head(
    sample: Sample,
    ensemble: Ensemble,
    bounds: Floats,
    n_parts: int,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[Head, float]:
    """Return the heads, trained on some parts, and those rows' usual `local_share`.

    Training is undone unless the heads gain more on their own folds than chance would.
    Draws are clipped to the standardised ``bounds``, as they will be in a forecast.
    """
    owner, trusted = np.zeros(len(sample.part_weight), np.intp), sample.trusted_parts()
    owner[trusted] = fold = sample.deal(trusted, _N_HEADS)
    rows, parts = np.unique(trusted[:n_parts], return_inverse=True)
    folds = [parts[fold[:n_parts] == j] for j in range(_N_HEADS)]
    inputs, targets = sample.inputs.take(rows), sample.known.targets[rows]
    posterior, weight = ensemble.posterior(inputs, rows), sample.part_weight[rows]
    scaling, features = _fit_scaling(
        posterior, inputs, targets, np.bincount(parts) * weight
    )
    errors, mean = targets - posterior.mean, posterior.mean[:, None]
    # Rows with narrow forecasts get some of the attention that the CRPS denies them.
    emphasis = weight / np.sqrt(features.scale)
    sizes = emphasis * np.minimum(np.abs(errors), 10 * features.scale)
    emphasis /= sizes[parts].mean() + 1e-9
    # Values are measured from the mean, so that float32 resolves the least noise.
    near, ends = posterior.targets - mean, bounds.clip(-1e30, 1e30) - mean
    arrays = [a.astype(np.float32) for a in (errors, emphasis, near, ends, *features)]
    n = len(np.unique(sample.known.group[rows])) if sample.has_groups else len(parts)
    descent = _HeadDescent([_unknowns(features, n, rng) for _ in folds], n)

    def score(rows: Ints) -> Tensor:
        y, importance, near, ends, *rest = (torch.from_numpy(a[rows]) for a in arrays)
        knots, shares = run_heads(TORCH, descent.tensors, some := HeadFeatures(*rest))
        draws = torch.cat([near, some.scale[..., None] * knots], -1)
        if np.isfinite(bounds).any():
            draws = draws.clamp(ends[..., :1], ends[..., 1:])
        spread = (shares[..., -1:] / len(KNOTS)).expand_as(knots)
        weights = torch.cat([shares[..., :-1], spread], -1) * draws.shape[-1]
        return (crps(draws, y, weights, fair=False) * importance).mean(1)

    if all(map(len, folds)):
        training = [np.concat(folds[:j] + folds[j + 1 :]) for j in range(_N_HEADS)]
        size = min(128, *map(len, training))
        checked = np.stack([np.resize(own, len(folds[0])) for own in folds])
        before = score(checked).sum()
        for step in range(n_steps):
            batches = np.stack([rng.choice(x, size, replace=False) for x in training])
            descent.advance(partial(score, batches), step / n_steps)
        if not score(checked).sum() * (1 + 2 / n) < before:
            descent.weights.values.copy_(descent.start)
    weights = {name: t.detach().double().numpy() for name, t in descent.tensors.items()}
    return Head(scaling, weights, owner), float(np.median(posterior.local_share()))


def _fit_scaling(
    posterior: LocalPosterior, inputs: Inputs, targets: Floats, weight: Floats
) -> tuple[FeatureScaling, HeadFeatures]:
    """Measure and standardise the features of rows whose own targets were left out."""
    knots = np.quantile(targets, np.linspace(0, 1, 33))
    knots += 1e-6 * np.arange(len(knots))  # so that they rise strictly
    variance = posterior.variance + posterior.noise + posterior.disagreement**2
    errors = np.abs(targets - posterior.mean) / np.sqrt(variance)
    size = np.average(np.minimum(errors, 10), weights=weight)
    unit = float(max(size * np.sqrt(np.pi / 2), 1e-3))
    raw = raw_features(posterior, inputs, unit, knots)
    # Leaving a row out moves its features a little away from its target. One that
    # varies no more must not be magnified, or the heads would read the target from it.
    row, pairs = (
        np.stack([a.mean(0), np.hypot(a.std(0), 0.3)])
        for a in (raw.row, raw.pairs.reshape(-1, raw.pairs.shape[-1]))
    )
    familiar = np.quantile(raw.novelty, 0.99, axis=0)
    scaling = FeatureScaling(unit, knots, row, pairs, familiar)
    return scaling, scaling.standardised(raw)


def _unknowns(
    features: HeadFeatures, n_rows: int, rng: np.random.Generator
) -> dict[str, Unknown]:
    """Return a head that gives a Gaussian, and a little to near, plausible targets."""
    n_row, n_pair = features.row.shape[-1], features.pairs.shape[-1]
    n_hidden, n_paired = 16, 8

    def unknown(
        *shape: int, sd: float = 0.0, rate: float = 1, pull: float = 1
    ) -> Unknown:
        return Unknown(sd * rng.standard_normal(shape), 0.03 * rate, 10 * pull)

    found = {
        "row": unknown(n_row, n_hidden, sd=n_row**-0.5),
        "columns": unknown(features.columns.shape[-1], n_hidden, rate=0.5),
        "hidden_bias": unknown(1, n_hidden, sd=0.5),
        "output": unknown(n_hidden, 5),
        "shortcut": unknown(n_row, 5),
        "bias": unknown(1, 5, rate=2, pull=0.03),
        "shape": unknown(1, len(KNOTS), pull=0.1),
        "pair": unknown(n_pair, n_paired, sd=1 / 3, pull=0.03),
        "context": unknown(n_hidden, n_paired, pull=0.1),
        "pair_bias": unknown(1, n_paired, sd=0.5, pull=0.03),
        "score": unknown(n_paired, 1, pull=0.03),
        "pair_shortcut": unknown(n_pair, 1, rate=4, pull=0.0075),
    }
    found["pair_shortcut"].start[2:4] = -1.0  # the rank, and the offset from the mean
    # The neighbours start with about a seventh of the probability, or less if few.
    found["bias"].start[0, -1] = min(0.0, np.log(n_rows / 400) / 2) - 1
    return found
