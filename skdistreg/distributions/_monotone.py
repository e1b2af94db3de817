"""A user's transform of the target, confined to where it is finite and monotone.

Arrays have the blocks' shape (n, k, j). A latent value is a transformed target.
"""

import warnings
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from .._checks import Bools, Floats, Ints
from ._arrays import TINY
from ._roots import last_true

Map = Callable[[Floats], Floats]

_ENDLESS = 1e30  # a map that takes targets of this size is taken to have no limit
_SIDES = np.array([-1.0, 1.0])
_FLAT = 1e-4  # of a forecast's width: a map that is constant for so long is flat


def apply_map(function: Map, values: Floats) -> Floats:
    """Apply a map of (N, k) arrays to values (n, k, j)."""
    n, k, j = values.shape
    with np.errstate(all="ignore"), warnings.catch_warnings():
        # Values outside the map's domain are expected, and dealt with by the caller.
        warnings.filterwarnings("ignore", "Some values in column|invalid value")
        mapped = function(np.array(values.mT).reshape(-1, k))  # it may work in place
    return np.asarray(mapped, dtype=np.float64).reshape(n, j, k).mT


class MonotoneMap:
    """The map from latent values to targets, for the forecasts of n rows.

    It is ``inverse`` between each row's ``low`` and ``high``, and constant outside.

    Parameters
    ----------
    inverse, forward : callable
        They undo each other, and take and return arrays of shape (N, k).
    body : array of shape (n, k, 3)
        Each latent forecast's median, and its quantiles at 0.1 and 0.9.
    ends : array of shape (n, k, 2)
        The least and the greatest latent value of each forecast.
    candidates : callable
        Returns latent values (n, k, m), of which the last valid one becomes the limit
        on a side where ``inverse`` runs off to infinity.
    """

    def __init__(
        self,
        inverse: Map,
        forward: Map,
        body: Floats,
        ends: Floats,
        candidates: Callable[[], Floats],
    ) -> None:
        self.inverse, self.forward = inverse, forward
        self.width = body[..., 2:] - body[..., 1:2]
        self.anchor, self.middle = self._find_anchor(body[..., :1])
        # The round trip lands on the branch of the inverse that forward undoes.
        home = self.to_latent(self.middle)
        self.anchor = np.where(np.isfinite(home), home, self.anchor)
        self.rising = ~(self._rise(self.anchor) < 0)
        self.sign = np.where(self.rising, 1.0, -1.0)
        # Latent values at and past a wall all become the target at that wall.
        self.walls, self.wall_targets = self._find_walls(ends)
        self.low, self.high = self._find_limits(ends, candidates)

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
    def domain(self) -> Floats:
        """The least and the greatest target (1, k, 2) that ``forward`` takes."""

        def exists(y: Floats) -> Bools:
            return ~np.isnan(self.to_latent(y))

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
        back = self.to_latent(self._image(ends))
        if np.all(np.abs(back - ends) <= self._step(ends)):  # no wall is in reach
            return walls, walls
        targets = np.where(self.rising, self.domain, self.domain[..., ::-1])
        latent = self.to_latent(targets)
        return np.where(np.isnan(latent), walls, latent), targets

    def _find_limits(
        self, ends: Floats, candidates: Callable[[], Floats]
    ) -> tuple[Floats, Floats]:
        """Return the range of latent values to use, given the forecast's far ends."""
        floor, ceiling = self.walls[..., :1], self.walls[..., 1:]
        ends = np.clip(ends, floor, ceiling)
        fine = self.is_valid(ends) | (ends == floor) | (ends == ceiling)
        if not fine.all():
            values = candidates()
            valid = np.where(self.is_valid(values), values, np.nan)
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

    def is_valid(self, latent: Floats) -> Bools:
        """Tell where the inverse is finite and goes the way that it does elsewhere."""
        image, after = self._image(latent), self._image(latent + self._step(latent))
        # Past a pole, as of 1 / z, it goes the right way but from the wrong side.
        side = np.sign(latent - self.anchor) * self.sign
        ordered = side * (image - self._image(self.anchor)) >= 0
        return ordered & (self.sign * (after - image) >= 0)

    def to_target(self, latent: Floats) -> Floats:
        """Turn latent values into targets."""
        latent = np.clip(latent, self.low, self.high)
        targets = apply_map(self.inverse, latent)
        if np.isfinite(self.walls).any():
            for side in (slice(0, 1), slice(1, 2)):
                on_wall = latent == self.walls[..., side]
                targets = np.where(on_wall, self.wall_targets[..., side], targets)
        return targets

    def to_latent(self, y: Floats) -> Floats:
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
    def target_range(self) -> tuple[Floats, Floats]:
        """Each row's least and greatest target."""
        ends = np.sort(self.to_target(np.concatenate([self.low, self.high], axis=-1)))
        return ends[..., :1], ends[..., 1:]

    def preimage(self, y: Floats, guess: Floats) -> tuple[Floats, Floats]:
        """Return the least and the greatest latent value that become each target.

        They are both ``guess`` unless the map is flat at y, or ``forward`` is not its
        exact inverse there. Targets outside ``target_range`` keep their guess.
        """
        first, last = self.target_range
        step = self.sign * self._step(guess)
        before, after = self.to_target(guess - step), self.to_target(guess + step)
        alone = ((before < y) | (y == first)) & ((y < after) | (y == last))
        rows, points = np.nonzero(((first <= y) & (y <= last) & ~alone).any(axis=1))
        if not len(rows):
            return guess, guess
        part, targets = self._select(rows), y[rows, :, points, None]

        def not_past(latent: Floats) -> Bools:
            return _SIDES * part.sign * (part.to_target(latent) - targets) <= 0

        limits = np.concatenate([part.low, part.high], axis=-1)
        start = np.where(not_past(limits), limits, limits[..., ::-1])
        found = last_true(not_past, start, limits)
        ends = np.stack([guess, guess], axis=-1)
        kept = alone[rows, :, points, None]
        ends[rows, :, points] = np.where(kept, ends[rows, :, points], found)
        return ends[..., 0], ends[..., 1]

    def _select(self, rows: Ints) -> Self:
        """Return a map that has what ``to_target`` needs for some rows."""
        part = copy(self)
        for name in ("low", "high", "sign", "walls", "wall_targets"):
            setattr(part, name, getattr(self, name)[rows])
        return part

    def gathers(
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
            outside = self.to_latent(y + 4 * side * np.spacing(np.abs(y)))
            gathered |= flat | np.isnan(outside)
        return y, gathered

    def slope(self, y: Floats, latent: Floats) -> Floats:
        """Return |d forward / dy| by central differences, one-sided at an edge."""
        step = np.fmax(np.abs(self._rise(latent)), 1e-12 * np.abs(y))
        before, after = y - step, y + step
        left, right = self.to_latent(before), self.to_latent(after)
        run = np.where(np.isnan(right), y, after) - np.where(np.isnan(left), y, before)
        left, right = (np.where(np.isnan(z), latent, z) for z in (left, right))
        with np.errstate(all="ignore"):
            slope = np.abs((right - left) / run)
            # Where forward is flat, as a quantile transform is beyond its data, the
            # chord from the forecast's middle keeps the likelihood finite.
            chord = np.abs((latent - self.anchor) / (y - self.middle))
        slope = np.where(slope > 0, slope, chord)
        return np.where(np.isfinite(slope) & (slope > 0), slope, TINY)
