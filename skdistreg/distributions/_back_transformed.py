"""A forecast of a target that a user has transformed, in the target's own units."""

import warnings
from functools import cached_property, partial

import numpy as np

from .._checks import Bools, Floats
from ._arrays import binary_unit, safe_log, weighted_sum
from ._atoms import Atoms
from ._block import Block
from ._mapped import Mapped
from ._monotone import Map, MonotoneMap, apply_map
from ._support import Support

# Stored models depend on this constant: changing it changes their forecasts.
_PROBES = np.array([0.5, 0.1, 0.9, 1e-11, 1 - 1e-11])

_REMOTE = np.array([1e-9, 1 - 1e-9])  # no data say anything about levels beyond these
_REMOTE_SHARE = 0.05  # of a result, that may come from there without a warning
_LEAST_MASS = 1e-10  # a difference of two cdfs is not reliable below this
_UNSEEN_MASS = 1e-3  # the most that is given to a point mass which no draw has hit


def _one_column(function: Map, j: int, filler: Floats, values: Floats) -> Floats:
    """Map column j alone, beside values that are valid for the other columns."""
    table = np.tile(filler, (len(values), 1))
    table[:, j] = values[:, 0]
    return np.asarray(function(table))[:, [j]]


class BackTransformed(Mapped):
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

    def __init__(self, block: Block, inverse: Map, forward: Map) -> None:
        super().__init__(block)
        probes = block.quantile(_PROBES)
        ends = probes[..., 3:]
        if self.discrete:
            values = self._latent_atoms().values
            ends = np.stack([values.min(axis=-1), values.max(axis=-1)], axis=-1)
        self.map = MonotoneMap(
            inverse, forward, probes[..., :3], ends, lambda: self._latent_atoms().values
        )
        # The extent of the forecast, without the atoms that have almost no weight.
        self.extent = np.diff(np.clip(probes[..., 3:], self.map.low, self.map.high))
        self.rising = self.map.rising

    @cached_property
    def support(self) -> Support:  # type: ignore[override]
        latent, map_ = self.block.support, self.map
        bounds = np.concatenate([latent.lower, latent.upper], axis=-1)
        bounds = np.where(map_.rising, bounds, bounds[..., ::-1])
        finite = np.where(np.isfinite(bounds), bounds, map_.anchor)
        kept = np.isfinite(bounds) & map_.is_valid(finite)
        ends = np.where(kept, apply_map(map_.inverse, finite), map_.domain)[0]
        return Support(ends[:, 0], ends[:, 1])

    def _locate(self, y: Floats) -> tuple[Floats, Bools, Bools]:
        """Return y's latent values, which of them exist, and which are masses of Z."""
        latent = self.map.to_latent(y)
        exists = ~np.isnan(latent)
        latent = np.where(exists, latent, self.map.anchor)
        # The round trip must not carry a target off a bound or a whole number.
        tolerance = 1e-12 * (np.abs(latent) + self.extent) + 1e-15
        latent, on_mass = self.block.snap(latent, tolerance)
        return latent, exists, on_mass

    def _latent_atoms(self, joint: bool = False) -> Atoms:
        return self.block.atoms(joint).without_negligible()

    def _to_target(self, latent: Floats) -> Floats:
        return self.map.to_target(latent)

    def marginal(self, j: int) -> "BackTransformed":
        return BackTransformed(
            self.block.marginal(j),
            partial(_one_column, self.map.inverse, j, self.map.anchor[0, :, 0]),
            partial(_one_column, self.map.forward, j, self.map.middle[0, :, 0]),
        )

    def snap(self, y: Floats, tolerance: Floats) -> tuple[Floats, Bools]:
        latent, exists, on_mass = self._locate(y)
        mass = self.map.to_target(latent)
        y = np.where(on_mass & (np.abs(mass - y) <= tolerance), mass, y)
        y, gathered = self.map.gathers(y, latent, tolerance)
        return y, exists & (on_mass | gathered)

    def _cut(self, y: Floats, strict: bool) -> Floats:
        first, last = self.map.target_range
        least, most = self.map.preimage(y, self._locate(np.clip(y, first, last))[0])
        never, always = (y <= first, y > last) if strict else (y < first, y >= last)
        cut, end = np.where(self.rising == strict, least, most), self.map.sign * np.inf
        return np.where(never, -end, np.where(always, end, cut))

    def logpdf(self, y: Floats) -> Floats:
        latent, exists, on_mass = self._locate(y)
        latent_logs = self.block.logpdf(latent)
        log_slopes = np.where(on_mass, 0.0, np.log(self.map.slope(y, latent)))
        logs = latent_logs + log_slopes.sum(axis=1)
        gathered = self.map.gathers(y, latent)[1] & exists
        if gathered.any():
            if self.n_outputs > 1:
                raise ValueError(
                    "The transform gives some of these targets a point mass, so there "
                    "is no joint density. Use the energy score (crps), or the density "
                    "of marginal(j)."
                )
            mass = (self.cdf(y) - self.cdf(y, strict=True))[:, 0]
            # A mass too small to measure gets that of the latent values around it.
            around = latent_logs + np.log(np.maximum(self.map.width[:, 0], 1e-300))
            around = np.minimum(around, np.log(_UNSEEN_MASS))
            unseen = np.where(on_mass[:, 0], latent_logs, around)
            masses = np.where(mass > _LEAST_MASS, safe_log(np.abs(mass)), unseen)
            logs = np.where(gathered[:, 0], masses, logs)
        return np.where(exists.all(axis=1), logs, -np.inf)

    def mean(self) -> Floats:
        return self._checked_atoms("mean", power=1).mean()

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
        map_ = self.map
        ends = np.clip(self.block.quantile(_REMOTE), map_.low, map_.high)
        beyond = (latent < ends[..., :1]) | (latent > ends[..., 1:])
        return beyond & (map_.walls[..., :1] < latent) & (latent < map_.walls[..., 1:])

    def _checked_atoms(self, name: str, power: int) -> Atoms:
        """Return the atoms, with a warning if remote ones decide a moment."""
        latent = self._latent_atoms()
        atoms = self._map_atoms(latent)
        distances = np.abs(atoms.values - self.map.to_target(self.map.anchor))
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
