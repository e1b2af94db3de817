"""Tails that go on beyond a forecast's last draw.

The CRPS hardly rewards rare values, and a few hundred draws cannot resolve them. So on
each side, the draws beyond a threshold hand a share of their probability to a
generalised Pareto tail that starts there. The middle of the forecast stays as it is.
A tail is a fixed grid of ever lighter draws, so the forecast is still one set of draws.

No data speak for a heavy tail beyond the training targets, and one there would decide
the mean of a steep function of the target, such as the inverse of a logarithm. So from
there on it falls off fast.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._checks import Floats, Ints
from .._encoding._targets import TargetEncoding
from ..distributions._internal import NEGLIGIBLE, Support

_SHARE = 0.5  # of the probability beyond the threshold, which goes to the tail

# Stored forecasts depend on the constants from here on.
_THRESHOLD = 1.9  # mean absolute deviations from the mean; 1.5 of a Gaussian's sd
_USUAL_EXCESS = 0.55  # a Gaussian's mean excess over the threshold, in the same unit
_TRACE = 0.002  # a row with no draw beyond the threshold counts as having this much
_LEAST_SHARE = 0.05  # of that trace, which the tail always gets
# Minus the logarithm of the tail's remaining probability, at the edges of its cells.
_EDGES = np.cumsum(np.r_[0.0, np.full(20, 0.2), 0.2 * 1.22 ** np.arange(1, 18)])
_NODES = 1 + (_EDGES[:-1] - _EDGES[1:] * np.exp(-np.diff(_EDGES))) / -np.expm1(
    -np.diff(_EDGES)
)
_EARLIEST_KNEE = 3.0  # on the scale of the nodes; a tail is Pareto's at least so far
_TAPER = 2.0  # past the knee, the tail grows by this many scales times a logarithm
# A few more draws, in units of the tail's scale, keep any value from being impossible.
_REMOTE_STEPS = np.array([1e2, 1e4, 1e6])
_MASSES = np.append(
    np.diff(np.exp(-_EDGES)) / np.expm1(-_EDGES[-1]), NEGLIGIBLE / _REMOTE_STEPS
)


@dataclass(frozen=True)
class Tail:
    """One side's tail. It gets ``share`` of the probability beyond the threshold.

    Its mean distance from the threshold is ``length`` times that of the row's draws
    there. ``shape`` is the Pareto index, below the 0.5 at which variances end. Beyond
    the value ``knee``, mirrored for a lower tail, the tail tapers off.
    """

    share: float = 0.0
    length: float = 1.0
    shape: float = 0.15
    knee: float = -np.inf


@dataclass(frozen=True)
class Tails:
    """The lower and the upper tail.

    ``reach_from_bound`` is the mean distance from a bound of the targets that are off
    it.
    """

    lower: Tail = Tail()
    upper: Tail = Tail()
    reach_from_bound: float = 0.0

    @classmethod
    def unbounded(cls) -> Self:
        """Return tails that are the same wherever the draws lie."""
        return cls(Tail(_SHARE), Tail(_SHARE))

    @classmethod
    def fit(
        cls, y: Floats, weight: Floats, target: TargetEncoding, errors: Floats
    ) -> Self:
        """Return the tails that taper off beyond the training targets y (n,).

        A logarithmic scale has some room beyond them, which the tails get too. The
        guide's ``errors`` (n,) can show that a tail is light.
        """
        ends = target.log_scale.y if target.log_scale else y
        lower, upper = (
            Tail(_SHARE, shape=_shape(s * errors), knee=float(np.max(s * ends)))
            for s in (-1, 1)
        )
        bounds, reach = np.r_[target.lower, target.upper], 0.0
        on_bound = y[:, None] == bounds
        if on_bound.any() and np.ptp(y):
            distance = np.abs(y - bounds[np.argmax(weight @ on_bound)])
            reach = float(np.average(distance, weights=weight * (distance > 0)))
        return cls(lower, upper, reach)

    def extend(
        self, values: Floats, weights: Floats, support: Support, scale: float
    ) -> tuple[Floats, Floats]:
        """Append the tails to draws (n, m) of a target with this overall ``scale``."""
        clipped = support.clip(values)
        mean = np.vecdot(clipped, weights)[:, None]
        offsets = clipped - mean
        unit = np.vecdot(np.abs(offsets), weights)[:, None] + 1e-3 * scale * _TRACE
        usual = _USUAL_EXCESS * unit
        if self.reach_from_bound:  # draws on a bound hide how far a rare target lies
            on_bound = np.vecdot(support.at_bound(clipped), weights)[:, None]
            usual = usual + on_bound**4 * self.reach_from_bound
        # From here on a first axis holds the lower tail, mirrored, and the upper one.
        sides = np.array([-1.0, 1.0])[:, None, None]
        share, length, shape, knee = np.array(
            [[t.share, t.length, t.shape, t.knee] for t in (self.lower, self.upper)]
        ).T[..., None, None]
        reach = _THRESHOLD * unit
        beyond = weights * np.array([offsets < -reach, offsets > reach])
        mass = beyond.sum(-1, keepdims=True)
        excess = sides * np.vecdot(beyond, offsets)[..., None] - reach * mass
        # A row with no draw beyond the threshold has the usual excess.
        excess = (excess + _TRACE * usual) / (mass + _TRACE)
        start, pareto = sides * mean + reach, length * (1 - shape) * excess
        steps = _steps(shape, np.maximum(knee - start, 0) / pareto)
        masses = (share * mass + _TRACE * np.maximum(share, _LEAST_SHARE)) * _MASSES
        del clipped, offsets  # each is as large as all the draws
        beyond *= share
        longer = np.hstack([weights, *masses])
        for moved in beyond:
            longer[:, : weights.shape[1]] -= moved
        del beyond, moved
        longer *= 1 / longer.sum(1, keepdims=True)
        return np.hstack([values, *(sides * (start + pareto * steps))]), longer

    @staticmethod
    def labels(n_members: int) -> Ints:
        """Return the member that each appended draw counts for; they take turns."""
        return np.tile(np.arange(len(_MASSES)) % n_members, 2)


def _shape(errors: Floats) -> float:
    """Return the usual Pareto index, or a lower one if the largest errors clearly ask.

    Their index is estimated by the method of moments, and raised by its standard error.
    """
    largest = np.unique(np.sort(errors)[len(errors) * 9 // 10 :])
    if len(largest) < 10:
        return Tail.shape
    excess = (largest[1:] - largest[0]) / np.ptp(largest)
    index = (1 - excess.mean() ** 2 / excess.var()) / 2 + len(excess) ** -0.5
    return float(np.clip(index, Tail.shape / 10, Tail.shape))


def _steps(shape: Floats, room: Floats) -> Floats:
    """Return a tail's draws in units of its scale, if its knee is ``room`` away."""
    knee = (np.log1p(shape * room) / shape).clip(_EARLIEST_KNEE, _NODES[-1])
    growth = np.minimum(np.exp(shape * _NODES), np.exp(shape * knee))
    past = np.maximum(_NODES - knee, 0) * growth
    steps = (growth - 1) / shape + _TAPER * np.log1p(past / _TAPER)
    return np.concatenate([steps, steps[..., -1:] + _REMOTE_STEPS], axis=-1)
