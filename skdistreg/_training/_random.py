"""Random numbers that belong to a member, wherever and with whom it trains."""

from collections.abc import Sequence

import torch
from torch import Tensor


class MemberRandom:
    """One local generator per member; results have a leading member axis."""

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        home = torch.device("cpu") if device.type == "meta" else device
        self.generators = [torch.Generator(home).manual_seed(int(s)) for s in seeds]
        self.device = device

    def normal(self, *shape: int) -> Tensor:
        """Return standard normal numbers, (members, *shape)."""
        out = self._empty(shape)
        for row, generator in zip(out, self.generators, strict=True):
            row.normal_(generator=generator)
        return out

    def uniform(self, *shape: int) -> Tensor:
        """Return numbers in [0, 1), (members, *shape)."""
        out = self._empty(shape)
        for row, generator in zip(out, self.generators, strict=True):
            row.uniform_(generator=generator)
        return out

    def shuffle(self, rows: Tensor) -> Tensor:
        """Return each member's ``rows``, (members, n), in a new order."""
        orders = [
            torch.randperm(rows.shape[1], generator=generator, device=self.device)
            for generator in self.generators
        ]
        return rows.gather(1, torch.stack(orders))

    def _empty(self, shape: tuple[int, ...]) -> Tensor:
        size = (len(self.generators), *shape)
        return torch.empty(size, dtype=torch.float32, device=self.device)
