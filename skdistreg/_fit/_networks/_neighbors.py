"""Training targets as draws, weighted by a similarity that the CRPS trains."""

import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from ..._encoding import Rows
from ..._forecast import Candidates, Lookup, Network, Weights
from ..._forecast._candidates import MAX_ATOMS
from ..._forecast._lookup import JOINT_ATOMS
from ...losses import crps_sorted
from ...nn import NeighborsHead
from .._training import Batch, MemberRandom
from ._method import Method

_QUERIES = 128  # rows of a batch that are forecast from all the others


@dataclass(frozen=True, kw_only=True, eq=False)
class Neighbors(Method):
    """A softmax of minus the distances between rows' learned codes."""

    location_output = None

    max_candidates: int

    def head(self, n_members: int, width: int, generator: torch.Generator) -> nn.Module:
        return NeighborsHead(n_members, width, generator=generator)

    def loss(self, network: nn.Module, batch: Batch, random: MemberRandom) -> Tensor:
        codes, seen = network(batch.x), batch.seen
        queries = slice(None if seen else _QUERIES)
        candidates = (network(seen.x), seen) if seen else (codes, batch)
        scores = _scores(codes[:, queries], batch.y[:, queries], *candidates, not seen)
        return (scores * batch.weight[:, queries]).mean(1)

    def record(self, rows: Rows, streamed: Network | None, seed: int) -> Lookup:
        """Choose the candidates, which have no codes yet."""
        before = cast(Lookup, streamed.head) if streamed else None
        earlier = before.candidates if before else None
        chosen = Candidates.choose(rows, earlier, self.max_candidates, seed)
        if before:
            return replace(before, candidates=chosen)
        return Lookup(candidates=chosen, codes=np.zeros(0))

    def trained(
        self, weights: Weights, rows: Rows, streamed: Network | None, seed: int
    ) -> Network:
        # In float64, a row has its stored code on any processor.
        network = super().trained(weights, rows, streamed, seed)
        network, head = replace(network, precision="float64"), network.head
        assert isinstance(head, Lookup)
        codes = network.codes(head.candidates.matrix())
        return replace(network, head=replace(head, codes=codes))

    def row_floats(self) -> int:
        return MAX_ATOMS if self.n_outputs == 1 else JOINT_ATOMS * self.n_outputs

    def head_floats(self, batch_size: int) -> int:
        return batch_size * (_QUERIES if self.n_outputs == 1 else batch_size)

    def batch_size(self, n_rows: int, streaming: bool) -> int:
        # A batch's rows are each other's candidates. One pass must forecast them all.
        return _QUERIES if streaming else int(np.clip(n_rows / 4, 512, 2048))

    def n_steps(self, n_rows: int) -> int:
        return int(np.clip(7 * math.sqrt(n_rows), 100, 2000))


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
    # Beyond the limit, weights would be denormal numbers, which are slow.
    logits = prior - NeighborsHead.distances(queries, codes, limit=45.0)
    if among:
        places = order.argsort(dim=1)[:, : y.shape[1], None]
        logits.scatter_(2, places, -1e30)
    weights = logits.softmax(-1)
    if y.shape[-1] == 1:
        return crps_sorted(targets.unsqueeze(1), y[..., 0], weights)
    # The energy score; all rows share the distances between the targets.
    errors = (weights * torch.cdist(y, batch.y)).sum(-1)
    return errors - 0.5 * ((weights @ torch.cdist(batch.y, batch.y)) * weights).sum(-1)
