"""Training targets as draws, weighted by a similarity that the CRPS trains."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ..._checks import Floats
from ..._encoding import Rows
from ..._forecast import Members
from ..._forecast._candidates import MAX_ATOMS, Candidates
from ...distributions._internal import Ints
from ...losses import crps_sorted
from ...nn import NeighborsHead
from .._training import Batch, Budget, MemberRandom
from ._blur import Blur
from ._memory import FAINTEST_LOGIT, Memory
from ._method import Method, Outputs
from ._networks import Networks

_QUERIES = 128  # rows of a batch that are forecast from all the others
# The nearest candidates that make a forecast of several outputs. Stored forecasts
# depend on it.
_JOINT_ATOMS = 256
_SIMILARITY_OPTIONS = {
    "twin_bonus": [0.0, 2.0, 4.0, 8.0, 16.0],
    "sharpness": [0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0],
    "blur": [0.0, 0.01, 0.03, 0.08, 0.16],
}


@dataclass(frozen=True)
class _NeighborsBudget(Budget):
    """Large batches, since a batch's rows are each other's candidates."""

    several_outputs: bool

    def batch_size(self, n_rows: int) -> int:
        return int(np.clip(n_rows / 4, 512, 2048))

    def streaming_batch_size(self, n_rows: int) -> int:
        return _QUERIES  # with one pass, every row must be forecast in it

    def n_steps(self, n_rows: int) -> int:
        return int(np.clip(7 * math.sqrt(n_rows), 100, 2000))

    def head_floats(self, batch_size: int) -> int:
        return batch_size * (batch_size if self.several_outputs else _QUERIES)


@dataclass(frozen=True, kw_only=True, eq=False)
class Neighbors(Method):
    """A softmax of minus the distances between rows' learned codes."""

    location_output = None

    max_candidates: int
    memory: Memory | None = None

    def head(self, n_members: int, width: int, generator: torch.Generator) -> nn.Module:
        return NeighborsHead(n_members, width, generator=generator)

    def loss(self, network: nn.Module, batch: Batch, random: MemberRandom) -> Tensor:
        codes = network(batch.x)
        queries = slice(_QUERIES)
        scores = _scores(codes[:, queries], batch.y[:, queries], codes, batch, True)
        return (scores * batch.weight[:, queries]).mean(1)

    def validation_loss(
        self, network: nn.Module, batch: Batch, seen: Batch, random: MemberRandom
    ) -> Tensor:
        scores = _scores(network(batch.x), batch.y, network(seen.x), seen, False)
        return (scores * batch.weight).mean(1)

    def after_training(
        self, outputs: Outputs, rows: Rows, streamed: Self | None, seed: int
    ) -> Self:
        """Choose the candidates, and compute their codes."""
        before = streamed.memory if streamed else None
        earlier = before.candidates if before else None
        candidates = Candidates.choose(rows, earlier, self.max_candidates, seed)
        codes = outputs(candidates.matrix()).numpy()
        if before is None:
            return replace(self, memory=Memory(candidates, codes, scans=True))
        return replace(self, memory=replace(before, candidates=candidates, codes=codes))

    @property
    def remembered(self) -> Memory:
        """The memory of a method that has been trained."""
        assert self.memory is not None
        return self.memory

    def forecast(
        self, network: nn.Module, x: Tensor, places: Ints | None = None
    ) -> Members:
        """Forecast rows. Training rows, at these ``places``, leave themselves out."""
        memory = self.remembered
        candidates = memory.candidates
        # Round as the candidates' features were, so that identical rows get one code.
        queries = network(x.float().double()).cpu()
        if self.n_outputs == 1:
            weights = memory.atom_shares(queries, places)
            if memory.blur:
                weights = self._blur(weights)
            values = np.broadcast_to(candidates.atoms()[:, None], (*weights.shape, 1))
        else:
            shares = memory.shares(queries, places)
            nearest = [largest_shares(s, _JOINT_ATOMS) for s in shares]
            index, weights = map(np.concatenate, zip(*nearest, strict=True))
            values = candidates.y[index]
            weights /= weights.sum(2, keepdims=True)
        return Members(values, weights, standardised=False)

    @cached_property
    def _blur(self) -> Blur:
        memory = self.remembered
        return Blur(memory.candidates, memory.blur, self.encoding.targets)

    def row_floats(self) -> int:
        return MAX_ATOMS if self.n_outputs == 1 else _JOINT_ATOMS * self.n_outputs

    def budget(self) -> Budget:
        widths = vars(super().budget())
        return _NeighborsBudget(**widths, several_outputs=self.n_outputs > 1)


class NeighborsPredictor(Networks):
    """The trained networks of `Neighbors`, which remember their training rows."""

    method: Neighbors

    @property
    def affordable_rows(self) -> int:
        """The most rows to tune and calibrate on, since each meets every candidate."""
        return 1 + 2**24 // len(self.method.remembered.candidates.y)

    def tuned(self, score: Callable[[Self], float]) -> Self:
        """Tune the similarity for all candidates at once; training saw only batches."""
        best, least = self, score(self)
        for name, options in _SIMILARITY_OPTIONS.items():
            if name == "blur" and self.encoding.n_outputs > 1:
                continue
            known = getattr(best.method.remembered, name)
            variants = [best._with(**{name: option}) for option in options]
            pairs = zip(options, variants, strict=True)
            scores = np.array([least if o == known else score(v) for o, v in pairs])
            first = np.argmax(scores <= scores.min() * (1 + 1e-4))
            best, least = variants[first], scores[first]
        return best

    def tuned_like(self, other: Self) -> Self:
        """Return the predictor with the choices that `tuned` made for another."""
        memory = other.method.remembered
        return self._with(**{key: getattr(memory, key) for key in _SIMILARITY_OPTIONS})

    def _with(self, **changes: float | Floats) -> Self:
        memory = replace(self.method.remembered, **changes)  # type: ignore[arg-type]
        return replace(self, method=replace(self.method, memory=memory))

    def _forecast(self, x: Tensor, places: Ints | None, mask: int | None) -> Members:
        if mask is not None and mask not in self._masked:
            # The candidates get the queries' mask, so that equal rows get equal codes.
            codes = self._outputs(self.method.remembered.candidates.matrix()).numpy()
            self._masked[mask] = self._with(codes=codes).method
        method = self.method if mask is None else self._masked[mask]
        return method.forecast(self.network, x, places)

    @cached_property
    def _masked(self) -> dict[int, Neighbors]:
        return {}


def _scores(
    queries: Tensor, y: Tensor, codes: Tensor, batch: Batch, among: bool
) -> Tensor:
    """Score forecasts (M, Q) made from a batch's rows and their ``codes``.

    If the queries are ``among`` those, as the first rows, none sees itself.
    """
    targets, order = batch.y[..., 0].sort(dim=1)
    if y.shape[-1] == 1:
        codes = codes.gather(1, order.unsqueeze(-1).expand_as(codes))
    else:
        order = torch.arange(order.shape[1], device=order.device).expand_as(order)
    prior = batch.weight.gather(1, order).clamp_min(1e-30).log().unsqueeze(1)
    logits = prior - NeighborsHead.distances(queries, codes, FAINTEST_LOGIT)
    if among:
        places = order.argsort(dim=1)[:, : y.shape[1], None]
        logits.scatter_(2, places, -1e30)
    weights = logits.softmax(-1)
    if y.shape[-1] == 1:
        return crps_sorted(targets.unsqueeze(1), y[..., 0], weights)
    # The energy score; all rows share the distances between the targets.
    errors = (weights * torch.cdist(y, batch.y)).sum(-1)
    return errors - 0.5 * ((weights @ torch.cdist(batch.y, batch.y)) * weights).sum(-1)


def largest_shares(shares: Floats, size: int) -> tuple[Ints, Floats]:
    """Return where the largest shares are along the last axis, and the shares."""
    # Rounding lets position, not arithmetic noise, decide between equal candidates.
    index = np.argsort(-shares.astype(np.float32), axis=-1, kind="stable")[..., :size]
    return index, np.take_along_axis(shares, index, -1)
