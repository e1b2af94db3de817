"""Training steps, their learning rates, weight averaging and validation."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from .._progress import Allowance
from ._data import Batch, DeviceData, Split
from ._optimizers import OPTIMIZERS, FlatWeights
from ._random import MemberRandom
from ._replay import Replay, can_record

_LANDING = 0.3  # the last share of a limited time, over which the rate falls to 0

#: Returns each member's weighted mean loss, (M,). Members that train jointly count as
#: one here, and share their batches.
Objective = Callable[[nn.Module, Batch, MemberRandom], Tensor]
# The most input values of one member's held-out rows to make dense at once.
_VALIDATION_FLOATS = 2**22


@dataclass(frozen=True)
class Settings:
    """How to train. ``patience`` is in epochs; None keeps the last weights.

    ``least_patience``, if given, is how far that may shrink for a member that overfits.
    """

    solver: str
    learning_rate: float
    weight_decay: float
    batch_size: int
    n_epochs: int
    check_every: int
    patience: int | None
    warmup_steps: int
    cosine: bool
    average_steps: float
    least_patience: int | None = None
    validation_rows: int = 512  # the most to score at once
    verbose: bool = False
    is_recordable: bool = True  # unlike a user's module, which may do anything
    last_epoch: int | None = None  # if the schedule is to be cut short
    allowance: Allowance = field(default_factory=Allowance, repr=False)


class Trainer:
    """The work of the loop that stays on the device and never waits for the host."""

    def __init__(
        self,
        network: nn.Module,
        objective: Objective,
        split: Split,
        settings: Settings,
        seeds: Sequence[int],
        device: torch.device,
    ) -> None:
        dtype = torch.float64 if settings.solver == "lbfgs" else torch.float32
        self.network = network.to(device, dtype).train()
        self.objective, self.settings, self.seeds = objective, settings, seeds
        self.data = self.held_out_data = DeviceData(split.data, device, dtype)
        if split.held_out_data is not split.data:
            self.held_out_data = DeviceData(split.held_out_data, device, dtype)
        self.rows = torch.tensor(split.train, device=device)
        self.held_out = torch.tensor(split.held_out, device=device)
        self.random = MemberRandom(seeds, device)
        self._bind_weights()
        self.batches = math.ceil(self.rows.shape[1] / settings.batch_size)
        self.count, self.replay = 0, Replay()
        is_fixed = isinstance(self.data.features, Tensor) and dtype == torch.float32
        self._replays = can_record(device) and is_fixed and settings.is_recordable

    def _bind_weights(self) -> None:
        self.weights = FlatWeights(self.network)
        self.average = self.weights.values.clone()
        solver = OPTIMIZERS[self.settings.solver]
        self.optimizer = solver(self.weights, self.settings.weight_decay)

    def state(self) -> list[Tensor]:
        """Return the tensors from which training can carry on."""
        return [self.weights.values, *self.optimizer.state()]

    def tensors(self) -> list[Tensor]:
        """Return the network's parameters and buffers, which all have a member axis."""
        return [*self.network.parameters(), *self.network.buffers()]

    def keep(self, members: list[int]) -> None:
        """Go on with some of the members, and take the others out of the network."""
        before = [self.average, *self.state()]
        for tensor in self.tensors():
            tensor.data = tensor.data[members]
        self._bind_weights()
        for tensor, old in zip([self.average, *self.state()], before, strict=True):
            tensor.copy_(old[members])
        self.rows, self.held_out = self.rows[members], self.held_out[members]
        self.seeds = [self.seeds[member] for member in members]
        self.random.generators = [self.random.generators[member] for member in members]
        self.random.forget()
        self.replay.release()

    def epoch(self) -> Tensor:
        """Pass over each member's rows while there is time; return mean losses."""
        counts = range(self.count + 1, self.count + 1 + self.batches)
        paces = self.average.new_tensor([self._pace(count) for count in counts])
        losses = []
        for rows, pace in zip(self._deal(), paces, strict=True):
            self.count += 1
            self.random.renew()
            if (left := self.settings.allowance.share_left()) < _LANDING:
                pace[0] *= max(left / _LANDING, 0.01)
            step = partial(self.replay, self.step) if self._replays else self.step
            losses.append(step(rows, pace))
            self.optimizer.after_step(self.count)
            if not left:
                break
        return torch.stack(losses).mean(0)

    def step(self, rows: Tensor, pace: Tensor) -> Tensor:
        """Train on the ``rows`` (M, B) at a `_pace`, and return each member's loss.

        Every step does the same operations on tensors of the same shapes.
        """
        batch, (rate, correction, share) = self.data.batch(rows), pace.unbind()
        self.random.n_read = 0
        losses = self.optimizer.step(
            lambda: self.objective(self.network, batch, self.random), rate, correction
        )
        self.average.lerp_(self.weights.values, share)
        return losses

    def _deal(self) -> Tensor:
        """Return an epoch's rows in batches of one size, (batches, M, B).

        The last batch is filled up with rows from the first.
        """
        rows = self.rows
        if self.settings.solver != "lbfgs":
            rows = self.random.shuffle(rows)
        rows = torch.cat([rows, rows[:, : -rows.shape[1] % self.batches]], dim=1)
        return rows.unflatten(1, (self.batches, -1)).transpose(0, 1).contiguous()

    def _pace(self, count: int) -> tuple[float, float, float]:
        """Return a step's rate, its bias correction, and its share of the average."""
        settings = self.settings
        factor = min(1.0, 0.1 + 0.9 * count / max(settings.warmup_steps, 1))
        if settings.cosine:
            progress = (count - 1) / (settings.n_epochs * self.batches)
            factor *= 0.5 + 0.5 * math.cos(math.pi * progress)
        share = max(1 / settings.average_steps, 4 / (count + 3))
        return settings.learning_rate * factor, self.optimizer.correction(count), share

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the averaged weights into the network for a while."""
        current = self.weights.values.clone()
        self.weights.values.copy_(self.average)
        self.network.eval()
        yield
        self.network.train()
        self.weights.values.copy_(current)

    @torch.no_grad()
    def validate(self) -> Tensor:
        """Return each member's held-out loss, with the same noise at every call."""
        random = MemberRandom(self.seeds, self.random.device)
        seen = self.data.batch(self.rows[:, : self.settings.batch_size])
        sums = []
        size = max(_VALIDATION_FLOATS // seen.x.shape[-1], 1)
        for rows in self.held_out.split(min(size, self.settings.validation_rows), 1):
            batch = self.held_out_data.batch(rows)._replace(seen=seen)
            sums.append(self.objective(self.network, batch, random) * rows.shape[1])
            random.forget()
        return sum(sums) / self.held_out_data.weight[self.held_out].sum(1)
