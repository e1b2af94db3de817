"""The values that a target can take."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Bools, Floats


class Support:
    """How a latent variable becomes the target: rounded if ``integer``, then clipped.

    Bounds are scalars or have shape (k,); those of an integer target are moved
    inwards to whole numbers. The methods work on arrays of shape (n, k, j).
    """

    def __init__(
        self,
        lower: ArrayLike = -np.inf,
        upper: ArrayLike = np.inf,
        integer: bool = False,
    ) -> None:
        low, high = (
            np.asarray(bound, dtype=np.float64).reshape(-1, 1)
            for bound in (lower, upper)
        )
        if integer:
            low, high = np.ceil(low), np.floor(high)
        if not np.all((low <= high) & (low < np.inf) & (high > -np.inf)):
            raise ValueError(
                f"No {'whole ' if integer else ''}number lies between the bounds "
                f"{lower!r} and {upper!r}."
            )
        self.lower, self.upper = np.broadcast_arrays(low, high)
        self.integer = bool(integer)
        self.bounded = bool(np.isfinite(low).any() or np.isfinite(high).any())
        self.has_masses = self.integer or self.bounded

    @classmethod
    def shared_by(cls, ends: Floats, integer: bool) -> "Support":
        """Return the support of rows with the least and greatest values (n, k, 2).

        A bound that differs from row to row says nothing about further rows.
        """
        shared = np.where(np.all(ends == ends[:1], axis=0), ends[0], [-np.inf, np.inf])
        return cls(shared[:, 0], shared[:, 1], integer)

    def marginal(self, j: int) -> "Support":
        """Return the support of one output."""
        j = j if len(self.lower) > 1 else 0
        return Support(self.lower[j], self.upper[j], self.integer)

    def clip(self, values: Floats) -> Floats:
        """Move values into the bounds."""
        return np.clip(values, self.lower, self.upper) if self.bounded else values

    def apply(self, latent: Floats) -> Floats:
        """Turn latent values into targets."""
        return self.clip(np.floor(latent + 0.5) if self.integer else latent)

    def threshold(self, y: Floats, strict: bool = False) -> Floats:
        """Return the latent value below which the target is <= y (< y if strict)."""
        if not self.has_masses:
            return y
        if strict:
            cut = np.ceil(y) - 0.5 if self.integer else y
            never, always = y <= self.lower, y > self.upper
        else:
            cut = np.floor(y) + 0.5 if self.integer else y
            never, always = y < self.lower, y >= self.upper
        return np.where(never, -np.inf, np.where(always, np.inf, cut))

    def contains(self, y: Floats) -> Bools:
        """Tell which values the target can take."""
        inside = (y >= self.lower) & (y <= self.upper)
        return inside & (y == np.floor(y)) if self.integer else inside

    def at_bound(self, y: Floats) -> Bools:
        """Tell which values lie on a bound."""
        return (y == self.lower) | (y == self.upper)

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        """Move values onto a point mass within ``tolerance``; tell which are on one."""
        on_mass = np.zeros(y.shape, dtype=bool)
        for point in [np.rint(y)] if self.integer else [self.lower, self.upper]:
            near = np.abs(y - point) <= tolerance
            y, on_mass = np.where(near, point, y), on_mass | near
        return y, on_mass

    def check_joint_density(self) -> None:
        """Refuse a joint density that would mix masses and densities."""
        if self.has_masses:
            raise ValueError(
                "Several outputs with bounds or integer values have no joint density. "
                "Use the energy score (crps), or the density of marginal(j)."
            )


REAL_LINE = Support()


def hull(supports: Sequence[Support]) -> Support:
    """Return the smallest support that holds all of the given ones."""
    return Support(
        reduce(np.minimum, (support.lower for support in supports)),
        reduce(np.maximum, (support.upper for support in supports)),
        all(support.integer for support in supports),
    )
