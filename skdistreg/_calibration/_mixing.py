"""The weights with which a pool mixes its parts' forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, cast

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, ndtr, softmax

from .._checks import Bools, Floats
from .._table._observed import censoring_limits
from ..distributions._internal import (
    Block,
    Coupled,
    Draws,
    Pool,
    collect_at,
    combine,
    finite_std,
)
from ._change import Change
from ._held_out import HeldOutForecast
from ._joint_score import KEENNESS, POWER, joint_form, joint_rows

_LEVELS = ndtr(np.linspace(-3.5, 3.5, 25))  # at which each part adds a point to a grid
_PRIOR_ROWS = 0.1  # the pull of a weight away from 0, and of the exponent towards 0
_MOST_EXPONENT = 4.0
_SURE = 1.0  # standard errors by which a mixture must beat its preferred part
_NEGLIGIBLE_GAIN = 0.003  # the share of the CRPS that is not worth a part's time


@dataclass(frozen=True)
class Mixture:
    """Give forecast j a weight in proportion to ``base[j] * spread[j] ** -exponent``.

    The spread is that of its forecast of the row. Neighbours, say, are sharp and right
    on a row that has a duplicate, and should not be diluted there. ``mean`` holds the
    weights, averaged over the rows that they were fitted on. Forecasts that ``overlap``
    each know their own error, which their disagreement only shows again.

    If ``own`` lists outputs, even none, the mixture is one of draws. Those outputs stay
    as the first forecast has them, and take only their ranks from it.
    """

    base: Floats
    sharpness_exponent: float = field(metadata={"stored_as": "lean"})
    mean: Floats
    overlap: bool = False
    own: list[int] | None = None

    @classmethod
    def fixed(cls, weights: Floats) -> Self:
        """Return the mixture that gives every row these weights."""
        return cls(weights, 0.0, weights)

    @classmethod
    def equal(cls, n_parts: int) -> Self:
        """Return the mixture that gives every forecast the same weight."""
        return cls.fixed(np.full(n_parts, 1 / n_parts))

    def of_parts(self, kept: list[int]) -> Self:
        """Return the mixture of some of the forecasts."""
        base, mean = (w[kept] / w[kept].sum() for w in (self.base, self.mean))
        return replace(self, base=base, mean=mean)

    def row_weights(self, variances: Floats) -> Floats:
        """Return weights (n, p) for forecasts with these variances, (n, p, k)."""
        with np.errstate(divide="ignore"):
            logs = np.log(self.base) - self.sharpness_exponent * _log_spread(variances)
        return softmax(logs, axis=1)

    def mix(self, blocks: list[Block]) -> Block:
        """Return the mixture of the forecasts of the same rows."""
        if len(blocks) == 1:
            return blocks[0]
        weights = self.base
        if self.sharpness_exponent:
            weights = self.row_weights(relative_variances(blocks))
        pool = Pool(blocks, weights, self.overlap)
        if self.own is None:
            return pool
        draws, own = Draws.of(pool.atoms(joint=True), pool), set(self.own)
        sources = [blocks[0] if j in own else draws for j in range(pool.n_outputs)]
        marginals = [block.marginal(j) for j, block in enumerate(sources)]
        return Coupled(marginals, draws, pool.support) if own else draws


def _log_spread(variances: Floats) -> Floats:
    floor = 1e-4 * variances.max(1, keepdims=True) + 1e-300
    return 0.5 * np.log(variances + floor).mean(2)


def relative_variances(blocks: Sequence[Block]) -> Floats:
    """Return the variances (n, p, k), over a row's largest if they would overflow."""
    spreads = np.stack([finite_std(block) for block in blocks], axis=1)
    largest = spreads.max(1, keepdims=True)
    ordinary = (largest > 1e-140) & (largest < 1e140)
    return (spreads / np.where(ordinary, 1.0, largest + 1e-320)) ** 2


class Mixer:
    """Finds the mixtures with the least CRPS on the same n held-out rows.

    A mixture's CRPS is a quadratic form of its weights, which one pass measures. So is
    the score of several outputs, which `joint_form` measures.

    Parameters
    ----------
    held : sequence of p HeldOutForecast
    known : ndarray of shape (n, p)
        Which forecasts count. On each row, the others' weights are shared among those.
    preference : ndarray of shape (p,)
        A further pull towards each part, in rows.
    """

    def __init__(
        self, held: Sequence[HeldOutForecast], known: Bools, preference: Floats
    ) -> None:
        p, gains = len(held), np.array([part.gain for part in held])
        self.is_joint = held[0].rows.y.shape[1] > 1
        if self.is_joint:
            rows = np.argsort(-known.sum(axis=1), kind="stable")[: joint_rows(held[0])]
            held, known = [part.take(rows) for part in held], known[rows]
            form, self.log_spread = joint_form(held), np.zeros(known.shape)
            gains **= POWER
        else:
            form, self.log_spread = _crps_form(held)
        first, shares = held[0], held[0].shares
        # An ensemble lacks the noise of its single members, which is theirs alone.
        form[:, range(p), range(p)] *= gains
        least = shares @ np.where(known, form.diagonal(0, 1, 2), np.inf).min(1)
        self.form = form / (least + 1e-300)
        self.known = known
        self.preference = preference
        self.unit = float(least)
        self.shares, self.counts = shares, shares * first.n_effective
        self.keenness = KEENNESS if self.is_joint else 1.0
        self.sure = _SURE / 2 if self.is_joint else _SURE
        # Fixed weights keep a mean proportional to its exposure, and quantiles
        # monotone.
        self.varies = not (first.training.has_exposure or first.training.is_monotonic)
        self._found: dict[bytes, tuple[Floats, Floats]] = {}

    def mixture(self, prunes: bool) -> tuple[list[int], Mixture]:
        """Return which parts to keep, and their mixture.

        If it ``prunes``, it drops each part whose gain is negligible, the last first,
        and keeps only the preferred one if the others' gain is within the noise.
        """
        p = len(self.preference)
        kept, preferred = np.ones(p, dtype=bool), self.preference > 0
        least, doubt = _NEGLIGIBLE_GAIN, 1.0
        if prunes and self.is_joint and preferred.any():
            # Stray draws spoil a thin curve, so a part must earn a share of the gain.
            least, doubt = least + self.gain(kept, preferred).share / 10, -self.sure
        for j in reversed(range(p * prunes)):
            if (fewer := kept & (np.arange(p) != j)).any():
                gain = self.gain(kept, fewer)
                kept = fewer if gain.share + doubt * gain.error < least else kept
        if prunes and not self.beats_preferred(kept):
            kept = preferred
        # Of several outputs, the preferred part has the own forecasts, weight or not.
        chosen = np.flatnonzero(kept | (preferred & self.is_joint)).tolist()
        point = self._best(kept)[0]
        base, mean = softmax(point[:p]) * kept, self.shares @ self._weights(point, kept)
        return chosen, Mixture(base, float(point[p]), mean, prunes).of_parts(chosen)

    def best(self) -> tuple[Floats, float]:
        """Return the mean weights of the best mixture of all parts, and its score."""
        everyone = np.ones(len(self.preference), dtype=bool)
        point, scores = self._best(everyone)
        score = (self.unit * float(self.shares @ scores)) ** self.keenness
        return self.shares @ self._weights(point, everyone), score

    def beats_preferred(self, kept: Bools | None = None) -> bool:
        """Tell whether some parts, or all, clearly beat any that is preferred."""
        if not (preferred := self.preference > 0).any():
            return True
        gain = self.gain(preferred | True if kept is None else kept, preferred)
        return gain.share - self.sure * gain.error >= _NEGLIGIBLE_GAIN

    def gain(self, more: Bools, fewer: Bools) -> Change:
        """Return by how much the mixture of some parts is worse than that of others."""
        change = Change.between(self._best(more)[1], self._best(fewer)[1], self.shares)
        independent = self.shares @ self.counts  # which rows of one group are not
        error = change.error / float(np.sqrt(independent))
        return Change(self.keenness * change.share, self.keenness * error)

    def _weights(self, point: Floats, counted: Bools) -> Floats:
        logs = point[:-1] - point[-1] * self.log_spread
        return softmax(np.where(counted, logs, -np.inf), axis=1)

    def _best(self, kept: Bools) -> tuple[Floats, Floats]:
        """Return the best log weights and exponent, and each row's score with them."""
        if (key := kept.tobytes()) in self._found:
            return self._found[key]
        # A row that none of them held out takes the score of the others.
        counted = self.known & (kept | ~(self.known & kept).any(axis=1, keepdims=True))

        def scores(point: Floats) -> tuple[Floats, Floats]:
            """Return the rows' scores, and their slopes in the parts' log weights."""
            mixed = self._weights(point, counted)
            terms = mixed * (self.form @ mixed[..., None])[..., 0]
            own = terms.sum(axis=1)
            return own, 2 * (terms - own[:, None] * mixed)

        def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
            (own, slopes), counts = scores(point), self.keenness * self.counts
            pull, logs = self.preference[kept], log_softmax(point[:-1][kept])
            by_exponent = -counts @ np.vecdot(slopes, self.log_spread)
            gradient = np.r_[counts @ slopes, by_exponent] + 2 * _PRIOR_ROWS * point
            gradient[:-1][kept] -= pull - pull.sum() * np.exp(logs)
            return counts @ own + _PRIOR_ROWS * (point @ point) - pull @ logs, gradient

        bounds = [(-6.0 * own, 6.0 * own) for own in kept] + [
            (0.0, _MOST_EXPONENT * self.varies)
        ]
        start = np.zeros(len(kept) + 1)
        point = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x.round(3)
        return self._found.setdefault(key, (point, scores(point)[0]))


def _crps_form(held: Sequence[HeldOutForecast]) -> tuple[Floats, Floats]:
    """Return the forms (n, p, p) of one output, and the parts' log spreads (n, p)."""
    p, shares, rows = len(held), held[0].shares, held[0].rows
    limits = np.broadcast_to([-np.inf, np.inf], (len(shares), 1, 2))
    if rows.ends is not None:
        limits = censoring_limits(rows.ends, shares)[:, None]
    even = combine([part.dist for part in held], Mixture.equal(p).mix)
    unit = shares @ np.abs(rows.y - shares @ rows.y)
    unit = np.where(unit > 0, unit, 1.0)
    observable = np.concatenate([held[0].ranges(), limits], axis=-1)
    measures = collect_at(even, partial(_compare, unit=unit), observable, p, p + 1)
    return measures[..., :p], _log_spread(measures[..., p:])


def _compare(pool: Block, observable: Floats, unit: Floats) -> Floats:
    """Return the quadratic form beside the variances, (n, p, p + k).

    The form integrates the products of the parts' errors in the cdf, over the values at
    which the true one is known. ``observable`` (n, k, 4) has the range of each target,
    and the limits beyond which it would have been censored. Each output counts in its
    own ``unit``.
    """
    parts = cast(Pool, pool).blocks
    points = [part.quantile(_LEVELS) for part in parts]
    points.append(np.where(np.isinf(observable), points[0][..., :1], observable))
    grid = np.sort(np.concatenate(points, axis=-1))
    middles = grid[..., :-1] / 2 + grid[..., 1:] / 2
    lower, upper, least, most = np.split(observable, 4, axis=-1)
    is_known = (
        ((middles < lower) | (middles > upper)) & (least < middles) & (middles < most)
    )
    roots = np.sqrt(np.diff(grid) * is_known / unit[:, None])
    errors = np.stack(
        [roots * (part.cdf(middles) - (middles > upper)) for part in parts], 1
    )
    errors = errors.reshape(*errors.shape[:2], -1)
    return np.concatenate([errors @ errors.mT, relative_variances(parts)], axis=2)
