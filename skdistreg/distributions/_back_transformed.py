"""A forecast of a target that a user has transformed, in the target's own units.

Arrays have the blocks' shape (n, k, j). A latent value is a transformed target.
"""

import warnings
from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from typing import Self

import numpy as np

from .._checks import Bools, Floats, Ints
from ._arrays import TINY, binary_unit, last_true, safe_log, weighted_sum
from ._atoms import Atoms
from ._block import Block
from ._mapped import Mapped
from ._support import Support

Map = Callable[[Floats], Floats]

_ENDLESS = 1e30  # a map that takes targets of this size is taken to have no limit
_SIDES = np.array([-1.0, 1.0])
_FLAT = 1e-4  # of a forecast's width: a map that is constant for so long is flat
# Stored models depend on this constant: changing it changes their forecasts.
_PROBES = np.array([0.5, 0.1, 0.9, 1e-11, 1 - 1e-11])

_REMOTE = np.array([1e-9, 1 - 1e-9])  # no data say anything about levels beyond these
_REMOTE_SHARE = 0.05  # of a result, that may come from there without a warning
_LEAST_MASS = 1e-10  # a difference of two cdfs is not reliable below this
_UNSEEN_MASS = 1e-3  # the most that is given to a point mass which no draw has hit


def apply_map(function: Map, values: Floats) -> Floats:
    """Apply a map of (N, k) arrays to values (n, k, j)."""
    n, k, j = values.shape
    with np.errstate(all="ignore"), warnings.catch_warnings():
        # Values outside the map's domain are expected, and dealt with by the caller.
        warnings.filterwarnings("ignore", "Some values in column|invalid value")
        mapped = function(np.array(values.mT).reshape(-1, k))  # it may work in place
    return np.asarray(mapped, dtype=np.float64).reshape(n, j, k).mT


class _Invertible(Mapped):
    """A user's map of latent values, confined to where it is finite and monotone.

    It is ``inverse`` between each row's ``low`` and ``high``, and constant outside.
    """

    def __init__(self, block: Block, inverse: Map, forward: Map) -> None:
        super().__init__(block)
        self.inverse, self.forward = inverse, forward
        probes = block.quantile(_PROBES)
        self.width, ends = probes[..., 2:3] - probes[..., 1:2], probes[..., 3:]
        if self.discrete:
            values = self._latent_atoms().values
            ends = np.stack([values.min(axis=-1), values.max(axis=-1)], axis=-1)
        self.anchor, self.middle = self._find_anchor(probes[..., :1])
        # The round trip lands on the branch of the inverse that forward undoes.
        home = self._to_latent(self.middle)
        self.anchor = np.where(np.isfinite(home), home, self.anchor)
        self.rising = ~(self._rise(self.anchor) < 0)
        self.sign = np.where(self.rising, 1.0, -1.0)
        # Latent values at and past a wall all become the target at that wall.
        self.walls, self.wall_targets = self._find_walls(ends)
        self.low, self.high = self._find_limits(ends)
        # The extent of the forecast, without the atoms that have almost no weight.
        self.extent = np.diff(np.clip(probes[..., 3:], self.low, self.high))

    def _latent_atoms(self, joint: bool = False) -> Atoms:
        return self.block.atoms(joint).without_negligible()

    def _find_anchor(self, latent: Floats) -> tuple[Floats, Floats]:
        """Return a valid latent value for each row, and its image."""
        for _ in range(400):
            image = apply_map(self.inverse, latent)
            if np.isfinite(image).all():
                return latent, image
            latent = np.where(np.isfinite(image), latent, 0.9 * latent)
        raise ValueError(
            "The target's inverse transform gives NaN or infinity for a whole forecast."
        )

    @cached_property
    def _domain(self) -> Floats:
        """The least and the greatest target (1, k, 2) that ``forward`` takes."""

        def exists(y: Floats) -> Bools:
            return ~np.isnan(self._to_latent(y))

        inside, far = np.broadcast_arrays(self.middle[:1], _SIDES * _ENDLESS)
        endless = exists(far)
        inside = np.where(endless, far, inside)
        # Most domains end at 0, and trying there first spares the bisection.
        for guess in (np.nextafter(0, 1), 0.0, np.nextafter(0, -1)):
            between = (np.minimum(inside, far) < guess) & (guess < np.fmax(inside, far))
            found = exists(np.where(between, guess, inside))
            inside = np.where(between & found, guess, inside)
            far = np.where(between & ~found, guess, far)
        edge = last_true(exists, inside, far)
        # Rounding inside forward can let it take a float or two past its true end.
        short = np.vectorize(lambda end: float(f"{end:.14g}"))(edge)
        edge = np.where(exists(short), short, edge)
        return np.where(endless, _SIDES * np.inf, edge)

    def _find_walls(self, ends: Floats) -> tuple[Floats, Floats]:
        """Return the latent values (n, k, 2) where the domain ends, and the targets."""
        walls = np.broadcast_to(_SIDES * np.inf, ends.shape)
        back = self._to_latent(self._image(ends))
        if np.all(np.abs(back - ends) <= self._step(ends)):  # no wall is in reach
            return walls, walls
        targets = np.where(self.rising, self._domain, self._domain[..., ::-1])
        latent = self._to_latent(targets)
        return np.where(np.isnan(latent), walls, latent), targets

    def _find_limits(self, ends: Floats) -> tuple[Floats, Floats]:
        """Return the range of latent values to use, given the forecast's far ends."""
        floor, ceiling = self.walls[..., :1], self.walls[..., 1:]
        ends = np.clip(ends, floor, ceiling)
        fine = self._is_valid(ends) | (ends == floor) | (ends == ceiling)
        if not fine.all():
            values = self._latent_atoms().values
            valid = np.where(self._is_valid(values), values, np.nan)
            last = np.stack([np.fmin.reduce(valid, -1), np.fmax.reduce(valid, -1)], -1)
            # With no valid value at all, a row's forecast is the nearest that is known.
            ends = np.where(fine, ends, np.where(np.isnan(last), self.anchor, last))
        return ends[..., :1], ends.max(axis=-1, keepdims=True)

    def _step(self, latent: Floats) -> Floats:
        step = 1e-6 * self.width + 1e-7 * np.abs(latent)
        return np.where(step > 0, step, 1e-7)

    def _image(self, latent: Floats) -> Floats:
        """Apply ``inverse``, with NaN where it is not finite."""
        image = apply_map(self.inverse, latent)
        return np.where(np.isfinite(image), image, np.nan)

    def _rise(self, latent: Floats) -> Floats:
        """Return the change of the inverse over a small step; NaN if it has none."""
        return self._image(latent + self._step(latent)) - self._image(latent)

    def _is_valid(self, latent: Floats) -> Bools:
        """Tell where the inverse is finite and goes the way that it does elsewhere."""
        image, after = self._image(latent), self._image(latent + self._step(latent))
        # Past a pole, as of 1 / z, it goes the right way but from the wrong side.
        side = np.sign(latent - self.anchor) * self.sign
        ordered = side * (image - self._image(self.anchor)) >= 0
        return ordered & (self.sign * (after - image) >= 0)

    def _to_target(self, latent: Floats) -> Floats:
        """Turn latent values into targets."""
        latent = np.clip(latent, self.low, self.high)
        targets = apply_map(self.inverse, latent)
        if np.isfinite(self.walls).any():
            for side in (slice(0, 1), slice(1, 2)):
                on_wall = latent == self.walls[..., side]
                targets = np.where(on_wall, self.wall_targets[..., side], targets)
        return targets

    def _to_latent(self, y: Floats) -> Floats:
        """Apply ``forward``, with NaN outside its domain."""
        given = np.isfinite(y)
        y = np.where(given, y, 1.0)  # scikit-learn's transformers refuse infinity
        try:
            latent = apply_map(self.forward, y)
        except ValueError:  # Box-Cox refuses a whole array for one value <= 0
            given &= y > 0
            latent = apply_map(self.forward, np.where(given, y, 1.0))
        return np.where(given & np.isfinite(latent), latent, np.nan)

    @cached_property
    def _target_range(self) -> tuple[Floats, Floats]:
        """Each row's least and greatest target."""
        ends = np.sort(self._to_target(np.concatenate([self.low, self.high], axis=-1)))
        return ends[..., :1], ends[..., 1:]

    def _preimage(self, y: Floats, guess: Floats) -> tuple[Floats, Floats]:
        """Return the least and the greatest latent value that become each target.

        They are both ``guess`` unless the map is flat at y, or ``forward`` is not its
        exact inverse there. Targets outside ``_target_range`` keep their guess.
        """
        first, last = self._target_range
        step = self.sign * self._step(guess)
        before, after = self._to_target(guess - step), self._to_target(guess + step)
        alone = ((before < y) | (y == first)) & ((y < after) | (y == last))
        rows, points = np.nonzero(((first <= y) & (y <= last) & ~alone).any(axis=1))
        if not len(rows):
            return guess, guess
        part, targets = self._select(rows), y[rows, :, points, None]

        def not_past(latent: Floats) -> Bools:
            return _SIDES * part.sign * (part._to_target(latent) - targets) <= 0

        limits = np.concatenate([part.low, part.high], axis=-1)
        start = np.where(not_past(limits), limits, limits[..., ::-1])
        found = last_true(not_past, start, limits)
        ends = np.stack([guess, guess], axis=-1)
        kept = alone[rows, :, points, None]
        ends[rows, :, points] = np.where(kept, ends[rows, :, points], found)
        return ends[..., 0], ends[..., 1]

    def _select(self, rows: Ints) -> Self:
        """Return a map that has what ``_to_target`` needs for some rows."""
        part = copy(self)
        for name in ("low", "high", "sign", "walls", "wall_targets"):
            setattr(part, name, getattr(self, name)[rows])
        return part

    def _gathers(
        self, y: Floats, latent: Floats, tolerance: Floats | float = 0.0
    ) -> tuple[Floats, Bools]:
        """Tell which targets a whole range of latent values becomes.

        Those are the ends of the domain, and the values at which the inverse is flat.
        A target within ``tolerance`` of the latter is moved onto it.
        """
        step = self._step(latent) + _FLAT * self.width
        # Rounding makes every map flat over a short way, which must not count.
        spread = np.abs(self._image(self.anchor + self.width) - self.middle)
        with np.errstate(all="ignore"):
            rounding = 8 * np.spacing(np.abs(y)) / spread * self.width
        step = np.where(np.isfinite(rounding), np.maximum(step, rounding), step)
        gathered = np.zeros(y.shape, dtype=bool)
        for side in _SIDES:
            beside = self._image(latent + side * step)
            flat = np.abs(beside - y) <= tolerance
            y = np.where(flat, beside, y)
            outside = self._to_latent(y + 4 * side * np.spacing(np.abs(y)))
            gathered |= flat | np.isnan(outside)
        return y, gathered

    def _slope(self, y: Floats, latent: Floats) -> Floats:
        """Return |d forward / dy| by central differences, one-sided at an edge."""
        step = np.fmax(np.abs(self._rise(latent)), 1e-12 * np.abs(y))
        before, after = y - step, y + step
        left, right = self._to_latent(before), self._to_latent(after)
        run = np.where(np.isnan(right), y, after) - np.where(np.isnan(left), y, before)
        left, right = (np.where(np.isnan(z), latent, z) for z in (left, right))
        with np.errstate(all="ignore"):
            slope = np.abs((right - left) / run)
            # Where forward is flat, as a quantile transform is beyond its data, the
            # chord from the forecast's middle keeps the likelihood finite.
            chord = np.abs((latent - self.anchor) / (y - self.middle))
        slope = np.where(slope > 0, slope, chord)
        return np.where(np.isfinite(slope) & (slope > 0), slope, TINY)


def _one_column(function: Map, j: int, filler: Floats, values: Floats) -> Floats:
    """Map column j alone, beside values that are valid for the other columns."""
    table = np.tile(filler, (len(values), 1))
    table[:, j] = values[:, 0]
    return np.asarray(function(table))[:, [j]]


class BackTransformed(_Invertible):
    """The distribution of ``inverse(Z)``, where ``block`` forecasts Z.

    ``inverse`` and ``forward`` undo each other, take and return arrays of shape
    (N, k), and are monotone in each column.

    - Where the domain of ``forward`` ends, as that of a square root does at 0, all of
      Z beyond becomes a point mass on that end.
    - Where ``inverse`` is flat, as that of a quantile transform is for tied targets,
      there is a point mass too.
    - Where ``inverse`` runs off to infinity, as a power transform's can, Z stops at the
      row's last valid value. A result that depends on that place gives a warning.

    Quantiles and the cdf of a continuous Z also stop where 1e-11 of it is left.
    """

    @cached_property
    def support(self) -> Support:  # type: ignore[override]
        latent = self.block.support
        bounds = np.concatenate([latent.lower, latent.upper], axis=-1)
        bounds = np.where(self.rising, bounds, bounds[..., ::-1])
        finite = np.where(np.isfinite(bounds), bounds, self.anchor)
        kept = np.isfinite(bounds) & self._is_valid(finite)
        ends = np.where(kept, apply_map(self.inverse, finite), self._domain)[0]
        return Support(ends[:, 0], ends[:, 1])

    def _locate(self, y: Floats) -> tuple[Floats, Bools, Bools]:
        """Return y's latent values, which of them exist, and which are masses of Z."""
        latent = self._to_latent(y)
        exists = ~np.isnan(latent)
        latent = np.where(exists, latent, self.anchor)
        # The round trip must not carry a target off a bound or a whole number.
        tolerance = 1e-12 * (np.abs(latent) + self.extent) + 1e-15
        latent, on_mass = self.block.snap(latent, tolerance)
        return latent, exists, on_mass

    def marginal(self, j: int) -> "BackTransformed":
        return BackTransformed(
            self.block.marginal(j),
            partial(_one_column, self.inverse, j, self.anchor[0, :, 0]),
            partial(_one_column, self.forward, j, self.middle[0, :, 0]),
        )

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        latent, exists, on_mass = self._locate(y)
        mass = self._to_target(latent)
        y = np.where(on_mass & (np.abs(mass - y) <= tolerance), mass, y)
        y, gathered = self._gathers(y, latent, tolerance)
        return y, exists & (on_mass | gathered)

    def _cut(self, y: Floats, strict: bool) -> Floats:
        first, last = self._target_range
        least, most = self._preimage(y, self._locate(np.clip(y, first, last))[0])
        never, always = (y <= first, y > last) if strict else (y < first, y >= last)
        cut, end = np.where(self.rising == strict, least, most), self.sign * np.inf
        return np.where(never, -end, np.where(always, end, cut))

    def logpdf(self, y: Floats) -> Floats:
        latent, exists, on_mass = self._locate(y)
        latent_logs = self.block.logpdf(latent)
        log_slopes = np.where(on_mass, 0.0, np.log(self._slope(y, latent)))
        logs = latent_logs + log_slopes.sum(axis=1)
        gathered = self._gathers(y, latent)[1] & exists
        if gathered.any():
            if self.n_outputs > 1:
                raise ValueError(
                    "The transform gives some of these targets a point mass, so there "
                    "is no joint density. Use the energy score (crps), or the density "
                    "of marginal(j)."
                )
            mass = (self.cdf(y) - self.cdf(y, strict=True))[:, 0]
            # A mass too small to measure gets that of the latent values around it.
            around = latent_logs + np.log(np.maximum(self.width[:, 0], 1e-300))
            around = np.minimum(around, np.log(_UNSEEN_MASS))
            unseen = np.where(on_mass[:, 0], latent_logs, around)
            masses = np.where(mass > _LEAST_MASS, safe_log(np.abs(mass)), unseen)
            logs = np.where(gathered[:, 0], masses, logs)
        return np.where(exists.all(axis=1), logs, -np.inf)

    def mean(self) -> Floats:
        return self._checked_atoms("mean", power=1).mean()

    def std(self) -> Floats:
        return self._checked_atoms("variance", power=2).std()

    def variance_components(self) -> tuple[Floats, Floats]:
        return self._checked_atoms("variance", power=2).variance_components()

    def excess(self, threshold: Floats, sign: float) -> Floats:
        self._checked_atoms("mean", power=1)
        return super().excess(threshold, sign)

    def crps(self, y: Floats) -> Floats:
        latent = self._latent_atoms(joint=self.n_outputs > 1)
        atoms = self._map_atoms(latent)
        scores = atoms.crps(y)
        # A far value of probability p adds p² times its distance to the score.
        remote = self._is_remote(latent.values) * atoms.weights[:, None]
        added = remote.sum(-1) * np.vecdot(remote, np.abs(atoms.values - y[..., None]))
        if np.any(added > _REMOTE_SHARE * scores[:, None]):
            _warn_of_remote_tail("CRPS")
        return scores

    def _is_remote(self, latent: Floats) -> Bools:
        """Tell which latent values lie past a pole, or where no data reach."""
        ends = np.clip(self.block.quantile(_REMOTE), self.low, self.high)
        beyond = (latent < ends[..., :1]) | (latent > ends[..., 1:])
        return beyond & (self.walls[..., :1] < latent) & (latent < self.walls[..., 1:])

    def _checked_atoms(self, name: str, power: int) -> Atoms:
        """Return the atoms, with a warning if remote ones decide a moment."""
        latent = self._latent_atoms()
        atoms = self._map_atoms(latent)
        distances = np.abs(atoms.values - self._to_target(self.anchor))
        terms = (distances / binary_unit(distances)) ** power
        remote = weighted_sum(terms * self._is_remote(latent.values), atoms.weights)
        # A forecast that is nearly one point has no moment to speak of.
        moved = weighted_sum(np.sign(distances), atoms.weights) > 1e3 * _REMOTE[0]
        if np.any(
            moved & (remote > _REMOTE_SHARE * weighted_sum(terms, atoms.weights))
        ):
            _warn_of_remote_tail(name)
        return atoms


def _warn_of_remote_tail(name: str) -> None:
    warnings.warn(
        f"The {name} of some forecasts does not exist, or rests on a tail far beyond "
        "any data, because the inverse of the target's transform grows too fast there. "
        "The value returned depends on where that tail was cut. Quantiles and "
        "probabilities are sound; for the rest, fit without the transform or with a "
        "milder one.",
        UserWarning,
        stacklevel=2,
    )
