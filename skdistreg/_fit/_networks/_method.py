"""What sets one network method apart: its head, its loss and its forecast."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..._checks import Floats
from ..._encoding import Encoding, Features, Rows
from ..._forecast import Members
from ...nn import FeatureEmbedding, MemberMLP
from ...nn._network import Network, ShiftedNetwork
from .._training import Batch, Budget, MemberRandom, Objective
from ._backbone import member_backbone
from ._dropout import UnderDropout, add_dropout, n_masks

_PERIODIC_FEATURES = 200  # wide tables get fewer frequencies per column; stored format

Outputs = Callable[[Features], Tensor]  # what a trained network gives for encoded rows


@dataclass(frozen=True, kw_only=True, eq=False)
class Method(ABC):
    """A network method. A subclass gives `head`, `loss`, `forecast` and `row_floats`.

    A field gets the checked value of the estimator's parameter of the same name. The
    fields are stored, as are the weights under their names in the network, so none of
    those names may change. A new field needs a default that describes older models.
    """

    #: Whether the members share their batches and one loss.
    trains_jointly: ClassVar[bool] = False
    #: Whether a forecast may be a mixture of Gaussians, and not draws.
    gives_gaussians: ClassVar[bool] = False
    #: Which of the head's outputs a prior forecast is added to; None if none can be.
    location_output: ClassVar[int | None] = 0

    encoding: Encoding
    n_members: int
    hidden_layer_sizes: list[int]
    activation: str
    layer_norm: bool
    shortcuts: bool
    embed_features: bool
    condition_features: bool
    backbone: bool  # whether the trunk is the user's
    dropout: float = 0.0
    has_prior: bool = False  # whether the last k inputs are a prior forecast
    trusts_prior: bool = False
    tile: int = 0  # the rows that it forecasts at once in float32, or 0 for float64

    @abstractmethod
    def head(self, n_members: int, width: int, generator: torch.Generator) -> nn.Module:
        """Return the head for a trunk with ``width`` outputs."""

    @abstractmethod
    def loss(self, network: nn.Module, batch: Batch, random: MemberRandom) -> Tensor:
        """Return each member's weighted mean loss, (M,)."""

    @abstractmethod
    def forecast(self, network: nn.Module, x: Tensor) -> Members:
        """Return the forecasts for the rows x (M, n, d)."""

    @abstractmethod
    def row_floats(self) -> int:
        """Return about how many numbers a member's forecast of one row holds."""

    # A method may replace the following.

    @classmethod
    def resolve(cls, given: Mapping[str, object], n_outputs: int) -> dict[str, object]:
        """Return the values of the method's own parameters that may be "auto"."""
        return {}

    def network(
        self, n_members: int, generator: torch.Generator, backbone: nn.Module | None
    ) -> nn.Module:
        """Return a new network for some of the members."""
        layout = self.encoding.layout
        embed = self.embed_features and backbone is None
        room = _PERIODIC_FEATURES // max(layout.n_continuous, 1)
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
        network = Network(embedding, trunk, head)
        if self.has_prior and self.location_output is not None:
            shape = n_members, self.n_outputs
            network = ShiftedNetwork(
                embedding, trunk, head, shape, self.location_output, self.trusts_prior
            )
        if self.dropout:
            add_dropout(
                network, self.dropout, (n_members, self.n_masks, width), generator
            )
        return network

    def budget(self) -> Budget:
        """Return the rules for the size and the number of training steps."""
        layout = self.encoding.layout
        return Budget(
            self.n_members,
            input_width=layout.n_continuous + layout.n_plain,
            trunk_width=max(self.hidden_layer_sizes, default=0),
            head_width=self.row_floats(),
        )

    def needs(self, rows: Rows) -> dict[str, str]:
        """Return the abilities that the loss asks of a device, and what for."""
        return {}

    def row_fields(self, rows: Rows) -> Floats | None:
        """Return further numbers (n, f) for each row, which become ``batch.fields``."""
        return None

    def validation_loss(
        self, network: nn.Module, batch: Batch, seen: Batch, random: MemberRandom
    ) -> Tensor:
        """Return the loss of held-out rows; ``seen`` is a batch of training rows."""
        return self.loss(network, batch, random)

    def after_training(
        self, outputs: Outputs, rows: Rows, streamed: Self | None, seed: int
    ) -> Self:
        """Return the method with whatever its forecasts need besides the weights.

        ``streamed`` is the result for the chunks of a stream before these rows.
        """
        return self

    @property
    def objective(self) -> Objective:
        """What training minimises."""
        return UnderDropout(self) if self.dropout else self

    @property
    def n_masks(self) -> int:
        """How many dropout masks a member's forecast mixes; 1 without dropout."""
        return n_masks(self.n_members) if self.dropout else 1

    @property
    def forecast_floats(self) -> int:
        """About how many numbers all members' forecasts of one row hold."""
        return self.n_members * self.n_masks * self.row_floats()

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

    def clip(self, draws: Tensor) -> Tensor:
        """Clip draws (..., k) to the bounds, so that masses there are learned."""
        if not self.bounded:
            return draws
        if self.n_outputs > 1:
            return draws.clamp(*self.limits(draws))
        # Its gradient takes one operation, where that of clamp takes five.
        lower, upper = self._single_limits
        return functional.hardtanh(draws, lower, upper)

    @cached_property
    def _single_limits(self) -> list[float]:
        limits = self.bounds[:, 0].clip(-1e30, 1e30).astype(np.float32)
        return [float(limit) for limit in limits]


def from_tensors(*tensors: Tensor | None) -> Members:
    """Return the forecasts whose values, weights and scales these are."""
    values, *others = (t if t is None else t.cpu().numpy() for t in tensors)
    assert values is not None
    return Members.from_members_first(values, *others)
