"""A forecast of a latent variable, seen through a monotone map."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._checks import Bools, Floats
from ._arrays import TINY, safe_log
from ._atoms import Atoms, Integrand
from ._block import Block, Outline, at_least, outline_levels
from ._draws import Draws
from ._pool import Pool
from ._support import Support


@dataclass(frozen=True, eq=False)
class Curve:
    """The line through the knots ``(x[i], y[i])``, which goes straight on at both ends.

    ``x`` rises strictly. ``y`` may stay level between knots, but not in the first or
    the last piece.
    """

    x: Floats
    y: Floats

    def __call__(self, x: Floats) -> Floats:
        return _along(x, self.x, self.y)

    def inverse(self, y: Floats) -> Floats:
        """Return the x that gives y, for a curve that has no level piece."""
        return _along(y, self.y, self.x)

    def slope(self, x: Floats) -> Floats:
        """Return the derivative at x."""
        piece = np.searchsorted(self.x[1:-1], x)
        return (np.diff(self.y) / np.diff(self.x))[piece]

    def then(self, outer: Self) -> Self:
        """Return the curve of ``outer(self(x))``, if this one has no level piece."""
        x = np.union1d(self.x, self.inverse(outer.x))
        x = x[np.diff(x, prepend=-np.inf) > 1e-9 * (1 + np.abs(x))]
        return type(self)(x, outer(self(x)))


def _along(points: Floats, x: Floats, y: Floats) -> Floats:
    values = np.asarray(np.interp(points, x, y))
    for beyond, end, inner in (points < x[0], 0, 1), (points > x[-1], -1, -2):
        if beyond.any():
            steps = (points[beyond] - x[end]) / (x[end] - x[inner])
            values[beyond] += steps * (y[end] - y[inner])
    return values


class Mapped(Block):
    """The distribution of g(Z), where ``block`` forecasts the latent Z.

    A subclass describes g: where it is ``rising``, what it makes of latent values, and
    where it cuts them. It adds the density, and whatever has a closed form.
    """

    rising: Bools = np.array(True)  # broadcasts to (n, k, 1)

    def __init__(self, block: Block) -> None:
        super().__init__(block.n_rows, block.n_outputs, block.vector)
        self.block, self.discrete = block, block.discrete

    @abstractmethod
    def _to_target(self, latent: Floats) -> Floats:
        """Apply g to latent values (n, k, j)."""

    @abstractmethod
    def _cut(self, y: Floats, strict: bool) -> Floats:
        """Return the latent value that parts the targets <= y, or < y, from the rest.

        It is infinite if all latent values lie on one side.
        """

    def _latent_atoms(self, joint: bool = False) -> Atoms:
        return self.block.atoms(joint)

    def _map_atoms(self, latent: Atoms) -> Atoms:
        return Atoms(self._to_target(latent.values), latent.weights, latent.members)

    @cached_property
    def _draws(self) -> Atoms:
        """The forecast itself, if it is discrete."""
        return self._map_atoms(self._latent_atoms())

    def atoms(self, joint: bool = False) -> Atoms:
        if self.discrete:
            return self._draws
        return self._map_atoms(self._latent_atoms(joint))

    def sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        return self._to_target(self.block.sample(n_samples, rng))

    def expect(self, function: Integrand) -> Floats:
        return self.block.expect(lambda latent: function(self._to_target(latent)))

    def quantile(self, levels: Floats) -> Floats:
        if self.rising.all():
            return self._to_target(self.block.quantile(levels))
        if self.discrete:  # a level on a step belongs to the lower target
            return self._draws.quantile(levels)
        latent_levels = np.where(self.rising, levels, 1 - levels)
        return self._to_target(self.block.quantile(latent_levels))

    def cdf(self, y: Floats, strict: bool = False) -> Floats:
        return self._tail(y, strict, above=False)

    def sf(self, y: Floats) -> Floats:
        return self._tail(y, False, above=True)

    def _tail(self, y: Floats, strict: bool, above: bool) -> Floats:
        """Return P(Y <= y), or P(Y < y) if strict; or if ``above``, the rest."""
        if self.discrete:
            return _tail_of(self._draws, y, strict, above)
        cut = self._cut(y, strict)
        share = ((cut > 0) == (self.rising != above)).astype(np.float64)
        finite = np.isfinite(cut)
        cut = np.where(finite, cut, 0.0)
        for rising in np.unique(self.rising):
            tail = _tail_of(self.block, cut, strict == rising, above == rising)
            share = np.where(finite & (self.rising == rising), tail, share)
        return share


def _tail_of(block: Block | Atoms, cut: Floats, strict: bool, above: bool) -> Floats:
    """Return the cdf at some points, or if ``above``, what it leaves of 1."""
    if not above:
        return block.cdf(cut, strict)
    return at_least(block, cut) if strict else block.sf(cut)


class Affine(Mapped):
    """The distribution of ``Z * factor / divisor + shift``, where ``block`` gives Z.

    The three arrays broadcast to (n, k, 1). The divisor is kept apart so that a point
    mass at 5 divided by 3 lies at exactly ``5 / 3``. A factor of 0 gives a point mass.
    """

    def __init__(
        self,
        block: Block,
        factor: Floats | float = 1.0,
        divisor: Floats | float = 1.0,
        shift: Floats | float = 0.0,
    ) -> None:
        super().__init__(block)
        self.factor, self.divisor, self.shift = (
            np.broadcast_to(array, (block.n_rows, block.n_outputs, 1))
            for array in (factor, divisor, shift)
        )
        self.slope = self.factor / self.divisor
        self.constant, self.rising = self.slope == 0, self.slope >= 0

    @cached_property
    def support(self) -> Support:  # type: ignore[override]
        inner = self.block.support
        ends = np.sort(self._to_target(np.hstack([inner.lower, inner.upper])))
        whole = np.all(self.slope % 1 == 0) and np.all(self.shift % 1 == 0)
        return Support.shared_by(ends, inner.integer and bool(whole))

    def _to_target(self, latent: Floats) -> Floats:
        latent = np.where(self.constant, 0.0, latent)  # it may be infinite
        return latent * self.factor / self.divisor + self.shift

    def _to_latent(self, y: Floats) -> tuple[Floats, Floats]:
        """Return y's latent values, and a bound on their rounding errors."""
        factor = np.where(self.constant, 1.0, self.factor)
        errors = self._rounding(y) * np.abs(self.divisor / factor)
        return (y - self.shift) * self.divisor / factor, errors

    def _rounding(self, y: Floats) -> Floats:
        """Return how far rounding may have moved a point mass that is meant for y."""
        return 4 * np.spacing(np.maximum(np.abs(y), np.abs(self.shift)))

    def marginal(self, j: int) -> "Affine":
        arrays = (array[:, [j]] for array in (self.factor, self.divisor, self.shift))
        return Affine(self.block.marginal(j), *arrays)

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        latent, errors = self._to_latent(y)
        slope = np.where(self.constant, 1.0, np.abs(self.slope))
        latent, on_mass = self.block.snap(latent, errors + tolerance / slope)
        on_mass = np.where(self.constant, np.abs(y - self.shift) <= tolerance, on_mass)
        return np.where(on_mass, self._to_target(latent), y), on_mass

    def _tail(self, y: Floats, strict: bool, above: bool) -> Floats:
        if self.support.integer:  # whole numbers have no rounding errors to allow for
            y = np.ceil(y) if strict else np.floor(y)
        if self.discrete:
            y = y + (-1) ** strict * self._rounding(y)
        return super()._tail(y, strict, above)

    def _cut(self, y: Floats, strict: bool) -> Floats:
        latent, errors = self._to_latent(y)
        # Stepping past the rounding error puts a mass at y on the right side.
        cut = latent + np.where(self.rising == strict, -errors, errors)
        reached = y > self.shift if strict else y >= self.shift
        return np.where(self.constant, np.where(reached, np.inf, -np.inf), cut)

    def logpdf(self, y: Floats) -> Floats:
        if self.n_outputs > 1 and self.constant.any():
            raise ValueError(
                "An output that is multiplied by 0 has no joint density with others. "
                "Use the energy score (crps), or the density of marginal(j)."
            )
        latent, on_mass = self.block.snap(*self._to_latent(y))
        slopes = np.where(on_mass | self.constant, 1.0, np.abs(self.slope))
        logs = self.block.logpdf(latent) - np.log(slopes).sum(axis=1)
        certain = np.where(y == self.shift, 0.0, -np.inf)[:, 0]
        return np.where(self.constant[:, 0], certain, logs)

    def outline(self, spacing: float) -> Outline | None:
        inner, own = self.block.support, self.block.outline(spacing)
        if own is None or inner.integer or np.any(self.slope <= 0):
            return None
        knots = self._to_target(inner.clip(own.knots))
        return Outline(knots, lambda y: own.cdf(self._to_latent(y)[0]))

    def mean(self) -> Floats:
        return self._to_target(self.block.mean()[..., None])[..., 0]

    def variance_components(self) -> tuple[Floats, Floats]:
        slope = self.slope[..., 0]
        within, between = self.block.variance_components()
        return within * slope * slope, between * slope * slope

    def std(self) -> Floats:
        return self.block.std() * np.abs(self.slope[..., 0])

    def excess(self, threshold: Floats, sign: float) -> Floats:
        latent = self._to_latent(threshold)[0]
        excess = np.maximum(sign * (self.shift - threshold), 0.0)[..., 0]
        for direction in (-1.0, 1.0):
            if (rows := np.sign(self.slope[..., 0]) == direction).any():
                own = self.block.excess(latent, sign * direction)
                excess = np.where(rows, own * np.abs(self.slope[..., 0]), excess)
        return excess

    def crps(self, y: Floats) -> Floats:
        if self.n_outputs > 1:
            return super().crps(y)
        scores = self.block.crps(self._to_latent(y[..., None])[0][..., 0])
        slope, distance = self.slope[:, 0, 0], np.abs(y - self.shift[..., 0])[:, 0]
        return np.where(slope == 0, distance, scores * np.abs(slope))


class Warped(Mapped):
    """The distribution of ``support.apply(curve(Z))``, where ``block`` forecasts Z.

    The curve has no level piece, and None stands for the identity. The cdf, quantiles
    and density are exact. Moments and the CRPS come from quadrature.
    """

    def __init__(self, block: Block, curve: Curve | None, support: Support) -> None:
        super().__init__(block)
        self.curve, self.support = curve, support

    def _to_target(self, z: Floats) -> Floats:
        return self.support.apply(self.curve(z) if self.curve else z)

    def _to_latent(self, y: Floats) -> Floats:
        return self.curve.inverse(y) if self.curve else y

    def _cut(self, y: Floats, strict: bool) -> Floats:
        return self._to_latent(self.support.threshold(y, strict))

    def marginal(self, j: int) -> "Warped":
        return Warped(self.block.marginal(j), self.curve, self.support.marginal(j))

    def logpdf(self, y: Floats) -> Floats:
        support, z = self.support, self._to_latent(y)
        if self.n_outputs > 1:
            support.check_joint_density()
        logs = self.block.logpdf(z)
        if self.curve:
            logs = logs - np.log(self.curve.slope(z[:, 0]))
        if not support.has_masses:
            return logs
        # Differences are taken in the nearer tail, where they are accurate.
        below = self.cdf(y, strict=True)
        from_above = self._tail(y, True, above=True) - self.sf(y)
        mass = np.where(below < 0.5, self.cdf(y) - below, from_above)[:, 0]
        # Where a mass underflows, the density stands in for it and keeps it finite.
        is_mass = (support.at_bound(y) | support.integer)[:, 0]
        logs = np.where(is_mass & (mass > TINY), safe_log(abs(mass)), logs)
        return np.where(support.contains(y)[:, 0], logs, -np.inf)

    def outline(self, spacing: float) -> Outline | None:
        own = self.block.outline(spacing)
        if own is None and self.support.integer and self.n_outputs == 1:
            # Rounded atoms would be coarse across the steps that rounding makes.
            own = Outline(self.block.quantile(outline_levels(spacing)), self.block.cdf)
        if own is None:
            return None
        knots = self._to_target(self.block.support.clip(own.knots))
        return Outline(knots, lambda y: own.cdf(self._to_latent(y)))

    def atoms(self, joint: bool = False) -> Atoms:
        if self.n_outputs > 1 or not self.support.integer:
            return super().atoms(joint)
        rule = self.rule(spacing=0.2)
        whole, upward = np.divmod(rule.values, 1.0)  # shared, it keeps the mean
        values = self.support.clip(np.concatenate([whole, whole + (upward > 0)], -1))
        shares = np.concatenate([1 - upward, upward], axis=-1)[:, 0]
        return Atoms(values, np.tile(rule.weights, 2) * shares)

    def variance_components(self) -> tuple[Floats, Floats]:
        total = self.std() ** 2
        between = np.minimum(super().atoms().variance_components()[1], total)
        return total - between, between


def confine(block: Block, support: Support) -> Block:
    """Return a forecast rounded and clipped to a support that it did not know of."""
    own = block.support
    if (
        own.integer >= support.integer
        and np.all(own.lower >= support.lower)
        and np.all(own.upper <= support.upper)
    ):
        return block
    support = Support(
        np.maximum(own.lower, support.lower),
        np.minimum(own.upper, support.upper),
        own.integer or support.integer,
    )
    if isinstance(block, Pool):
        return Pool([confine(part, support) for part in block.blocks], block.weights)
    if not block.discrete:
        return Warped(block, None, support)
    atoms = block.atoms()
    spread = atoms.std()
    unit = np.where(spread > 0, spread, 1.0)
    return Draws.of(atoms, block, support=support, unit=unit)
