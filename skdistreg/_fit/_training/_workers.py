"""Train the members, together or spread over joblib's workers."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import NDArray
from torch import nn

from ..._checks import Floats
from ..._threads import callers_threads, one_thread
from ._data import Index, Split
from ._loop import History, OptimizerState, train
from ._modes import borrowed_generators, plain_torch
from ._trainer import Objective, Settings

Weights = dict[str, NDArray[np.generic]]  # by name, each with a leading member axis


def weights_of(network: nn.Module) -> Weights:
    """Return copies of a network's tensors."""
    return {
        name: (t.float() if t.is_floating_point() else t).cpu().numpy().copy()
        for name, t in network.state_dict().items()
    }


@dataclass(frozen=True)
class Job:
    """All that a worker needs to train some members, which start from ``weights``.

    ``build`` returns the network that has given weights. ``foreign_layers`` says that
    it holds a user's modules, which may draw from torch's global generators.
    """

    build: Callable[[Weights], nn.Module]
    objective: Objective
    weights: Weights
    split: Split
    settings: Settings
    seeds: Sequence[int]
    device: torch.device
    foreign_layers: bool
    resume: OptimizerState | None = None

    def run(self, n_jobs: int | None) -> tuple[Weights, History]:
        """Return the trained weights and the history of all members."""
        n_workers = min(effective_n_jobs(n_jobs), len(self.seeds))
        if n_workers == 1:
            return _train(self)
        groups = np.array_split(np.arange(len(self.seeds)), n_workers)
        results = Parallel(n_jobs=n_workers)(
            delayed(_train)(self._of_members(group)) for group in groups
        )
        parts, histories = zip(*results, strict=True)
        joined = {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}
        return joined, _join(histories)

    def _of_members(self, members: Index) -> Self:
        resume, silent = self.resume, replace(self.settings.allowance, report=None)
        return replace(
            self,
            settings=replace(self.settings, allowance=silent),
            weights={name: array[members] for name, array in self.weights.items()},
            split=self.split.members(members),
            seeds=[self.seeds[member] for member in members],
            resume=resume
            and replace(resume, arrays=[array[members] for array in resume.arrays]),
        )


@one_thread()
def _train(job: Job) -> tuple[Weights, History]:
    seeds, device = job.seeds, job.device
    own = borrowed_generators(seeds[0], device) if job.foreign_layers else nullcontext()
    threads = callers_threads() if job.foreign_layers else nullcontext()
    with plain_torch(gradients=True, device_type=device.type), own, threads:
        network = job.build(job.weights)
        history = train(
            network, job.objective, job.split, job.settings, seeds, device, job.resume
        )
        return weights_of(network), history


def _join(histories: tuple[History, ...]) -> History:
    """Put the workers' curves side by side, held level after a worker has stopped."""
    longest = max(histories, key=lambda history: len(history.epochs))

    def side_by_side(curves: list[list[Floats]]) -> list[Floats]:
        if not curves[0]:
            return []
        padded = [
            np.pad(c, [(0, len(longest.epochs) - len(c)), (0, 0)], mode="edge")
            for c in curves
        ]
        return list(np.hstack(padded))

    arrays = zip(*(history.resume.arrays for history in histories), strict=True)
    return History(
        longest.epochs,
        side_by_side([history.loss for history in histories]),
        side_by_side([history.validation_loss for history in histories]),
        replace(longest.resume, arrays=[np.concatenate(parts) for parts in arrays]),
        any(history.ran_out_of_time for history in histories),
    )
