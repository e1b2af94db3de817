"""Train the members, together or spread over joblib's workers."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from joblib import Parallel, delayed, effective_n_jobs
from torch import nn

from .._training import History, Settings, Split, train
from ._backbone import borrowed_generators
from ._method import Method, Plain
from ._model import Weights, plain_torch, rebuild, weights_of


def train_members(
    method: Method,
    weights: Weights,
    backbone: nn.Module | None,
    split: Split,
    settings: Settings,
    seeds: list[int],
    device: torch.device,
    resume: Plain,
    n_jobs: int | None,
) -> tuple[Weights, History]:
    """Return the trained weights and the history of all members."""
    n_workers = min(effective_n_jobs(n_jobs), len(seeds))
    if n_workers == 1:
        return _train(method, weights, backbone, split, settings, seeds, device, resume)
    results = Parallel(n_jobs=n_workers)(
        delayed(_train)(
            method,
            {name: array[group] for name, array in weights.items()},
            backbone,
            split.members(group),
            settings,
            [seeds[member] for member in group],
            device,
            resume and resume | {"arrays": [a[group] for a in resume["arrays"]]},
        )
        for group in np.array_split(np.arange(len(seeds)), n_workers)
    )
    parts, histories = zip(*results, strict=True)
    joined = {name: np.concatenate([part[name] for part in parts]) for name in weights}
    return joined, _join(histories)


def _train(
    method: Method,
    weights: Weights,
    backbone: nn.Module | None,
    split: Split,
    settings: Settings,
    seeds: list[int],
    device: torch.device,
    resume: Plain,
) -> tuple[Weights, History]:
    own = nullcontext() if backbone is None else borrowed_generators(seeds[0], device)
    with plain_torch(gradients=True), own:
        network = rebuild(method, weights, backbone)
        history = train(network, method, split, settings, seeds, device, resume)
        return weights_of(network), history


def _join(histories: tuple[History, ...]) -> History:
    """Put the workers' curves side by side, with NaN after a worker has stopped."""
    longest = max(histories, key=lambda history: len(history.epochs))

    def side_by_side(curves: list[Any]) -> list[Any]:
        if not curves[0]:
            return []
        padded = [
            np.pad(
                c, [(0, len(longest.epochs) - len(c)), (0, 0)], constant_values=np.nan
            )
            for c in curves
        ]
        return list(np.hstack(padded))

    arrays = zip(*(history.resume["arrays"] for history in histories), strict=True)
    return History(
        longest.epochs,
        side_by_side([history.loss for history in histories]),
        side_by_side([history.validation_loss for history in histories]),
        longest.resume | {"arrays": [np.concatenate(parts) for parts in arrays]},
    )
