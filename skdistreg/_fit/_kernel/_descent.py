"""The package's Adam, for a few small tensors that priors hold near their start."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..._checks import Floats
from .._training._optimizers import Adam, FlatWeights


class Unknown(NamedTuple):
    """An array to learn: its start, its learning rate and its prior's precision."""

    start: Floats
    rate: float
    pull: float


class Descent(Adam):
    """Learn the same unknowns for several members, as ``tensors`` with a member axis.

    The loss is a mean over rows, so the priors count ``1 / n_rows``.
    """

    betas = (0.7, 0.9)

    def __init__(self, members: Sequence[dict[str, Unknown]], n_rows: int) -> None:
        self.tensors = {
            name: nn.Parameter(torch.tensor(np.stack(starts), dtype=torch.float32))
            for name in members[0]
            for starts in [[member[name].start for member in members]]
        }
        super().__init__(FlatWeights(nn.ParameterList(self.tensors.values())), 0.0)
        self.start = self.weights.values.clone()
        settings = [[(u.rate, u.pull / n_rows) for u in m.values()] for m in members]
        sizes = [unknown.start.size for unknown in members[0].values()]
        self.rate, self.pull = self.start.new_tensor(
            np.repeat(settings, sizes, 1)
        ).unbind(2)
        self.epsilon, self.count = self.start.new_tensor(1e-9), 0

    def advance(self, losses: Callable[[], Tensor], done: float) -> None:
        """Take a step, at a rate that falls with the share of the work ``done``."""
        self.count += 1
        rate = min(1.0, 1.5 * (1 - done) + 0.03) * self.rate
        with torch.enable_grad():
            self.step(losses, rate, rate.new_tensor(self.correction(self.count)))

    def _find_direction(self) -> None:
        self.gradient.nan_to_num_(0.0, 0.0, 0.0)
        self.gradient.addcmul_(self.pull, self.weights.values - self.start)
        super()._find_direction()
