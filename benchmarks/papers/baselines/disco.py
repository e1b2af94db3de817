"""DISCO Nets: a sampling network whose loss rewards spread by a factor γ.

The loss is E|X - y| - γ E|X - X'|. At γ = 1/2 that is the CRPS, and any smaller γ makes
the forecast too narrow: its quantile at level p lands on the true one at
1/2 + γ (2p - 1).

Bouchacourt, Kumar and Nowozin (2016). DISCO Nets: DISsimilarity COefficient Networks.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from skdistreg import CRPSRegressor
from skdistreg._estimators._declare import number, parameter
from skdistreg._fit._networks._sampling import Sampling
from skdistreg._fit._training import Batch, MemberRandom


@dataclass(frozen=True, kw_only=True, eq=False)
class Disco(Sampling):
    gamma: float

    def loss(self, network: nn.Module, batch: Batch, random: MemberRandom) -> Tensor:
        draws, _ = network(batch.x, random.normal(2, self.noise_dim))
        first, second = draws.flatten(2, -2).unbind(2)
        gaps = first - batch.y, second - batch.y, first - second
        one, other, apart = (gap.norm(dim=-1) for gap in gaps)
        return (((one + other) / 2 - self.gamma * apart) * batch.weight).mean(1)


@dataclass(kw_only=True, repr=False, eq=False)
class DiscoRegressor(CRPSRegressor):
    """DISCO Nets, trained with two draws for each row."""

    gamma: float = parameter(0.5, number(zero=True), "The factor on the spread term.")

    _method = Disco
