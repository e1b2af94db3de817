"""A method together with its weights, which can forecast."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ..._encoding import Encoding, Features
from ..._forecast import Members, row_chunks
from ..._records import from_plain, to_plain
from ..._threads import callers_threads
from ...distributions._internal import Ints
from ...nn import MeanField, MemberCopies
from .._training import Weights, plain_torch
from ._backbone import settle_precision
from ._dropout import MemberDropout, masked
from ._method import Method


@dataclass(frozen=True)
class _Stored:
    method: dict[str, object]
    weights: Weights


@dataclass(frozen=True, eq=False)
class Networks:
    """The `Predictor` of a network method. ``backbone`` is the user's trunk, if any.

    The network is built from the weights when it is first needed, and then kept. It
    is left out of pickles and copies, and so is the ``device`` on which it runs.
    """

    method: Method
    weights: Weights
    backbone: nn.Module | None
    device: str = "cpu"
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.method, self.weights, self.backbone)

    def to_state(self) -> object:
        """Return the method's fields and the weights. The estimator has the rest."""
        method = to_plain(self.method, without=["encoding"])
        return {"method": method, "weights": self.weights}

    @classmethod
    def from_state(
        cls,
        kind: type[Method],
        backbone: nn.Module | None,
        state: object,
        encoding: Encoding,
    ) -> Self:
        """Undo `to_state` for a method of the class ``kind``."""
        stored = from_plain(_Stored, state)
        method = from_plain(kind, stored.method, encoding=encoding)
        return cls(method, stored.weights, backbone)

    @property
    def encoding(self) -> Encoding:
        return self.method.encoding

    @property
    def n_members(self) -> int:
        return self.method.n_members

    @property
    def forecast_floats(self) -> int:
        return self.method.forecast_floats

    @property
    def working_floats(self) -> int:
        budget, layout = self.method.budget(), self.encoding.layout
        width = max(budget.input_width + len(layout.cardinalities), budget.trunk_width)
        return self.n_members * width + self.forecast_floats

    def members(self, features: Features, places: Ints | None = None) -> Members:
        """Forecast encoded rows, as `Predictor.members` describes."""
        with self._evaluating():
            x = self._inputs(features)
            if not self.method.dropout:
                return self._forecast(x, places, None)
            variants = []
            for mask in range(self.method.n_masks):
                with masked(self.network, mask):
                    variants.append(self._forecast(x, places, mask))
            return Members.of_variants(variants)

    def _forecast(self, x: Tensor, places: Ints | None, mask: int | None) -> Members:
        """Forecast rows while the network has this dropout mask on, if any."""
        return self.method.forecast(self.network, x)

    def outputs(self, features: Features) -> Tensor:
        """Return the network's own output (M, n, ...) for rows, without dropout."""
        with self._evaluating():
            return self._outputs(features)

    def _outputs(self, features: Features) -> Tensor:
        chunks = row_chunks(self, features.shape[0])
        parts = [self.network(self._inputs(features[chunk])).cpu() for chunk in chunks]
        return torch.cat(parts, dim=1)

    def trained_backbones(self) -> list[nn.Module]:
        """Return each member's copy of the user's trunk, in evaluation mode."""
        with plain_torch(gradients=False):
            network = build_network(self.method, self.backbone, self.weights)
            trunk = next(m for m in network.modules() if isinstance(m, MemberCopies))
            return [trunk._of_member(member) for member in range(self.n_members)]

    @cached_property
    def network(self) -> nn.Module:
        """The network, in the precision of its forecasts."""
        with plain_torch(gradients=False):
            network = build_network(self.method, self.backbone, self.weights)
            network.to(self._dtype).eval()
            settle_precision(network)
            return network.to(self.device)

    @property
    def _dtype(self) -> torch.dtype:
        return torch.float32 if self.method.tile else torch.float64

    @cached_property
    def _swaps_weights(self) -> bool:
        swapping = MeanField | MemberCopies | MemberDropout
        return any(isinstance(module, swapping) for module in self.network.modules())

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Let threads take turns if the network swaps weights or masks as it runs."""
        turn = self._lock if self._swaps_weights else nullcontext()
        threads = nullcontext() if self.backbone is None else callers_threads()
        with turn, threads, plain_torch(gradients=False):
            yield

    def _inputs(self, features: Features) -> Tensor:
        """Return encoded rows as every member's input, (M, n, d)."""
        dense = features if isinstance(features, np.ndarray) else features.toarray()
        rows = torch.tensor(dense, dtype=self._dtype, device=self.device)
        return rows.expand(self.n_members, -1, -1)


def build_network(
    method: Method, backbone: nn.Module | None, weights: Weights
) -> nn.Module:
    """Return the network, on the CPU, that has these weights."""
    n_members = len(next(iter(weights.values())))
    network = method.network(n_members, torch.Generator(), backbone)
    try:
        network.load_state_dict({k: torch.tensor(v) for k, v in weights.items()})
    except RuntimeError as error:
        raise ValueError(
            f"The fitted weights do not fit the network; was backbone changed? {error}"
        ) from error
    return network
