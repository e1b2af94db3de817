"""Train the members, together or spread over joblib's workers."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from joblib import Parallel, delayed, effective_n_jobs
from torch import nn

from ..._checks import Floats
from ..._forecast import Weights
from ..._threads import callers_threads, one_thread
from .._progress import OptimizerState
from ._data import Index, Split
from ._devices import borrowed_generators, plain_torch
from ._loop import History, train
from ._trainer import Objective, Settings


def weights_of(network: nn.Module) -> Weights:
    """Return copies of a network's tensors, named as without a ``MeanField``."""
    return {
        name.removeprefix("module."): (
            (t.float() if t.is_floating_point() else t).cpu().numpy().copy()
        )
        for name, t in network.state_dict().items()
    }


def load_weights(network: nn.Module, weights: Weights) -> nn.Module:
    """Undo `weights_of`. The network's tensors take the type of the weights."""
    tensors = network.state_dict(keep_vars=True)
    own = {name.removeprefix("module."): tensor for name, tensor in tensors.items()}
    if {k: t.shape for k, t in own.items()} != {k: w.shape for k, w in weights.items()}:
        raise ValueError("The weights do not fit the network; was backbone changed?")
    for name, tensor in own.items():
        tensor.data = torch.from_numpy(np.require(weights[name], requirements="W"))
    return network


@dataclass(frozen=True)
class Job:
    """All that a worker needs to train some members, which start from ``weights``.

    ``build`` returns a network for so many members. ``foreign_layers`` says that
    it holds a user's modules, which may draw from torch's global generators.
    """

    build: Callable[[int], nn.Module]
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
        weights = {name: array.copy() for name, array in job.weights.items()}
        network = load_weights(job.build(len(next(iter(weights.values())))), weights)
        given = job.objective, job.split, job.settings, seeds, device, job.resume
        try:
            history = train(network, *given)
        except NotImplementedError as error:  # as on Apple's MPS and Intel's XPU
            if device.type == "cpu":
                raise
            raise ValueError(
                f"device={str(device)!r} lacks an operation that these settings need. "
                f"Use device='cpu'. The error was: {error}"
            ) from error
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
