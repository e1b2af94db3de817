"""Take an exposure out of what a method learns, and put it back into its forecasts."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from .._checks import Floats
from .._table._quantiles import quantile
from ..distributions._internal import Affine, Block, Support, confine, scale_events

_OWN_RATE_SD = 0.3  # the prior's, for the share of a method's own rate


@dataclass(frozen=True)
class Exposure:
    """A column that the mean is proportional to.

    The method sees it as a feature, held within the range from ``low`` to ``high`` of
    the training rows, since the shape of the distribution depends on it. A row's mean
    per unit is the one that is forecast at the exposure ``usual``.
    If the targets that are not 0 grow with the exposure, as large counts do and single
    claims do not, the method learns the target ``per_unit``.
    """

    column: int
    low: float
    high: float
    usual: float
    per_unit: bool

    @classmethod
    def fit(cls, column: int, exposure: Floats, y: Floats, weight: Floats) -> Self:
        """Describe positive exposures (n,) and their targets (n,)."""
        per_unit = bool(y.all() or y.min() < 0)
        if y.any() and not per_unit:
            logs = np.log([exposure[y > 0], y[y > 0]])
            logs -= np.average(logs, axis=1, weights=weight[y > 0])[:, None]
            variance, covariance = logs @ (logs[0] * weight[y > 0])
            per_unit = bool(covariance > 0.5 * variance + 1e-9 * weight.sum())
        # Rows of a large exposure tell the most, unless their own noise is large too.
        usual = quantile(exposure, weight * (1 if per_unit else exposure), 0.5)
        low, high = float(exposure.min()), float(exposure.max())
        return cls(column, low, high, float(usual), per_unit)

    def held(self, exposure: Floats) -> Floats:
        """Return the nearest exposures within the range of the training rows."""
        return exposure.clip(self.low, self.high)

    def shown(self, exposure: Floats) -> Floats:
        """Return the feature that the method sees, which is 0 at the usual exposure."""
        return np.log(self.held(exposure) / self.usual)

    def factor(self, exposure: Floats) -> Floats:
        """Return what the targets are divided by before the method learns them."""
        return self.held(exposure) if self.per_unit else np.ones_like(exposure)

    def rate(self, at_usual: Block) -> Floats:
        """Return the means per unit (n, 1), given forecasts at the usual exposure."""
        return at_usual.mean() / (1.0 if self.per_unit else self.usual)

    def restore(
        self,
        learned: Block,
        exposure: Floats,
        mean: Floats,
        support: Support,
        scale: Floats,
    ) -> Block:
        """Return the forecast of the target itself, with these means (n, 1).

        ``scale`` is that of the ``learned`` target.
        """
        if support.lower.item() >= 0:
            unit = scale * (self.usual if self.per_unit else 1.0)
            return scale_events(learned, self.factor(exposure), mean, support, unit)
        shift = mean - exposure * learned.mean()  # of gains and losses
        scaled = Affine(learned, exposure[..., None], shift=shift[..., None])
        return confine(scaled, support)


@dataclass(frozen=True)
class RateBlend:
    """The mean per unit of exposure: the additive model's, and a share of a method's.

    A method does not know that the mean is proportional to the exposure, so its own
    rate is noisy if events are few. ``own_scale`` gives it the additive model's total.
    """

    own_share: float = 0.0
    own_scale: float = 1.0
    kind: Literal["blend"] = "blend"

    @classmethod
    def fit(cls, own: Floats, additive: Floats, y: Floats, weight: Floats) -> Self:
        """Regress held-out targets (n,) on the two means, as a Poisson model would."""
        weight, size = weight / weight.mean(), np.abs(additive).mean()
        if not (size > 0 and own.any()):
            return cls()
        scale = (
            weight @ additive / (weight @ own)
            if min(own.min(), additive.min()) >= 0
            else 1.0
        )
        gap, error = (scale * own - additive) / size, (y - additive) / size
        weight = weight / (np.abs(additive) / size + 0.1)
        noise = np.mean(weight * error**2) + 1e-12
        share = (
            (weight * gap) @ error / ((weight * gap) @ gap + noise / _OWN_RATE_SD**2)
        )
        return cls(float(np.clip(share, 0, 1)), float(scale))

    def mean(self, own: Floats, additive: Floats) -> Floats:
        """Return the blend of the two means."""
        return additive + self.own_share * (self.own_scale * own - additive)
