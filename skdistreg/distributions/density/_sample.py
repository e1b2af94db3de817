"""What the kernel estimate needs to know about a set of draws."""

from typing import Protocol

from ..._checks import Floats
from .._support import Support


class Sample(Protocol):
    """m weighted draws for each of n rows and k outputs; `Draws` is one."""

    n_rows: int
    n_outputs: int
    values: Floats  # (n, k, m)
    weights: Floats  # (n, m)
    unit: Floats  # (n, k), the target's overall scale
    support: Support

    @property
    def ordered(self) -> tuple[Floats, Floats, Floats]:
        """Each output's sorted values, their weights and cumulative weights."""

    def quantile(self, levels: Floats) -> Floats:
        """Return marginal quantiles (n, k, q)."""
