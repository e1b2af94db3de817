"""The kinds of Gaussian process in the ensemble, and what their parameters mean."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from ..._checks import Floats
from ...distributions._internal import Curve
from ._covariance import Embedded, Shape
from ._descent import Tensors, Unknown
from ._inputs import Inputs

_MOST_ROTATED = 48  # columns; a rotation of more would only overfit
_MOST_LEVEL_TERMS = 4
# Stored forecasts depend on these.
_SHAPES: tuple[Shape, ...] = "matern", "exponential", "exponential"
_LEVEL_SHAPE: Shape = "gaussian"
_LEAST_NOISE = 1e-7
_LEVELS_APART = 8.0  # far enough for two categories to be uncorrelated


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What a process has besides a smooth term, a rough term, a trend and noise.

    Attributes
    ----------
    rotates : bool
        Whether distances follow learned directions, and not just the columns.
    uneven : bool
        Whether the noise and the terms' amplitudes are log-linear in the columns.
    ramps : bool
        Whether it has a term on the ramps, and an additive function of each column.
    warps : bool
        Whether it works on another scale of the target.
    loss : "crps", "student" or "likelihood"
        What is minimised in the end: the leave-one-out CRPS, the leave-one-out log
        score of Student's t, which minds outliers less, or minus the likelihood.
    stiffness : float
        A factor on the priors that keep all columns alike.
    straight : bool
        Whether the priors expect a nearly linear function of the columns' values.
    """

    rotates: bool = False
    uneven: bool = False
    ramps: bool = False
    warps: bool = False
    loss: Literal["crps", "student", "likelihood"] = "crps"
    stiffness: float = 1.0
    straight: bool = False

    def unknowns(self, inputs: Inputs) -> dict[str, Unknown]:
        """Return the parameters to tune; `embed` says what they do."""
        d, c = inputs.values.shape[1], inputs.levels.shape[1]
        n_terms = 2 + self.ramps
        zeros, given = inputs.values.new_zeros, inputs.values.new_tensor

        def by_column(*shape: int, rate: float, pull: float) -> Unknown:
            stiffer = self.stiffness
            return Unknown(zeros(shape), rate / stiffer**0.25, pull * stiffer)

        found = {
            "term_scale": Unknown(zeros(n_terms, 1), 0.2, 0.2),
            "column_scale": by_column(d + c, rate=0.14, pull=0.3),
            "scale": by_column(n_terms, d + c, rate=0.14, pull=0.5),
            "rank_share": by_column(2, d, rate=0.3, pull=0.3),
            "amplitude": Unknown(given([-0.3, -1.0, -1.0][:n_terms]), 0.14, 0.1),
            "noise": Unknown(given([-2.5]), 0.3, 0.02),
            "trend": Unknown(given([-1.0]), 0.2, 0.2),
            "column_trend": by_column(d, rate=0.14, pull=0.5),
        }
        if c:
            start = zeros(min(c, _MOST_LEVEL_TERMS)) - 2
            found["level_amplitude"] = Unknown(start, 0.2, 0.2)
        if self.rotates and 1 < d <= _MOST_ROTATED:
            found["rotation"] = by_column(d, d, rate=0.03, pull=30.0)
        if self.uneven:
            slower = min(1.0, 16 / d) ** 0.5
            found["noise_slope"] = by_column(d, rate=0.06 * slower, pull=10.0)
            found["amplitude_slope"] = by_column(
                d, n_terms, rate=0.03 * slower, pull=40.0
            )
        if self.ramps:
            found["additive"] = Unknown(given([-1.0]), 0.2, 0.2)
            found["column_additive"] = by_column(d, rate=0.2, pull=0.5)
        if self.straight:
            found["rank_share"].start.fill_(-3.0)
            found["term_scale"].start.fill_(-0.5)
            found["amplitude"].start.sub_(given([0.7, 1.5, 1.5][:n_terms]))
            found["trend"].start.zero_()
        return found


def column_scales(weights: Tensors) -> Tensor:
    """Return the inverse length of each column in each term, (terms, d + c)."""
    logs = weights["term_scale"] + weights["column_scale"] + weights["scale"]
    return logs.clamp_max(7.0).exp() / logs.shape[1] ** 0.5


def embed(weights: Tensors, inputs: Inputs) -> Embedded:
    """Return rows as the process with these parameters sees them."""
    n, d = inputs.values.shape
    points = []
    for t, scale in enumerate(column_scales(weights)):
        if t < 2:
            share = weights["rank_share"][t].sigmoid()
            x = torch.lerp(inputs.values, inputs.ranks, share) * scale[:d]
            if "rotation" in weights:
                x = torch.addmm(x, x, weights["rotation"])
        else:
            x = inputs.ramps * scale[inputs.ramp_columns]
        if len(scale) > d:
            x = torch.cat([x, (inputs.levels * scale[d:, None]).flatten(1)], 1)
        points.append(x)
    shapes = _SHAPES[: len(points)]

    amplitudes, noise = weights["amplitude"].expand(n, -1), weights["noise"].expand(n)
    if "noise_slope" in weights:
        ranks = inputs.ranks.clamp(-2, 2)
        amplitudes = amplitudes + (ranks @ weights["amplitude_slope"]).clamp(-4, 4)
        noise = noise + (ranks @ weights["noise_slope"]).clamp(-8, 8)
    if "level_amplitude" in weights:  # each category has an effect of its own
        own = weights["level_amplitude"]
        points += list((_LEVELS_APART * inputs.levels[:, : len(own)]).unbind(1))
        shapes += (_LEVEL_SHAPE,) * len(own)
        amplitudes = torch.cat([amplitudes, own.expand(n, -1)], 1)

    slopes = (weights["trend"] + weights["column_trend"]).exp() / d**0.5
    trend = [inputs.values.new_ones(n, 1), inputs.values * slopes]
    if "additive" in weights:
        heights = (weights["additive"] + weights["column_additive"]).exp() / d**0.5
        trend.append(inputs.ramps * heights[inputs.ramp_columns])
    return Embedded(
        shapes,
        tuple(points),
        amplitudes.exp(),
        torch.cat(trend, 1),
        noise.exp() + _LEAST_NOISE,
    )


@dataclass(frozen=True, eq=False)
class Process:
    """A tuned process. ``warp`` maps the standardised target to the scale it models."""

    weights: dict[str, Floats]
    warp: Curve | None = None

    @cached_property
    def tensors(self) -> Tensors:
        return {name: torch.tensor(array) for name, array in self.weights.items()}

    def embed(self, inputs: Inputs) -> Embedded:
        """Return rows as this process sees them."""
        return embed(self.tensors, inputs)

    def warped(self, targets: Floats) -> Floats:
        """Return standardised targets on this process's scale."""
        return self.warp(targets) if self.warp else targets

    def unwarped(self, values: Floats) -> Floats:
        """Undo `warped`."""
        return self.warp.inverse(values) if self.warp else values
