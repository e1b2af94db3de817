"""The three forms of a forecast, each of which turns estimates into weighted atoms."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import special, stats

from .._checks import Floats
from ._estimates import Estimates
from ._shapes import EDGES, MASSES, SCORES

LinkName = Literal["identity", "sqrt", "log"]
_LEEWAY = 0.5  # how far the ceiling of a log link lies above the fitted locations
_TABLE = 64  # quantiles below this count are looked up in a table


class WeightedValues(NamedTuple):
    """Atoms (n, m) in rising order, and their weights."""

    values: Floats
    weights: Floats


@dataclass(frozen=True)
class Link:
    """The scale on which terms add up, for a target per unit of exposure.

    The model works in standard units: a value on the link's scale is ``centre`` plus
    ``scale`` times one in those. So that neither an extrapolation nor a heavy tail can
    make a forecast explode, the inverse link goes on as a straight line where the
    location exceeds ``ceiling``, and where a single value exceeds ``top``. Under a log
    link, a value below ``floor`` is 0, so that some targets may be. What is linked is
    the target's distance from ``origin``, upwards or downwards by the ``direction``.
    """

    name: LinkName
    centre: float
    scale: float
    top: float
    ceiling: float = np.inf
    floor: float = 0.0
    origin: float = 0.0
    direction: float = 1.0

    @property
    def formula(self) -> str:
        """The link's name, with its argument unless that is the target itself."""
        if (self.origin, self.direction) == (0, 1):
            return self.name
        if self.direction < 0:
            return f"{self.name}({f'{self.origin:g} - ' if self.origin else '-'}y)"
        return f"{self.name}(y {'-' if self.origin > 0 else '+'} {abs(self.origin):g})"

    def to_target(self, distance: Floats) -> Floats:
        """Return the targets at these distances from the origin."""
        return self.origin + self.direction * distance

    def with_ceiling(self, fitted: Floats) -> Self:
        """Return the link with its ceiling above fitted locations in standard units."""
        return replace(self, ceiling=self.centre + self.scale * fitted.max() + _LEEWAY)

    def damp(self, location: Floats, exposure: Floats) -> Floats:
        """Return locations with their excess over the ceiling of a log link damped."""
        if self.name != "log":
            return location
        excess = np.maximum(location - log_exposure(exposure) - self.ceiling, 0.0)
        return location - excess + np.log1p(excess)

    def typical(self, location: Floats, exposure: Floats) -> Floats:
        """Return the typical distance at a location."""
        return self.inverse(self.damp(location, exposure), exposure)

    def inverse(self, location: Floats, exposure: Floats) -> Floats:
        """Return the targets at values of the link; a log link holds the exposure."""
        if self.name == "identity":
            return location * exposure
        if self.name == "sqrt":
            inside = location.clip(0.0, self.top)
            return inside * (2 * np.maximum(location, 0.0) - inside) * exposure
        rate = location - log_exposure(exposure)
        above = np.maximum(rate - self.top, 0.0)
        values = np.exp(np.minimum(rate, self.top)) * (1 + above)
        return np.where(values < self.floor, 0.0, values) * exposure


def log_exposure(exposure: Floats) -> Floats:
    """Return the logarithm, which stays finite at 0."""
    return np.log(np.maximum(exposure, 5e-324))


def apply_link(name: LinkName, y: Floats) -> Floats:
    """Return values on a link's scale; those below its domain are minus infinity."""
    if name == "identity":
        return y
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(y < 0, -np.inf, np.sqrt(y) if name == "sqrt" else np.log(y))


@dataclass(frozen=True)
class ScaledErrors:
    """On the link's scale, the target is its location plus a scaled error.

    ``shape`` holds the quantiles of the standardised error.
    """

    kind: Literal["transformed"]
    shape: Floats

    def points(self, rows: Estimates, link: Link) -> WeightedValues:
        """Return the atoms of the rows' forecasts."""
        usual, novel = np.hypot(rows.noise_sd, rows.model_sd), rows.novel_sd
        total = np.maximum(np.hypot(usual, novel), 5e-324)
        latent = np.outer(usual * (usual / total), self.shape)
        latent += link.damp(rows.location, rows.exposure)[:, None]
        if novel.any():
            latent += np.outer(novel * (novel / total), SCORES)
        values = link.inverse(latent, rows.exposure[:, None])
        return WeightedValues(values, np.broadcast_to(MASSES, values.shape))


def mean_of(rows: Estimates, link: Link, balance: float) -> Floats:
    """Return the mean under a log link, which the location's error raises."""
    with np.errstate(over="ignore"):
        typical = link.typical(rows.location, rows.exposure).clip(max=1e307)
    return balance * typical * error_factor(rows.model_sd**2 + rows.novel_sd**2)


def error_factor(variance: Floats) -> Floats:
    """Return the mean of a log-normal factor, as long as its variance is small."""
    return np.exp(np.tanh(variance) / 2)


def count_odds(
    mean: Floats, variance: Floats, linear: Floats | float, square: Floats | float
) -> Floats:
    """Return a count's variance over its mean, less 1, with the location's error."""
    factor = np.expm1(np.minimum(variance, 3.0))
    return np.maximum(linear + mean * (square + (1 + square) * factor), 1e-6)


@dataclass(frozen=True)
class Counts:
    """A negative binomial target of variance ``(1 + linear) m + square m²`` at mean m.

    ``balance`` is the factor that makes the means add up to the training total.
    """

    kind: Literal["counts"]
    linear: float
    square: float
    balance: float

    def points(self, rows: Estimates, link: Link, step: int = 2) -> WeightedValues:
        """Return the atoms of the rows' forecasts, for every ``step`` levels.

        The mean of the target between two levels is shared out between the two whole
        numbers beside it. This keeps the mean, and the order of two forecasts.
        """
        exact = mean_of(rows, link, self.balance)[:, None]
        mean, edges = exact.clip(1e-100, 1e12), EDGES[::step]
        variance = (rows.model_sd**2 + rows.novel_sd**2)[:, None]
        odds = count_odds(mean, variance, self.linear, self.square)
        counts, shortfall = _count_quantiles(mean, odds, edges[1:-1])
        integral = np.hstack([0 * mean, edges[1:-1] * counts - shortfall, mean])
        cells = np.diff(integral) / np.diff(edges)
        cells[:, :-1] = np.minimum(cells[:, :-1], counts)
        cells[:, 1:] = np.maximum(cells[:, 1:], counts)
        cells = cells.clip(0.0) * (exact / mean)
        below = np.floor(cells)
        upper = np.diff(edges) * (cells - below)
        values = np.stack([below, np.ceil(cells)], axis=2)
        weights = np.stack([np.diff(edges) - upper, upper], axis=2)
        shape = len(mean), 2 * cells.shape[1]
        return WeightedValues(values.reshape(shape), weights.reshape(shape))


def _count_quantiles(
    mean: Floats, odds: Floats, levels: Floats
) -> tuple[Floats, Floats]:
    """Return negative binomial quantiles k (n, q), and the means of max(k - Y, 0)."""
    size, k = mean / odds, np.arange(_TABLE - 1.0)
    ratios = np.log((size + k) / (k + 1) * (odds / (1 + odds)))
    log_masses = np.hstack([-size * np.log1p(odds), ratios]).cumsum(axis=1)
    cdf = np.exp(log_masses).cumsum(axis=1)
    counts = (cdf[:, None] < levels[:, None]).sum(axis=2)
    shortfall = np.take_along_axis(np.hstack([0 * mean, cdf.cumsum(axis=1)]), counts, 1)
    quantiles = counts.astype(np.float64)
    row, column = np.nonzero(counts == _TABLE)
    if len(row):
        r, p = size[row, 0], 1 / (1 + odds[row, 0])
        quantiles[row, column] = k = stats.nbinom.ppf(levels[column], r, p).clip(2.0)
        partial = mean[row, 0] * special.betainc(r + 1, k - 1, p)
        shortfall[row, column] = k * special.betainc(r, k, p) - partial
    return quantiles, shortfall


@dataclass(frozen=True)
class Amounts:
    """A target that is 0, or else its mean over its chance times a factor of mean 1.

    Attributes
    ----------
    shape : ndarray
        The quantiles of the standardised logarithm of a positive factor.
    refunds, refund_share : ndarray, float
        Equally likely negative factors, and their probability together.
    floor, floor_share : float
        A least positive target on which targets pile up, or 0, and its share of the
        positive targets.
    balance : float
        The factor that makes the means add up to the training total.
    refund_rate : float
        If it is not 0, the refunds are amounts, which come at this rate per unit of
        exposure whatever the row. The other fields then describe the other targets.
    """

    kind: Literal["amounts"]
    shape: Floats
    refunds: Floats
    refund_share: float
    floor: float
    floor_share: float
    balance: float
    refund_rate: float = 0.0

    def points(self, rows: Estimates, link: Link) -> WeightedValues:
        """Return the atoms of the rows' forecasts."""
        if self.refund_rate:
            others = replace(
                self, refunds=np.zeros(0), refund_share=0.0, refund_rate=0.0
            )
            values, weights = others.points(rows, link)
            count = self.refund_rate * rows.exposure[:, None] + 1e-300
            chance = np.minimum(count, 0.5) + 0 * self.refunds
            kept = 1 - chance[:, :1]
            return WeightedValues(
                np.hstack(
                    [
                        self.refunds * count / chance,
                        values * (1 - self.refund_share) / kept,
                    ]
                ),
                np.hstack([chance / len(self.refunds), weights * kept]),
            )
        chance, share = rows.chance[:, None], self.refund_share
        size = mean_of(rows, link, self.balance)[:, None] / chance
        sd = np.sqrt(rows.noise_sd**2 + rows.model_sd**2 + rows.novel_sd**2)
        factor = np.exp(np.outer(np.minimum(sd, 3.0), self.shape).clip(-50.0, 50.0))
        each = share / max(len(self.refunds), 1)
        positive = size * (1 - each * self.refunds.sum()) / (1 - share)
        floor = np.minimum(self.floor, positive)
        masses = np.r_[self.floor_share, (1 - self.floor_share) * MASSES]
        factor *= (positive - floor) / (factor @ masses[1:])[:, None]
        below = [chance * np.full(len(self.refunds), each), 1 - chance]
        return WeightedValues(
            np.hstack([size * self.refunds, 0 * size, floor, floor + factor]),
            np.hstack([*below, chance * (1 - share) * masses]),
        )


Response: TypeAlias = ScaledErrors | Counts | Amounts
