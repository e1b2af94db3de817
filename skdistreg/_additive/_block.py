"""The forecasts of an additive model."""

from typing import Self

import numpy as np

from .._checks import Floats
from ..distributions._internal import Draws, Ints


class AdditiveDraws(Draws):
    """Atoms that know which part of their variance is the model's own error.

    ``model_share`` (n,) is that part as a share of the variance or, if ``of_mean``,
    of the squared mean.
    """

    model_share: Floats
    of_mean = False

    def select(self, rows: slice | Ints, output: int | None = None) -> Draws:
        """Return some rows."""
        return self._like(super().select(rows, output), self.model_share[rows])

    def with_weights(self, weights: Floats) -> Draws:
        """Return the same atoms with other probabilities, (n, m)."""
        return self._like(super().with_weights(weights), self.model_share)

    def variance_components(self) -> tuple[Floats, Floats]:
        """Return the variances (n, 1) of the noise and of the estimate of the mean."""
        total = self.variance()
        whole = self.mean() ** 2 if self.of_mean else total
        model = np.minimum(self.model_share[:, None] * whole, total)
        return total - model, model

    def _like(self, draws: Draws, model_share: Floats) -> Self:
        result = type(self).__new__(type(self))
        vars(result).update(vars(draws), model_share=model_share, of_mean=self.of_mean)
        return result
