"""The fitted kernel method, as calibration and forecasts use it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._checks import Floats, Ints
from ..._encoding import Encoding, Features
from ..._records import to_plain
from .._members import Members
from .._retired import KnownRows
from ._ensemble import Ensemble
from ._head import QUANTILES, Head


@dataclass(frozen=True, eq=False)
class KernelPredictor:
    """Gaussian processes and their head, which forecast as a single member.

    Attributes
    ----------
    y : ndarray of shape (C,)
        The known rows' targets in their own units.
    places : ndarray of shape (C,)
        The known rows' positions among the distinct training rows, in rising order.
    optimism : float
        How much larger the errors are on new rows than on left-out training rows, on
        which the processes were tuned.
    has_masses : bool
        Whether some targets recur so often that forecasts should hold them exactly.
    forgets_own : bool
        Whether a row with just the features of a known one is forecast without it,
        as in some models of format 2.
    share_exponent : float
        The power that takes the model's share of the variance given a row's neighbours
        to that given all known rows. It is exact for the median row.
    """

    encoding: Encoding
    ensemble: Ensemble
    head: Head
    y: Floats
    places: Ints
    optimism: float
    has_masses: bool
    forgets_own: bool = False
    share_exponent: float = 1.0

    @property
    def n_members(self) -> int:
        return 1

    @property
    def forecast_floats(self) -> int:
        return 2 * len(QUANTILES)

    @property
    def working_floats(self) -> int:
        return self.forecast_floats  # the ensemble works on a few rows at a time

    @cached_property
    def _known_rows(self) -> KnownRows:
        return KnownRows(self.ensemble.known.table)

    def members(self, features: Features, places: Ints | None = None) -> Members:
        """Forecast encoded rows, as `Predictor` describes."""
        columns = self.ensemble.columns
        table = columns.table(features)
        own = np.full(len(table), -1)
        if places is None and self.forgets_own:
            # Round as the training rows were, whose features are float32.
            own = self._known_rows.find(columns.table(features.astype(np.float32)))
        elif places is not None:
            found = np.searchsorted(self.places, places).clip(max=len(self.places) - 1)
            own = np.where(self.places[found] == places, found, -1)
        inputs = columns.inputs(table)
        posterior = self.ensemble.posterior(inputs, own)
        widening = np.where(own < 0, self.optimism, 1.0)
        smooth, shares = self.head.forecast(posterior, inputs, own, widening)
        if self.has_masses:
            in_units = self.encoding.targets.to_units(smooth[..., None])[..., 0]
            draws = np.hstack([self.y[posterior.neighbors], in_units])
        else:
            draws = np.hstack([posterior.targets, smooth])
        own_share = posterior.local_share() ** self.share_exponent
        spread = posterior.disagreement**2 / (posterior.noise + posterior.variance)
        return Members(
            draws[:, None, :, None],
            shares[:, None],
            standardised=not self.has_masses,
            model_share=(1 - (1 - own_share) / (1 + spread))[:, None, None],
        )

    def to_state(self) -> object:
        """Return all but the encoding as plain values and arrays, for storing."""
        return to_plain(self, without=["encoding"])
