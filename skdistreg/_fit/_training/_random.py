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
        return self._draw("normal_", shape)

    def uniform(self, *shape: int) -> Tensor:
        """Return numbers in [0, 1), (members, *shape)."""
        return self._draw("uniform_", shape)

    def shuffle(self, rows: Tensor) -> Tensor:
        """Return each member's ``rows``, (members, n), in a new order."""
        orders = [
            torch.randperm(rows.shape[1], generator=generator, device=self.device)
            for generator in self.generators
        ]
        return rows.gather(1, torch.stack(orders))

    def _draw(self, sampler: str, shape: tuple[int, ...]) -> Tensor:
        size = (len(self.generators), *shape)
        out = torch.empty(size, dtype=torch.float32, device=self.device)
        self._fill(sampler, out.unbind())
        return out

    def _fill(self, sampler: str, rows: Sequence[Tensor]) -> None:
        for row, generator in zip(rows, self.generators, strict=True):
            getattr(row, sampler)(generator=generator)


class StepRandom(MemberRandom):
    """Random numbers that are drawn between training steps, into the same tensors.

    The first step shows which numbers are needed, and each later one must ask for the
    same shapes in the same order. It then only reads them, so it can be replayed.
    """

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        super().__init__(seeds, device)
        self._drawn: list[Tensor] = []
        self._to_fill: list[tuple[str, Sequence[Tensor]]] = []
        self._n_read = 0

    def renew(self) -> None:
        """Draw the numbers of the next step."""
        for sampler, rows in self._to_fill:
            self._fill(sampler, rows)

    def rewind(self) -> None:
        """Begin to read the numbers of a step."""
        self._n_read = 0

    def keep(self, members: Sequence[int]) -> None:
        """Go on with some of the members."""
        self.generators = [self.generators[member] for member in members]
        self._drawn, self._to_fill = [], []

    def _draw(self, sampler: str, shape: tuple[int, ...]) -> Tensor:
        if self._n_read == len(self._drawn):
            self._drawn.append(super()._draw(sampler, shape))
            self._to_fill.append((sampler, self._drawn[-1].unbind()))
        self._n_read += 1
        return self._drawn[self._n_read - 1]
