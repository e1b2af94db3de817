"""Networks that turn noise into draws, trained by the CRPS (Kelen et al., 2025)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from ..._checks import Floats
from ..._encoding import Rows
from ..._forecast import Network, Sampler
from ...losses._sampling import sampling_loss
from ...nn import SamplingHead
from .._training import Batch, MemberRandom
from ._method import Method


def _even_noise(n_draws: int, noise_dim: int, seed: int) -> Floats:
    """Return standard normal vectors that are spread more evenly than random ones."""
    engine = torch.quasirandom.SobolEngine(noise_dim, scramble=True, seed=seed)
    levels = engine.draw(n_draws, dtype=torch.float64).clamp(1e-4, 1 - 1e-4)
    return torch.special.ndtri(levels).numpy().copy()


@dataclass(frozen=True, kw_only=True, eq=False)
class Sampling(Method):
    """Equally weighted draws."""

    weighted: ClassVar[bool] = False

    n_draws: int
    noise_dim: int
    sampler_layer_sizes: list[int]
    n_predict_draws: int
    n_heads: int = 1
    n_head_layers: int = 1

    @classmethod
    def resolve(cls, given: Mapping[str, object], n_outputs: int) -> dict[str, object]:
        counts = cast(Mapping[str, int], given)
        single = n_outputs == 1
        n_heads = counts.get("n_heads", 1) or 8
        # Heads can share out the modes of one output; otherwise depth must shape them.
        shallow = single and n_heads > 1
        pooled = n_heads * counts.get("n_head_layers", 1) * counts["n_members"]
        most_draws = 500 if shallow else 1000  # weighted heads resolve more each
        automatic = {
            "n_heads": n_heads,
            "n_draws": max(2, (16 if single and cls.weighted else 32) // n_heads),
            "noise_dim": 4 if single else min(n_outputs, 32),
            "sampler_layer_sizes": [32 if n_outputs < 5 else 64] * (2 - shallow),
            "n_predict_draws": max(8, 2 ** (most_draws // pooled).bit_length() // 2),
        }
        return {k: given[k] or value for k, value in automatic.items() if k in given}

    @property
    def _normalises_noise(self) -> bool:
        """That lets a lone head jump between modes; several do without its cost."""
        return self.layer_norm and (self.n_heads == 1 or not self.shortcuts)

    def head(self, n_members: int, width: int, generator: torch.Generator) -> nn.Module:
        head = SamplingHead(
            n_members,
            width,
            self.noise_dim,
            n_outputs=self.n_outputs,
            layer_sizes=self.sampler_layer_sizes,
            weighted=self.weighted,
            n_heads=self.n_heads,
            n_head_layers=self.n_head_layers,
            location_scale=self.shortcuts,
            activation=self.activation,
            layer_norm=self._normalises_noise,
            generator=generator,
        )
        if self.bounded and (self.n_heads == 1 or self.n_outputs > 1):
            # Clipped draws get no gradient, and these heads start close together, so
            # they start well inside the bounds.
            lower, upper = self.bounds
            margin = np.minimum((upper - lower) / 2, 1.0)
            start = np.clip(0.0, lower + margin, upper - margin)[:, None]
            bias = head.out.bias.data.view(n_members, *head.shape)
            bias[:, :, : self.n_outputs] += bias.new_tensor(start)
        return head

    def row_fields(self, rows: Rows) -> Floats | None:
        """Return the standardised limits beyond which each row was not observable."""
        if (limits := rows.censoring_limits()) is None:
            return None
        return self.encoding.targets.from_units(limits).clip(-1e30, 1e30)

    def loss(self, network: nn.Module, batch: Batch, random: MemberRandom) -> Tensor:
        if network.training or self.n_outputs == 1:
            n_draws = max(self.n_draws, 2 if network.training else 8)
            noise = random.normal(n_draws, self.noise_dim)
        else:  # a few random vectors would hide the energy score's small differences
            even = _even_noise(max(self.n_draws, 16), self.noise_dim, 0)
            noise = self.constant("noise", even, batch.x).expand(len(batch.x), -1, -1)
        draws, weights = network(batch.x, noise)
        if self.bounded:  # so that the masses on the bounds are learned
            draws = draws.clamp(*self.limits(draws))
        if batch.fields is not None:  # the forecast is censored as the target was
            limits = batch.fields.view(*batch.weight.shape, *[1] * (draws.ndim - 3), 2)
            draws = draws.clamp(limits[..., :1], limits[..., 1:])
        scores = sampling_loss(draws, batch.y.unsqueeze(2), weights)
        return (scores * batch.weight.unsqueeze(2)).mean((1, 2))

    def record(self, rows: Rows, streamed: Network | None, seed: int) -> Sampler:
        """Draw one evenly spread bank of noise, which every row will share."""
        shape = self.n_members, self.n_predict_draws, self.noise_dim
        return Sampler(
            noise=_even_noise(shape[0] * shape[1], shape[2], seed).reshape(shape),
            shape=[self.n_head_layers, self.n_outputs + self.weighted, self.n_heads],
            weighted=self.weighted,
            activation=self.activation,
            layer_norm=self._normalises_noise,
        )

    @property
    def _floats_per_noise_vector(self) -> int:
        return self.n_heads * self.n_head_layers * self.n_outputs

    def row_floats(self) -> int:
        return self.n_predict_draws * self._floats_per_noise_vector

    def head_floats(self, batch_size: int) -> int:
        widest = max(self._floats_per_noise_vector, *self.sampler_layer_sizes)
        return batch_size * self.n_draws * widest


class WeightedSampling(Sampling):
    """Weighted draws from one or more heads."""

    weighted = True
