"""What sets one network method apart: its head, its loss and its forecast."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..._checks import MAX_DRAWS, MAX_ELEMENTS, Floats
from ..._encoding import Rows
from ..._forecast import Head, Network, Weights
from ...nn import FeatureEmbedding, MemberMLP
from .._training import Batch, Budget, MemberRandom
from ._backbone import Backbone, member_backbone
from ._module import Dropout, NetworkModule

_VARIANTS = 20  # dropout masks or samples of weights in a forecast, over all members


@dataclass(frozen=True, kw_only=True, eq=False)
class Method(Budget):
    """A network method. A subclass gives `head`, `loss`, `record` and `row_floats`.

    A field gets the checked value of the estimator's parameter of the same name.
    """

    #: Whether the members share their batches and one loss.
    trains_jointly: ClassVar[bool] = False
    #: Which of the head's outputs a prior forecast is added to; None if none can be.
    location_output: ClassVar[int | None] = 0

    activation: str
    layer_norm: bool
    shortcuts: bool
    embed_features: bool
    backbone: nn.Module | None
    dropout: float
    has_prior: bool = False  # whether the last k inputs are a prior forecast
    trusts_prior: bool = False
    first_share: float = 0.0  # of a prior that is not trusted, before any training

    def __post_init__(self) -> None:
        size = self.n_members * self.n_masks * self.row_floats()
        if size > (limit := min(4 * MAX_DRAWS * self.n_outputs, MAX_ELEMENTS // 4)):
            raise ValueError(
                f"The forecast of one row would hold {size:,} numbers, above the limit "
                f"of {limit:,}. Use fewer members, draws, heads or components."
            )

    @abstractmethod
    def head(self, n_members: int, width: int, generator: torch.Generator) -> nn.Module:
        """Return the head for a trunk with ``width`` outputs."""

    @abstractmethod
    def loss(self, network: nn.Module, batch: Batch, random: MemberRandom) -> Tensor:
        """Return each member's weighted mean loss, (M,), of any rows.

        Held-out rows come to a network that is not ``training``.
        """

    @abstractmethod
    def record(self, rows: Rows, streamed: Network | None, seed: int) -> Head:
        """Return the record that forecasts with the head's weights.

        ``streamed`` is the result for the chunks of a stream before these ``rows``.
        """

    @staticmethod
    def trunk_sizes(n_rows: int, effort: float) -> list[int]:
        """Return the automatic layers, which widen with the rows and the effort."""
        growth = math.sqrt(effort * min(n_rows, 40_000) / 10_000)
        return [32 * min(max(round(2 * growth), 2), 8)] * 3

    # A method may replace the following.

    @classmethod
    def resolve(cls, given: Mapping[str, object], n_outputs: int) -> dict[str, object]:
        """Return the values of the method's own parameters that may be "auto"."""
        return {}

    def network(self, n_members: int, seed: int = 0) -> nn.Module:
        """Return a new network for some of the members."""
        layout, backbone = self.encoding.layout, self.backbone
        generator = torch.Generator().manual_seed(seed)
        embed = self.embed_features and backbone is None
        # Wide tables get fewer frequencies. A warm start of a stored model needs this.
        room = 200 // max(layout.n_continuous, 1)
        embedding = FeatureEmbedding(
            n_members,
            layout.n_continuous,
            layout.n_plain,
            layout.cardinalities,
            n_frequencies=min(room, 5) if embed else 0,
            gated=embed,
            generator=generator,
        )
        trunk: nn.Module
        if backbone is None:
            trunk = mlp = MemberMLP(
                n_members,
                embedding.out_features,
                self.hidden_layer_sizes,
                activation=self.activation,
                layer_norm=self.layer_norm,
                residual=self.shortcuts,
                generator=generator,
            )
            width = mlp.out_features
        else:
            trunk, width = member_backbone(
                n_members, backbone, embedding.out_features, self.encoding.row_shape
            )
        head = self.head(n_members, width, generator)
        share, location = None, self.location_output
        if self.has_prior and location is not None:
            shape, start = (n_members, 1, self.n_outputs), self.first_share / 3
            share = nn.Parameter(torch.full(shape, start, dtype=torch.float32))
        prior = share, location or 0, self.trusts_prior
        return NetworkModule(embedding, trunk, head, self.dropout, *prior)

    def row_fields(self, rows: Rows) -> Floats | None:
        """Return further numbers (n, f) for each row, which become ``batch.fields``."""
        return None

    def trained(
        self, weights: Weights, rows: Rows, streamed: Network | None, seed: int
    ) -> Network:
        """Return the network that forecasts with these weights; see `record`."""
        module = self.backbone
        return Network(
            encoding=self.encoding,
            weights=weights,
            head=self.record(rows, streamed, seed),
            activation=self.activation,
            layer_norm=self.layer_norm,
            residual=self.shortcuts,
            precision="float32" if module is None else "float64",
            trusts_prior=self.trusts_prior,
            masks=self._masks(weights, seed) if self.dropout else [],
            has_backbone=module is not None,
            backbone=None if module is None else Backbone(module, self.encoding),
        )

    def _masks(self, weights: Weights, seed: int) -> list[NDArray[np.floating]]:
        """Return the dropout masks that all rows share, so that forecasts repeat.

        Each unit is dropped from as near to its share of them as can be, so that a few
        masks have nearly the mean of all.
        """
        head = next(k for k in weights if k.startswith("head") and k.endswith("weight"))
        inner = self.hidden_layer_sizes[:-1] if self.backbone is None else []
        random, masks = np.random.default_rng(seed), []
        for width in *inner, weights[head].shape[1]:
            order, offset = random.random((2, self.n_members, self.n_masks, width))
            levels = (order.argsort(axis=1) + offset[:, :1]) / self.n_masks
            masks.append((levels >= self.dropout) / np.float32(1 - self.dropout))
        return masks

    def objective(
        self, network: nn.Module, batch: Batch, random: MemberRandom
    ) -> Tensor:
        """Return the `loss` under any dropout, which held-out rows get too."""
        if self.dropout:
            next(m for m in network.modules() if isinstance(m, Dropout)).random = random
        return self.loss(network, batch, random)

    @property
    def n_variants(self) -> int:
        """How many masks or samples of weights a member mixes, if it has any."""
        return math.ceil(_VARIANTS / self.n_members)

    @property
    def n_masks(self) -> int:
        """How many dropout masks a member's forecast mixes; 1 without dropout."""
        return max(2, self.n_variants) if self.dropout else 1

    # These serve the losses.

    @property
    def n_outputs(self) -> int:
        return self.encoding.n_outputs

    @property
    def bounds(self) -> Floats:
        """The standardised lower and upper bounds, (2, k)."""
        return self.encoding.targets.standardised_bounds

    @cached_property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.bounds).any())

    @cached_property
    def _constants(self) -> dict[tuple[str, torch.device, torch.dtype], Tensor]:
        return {}

    def constant(self, name: str, value: Floats, like: Tensor) -> Tensor:
        """Return ``value`` as a tensor, which is copied to a device only once."""
        key = name, like.device, like.dtype
        if key not in self._constants:
            # Rounded as the targets are, so that a target on a bound equals it.
            self._constants[key] = like.new_tensor(value.astype(np.float32))
        return self._constants[key]

    def limits(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """Return the standardised bounds as tensors, (k,) each."""
        lower, upper = self.constant("bounds", self.bounds.clip(-1e30, 1e30), like)
        return lower, upper
