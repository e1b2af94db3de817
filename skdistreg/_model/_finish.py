"""Turn the members' output into a raw forecast in the target's units."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from .._checks import Floats
from .._encoding import Encoded
from .._encoding._targets import TargetEncoding
from .._forecast import Members
from .._forecast._retired import Steps
from ..distributions._internal import (
    DEFAULT_SMOOTHING,
    PAPER_SMOOTHING,
    REAL_LINE,
    Block,
    Draws,
    GaussianMixture,
    Smoothing,
    Warped,
)
from ._tails import Tails


@dataclass(frozen=True, kw_only=True)
class Finish:
    """What a forecast gets besides its members' draws or Gaussians.

    Attributes
    ----------
    tails : Tails or None
        What is appended to the draws of one output.
    smoothing : Smoothing
        The kernel density of draws.
    steps : Steps or None
        The calibration of a model of format 1 or 2.
    keeps_order : bool
        Whether the tails are appended on the scale of training, where they move with
        the draws. A forecast whose draws are all higher then has all quantiles higher.
    """

    tails: Tails | None = None
    smoothing: Smoothing = field(default_factory=DEFAULT_SMOOTHING.copy)
    steps: Steps | None = None
    keeps_order: bool = False

    @classmethod
    def of(cls, encoded: Encoded, calibrate: bool) -> Self:
        """Return the finish for these rows, or the papers' if not ``calibrate``."""
        rows, target = encoded.rows, encoded.encoding.targets
        if not calibrate:
            return cls(smoothing=PAPER_SMOOTHING)
        if len(target.constant) > 1 or target.constant[0]:
            return cls()
        # In its own units, the lower tail of a lifetime would reach the bound of 0.
        if encoded.encoding.monotonic or (target.log_scale and rows.ends is not None):
            return cls(tails=Tails.unbounded(), keeps_order=True)
        weight = np.maximum(rows.weight / rows.weight.max(), 1e-100)
        y, centre = rows.y[:, 0], rows.queries.centre
        errors = y[:0] if centre is None else y - centre[:, 0]
        return cls(tails=Tails.fit(y, weight, target, errors))

    def apply(self, members: Members, target: TargetEncoding) -> Block:
        """Pool the members, and return to the target's own units."""
        if not np.isfinite(members.values.sum()):
            raise ValueError("The network's output is not finite; training diverged.")
        if members.scales is None or target.constant.all():
            return self._draws(members, target)
        return self._gaussians(members, members.scales, target)

    def _draws(self, members: Members, target: TargetEncoding) -> Block:
        steps = self.steps
        if steps and steps.stretch is not None:
            members = members.on_scale_of_training(target)
        values, weights, labels = members.pooled()
        if steps:
            values = steps.stretch_and_cut(values, weights)
        if members.standardised and not self.keeps_order:
            values = target.to_units(values)
        if self.tails:
            support, scale = target.support, float(target.scale[0])
            if self.keeps_order:
                support, scale = REAL_LINE, 1.0
            longer, weights = self.tails.extend(values[..., 0], weights, support, scale)
            values = longer[..., None]
            labels = np.r_[labels, Tails.labels(labels[-1] + 1)]
        if self.keeps_order:
            values = target.to_units(values)
        if steps:
            values = steps.bend(values)
        return Draws(
            values[..., 0] if target.flat else values,
            weights,
            members=labels,
            support=target.support,
            smoothing=self.smoothing,
            unit=target.scale,
        )

    def _gaussians(
        self, members: Members, scales: Floats, target: TargetEncoding
    ) -> Block:
        means, weights, labels = members.pooled()
        scales = scales.reshape(len(means), -1, *scales.shape[3:])
        output = 0 if target.flat else slice(None)
        steps = self.steps or Steps()
        curve, factor = steps.curve, np.full(1, steps.width)
        if target.log_scale:
            curve = target.log_scale.then(curve) if curve else target.log_scale
        else:
            means = target.to_units(means)
            factor = np.where(target.constant, 1e-12, 1.0) * target.scale * factor
        scales = scales * (factor if scales.ndim == 3 else factor[:, None])
        mixture = GaussianMixture(
            weights,
            means[..., output],
            scales[..., output],
            members=labels,
            support=REAL_LINE if curve else target.support,
        )
        return Warped(mixture, curve, target.support) if curve else mixture
