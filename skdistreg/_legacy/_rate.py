"""The mean per unit of exposure, as models of format 2 forecast it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from .._checks import Floats

_MOST_LOG = 30.0


@dataclass(frozen=True)
class LinearRate:
    """``balance`` times a mean of the learned rate and ``exp(intercept + x slopes)``.

    The latter has the weight ``share``, and reads the first of the encoded features.
    """

    balance: float = 1.0
    share: float = 0.0
    intercept: float = 0.0
    slopes: Floats | None = None
    kind: Literal["linear"] = "linear"

    def of(self, learned: Floats, features: Floats | csr_array) -> Floats:
        """Return the rates (n, 1) of rows, given the method's own."""
        if self.slopes is None:
            return self.balance * learned
        logs = (features[:, : len(self.slopes)] @ self.slopes).clip(None, _MOST_LOG)
        linear = np.exp(self.intercept + logs)[:, None]
        return self.balance * (self.share * linear + (1 - self.share) * learned)
