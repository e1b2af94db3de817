"""The one calibration of a fit: a rising map of each output's probabilities."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from .._checks import Floats
from ..distributions._internal import (
    DEFAULT_SMOOTHING,
    Affine,
    Block,
    Draws,
    Favours,
    ModelError,
    ProbitMap,
    Recalibrated,
    Unchanged,
    collect_at,
    component_likelihoods,
    first_block,
    fit_smoothing,
    recalibrate_draws,
    with_mean,
)
from ._favours import fit_favours, lattice_step
from ._held_out import HeldOutForecast
from ._levels import fit_level_map
from ._ranks import score_ranges
from ._totals import MOST_ROWS, Totals

_MOST_OUTPUTS = 10  # more are left as they are, since each takes a fit of its own
_SMOOTHING_ROWS = 500


@dataclass(frozen=True)
class Calibration:
    """What makes a forecast right in spread, tails, total and masses.

    Attributes
    ----------
    maps : list of ProbitMap
        One for each output, or none to leave the forecast as it is.
    smoothing : ndarray
        The kernel density of the calibrated draws.
    stretch : float
        A factor on the target, for a total that the map could not mend.
    keeps_means : bool
        Whether each row's mean is put back, to stay proportional to its exposure, or
        because nothing else holds the total of amounts in time order.
    favours : Favours or None
        Factors on the probabilities of a single output's values, before its map.
    """

    maps: list[ProbitMap] = field(default_factory=list)
    smoothing: Floats = field(default_factory=DEFAULT_SMOOTHING.copy)
    stretch: float = 1.0
    keeps_means: bool = False
    favours: Favours | None = None
    kind: Literal["levels"] = "levels"

    @classmethod
    def fit(cls, held: HeldOutForecast) -> Self:
        """Learn the calibration from raw forecasts of held-out rows.

        The errors of one stretch of time are alike, and say little about the next. So
        rows in time order can widen a forecast, but neither narrow nor shift it.
        """
        training, block = held.training, first_block(held.dist)
        k, is_exact = block.n_outputs, held.rows.ends is None
        only_stretches = k > 1 and not block.discrete
        is_constant = is_exact and not np.ptp(training.y, axis=0).any()
        if (
            k > _MOST_OUTPUTS
            or is_constant
            or (only_stretches and block.support.has_masses)
        ):
            return cls()
        if held.rows.entry is not None or (
            training.is_monotonic and training.has_exposure
        ):
            # Their ranks are conditional, or their means could not be put back.
            return cls()
        favoured = cls(favours=fit_favours(held))
        raw, held = held, held.map(favoured.apply)
        ranges = held.ranges()
        if is_exact:  # a rating stands for all the values that round to it
            steps = np.array([lattice_step(y) for y in training.y.T])
            ranges = ranges + steps[:, None] * [-0.499, 0.499]
        scores = collect_at(held.dist, score_ranges, ranges, k, 2)
        totals: list[Totals] = []
        if is_exact and not (training.in_time_order or only_stretches):
            totals = Totals.of_outputs(held.for_totals or held)
        maps = [
            fit_level_map(
                scores[:, j],
                held.shares * held.n_effective,
                totals[j].misfit if totals else None,
                only_widens=training.in_time_order,
                only_stretches=only_stretches,
            )
            for j in range(k)
        ]
        favours = favoured.favours and fit_favours(raw, maps[0])
        calibration, support = cls(maps, favours=favours), block.support
        is_amount = k == 1 and (support.lower.item(), support.upper.item()) == (
            0,
            np.inf,
        )
        if totals and is_amount and not (support.integer or training.has_exposure):
            rows = (raw.for_totals or raw).first(MOST_ROWS)
            mean = rows.shares @ rows.map(calibration.apply).whole.mean().ravel()
            calibration = replace(calibration, stretch=totals[0].stretch(mean))
        if block.discrete and is_exact:
            some = raw.first(_SMOOTHING_ROWS)
            likelihoods = collect_at(
                some.dist,
                lambda block, y: component_likelihoods(calibration._draws(block), y),
                some.rows.y,
                len(DEFAULT_SMOOTHING),
            )
            smoothing = fit_smoothing(likelihoods, some.shares)
            calibration = replace(calibration, smoothing=smoothing)
        has_zeros = is_amount and is_exact and training.y.min() == 0
        drifts = has_zeros and training.in_time_order and not training.is_monotonic
        return replace(calibration, keeps_means=bool(training.has_exposure or drifts))

    def apply(self, block: Block) -> Block:
        """Return the calibrated forecast."""
        if not (self.maps or self.favours):
            return block
        if block.n_outputs == 1:
            calibrated = self._recalibrated(block)
            if self.stretch != 1:
                return Affine(calibrated, np.full((1, 1, 1), self.stretch))
            return _with_means_of(block, calibrated) if self.keeps_means else calibrated
        if block.discrete:
            return self._draws(block)
        factor = 1 / np.array([m.curve.slope(np.zeros(1)) for m in self.maps])
        return Affine(block, factor, shift=(1 - factor) * block.mean()[..., None])

    def _recalibrated(self, block: Block) -> Recalibrated:
        levels = self.maps[0] if self.maps else Unchanged()
        own = self.favours.level_map(block, levels) if self.favours else levels
        return Recalibrated(block, own, self.smoothing)

    def _draws(self, block: Block) -> Draws:
        if block.n_outputs == 1:
            return self._recalibrated(block).draws()
        return recalibrate_draws(block, self.maps, self.smoothing)


def _with_means_of(raw: Block, calibrated: Block) -> Block:
    """Return a calibrated forecast with the raw one's means, and its model's error."""
    kept = with_mean(calibrated, raw.mean())
    if isinstance(kept, Draws):
        noise, shown = kept.variance_components()
        unshown = np.maximum(raw.variance_components()[1] - shown, 0.0)
        kept.model_error = ModelError((unshown / np.maximum(noise, 1e-300))[:, 0])
    return kept
