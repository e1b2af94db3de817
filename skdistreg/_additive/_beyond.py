"""How each number's term goes on beyond the range of the training rows.

Inside the range a line and a curve can cancel, so neither says how the term goes on.
The column's partial residuals are therefore averaged in bins, and described afresh: as
a trend or none, plus a Gaussian process of some roughness or none. The average of those
descriptions, weighted by their evidence, gives a mean and a variance at each distance.
A line goes on, a random walk stays and widens, and a useless column does neither.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from .._checks import Bools, Floats, Ints
from ._numbers import Numbers

_N_BINS = 32
_DISTANCES = np.r_[0.0, 2.0 ** np.arange(-6, 6)]  # in ranges
_LENGTHS = np.array([0.05, 0.15, 0.5, 1.5])  # of the smooth processes, in ranges


class Partial(NamedTuple):
    """One column's view of n rows, without those in which it has no usual value.

    ``position`` runs from 0 to 1. ``term`` is the column's fitted term, and
    ``residual`` what the whole model leaves, both in standard units.
    """

    position: Floats
    term: Floats
    residual: Floats
    precision: Floats


class Course(NamedTuple):
    """How a term goes on from its two ends.

    It follows the `trends` with the ``slopes`` (2,), and gains a further ``mean`` with
    the error ``sd``, both (2, distances). A column ``is_idle`` if its rows speak
    against any trend and any drift.
    """

    slopes: Floats
    mean: Floats
    sd: Floats
    is_idle: bool = False

    @classmethod
    def straight(cls, slope: float) -> Self:
        """Return the course of a line that is not in doubt."""
        return cls(np.array([slope, 0.0]), *np.zeros((2, 2, len(_DISTANCES))))


@dataclass(frozen=True)
class Continuation:
    """The fields of d columns' `Course`, each stacked along a first axis.

    Means and errors are known at rising ``distances``, in ranges, and are straight in
    between.
    """

    distances: Floats
    slopes: Floats
    mean: Floats
    sd: Floats

    @classmethod
    def of(cls, courses: list[Course]) -> Self:
        """Gather the courses of all numeric columns."""
        slopes, mean, sd, _ = zip(Course.straight(0.0), *courses, strict=True)
        return cls(_DISTANCES, *(np.array(field)[1:] for field in (slopes, mean, sd)))

    def at(self, positions: Floats, numbers: Numbers) -> tuple[Floats, Floats]:
        """Return what each term gains at positions (d, n), and the variance of that."""
        mean, sd = np.zeros((2, *positions.shape))
        outside: Bools = (positions < 0) | (positions > 1)
        for i in np.flatnonzero(outside.any(axis=1)).tolist():
            own = positions[i, outside[i]]
            knots = np.r_[-self.distances[::-1], 1 + self.distances]
            for out, table in (mean, self.mean), (sd, self.sd):
                out[i, outside[i]] = np.interp(
                    own, knots, np.r_[table[i, 0, ::-1], table[i, 1]]
                )
            rise = numbers.trends(i, own) - numbers.trends(i, own.clip(0.0, 1.0))
            mean[i, outside[i]] += self.slopes[i] @ rise
        # An outlier has an effect of its own.
        return mean * (1 - numbers.outlying(positions).sum(axis=0)), sd**2


def follow(
    rows: Partial, numbers: Numbers, i: int, *, is_clock: bool, of_value: float
) -> Course:
    """Return the course of the term of the i-th of some numbers.

    A clock keeps its own last level and the error of its walk, which follow jumps.
    ``of_value`` is the variance that other terms give to each new value of the column.
    """
    bins = _bins(rows.position)
    total = np.bincount(bins, rows.precision)

    def average(values: Floats) -> Floats:
        return np.bincount(bins, rows.precision * values) / total

    at, term, residual = map(average, (rows.position, rows.term, rows.residual))
    scatter = np.square(rows.precision * (rows.residual - residual[bins]))
    noise = np.maximum(np.bincount(bins, scatter) / total**2, 1 / total)
    n_values = np.bincount(bins[np.unique(rows.position, return_index=True)[1]])
    noise += of_value / n_values
    m, ahead = len(at), np.r_[-_DISTANCES, 1 + _DISTANCES]
    seen = np.array([average(trend) for trend in numbers.trends(i, rows.position)])
    trends = np.hstack([seen, numbers.trends(i, ahead)])
    trends -= seen.mean(axis=1, keepdims=True)
    unit = seen.std(axis=1) + 1e-300
    # The first trend to choose from is none, and not every column has a logarithm.
    options = np.vstack([0 * trends[0], trends / unit[:, None]])[
        : 2 + bool(numbers.log_origin[i])
    ]
    cross, own = _covariances(at, ahead.clip(-1.0, 2.0))
    # A walk's average over a bin varies less than its value at the middle.
    cross[1, :m] -= np.diag(np.sqrt(average(np.square(rows.position - at[bins])) / 3))
    own[0] *= n_values.max() == 1  # a bin's own effect is only a value's if it has one
    weight, slope, slope_variance, mean, variance = _average_models(
        term + residual, noise, options, cross, own
    )

    def expected(values: Floats) -> Floats:
        return np.tensordot(weight, values, 3)

    def from_ends(values: Floats) -> Floats:
        """Return values ahead as (..., 2, distances), less those at the two ends."""
        sides = values.reshape(*values.shape[:-1], 2, -1)
        return sides - sides[..., :1]

    pace = np.pad((weight * slope).sum(axis=(0, 1))[1:], (0, 3 - len(options)))
    # The course leaves the term's own end within about one bin.
    onset = np.minimum(_DISTANCES / np.diff(at)[[0, -1], None], 1.0)
    centre = expected(mean)
    # A bend at the edge may slow the trend down. Any more of it only adds doubt.
    rise = from_ends(pace / unit @ trends[:, m:])
    bend = from_ends(centre[m:]) - rise
    gain = bend.clip(np.minimum(-rise, 0.0), np.maximum(-rise, 0.0))
    left_out = np.square(bend - gain)
    if is_clock:
        rises = from_ends(mean[..., m:] - centre[m:])
        of_slope = slope_variance[..., None, None] * from_ends(options[:, m:]) ** 2
        spread = expected(of_slope + rises**2)
    else:
        # The model's own line through the bins counts, as it knows the other columns,
        # unless it may only have followed the values' own effects.
        line = np.polyval(np.polyfit(at, term - centre[:m], 1), [0, 1]) * (not of_value)
        ends = rows.term[[rows.position.argmin(), rows.position.argmax()]]
        gain += onset * (line + centre[m :: len(_DISTANCES)] - ends)[:, None]
        # The ordinary error at the ends is counted elsewhere.
        spread = (
            from_ends(expected(variance + (mean - centre)[..., m:] ** 2)) * onset**2
        )
    # A trend that is more likely than not is in doubt from half way to where it stops.
    doubt = np.maximum(_DISTANCES - np.c_[[1.0, numbers.reach[i, 0]]] / 2, 0.0)
    doubt *= max(1 - 2 * weight[..., 0].sum(), 0.0)
    sd = np.sqrt(spread.clip(0.0) + left_out + np.square(pace.sum() / unit[0] * doubt))
    is_idle = weight[:, 0, 0].sum() + weight[0, 1:, 0].sum() > 0.5
    return Course(pace / unit, gain, sd, bool(is_idle))


def _bins(position: Floats) -> Ints:
    """Number the bins, which lie halfway between even in rank and even in value."""
    distinct, codes, counts = np.unique(position, False, True, True)
    if len(distinct) > _N_BINS:
        rank = (counts.cumsum() - counts / 2) / len(position)
        cells = ((rank + distinct) / 2 * _N_BINS).astype(np.intp)
        codes = np.unique(cells, return_inverse=True)[1][codes]
    return codes


def _covariances(at: Floats, ahead: Floats) -> tuple[Floats, Floats]:
    """Return those of p kinds of process: with the m bins, and with themselves.

    The shapes are (p, m + k, m) and (p, k), for k points ``ahead``. The first kind has
    an effect of its own for each bin, and the second is a random walk. The others are
    Matérn processes of order 5/2, which return to their trend.
    """
    points, m = np.r_[at, ahead], len(at)
    apart, out = np.abs(points[:, None] - at), np.abs(points - 0.5)
    walk = (out[:, None] + out[:m] - apart) / 2
    scaled = apart * 5**0.5 / _LENGTHS[:, None, None]
    smooth = (1 + scaled + scaled**2 / 3) * np.exp(-scaled)
    own = [out[m:] > 0.5, out[m:], *np.ones((len(smooth), len(ahead)))]
    return np.array([np.eye(*apart.shape), walk, *smooth]), np.array(own, dtype=float)


def _average_models(
    y: Floats, noise: Floats, trends: Floats, cross: Floats, own: Floats
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Condition on the bins for each of p processes, a sizes and t trends.

    Return, with those three axes first, the posterior probability, the mean and the
    variance of the trend's slope, the mean at the bins and ahead, and the variance
    ahead. The first size is 0. The level has a flat prior.
    """
    m, sd = len(y), np.sqrt(noise)
    level = np.average(y, weights=1 / noise)
    typical = np.median(noise)
    sizes = np.r_[0.0, np.geomspace(typical, 30 * max(y.var(), typical), 9)][:, None]
    values, vectors = np.linalg.eigh(cross[:, :m] / np.outer(sd, sd))
    rotate = vectors / sd[:, None]
    kept = 1 / (1 + sizes * values.clip(0.0)[:, None])  # (p, a, m)
    target, ones, cross = (y - level) @ rotate, rotate.sum(axis=1), cross @ rotate
    trend = trends[:, :m] @ rotate  # (p, t, m)

    def inner(left: Floats, right: Floats) -> Floats:
        """Return the products (p, a, i) of vectors (p, i, m) with one, (p, m)."""
        return (kept * right[:, None]) @ left.mT

    total = inner(ones[:, None], ones)
    offset, lean = inner(target[:, None], ones) / total, inner(trend, ones) / total
    information = kept @ np.square(trend).mT - lean**2 * total
    pull = inner(trend, target) - lean * offset * total
    slope_variance = 1 / (1 / max(y.var(), 1.0) + information.clip(0.0))
    slope = slope_variance * pull
    intercept = offset - lean * slope
    left = target[:, None, None] - intercept[..., None] * ones[:, None, None]
    left = left - slope[..., None] * trend[:, None]  # (p, a, t, m)
    evidence = np.log(kept).sum(axis=2)[..., None] - np.log(total)
    evidence = evidence + np.log(slope_variance / max(y.var(), 1.0))
    evidence -= np.vecdot(left * kept[:, :, None], left) + slope**2 / max(y.var(), 1.0)
    # No roughness is as likely as all the others together, and so is no trend.
    prior = np.outer(_half_on_first(len(sizes)), _half_on_first(len(trends)))
    weight = softmax(evidence / 2 + np.log(prior))

    size = sizes[..., None]
    mean = size * ((left * kept[:, :, None]) @ cross[:, None].mT)
    mean += (level + intercept)[..., None] + slope[..., None] * trends
    ahead = cross[:, m:]
    of_level = (1 - sizes * inner(ahead, ones))[:, :, None]
    of_trend = trends[:, m:] - size * (
        (trend[:, None] * kept[:, :, None]) @ ahead[:, None].mT
    )
    variance = sizes * own[:, None] - sizes**2 * (kept @ np.square(ahead).mT)
    variance = variance[:, :, None] + of_level**2 / total[..., None]
    variance = (
        variance
        + slope_variance[..., None] * (of_trend - lean[..., None] * of_level) ** 2
    )
    return weight, slope, slope_variance, mean, variance.clip(0.0)


def _half_on_first(n: int) -> Floats:
    return np.r_[n - 1, np.ones(n - 1)] / (2 * (n - 1))
