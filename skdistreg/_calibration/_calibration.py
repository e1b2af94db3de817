"""The one calibration of a fit: a rising map of each output's probabilities."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, Self

import numpy as np
from scipy.special import ndtri

from .._checks import FEW_OUTPUTS, MANY_OUTPUTS, Floats
from ..distributions._internal import (
    DEFAULT_SMOOTHING,
    Affine,
    Block,
    Draws,
    Favours,
    LevelMap,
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
from ._colouring import Colouring
from ._favours import fit_favours, lattice_step
from ._held_out import HeldOutForecast
from ._joint_score import joint_change, joint_rows
from ._levels import FARTHEST, fit_level_map
from ._ranks import score_ranges
from ._relations import Relations
from ._totals import MOST_ROWS, Totals

_SMOOTHING_ROWS = 500


@dataclass(frozen=True)
class Calibration:
    """What makes a forecast right in spread, tails, total and masses.

    Attributes
    ----------
    maps : list of ProbitMap
        One for each output, or none to leave the forecast as it is.
    width : float
        A factor on the spread of one output, where it was too narrow for a map to mend.
    smoothing : ndarray
        The kernel density of the calibrated draws.
    stretch : float
        A factor on the target, for a total that the map could not mend.
    keeps_means : bool
        Whether each row's mean is put back, to stay proportional to its exposure, or
        because nothing else holds the total of amounts in time order.
    favours : list of Favours or None
        For each output or for none, factors on its values' chances, before its map.
    colouring : Colouring or None
        A linear map of the draws of several outputs, after their own maps.
    relations : Relations or None
        What the draws of several outputs are held to in the end.
    """

    maps: list[ProbitMap] = field(default_factory=list)
    smoothing: Floats = field(default_factory=DEFAULT_SMOOTHING.copy)
    width: float = 1.0
    stretch: float = 1.0
    keeps_means: bool = False
    favours: list[Favours | None] = field(default_factory=list)
    colouring: Colouring | None = None
    relations: Relations | None = None
    kind: Literal["levels"] = "levels"

    @classmethod
    def fit(cls, held: HeldOutForecast) -> Self:
        """Learn the calibration from raw forecasts of held-out rows.

        Moving draws of several outputs can take them off a thin curve, so they keep
        only the steps that improve their joint score.
        """
        calibration, k = cls._fit_levels(held), held.rows.y.shape[1]
        if k == 1:
            return calibration
        block, mapped = first_block(held.dist), held.map(calibration.apply)
        # Only the maps can set the masses on the bounds right.
        is_optional = not block.support.at_bound(held.rows.y[..., None]).any()
        if calibration.maps and is_optional and joint_change(held, mapped).harms(0):
            calibration = cls(favours=calibration.favours)
            mapped = held.map(calibration.apply)
        is_movable = is_optional and block.discrete  # masses would stay behind
        if is_movable and len(held.dist) >= 10 and k <= MANY_OUTPUTS / 4:
            colouring = Colouring.fit(mapped.first(joint_rows(held)))
            if joint_change(mapped, mapped.map(colouring.apply)).share < 0:
                calibration = replace(calibration, colouring=colouring)
        return replace(calibration, relations=Relations.of(held.training))

    @classmethod
    def _fit_levels(cls, held: HeldOutForecast, may_widen: bool = True) -> Self:
        """Learn each output's map.

        The errors of one stretch of time are alike, and say little about the next. So
        rows in time order can widen a forecast, but neither narrow nor shift it.
        """
        training, block = held.training, first_block(held.dist)
        k, is_exact = block.n_outputs, held.rows.ends is None
        only_stretches = k > 1 and not _moves_draws(block)
        is_constant = is_exact and not np.ptp(training.y, axis=0).any()
        if k > FEW_OUTPUTS or is_constant:
            return cls()
        if held.rows.entry is not None or (
            training.is_monotonic and training.has_exposure
        ):
            # Their ranks are conditional, or their means could not be put back.
            return cls()
        favoured = cls(favours=[] if only_stretches else fit_favours(held))
        raw, held = held, held.map(favoured.apply)
        # A rating stands for all the values that round to it.
        steps = np.array([is_exact * lattice_step(y) for y in training.y.T])
        ranges = held.ranges() + steps[:, None] * [-0.499, 0.499]
        scores = collect_at(held.dist, score_ranges, ranges, k, 2)
        # A map cannot reach the targets of a density that lie beyond its last knot.
        sizes = np.abs(scores).min(axis=2).clip(max=FARTHEST)
        width = float(np.median(sizes) / ndtri(0.75))
        is_lost = sizes.max() == FARTHEST < 3 * width
        if is_lost and may_widen and k == 1 and not _moves_draws(block):
            wider = raw.map(partial(_widened, factor=np.full((1, 1), width)))
            return replace(cls._fit_levels(wider, may_widen=False), width=width)
        totals: list[Totals] = []
        if is_exact and not (training.in_time_order or only_stretches):
            totals = Totals.of_outputs(held.for_totals or held)
        maps = [
            fit_level_map(
                scores[:, j],
                held.shares * held.n_effective * held.rows.seen[:, j],
                totals[j].misfit if totals else None,
                only_widens=training.in_time_order,
                only_stretches=only_stretches,
            )
            for j in range(k)
        ]
        favours = favoured.favours and fit_favours(raw, maps)
        calibration, support = cls(maps, favours=favours), block.support
        is_amount = k == 1 and np.all((support.lower == 0) & (support.upper == np.inf))
        is_fixed = support.integer or steps.any() or training.has_exposure
        if totals and is_amount and not is_fixed:
            rows = (raw.for_totals or raw).first(MOST_ROWS).map(calibration.apply)
            calibration = replace(calibration, stretch=totals[0].stretch(rows))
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
        if self.width != 1:
            block = _widened(block, np.full((1, 1), self.width))
        block = self._mapped(block)
        block = self.colouring.apply(block) if self.colouring else block
        return self.relations.apply(block) if self.relations else block

    def _mapped(self, block: Block) -> Block:
        if not (self.maps or self.favours):
            return block
        if block.n_outputs == 1:
            calibrated = self._recalibrated(block)
            if self.stretch != 1:
                return Affine(calibrated, np.full((1, 1, 1), self.stretch))
            return _with_means_of(block, calibrated) if self.keeps_means else calibrated
        if _moves_draws(block):
            return self._draws(block)
        factor = 1 / np.array([m.curve.slope(np.zeros(1)) for m in self.maps])
        return _widened(block, factor)

    def _level_map(self, block: Block, j: int) -> LevelMap:
        levels = self.maps[j] if self.maps else Unchanged()
        favours = self.favours[j] if self.favours else None
        return favours.level_map(block.marginal(j), levels) if favours else levels

    def _recalibrated(self, block: Block) -> Recalibrated:
        return Recalibrated(block, self._level_map(block, 0), self.smoothing)

    def _draws(self, block: Block) -> Draws:
        if block.n_outputs == 1:
            return self._recalibrated(block).draws()
        # The draws' masses on the bounds may differ from the exact ones.
        draws = Draws.of(block.atoms(joint=True), block)
        maps = [self._level_map(draws, j) for j in range(block.n_outputs)]
        return recalibrate_draws(block, maps, self.smoothing)


def _moves_draws(block: Block) -> bool:
    """Tell whether to calibrate joint draws, since there is no density to keep."""
    return block.discrete or block.support.has_masses


def _widened(block: Block, factor: Floats) -> Block:
    """Return a forecast whose outputs are stretched about their means, by (k, 1)."""
    return Affine(block, factor, shift=(1 - factor) * block.mean()[..., None])


def _with_means_of(raw: Block, calibrated: Block) -> Block:
    """Return a calibrated forecast with the raw one's means, and its model's error."""
    kept = with_mean(calibrated, raw.mean())
    if isinstance(kept, Draws):
        noise, shown = kept.variance_components()
        unshown = np.maximum(raw.variance_components()[1] - shown, 0.0)
        kept.model_error = ModelError((unshown / np.maximum(noise, 1e-300))[:, 0])
    return kept
