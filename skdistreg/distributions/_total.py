"""The total of several rows, whose normal scores share one Gaussian factor.

Given the factor the rows are independent, and their sum is a convolution by Fourier
transforms. The total is the mixture of those sums over a grid of the factor's values.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.interpolate import PchipInterpolator
from scipy.optimize import isotonic_regression
from scipy.special import log_ndtr, ndtr, ndtri
from sklearn.tree import DecisionTreeRegressor

from .._checks import Floats, Ints
from ._arrays import accumulate, binary_unit, mixture_std, pieces
from ._atoms import NEGLIGIBLE
from ._block import Block, distinct_atoms, normal_rule
from ._chunked import Chunked
from ._density import DEFAULT_SMOOTHING
from ._draws import Draws
from ._support import Support

N_POINTS = 2048  # the most that describe a sum
_LATTICE = 4096
_SCALE_RATIO = 16  # between the largest terms of one lattice and of the next
_NEVER = 1e-11  # tails of less probability are cut off
_MAX_KINDS = 256  # a total of more rows than this treats similar rows as one kind
_DROPPED_BITS = 44  # of a float's 52, when the nearly equal points of a kind are merged
_FACTOR_RANGE = 6.0
_MAX_SHIFTS = 64  # between two nodes of the factor


@dataclass(frozen=True)
class Terms:
    """Independent variables of several kinds, with their points in flat arrays.

    Point i has the value ``values[i]`` and belongs to the kind ``kinds[i]``. The sum
    holds ``counts[j]`` variables of kind j. Values are sorted by their magnitude.
    """

    values: Floats
    kinds: Ints
    counts: Ints
    integer: bool

    def convolve(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the points of the sum and their probabilities, given the terms'.

        No one lattice is both fine enough for the bulk and long enough for a heavy
        tail. So the outcomes are split by the size of their largest term, and each
        range of sizes gets a lattice of its own.
        """
        sizes = np.abs(self.values)
        beyond = np.cumsum((weights * self.counts[self.kinds] * (sizes > 0))[::-1])
        chances = np.array([0.5, _NEVER]) * min(beyond[-1], 1)
        usual, largest = sizes[::-1][beyond.searchsorted(chances)]
        limit, start, parts = 4 * usual, 0, []
        while not start or sizes[start - 1] < largest:
            stop = int(sizes.searchsorted(min(limit, largest), side="right"))
            if stop > start:
                parts.append(self._on_lattice(weights[:stop], start))
            limit, start = limit * _SCALE_RATIO, stop
        return condense(*np.hstack(parts))

    def _on_lattice(self, weights: Floats, start: int) -> Floats:
        """Return sums and probabilities, (2, m), of the points that are given weights.

        Only the outcomes with a term from the point ``start`` onwards count.
        """
        values, kinds = self.values[: len(weights)], self.kinds[: len(weights)]
        unit, n_kinds = abs(values[-1]) or 1.0, len(self.counts)
        first, second = (
            np.bincount(kinds, weights * (values / unit) ** power, n_kinds)
            for power in (1, 2)
        )
        std = np.sqrt(self.counts @ np.maximum(second - first**2, 0))
        width = 2 * unit * (8 * std + 4)
        step, length = width / _LATTICE, _LATTICE
        if self.integer:
            step = np.ceil(step)
            length = fft.next_fast_len(int(width / step) + 1, real=True)

        # Cubic interpolation keeps three moments of a term, even within one step.
        cells, t = np.divmod(values / step, 1)
        shares = weights * [
            t * (t - 1) * (2 - t) / 6,
            (t + 1) * (t - 1) * (t - 2) / 2,
            (t + 1) * t * (2 - t) / 2,
            (t + 1) * t * (t - 1) / 6,
        ]
        places = (cells.astype(np.intp) + np.arange(-1, 3)[:, None]) % length
        places += kinds * length

        def spectrum(stop: int) -> Floats:
            flat = places[:, :stop].ravel(), shares[:, :stop].ravel()
            table = np.bincount(*flat, n_kinds * length).reshape(n_kinds, length)
            return np.prod(fft.rfft(table) ** self.counts[:, None], axis=0)

        masses = fft.irfft(spectrum(len(t)) - (spectrum(start) if start else 0), length)
        # The lattice is a circle, which is cut open opposite the mean.
        cells = np.arange(length) + round(unit * (self.counts @ first) / step)
        cells -= length // 2
        return np.stack([cells * step, masses[cells % length]])


def condense(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Merge points into at most `N_POINTS`, evenly spaced in their normal scores.

    Interpolation and rounding leave some weights negative; those are smoothed away.
    """
    values, index = np.unique(values, return_inverse=True)
    levels = np.cumsum(np.bincount(index, weights))
    levels = levels / levels[-1]
    if len(values) > 1:  # the nearest cdf that never falls has the same mean
        levels[:-1] = isotonic_regression(levels[:-1], weights=np.diff(values)).x
    levels = np.clip(levels, _NEVER, 1 - _NEVER)
    weights = np.diff(levels, prepend=_NEVER)
    scores = ndtri(levels - weights / 2) / ndtri(_NEVER)
    cells = np.rint((1 - scores) * (N_POINTS - 1) / 2)[weights > 0]
    values, weights = values[weights > 0], weights[weights > 0]
    return merge_runs(cells, values, weights / weights.sum())


def merge_runs(keys: Floats, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Replace each run of points with equal keys by one point at their mean."""
    starts = np.flatnonzero(np.diff(keys, prepend=np.nan))
    firsts, totals = values[starts], np.add.reduceat(weights, starts)
    # Measuring from the first point keeps equal values exactly as they are.
    offsets = values - np.repeat(firsts, np.diff(starts, append=len(keys)))
    return firsts + np.add.reduceat(offsets * weights, starts) / totals, totals


class Total(Draws):
    """The points that approximate totals, with the exact means (n, 1) beside them."""

    means: Floats

    def mean(self) -> Floats:
        return self.means


class Summed:
    """Computes the block of some totals; total i adds the rows with the label i."""

    def __init__(self, dist: Chunked, labels: Ints, correlation: float) -> None:
        self.dist, self.correlation = dist, correlation
        self.summary = dist._collect(lambda block, _: _summarise(block), 11)
        lower, upper, integer = self.summary[:, 4:7].T
        ends = np.bincount(labels, lower).min(), np.bincount(labels, upper).max()
        stops = np.bincount(labels).cumsum()[:-1]
        self.members = np.split(np.argsort(labels, kind="stable"), stops)
        self.support = Support(*ends, integer.all())

    def __call__(self, totals: Ints) -> Block:
        values, weights = np.zeros((2, len(totals), N_POINTS + 2))
        means = np.zeros((len(totals), 1))
        for i, total in enumerate(totals):
            rows = self.members[total]
            summary = self.summary[rows]
            means[i], centre, *_, least, most = summary[:, :9].sum(axis=0)
            points, shares = _mix(*self._terms(rows), self.correlation)
            low, high = (_all_happen(p, self.correlation) for p in summary[:, 9:].T)
            points, shares = _with_ends(centre + points, shares, least, most, low, high)
            values[i] = np.pad(points, (0, values.shape[1] - len(points)), "edge")
            weights[i, : len(shares)] = shares
        std = mixture_std(values[:, None], None, weights)
        block = Total(
            values.reshape(*weights.shape, *self.dist._outputs),
            weights,
            support=self.support,
            smoothing=DEFAULT_SMOOTHING,
            unit=np.where(std > 0, std, 1.0),
        )
        block.means = means
        return block

    def _terms(self, rows: Ints) -> tuple[Terms, Floats]:
        """Return rows less their medians, and the levels (2, m) around each point."""
        kinds = _find_kinds(self.summary[rows, 2:4])
        order = np.argsort(kinds, kind="stable")
        rows, kinds, counts = rows[order], kinds[order], np.bincount(kinds)
        points = [np.zeros((2, 0))] * len(counts)
        for places, block in self.dist[rows]._compute_blocks():
            atoms = distinct_atoms(block)
            offsets = atoms.values[:, 0] - self.summary[rows[places], 1:2]
            pairs = np.stack([offsets, atoms.weights])
            for kind in np.unique(kinds[places]):
                new = pairs[:, kinds[places] == kind].reshape(2, -1)
                points[kind] = _merge_near(np.hstack([points[kind], new]))
        values = np.concatenate([own[0] for own in points])
        owners = np.repeat(np.arange(len(counts)), [own.shape[1] for own in points])
        cuts = [np.r_[0, accumulate(own[1])] for own in points]
        levels = np.hstack([(own[:-1], own[1:]) for own in cuts])
        order = np.argsort(np.abs(values), kind="stable")
        terms = Terms(values[order], owners[order], counts, self.support.integer)
        return terms, levels[:, order]


def _summarise(block: Block) -> Floats:
    """Return each row's mean, median, their gap, spread, bounds and wholeness.

    Then come its least and its largest value, and the probabilities of those two.
    """
    atoms, support = distinct_atoms(block), block.support
    least, median, most = atoms.quantile(np.array([0, 0.5, 1])).transpose(2, 0, 1)
    whole = np.all(atoms.values % 1 == 0, axis=-1)
    low, high = block.cdf(least[..., None]), 1 - block.cdf(most[..., None], strict=True)
    columns = block.mean(), median, atoms.mean() - median, atoms.std()
    ends = support.lower, support.upper, whole, least, most, low[..., 0], high[..., 0]
    return np.hstack(np.broadcast_arrays(*columns, *ends))


def _all_happen(chances: Floats, correlation: float) -> float:
    """Return the probability that every row is in the same tail, given each one's."""
    nodes, weights = normal_rule(512 if correlation else 1)
    loading, noise = np.sqrt([correlation, max(1 - correlation, NEGLIGIBLE)])
    scores = ndtri(chances.clip(0, 1))[:, None]
    logs = sum(
        log_ndtr((scores[piece] - loading * nodes) / noise).sum(axis=0)
        for piece in pieces(len(scores), len(nodes))
    )
    return float(np.exp(logs) @ weights)


def _with_ends(
    points: Floats, shares: Floats, least: float, most: float, low: float, high: float
) -> tuple[Floats, Floats]:
    """Give a total's least and largest value the probabilities ``low`` and ``high``.

    A lattice blurs them, since it cannot tell the smallest claims from none.
    """
    inner = points[(least < points) & (points < most)]
    first, last = inner[[0, -1]] if len(inner) else (least, most)
    levels = np.r_[0, shares[:-1].cumsum(), 1].clip(low, max(low, 1 - high))
    values = np.r_[least, points.clip(first, last), most]
    return values, np.diff(levels, prepend=0, append=1)


def _find_kinds(shapes: Floats) -> Ints:
    """Number the rows so that those with one number have nearly the same shape.

    Each of them is then replaced by their mixture, which leaves the mean as it is.
    """
    if len(shapes) <= _MAX_KINDS:
        return np.arange(len(shapes))
    shapes = shapes / binary_unit(shapes, axis=(0, 1)) * len(shapes)
    tree = DecisionTreeRegressor(max_leaf_nodes=_MAX_KINDS, random_state=0)
    return np.unique(tree.fit(shapes, shapes).apply(shapes), return_inverse=True)[1]


def _merge_near(points: Floats) -> Floats:
    """Sort values and weights, (2, m), and merge the values that nearly agree."""
    points = points[:, points[1] > NEGLIGIBLE]
    values, weights = points.take(np.argsort(points[0]), axis=1)
    keys = np.sign(values) * (np.abs(values).view(np.int64) >> _DROPPED_BITS)
    return np.stack(merge_runs(keys, values, weights))


def _mix(terms: Terms, levels: Floats, correlation: float) -> tuple[Floats, Floats]:
    """Return the points of the total and their probabilities."""
    n_rows = terms.counts.sum()
    if correlation == 0 or n_rows == 1:
        return terms.convolve(levels[1] - levels[0])
    loading, noise = np.sqrt([correlation, max(1 - correlation, NEGLIGIBLE)])
    # At this spacing, the sums of up to 16 rows at neighbouring nodes overlap.
    spacing = np.clip(noise / loading / np.sqrt(min(n_rows, 16)), 0.02, 0.5)
    nodes = np.arange(spacing / 2, _FACTOR_RANGE, spacing)
    nodes, scores = np.r_[-nodes[::-1], nodes], ndtri(levels)
    sums = [
        terms.convolve(np.diff(ndtr((scores - loading * node) / noise), axis=0)[0])
        for node in nodes
    ]
    # Sums of more rows leave gaps, which are filled with shifted copies of them.
    mean = PchipInterpolator(nodes, [values @ weights for values, weights in sums])
    parts = []
    for node, (values, weights) in zip(nodes, sums, strict=True):
        gap, spread = mean(node, 1) * spacing, np.abs(values - mean(node)) @ weights
        count = 1 + int(gap / max(spread, gap / _MAX_SHIFTS)) if gap > 0 else 1
        factors = node + spacing * ((np.arange(count)[:, None] + 0.5) / count - 0.5)
        shifted = values + (mean(factors) - mean(node))
        shares = weights * np.exp(-0.5 * factors**2) / count
        parts.append([shifted.ravel(), shares.ravel()])
    return condense(*np.hstack(parts))
