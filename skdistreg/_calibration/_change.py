"""Compare two forecasts on the same held-out rows."""

from dataclasses import dataclass
from typing import Self

from .._checks import Floats
from ..distributions._internal import root_sum_squares


@dataclass(frozen=True)
class Change:
    """How much a held-out score changes, as a share of it; negative is better.

    ``error`` is the standard error of that share.
    """

    share: float
    error: float

    @classmethod
    def between(cls, before: Floats, after: Floats, weight: Floats) -> Self:
        """Compare the scores (n,) of the same rows."""
        weight = weight / weight.max()
        weight = weight / weight.sum()
        total = weight @ before
        if not total > 0:
            return cls(float(weight @ after > 0), 0.0)
        changes = (after - before) / total
        share = weight @ changes
        return cls(float(share), float(root_sum_squares(weight * (changes - share))))

    def harms(self, by: float) -> bool:
        """Tell whether the score clearly rises by more than this share."""
        return self.share - self.error > by
