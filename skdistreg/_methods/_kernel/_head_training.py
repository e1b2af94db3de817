"""Train the heads on the leave-one-out posterior of the training rows."""

import numpy as np
import torch
from torch import Tensor

from ..._checks import Floats
from ...distributions._internal import Ints
from ._descent import Tensors, Unknown, descend
from ._head import N_HEADS, N_KNOTS, HeadFeatures, run_heads

_BATCH = 192
_CHECK_EVERY = 10
_CHECKED_ROWS = 750  # for each head
_LUCK = 2.0
_HIDDEN = 16
_PAIR_HIDDEN = 8
_RATE = 0.03
_PULL = 10.0
_GATE = -1.0  # with which the neighbours start at about a seventh of the probability


def train_heads(
    features: HeadFeatures,
    targets: Floats,
    weight: Floats,
    folds: list[Ints],
    bounds: Floats,
    n_steps: int,
    n_independent: int,
    rng: np.random.Generator,
) -> dict[str, Floats]:
    """Return the heads' weights at the step where they did best on their own folds.

    Head j trains on the rows of all ``folds`` but the j-th. Draws are clipped to the
    standardised ``bounds``, as they will be in a forecast. The priors give way to
    ``n_independent`` rows or groups.
    """
    rows = np.concatenate(folds)
    errors = np.abs(targets - features.mean.numpy())
    # Rows with narrow forecasts get some of the attention that the CRPS denies them.
    emphasis = weight / np.sqrt(features.scale.numpy())
    emphasis /= (emphasis * np.minimum(errors, 10 * features.scale.numpy()))[
        rows
    ].mean() + 1e-9
    features = HeadFeatures(*(tensor.float() for tensor in features))
    y, importance = (torch.tensor(a, dtype=torch.float32) for a in (targets, emphasis))
    low, high = bounds.clip(-1e30, 1e30)

    def score(weights: Tensors, chosen: Ints) -> Tensor:
        some = features.take(chosen)
        knots, shares = run_heads(weights, some)
        smooth = some.mean[..., None] + some.scale[..., None] * knots
        draws = torch.cat([some.targets, smooth], -1).clamp(low, high)
        spread = (shares[..., -1:] / N_KNOTS).expand_as(smooth)
        crps = _crps(draws, torch.cat([shares[..., :-1], spread], -1), y[chosen])
        return (crps * importance[chosen]).mean(1).sum()

    unknowns = _unknowns(features, n_independent, rng)
    if min(map(len, folds)) == 0:
        return _as_arrays({name: u.start for name, u in unknowns.items()})
    training = [np.concatenate(folds[:j] + folds[j + 1 :]) for j in range(N_HEADS)]
    size = min(_BATCH, *map(len, training))
    checked = np.stack([np.resize(f, min(len(folds[0]), _CHECKED_ROWS)) for f in folds])

    def loss(weights: Tensors, step: int) -> Tensor:
        batches = [rng.choice(some, size, replace=False) for some in training]
        return score(weights, np.stack(batches))

    steps = descend(unknowns, loss, n_steps, n_independent, (0.8, 0.97))
    scored = [
        # Training has to gain more than chance would, among so many tries.
        (
            float(score(w, checked))
            * (1 + _LUCK * (i / n_steps) ** 0.5 / n_independent),
            w,
        )
        for i, w in enumerate(steps)
        if i == 0 or (n_steps - i) % _CHECK_EVERY == 0
    ]
    return _as_arrays(min(scored, key=lambda pair: pair[0])[1])


def _as_arrays(weights: Tensors) -> dict[str, Floats]:
    return {name: tensor.double().numpy() for name, tensor in weights.items()}


def _crps(draws: Tensor, shares: Tensor, y: Tensor) -> Tensor:
    """Return the CRPS of weighted draws (..., m), as a sum of quantile scores."""
    order = torch.from_numpy(draws.detach().numpy().argsort(-1))
    errors, shares = draws.gather(-1, order) - y[..., None], shares.gather(-1, order)
    levels = shares.cumsum(-1) - shares / 2
    return 2 * (shares * errors * ((errors > 0).to(levels.dtype) - levels)).sum(-1)


def _unknowns(
    features: HeadFeatures, n_rows: int, rng: np.random.Generator
) -> dict[str, Unknown]:
    """Return heads that give a Gaussian, and a little to near and plausible targets."""
    n_row, n_pair = features.row.shape[-1], features.pairs.shape[-1]

    def unknown(
        shape: tuple[int, int], sd: float = 0.0, rate: float = 1.0, pull: float = 1.0
    ) -> Unknown:
        start = torch.from_numpy(sd * rng.standard_normal((N_HEADS, *shape))).float()
        return Unknown(start, rate * _RATE, pull * _PULL)

    found = {
        "row": unknown((n_row, _HIDDEN), n_row**-0.5),
        "columns": unknown((features.columns.shape[-1], _HIDDEN), rate=0.5),
        "hidden_bias": unknown((1, _HIDDEN), 0.5),
        "output": unknown((_HIDDEN, 5)),
        "shortcut": unknown((n_row, 5)),
        "bias": unknown((1, 5), rate=2, pull=0.03),
        "shape": unknown((1, N_KNOTS), pull=0.1),
        "pair": unknown((n_pair, _PAIR_HIDDEN), 1 / 3, pull=0.03),
        "context": unknown((_HIDDEN, _PAIR_HIDDEN), pull=0.1),
        "pair_bias": unknown((1, _PAIR_HIDDEN), 0.5, pull=0.03),
        "score": unknown((_PAIR_HIDDEN, 1), pull=0.03),
        "pair_shortcut": unknown((n_pair, 1), rate=4, pull=0.0075),
    }
    found["pair_shortcut"].start[
        :, 2:4
    ] = -1.0  # the rank, and the offset from the mean
    found["bias"].start[..., -1] = _GATE + min(0.0, np.log(n_rows / 400) / 2)
    return found
