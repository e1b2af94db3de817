"""How much of a neighbours forecast rests on each candidate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..._checks import Floats
from ..._forecast._candidates import Candidates
from ...distributions._internal import Ints
from ...nn import NeighborsHead

# Stored forecasts depend on the constants from here to _BLOCK.
FAINTEST_LOGIT = 45.0  # smaller weights would lead to denormal numbers, which are slow
_DUPLICATE_DISTANCE = 0.01 + 1e-7  # distances below this are those of identical rows
_GRID = 2.0**18  # a scan rounds codes to multiples of its inverse
_LEAST_SQUARE = round(1e-4 * _GRID**2) / _GRID**2  # as in `NeighborsHead.distances`
_FAINTEST_SCANNED = 60.0  # the same for a scan, whose logits are not shifted
_LEAST_SCANNED = 1e-18  # the mean similarity below which float32 is too coarse
_BLOCK = 2048  # candidates at a time
_LANES = 16  # rows are padded to whole vector registers, so that all round alike
_SCANNED_ROWS = 96  # at a time, so that a block stays in the processor's cache


@dataclass(frozen=True)
class Memory:
    """The candidates, their codes (M, C, size), and how distances become weights."""

    candidates: Candidates
    codes: Floats
    sharpness: float = 1.0  # a factor on the distances
    twin_bonus: float = 0.0  # added to the logit of a row with identical features
    blur: float = 0.0  # the width of a `Blur`
    scans: bool = False  # whether `atom_shares` may use float32; not so in format 1

    def shares(self, queries: Tensor, places: Ints | None) -> Iterator[Floats]:
        """Yield each member's probabilities, (rows, M, C), a few rows at a time.

        Training rows, named by ``places``, get nothing from themselves or their group.
        """
        candidates = self.candidates
        codes = torch.from_numpy(np.require(self.codes, requirements="W"))
        step = max(1, 2**20 // (codes.shape[0] * codes.shape[1]))
        for start in range(0, queries.shape[1], step):
            rows = slice(start, start + step)
            distances = NeighborsHead.distances(queries[:, rows], codes).numpy()
            weight = candidates.weight
            logits = distances * -self.sharpness
            if self.twin_bonus:
                logits[distances < _DUPLICATE_DISTANCE] += self.twin_bonus
            if places is not None and len(weight) > 1:
                own = candidates.place == places[rows, None]
                weight = np.where(own, candidates.duplicates, weight)
                if (group := candidates.group_of_place) is not None:
                    weight *= group[candidates.place] != group[places[rows, None]]
                    weight[~weight.any(1)] = 1.0  # no other group is a candidate
                logits[:, weight == 0] = -np.inf
            logits -= logits.max(2, keepdims=True)
            np.maximum(logits, -FAINTEST_LOGIT, out=logits)
            shares = np.exp(logits, out=logits)
            shares *= weight
            shares /= shares.sum(2, keepdims=True)
            yield shares.swapaxes(0, 1)

    def atom_shares(self, queries: Tensor, places: Ints | None) -> Floats:
        """Return `shares`, summed over each atom's candidates, (rows, M, n_atoms)."""
        n_members, n_rows, _ = queries.shape
        starts = self.candidates.starts
        sums = np.zeros((n_rows, n_members, len(starts)))
        if self.scans:
            for start in range(0, n_rows, _SCANNED_ROWS):
                rows = slice(start, start + _SCANNED_ROWS)
                own = None if places is None else places[rows]
                sums[rows] = self._scan(queries[:, rows], own)
        totals = sums.sum(2, keepdims=True)
        sums /= np.maximum(totals, _LEAST_SCANNED)
        if len(far := np.flatnonzero(~(totals > _LEAST_SCANNED).all(axis=(1, 2)))):
            exact = self.shares(
                queries[:, far], None if places is None else places[far]
            )
            sums[far] = np.concatenate([np.add.reduceat(s, starts, 2) for s in exact])
        return sums

    def _scan(self, queries: Tensor, places: Ints | None) -> Floats:
        """Return the weighted similarities of each atom's candidates to a few rows.

        On a grid, the squared distances are exact in float64, in whatever order they
        are summed. The rest is in float32, and is the same for each row in any company.
        """
        n_members, n_rows, _ = queries.shape
        padded = functional.pad(queries, (0, 0, 0, -n_rows % _LANES), value=0.0)
        points, norms = _on_grid(padded)
        factors = [-2 * points, torch.ones_like(norms), norms + _LEAST_SQUARE]
        right = torch.cat(factors, -1).mT.contiguous()
        shape = n_members, len(self.candidates.starts), right.shape[2]
        sums = torch.zeros(shape, dtype=torch.float32)
        largest_square = (_FAINTEST_SCANNED / self.sharpness) ** 2
        for block in self._blocks:
            kept = None if places is None else self._kept(block.rows, places)
            for left, own, total in zip(block.left, right, sums, strict=True):
                squares = torch.mm(left, own).float()
                squares.clamp_(_LEAST_SQUARE, largest_square)
                duplicates = None
                if self.twin_bonus and squares.numpy().min() < _DUPLICATE_DISTANCE**2:
                    duplicates = np.flatnonzero(
                        squares.numpy() < _DUPLICATE_DISTANCE**2
                    )
                similar = squares.sqrt_().mul_(-self.sharpness)
                np.exp(similar.numpy(), out=similar.numpy())  # faster than torch's
                if duplicates is not None:
                    similar.numpy().reshape(-1)[duplicates] *= math.exp(self.twin_bonus)
                if kept is not None:
                    similar[:, :n_rows] *= kept
                total[block.atoms] += block.sum_by_atom(similar)
        return sums.numpy()[..., :n_rows].transpose(2, 0, 1)

    def _kept(self, rows: slice, places: Ints) -> Tensor:
        """Return the share of each candidate's weight that training rows may use."""
        candidates = self.candidates
        place = candidates.place[rows]
        kept = np.ones((len(place), len(places)), dtype=np.float32)
        if (group := candidates.group_of_place) is not None:
            kept[:] = group[place, None] != group[places]
        own, row = np.nonzero(place[:, None] == places)
        kept[own, row] *= (
            candidates.duplicates[rows][own] / candidates.weight[rows][own]
        )
        return torch.from_numpy(kept)

    @cached_property
    def _blocks(self) -> list["_Block"]:
        points, norms = _on_grid(torch.tensor(self.codes))
        left = torch.cat([points, norms, torch.ones_like(norms)], -1)
        weight, starts = self.candidates.weight, self.candidates.starts
        shares = torch.tensor(weight / weight.sum(), dtype=torch.float32)
        blocks = []
        for start in range(0, len(weight), _BLOCK):
            rows = slice(start, min(start + _BLOCK, len(weight)))
            first, last = np.searchsorted(starts, [start, rows.stop - 1], "right") - 1
            atoms = slice(first, last + 1)
            offsets = torch.tensor((starts[atoms] - start).clip(0), dtype=torch.int64)
            blocks.append(_Block(rows, atoms, left[:, rows], shares[rows], offsets))
        return blocks


@dataclass(frozen=True)
class _Block:
    """Consecutive candidates, and the atoms that they belong to.

    ``left`` (M, C, size + 2) is their factor in the squared distances, and ``offsets``
    say where each atom's candidates begin.
    """

    rows: slice
    atoms: slice
    left: Tensor
    weight: Tensor
    offsets: Tensor

    def sum_by_atom(self, table: Tensor) -> Tensor:
        """Return the weighted sums (n_atoms, n) of a table (C, n)."""
        everyone = torch.arange(len(table))
        return functional.embedding_bag(
            everyone, table, self.offsets, mode="sum", per_sample_weights=self.weight
        )


def _on_grid(codes: Tensor) -> tuple[Tensor, Tensor]:
    """Return rounded codes, and their squared lengths."""
    points = (codes * _GRID).round_() / _GRID
    return points, points.square().sum(-1, keepdim=True)
