"""The record that forecasts the targets of training rows with similar codes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.linalg.lapack import dpttrs

from .._checks import Floats, Ints
from .._encoding._targets import TargetEncoding
from ._candidates import Candidates
from ._library import NUMPY, Array
from ._members import Members
from ._passes import LEAST_SQUARE, distance_factor

JOINT_ATOMS = 256  # the nearest candidates that make a forecast of several outputs


@dataclass(frozen=True, kw_only=True)
class Lookup:
    """The candidates, their codes (M, C, size), and how distances become weights."""

    kind: Literal["lookup"] = "lookup"
    candidates: Candidates
    codes: Floats
    sharpness: float = 1.0  # a factor on the distances
    twin_bonus: float = 0.0  # added to the logit of a row with identical features
    blur: float = 0.0  # in mean absolute deviations on the scale of training
    precision: Literal["float32", "float64"] = "float32"  # of `atom_shares`

    def members(
        self, queries: Array, places: Ints | None, target: TargetEncoding
    ) -> Members:
        """Forecast the rows that have the codes ``queries`` (M, n, size)."""
        candidates = self.candidates
        if candidates.y.shape[1] == 1:
            weights = self.blurred(self.atom_shares(queries, places), target)
            values = np.broadcast_to(candidates.atoms()[:, None], (*weights.shape, 1))
        else:
            shares = self.shares(queries, places)
            nearest = [largest_shares(s, JOINT_ATOMS) for s in shares]
            index, weights = map(np.concatenate, zip(*nearest, strict=True))
            values = candidates.y[index]
            weights /= weights.sum(2, keepdims=True)
        return Members(values, weights, standardised=False)

    def shares(self, queries: Array, places: Ints | None) -> Iterator[Floats]:
        """Yield each member's probabilities, (rows, M, C), a few rows at a time.

        Training rows, named by ``places``, get nothing from themselves or their group.
        """
        for similar in self._similarities(queries, places, "float64"):
            yield (similar / similar.sum(2, keepdims=True)).swapaxes(0, 1)

    def atom_shares(self, queries: Array, places: Ints | None) -> Floats:
        """Return `shares`, summed over each atom's candidates, (n, M, n_atoms)."""
        starts, dtype = self.candidates.starts, self.precision
        sums = np.hstack(
            [
                np.add.reduceat(similar, starts, 2)
                for similar in self._similarities(queries, places, dtype)
            ]
        )
        shares = np.ascontiguousarray(sums.swapaxes(0, 1), np.float64)
        totals = shares.sum(2, keepdims=True)
        shares /= np.maximum(totals, 1e-300)
        # Far from all candidates, float32 is too coarse.
        if len(far := np.flatnonzero((totals < 1e-18).any(axis=(1, 2)))):
            exact = self.shares(
                queries[:, far], None if places is None else places[far]
            )
            shares[far] = np.concatenate([np.add.reduceat(s, starts, 2) for s in exact])
        return shares

    def _similarities(
        self, queries: Array, places: Ints | None, dtype: str
    ) -> Iterator[Array]:
        """Yield the candidates' weights times their similarity, (M, rows, C)."""
        if dtype == "float32":
            left, right = _on_grid(queries, LEAST_SQUARE), self._factor_on_grid
        else:
            left = distance_factor(NUMPY, queries, LEAST_SQUARE)
            right = distance_factor(NUMPY, self.codes)
        step, total = max(16, 2**16 // right[:, 0].size), self.candidates.weight.sum()
        for start in range(0, left.shape[1], step):
            rows = slice(start, start + step)
            weight = self._weight(None if places is None else places[rows])
            squares = np.empty((*left[:, rows].shape[:2], right.shape[2]), dtype)
            for first in range(0, right.shape[2], 1024):  # which stay in the cache
                some = slice(first, first + 1024)
                squares[..., some] = left[:, rows] @ right[..., some]
            # Logits below -60 would lead to denormal numbers, which are slow.
            most = (60 / self.sharpness) ** 2 if dtype == "float32" else np.inf
            logits = np.sqrt(squares.clip(0, most, out=squares), out=squares)
            if self.twin_bonus and logits.min() < (twin := LEAST_SQUARE**0.5 + 1e-7):
                logits[logits < twin] -= self.twin_bonus / self.sharpness
            logits *= -self.sharpness
            if dtype == "float64":
                logits[:, np.broadcast_to(weight == 0, logits.shape[1:])] = -np.inf
                logits = np.maximum(logits - logits.max(2, keepdims=True), -60)
            similar = np.exp(logits, out=logits)
            similar *= (weight / total).astype(dtype)
            yield similar

    @cached_property
    def _factor_on_grid(self) -> Floats:
        return _on_grid(self.codes).copy()

    def _weight(self, places: Ints | None) -> Floats:
        """Return the weights, (C,) or (rows, C), that some rows may use."""
        known = self.candidates
        if places is None:
            return known.weight
        weight = np.where(
            known.place == places[:, None], known.duplicates, known.weight
        )
        if (group := known.group_of_place) is not None:
            weight *= group[known.place] != group[places, None]
        weight[~weight.any(1)] = 1.0  # nobody else is a candidate
        return weight

    def blurred(self, shares: Floats, target: TargetEncoding) -> Floats:
        """Pass 35% of each atom's probability (..., n_atoms) to targets nearby.

        A forecast that rests on a few rows has gaps between their targets. Atom i gives
        to atom j in proportion to j's weight times exp(-distance / width). A bound
        neither gives nor takes.
        """
        known, atoms = self.candidates, self.candidates.atoms()
        if not self.blur or len(atoms) == 1:
            return shares
        inside = (atoms != target.lower) & (atoms != target.upper)
        atoms = target.log_scale.inverse(atoms) if target.log_scale else atoms
        mass = np.add.reduceat(known.weight, known.starts)
        mass = np.maximum(mass / mass.sum(), 1e-100)
        width = self.blur * (mass @ np.abs(atoms - mass @ atoms)) + 1e-300
        steps = np.diff(atoms).clip(1e-100 * width, 150 * width) / width
        # The kernel's inverse is tridiagonal, with these factors.
        factors = np.append(-1 / np.expm1(-2 * steps), 1.0), -np.exp(-steps)

        def spread(rows: Floats) -> Floats:
            return dpttrs(*factors, rows.reshape(-1, len(atoms)).T)[0].T

        taken, given = inside * mass, 0.35 * inside
        reached = np.where(inside, spread(taken)[0], 1.0)
        arriving = spread(shares * (given / reached)).reshape(shares.shape)
        return arriving * taken + shares * (1 - given)


def _on_grid(codes: Array, least: float | None = None) -> Floats:
    """Return the factor of rounded codes, whose products are exact in any order."""
    step = 2.0**-18
    least = least and round(least / step**2) * step**2
    return distance_factor(NUMPY, np.round(codes / step) * step, least)


def largest_shares(shares: Floats, size: int) -> tuple[Ints, Floats]:
    """Return where the largest shares are along the last axis, and the shares."""
    # Rounding lets position, not arithmetic noise, decide between equal candidates.
    index = np.argsort(-shares.astype(np.float32), axis=-1, kind="stable")[..., :size]
    return index, np.take_along_axis(shares, index, -1)
