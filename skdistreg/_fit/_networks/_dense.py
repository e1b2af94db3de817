"""An ensemble of point forecasts, trained jointly (Winheim et al., DENSE)."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._encoding import Rows
from ..._forecast import Network, Points
from ...losses._lcd import lcd_sum
from ...losses._sampling import proper_score
from ...nn import MemberLinear
from .._training import Batch, MemberRandom
from ._method import Method

MAX_POINTS = 30_000  # in one LCD distance, which compares every pair


class _ClipSoftly(torch.autograd.Function):
    """Clip points, and still let one that lies beyond a bound be drawn back in.

    Each member has a single point, which would otherwise be stuck there for good. A
    point may also be pushed a little way out, or it would hover just inside the bound.
    """

    @staticmethod
    def forward(ctx: Any, points: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
        clipped = points.clamp(lower, upper)
        ctx.save_for_backward(points - clipped)
        return clipped

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (excess,) = ctx.saved_tensors
        passes = (gradient * excess >= 0) | (excess.abs() < 0.5)
        return gradient * passes, None, None


@dataclass(frozen=True, kw_only=True, eq=False)
class Dense(Method):
    """One point from each member."""

    trains_jointly = True
    losses_compare = False

    b_max: float
    lcd_form: str
    x_weight: float
    calibrate: bool  # otherwise only a lone member's point is smoothed

    def head(self, n_members: int, width: int, generator: torch.Generator) -> nn.Module:
        return MemberLinear(n_members, width, self.n_outputs, generator=generator)

    def batch_size(self, n_rows: int, streaming: bool) -> int:
        return 32  # few, since the loss compares every pair of points in a batch

    def n_steps(self, n_rows: int) -> int:
        return int(np.clip(45 * math.sqrt(n_rows), 200, 20_000))

    def check_step(self, batch_size: int) -> None:
        n_points = batch_size * (self.n_members + 1)
        if n_points > MAX_POINTS:
            raise ValueError(
                f"A batch of {batch_size:,} rows gives {n_points:,} points to compare "
                f"in pairs, above the limit of {MAX_POINTS:,}. Use solver='adam' with "
                "a small batch_size, which is linear in the rows."
            )
        super().check_step(batch_size)

    def row_floats(self) -> int:
        return max(2 * self.n_outputs, self.n_members)

    def loss(self, network: nn.Module, batch: Batch, random: MemberRandom) -> Tensor:
        """Compare the predicted (x, y) points with the observed ones."""
        points = network(batch.x.expand(self.n_members, -1, -1))
        if self.bounded:
            points = _ClipSoftly.apply(points, *self.limits(points))
        points = points.transpose(0, 1)
        if not network.training:  # the cost of the CRPS is linear in the rows
            scores = proper_score(points, batch.y[0], None, fair=False)
            return (scores * batch.weight).mean(1)
        n_rows, n_members, _ = points.shape
        x = self.x_weight * batch.x[0]
        if x.is_cpu and x.shape[1] > n_rows:  # the same distances in fewer dimensions
            x = torch.linalg.qr(x.mT).R.mT
        predicted = torch.cat([x.unsqueeze(1).expand(-1, n_members, -1), points], -1)
        y, weight = batch.y[0], batch.weight[0]
        distance = partial(lcd_sum, b_max=self.b_max, form=self.lcd_form)
        joint = distance(
            predicted.flatten(0, 1),
            torch.cat([x, y], -1),
            (weight / n_members).unsqueeze(1).expand(-1, n_members).flatten(),
            weight,
        )
        # A row meets itself in every batch. That term must count w times, not w².
        own = distance(points, y.unsqueeze(1), None, None)
        return ((joint + own @ (weight - weight.square())) / n_rows).reshape(1)

    def record(self, rows: Rows, streamed: Network | None, seed: int) -> Points:
        smooths = self.calibrate or self.n_members == 1
        return Points(smooths=smooths and self.n_outputs == 1)
