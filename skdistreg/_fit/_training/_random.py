"""The random numbers of training."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor


class MemberRandom:
    """Random numbers that belong to a member, wherever and with whom it trains.

    They are drawn between training steps, into the same tensors. The first step shows
    which are needed, and each later one must ask for the same shapes in the same order.
    It then only reads them, so it can be replayed.
    """

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        home = torch.device("cpu") if device.type == "meta" else device
        self.generators = [torch.Generator(home).manual_seed(int(s)) for s in seeds]
        self.device = device
        self.forget()

    def forget(self) -> None:
        """Let the next step ask for other shapes."""
        self._drawn: list[Tensor] = []
        self._fills: list[Callable[[], object]] = []
        self.n_read = 0  # of the numbers that were drawn for this step

    def renew(self) -> None:
        """Draw the numbers of the next step."""
        for fill in self._fills:
            fill()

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
        if self.n_read == len(self._drawn):
            size = (len(self.generators), *shape)
            self._drawn.append(
                torch.empty(size, dtype=torch.float32, device=self.device)
            )
            for row, generator in zip(self._drawn[-1], self.generators, strict=True):
                self._fills.append(partial(getattr(row, sampler), generator=generator))
                self._fills[-1]()
        self.n_read += 1
        return self._drawn[self.n_read - 1]
