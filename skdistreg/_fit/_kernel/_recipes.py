"""The kinds of Gaussian process that are tried, and their priors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ..._checks import Floats
from ..._forecast._kernel._covariance import Shape
from ..._forecast._kernel._inputs import Columns
from ..._forecast._kernel._process import Process
from ._descent import Unknown


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What a process has besides a smooth term, a rough term, a trend and noise.

    Attributes
    ----------
    rotates : bool
        Whether distances follow learned directions, and not just the columns.
    bends : bool
        Whether each column passes through a learned broken line.
    uneven : bool
        Whether the noise and the terms' amplitudes are log-linear in the columns.
    ramps : bool
        Whether it has a term on the ramps, and an additive function of each column.
    exact : bool
        Whether its smooth term is infinitely smooth, and it starts from short lengths
        and little noise. From elsewhere, a fast wave would pass for noise.
    loss : "crps", "student" or "likelihood"
        What is minimised: the leave-one-out CRPS, the leave-one-out log score of
        Student's t, which minds outliers less, or minus the log-likelihood.
    stiffness : float
        A factor on the priors that keep all columns alike.
    """

    rotates: bool = False
    bends: bool = False
    uneven: bool = False
    ramps: bool = False
    exact: bool = False
    loss: Literal["crps", "student", "likelihood"] = "crps"
    stiffness: float = 1.0

    def shapes(self, columns: Columns) -> list[Shape]:
        """Return the correlation of each term, in the order of `embed`."""
        shapes: list[Shape] = ["gaussian" if self.exact else "matern", "exponential"]
        shapes += ["gaussian" for _ in columns.directions[:4]]
        return [*shapes, "exponential"] if self.ramps else shapes

    def unknowns(self, columns: Columns) -> dict[str, Unknown]:
        """Return what `as_weights` reads. Those that the process lacks stay put."""
        d = len(columns.center)
        c = len(columns.directions)
        r = len(columns.ramp_columns)
        scale, rank_share, smooth, rough, noise, pace = (
            (0.75, -6, 0, -3.5, -5.5, 2.5) if self.exact else (0, 0, -0.3, -1, -2.5, 1)
        )
        amplitudes = np.array([[smooth, rough, *[-2] * min(c, 4), rough]])
        slope, stiffer = self.uneven * min(1.0, 16 / d) ** 0.5, self.stiffness

        def each(*shape: int, rate: float, pull: float, start: float = 0) -> Unknown:
            return Unknown(np.full(shape, start), rate / stiffer**0.25, pull * stiffer)

        found = {
            "term_scale": Unknown(np.full((3, 1), scale), 0.2, 0.2),
            "column_scale": each(1, d + c, rate=0.14, pull=0.3),
            "scale": each(3, d + c, rate=0.14, pull=0.5),
            "rank_share": each(2, d, rate=0.3, pull=0.3, start=rank_share),
            "amplitude": Unknown(amplitudes, 0.14 * pace, 0.1 / pace),
            "amplitude_slope": each(d, amplitudes.size, rate=0.03 * slope, pull=40),
            "noise": Unknown(np.array([[noise]]), 0.3 * pace**0.5, 0.02),
            "noise_slope": each(d, 1, rate=0.06 * slope, pull=10),
            "trend": Unknown(np.full((2, 1), -1), 0.2, 0.2),
            "column_trend": each(2, d, rate=0.14, pull=0.5),
        }
        if d <= 48:  # with more columns these would only overfit
            found["bend"] = each(r, 1, rate=0.05 * self.bends, pull=20)
            found["rotation"] = each(d, d, rate=0.03 * self.rotates * (d > 1), pull=30)
        return found

    def process(self, weights: Mapping[str, Floats], columns: Columns) -> Process:
        """Return the process with these weights, less those that it has no use for."""
        has = dict.fromkeys(["ramp_scale", "additive"], self.ramps)
        has |= {"rotation": self.rotates, "bend": self.bends}
        own = {k: a.copy() for k, a in weights.items() if has.get(k, True)}
        if not self.ramps:
            own["scale"] = own["scale"][:2]
            own |= {k: own[k][:, :-1].copy() for k in ("amplitude", "amplitude_slope")}
        return Process(own, self.shapes(columns))


def as_weights(tensors: Mapping[str, Tensor], columns: Columns) -> dict[str, Tensor]:
    """Return the weights of processes, given their unknowns.

    Several unknowns add up to one weight, so that columns and terms can move together.
    """
    own, d = dict(tensors), len(columns.center)
    owner = torch.tensor(columns.ramp_columns)
    logs = own.pop("term_scale") + own.pop("column_scale") + own["scale"]
    scale = logs.clamp_max(7.0).exp() / logs.shape[-1] ** 0.5
    slopes = (own["trend"] + own.pop("column_trend")).exp() / d**0.5
    if "bend" in own:
        own["bend"] = own["bend"] * (owner[:, None] == torch.arange(d))
    return own | {
        "scale": scale,
        "rank_share": own["rank_share"].sigmoid(),
        "trend": slopes[:, :1],
        "ramp_scale": scale[:, 2:].index_select(2, owner),
        "additive": slopes[:, 1:].index_select(2, owner),
    }


def choose_recipes(n_rows: int, has_groups: bool, n_members: int) -> list[Recipe]:
    """Return the kinds of process for a table. None is best on all tables."""
    recipes = [
        Recipe(rotates=True, bends=True),
        Recipe(ramps=True, bends=True, loss="student"),
        Recipe(rotates=True, exact=True, loss="student"),
        Recipe(uneven=True),
        Recipe(rotates=True, uneven=True, stiffness=2),
        Recipe(ramps=True, uneven=True, loss="student"),
    ]
    if are_few := n_rows < 150:  # they cannot tell the columns apart
        pairs = zip(recipes, (3, 100, 1, 10, 10, 100), strict=True)
        recipes = [replace(recipe, stiffness=factor) for recipe, factor in pairs]
    if are_few or has_groups:  # leaving one out is noisy, or says nothing of new groups
        recipes = [replace(recipe, loss="likelihood") for recipe in recipes]
    return [recipes[j % len(recipes)] for j in range(n_members)]
