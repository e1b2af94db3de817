"""Scores of any model's draws, quantiles or intervals, on NumPy arrays.

Rows come first. ``weights`` belong to draws and are normalised in each row;
``sample_weight`` belongs to rows. With ``y_true`` of shape (n, k), forecasts have a
last axis of k too: :func:`energy_score` and :func:`variogram_score` judge the outputs
jointly, and the other scores average over them. NaN in such a ``y_true`` marks an
output that was not observed, and the row's other outputs still count.

The scorers, for ``scoring=``, take a fitted model instead and judge its distribution.
"""

from ._calibration import calibration_error, error_correlation, pit_values
from ._draws import (
    crps_score,
    crps_skill_score,
    energy_score,
    threshold_weighted_crps_score,
    variogram_score,
)
from ._quantiles import coverage_score, interval_score, interval_width, pinball_score
from ._scorers import (
    Scorer,
    concordance_scorer,
    crps_scorer,
    crps_skill_scorer,
    make_brier_scorer,
    make_interval_scorer,
    make_pinball_scorer,
    make_threshold_weighted_crps_scorer,
    nll_scorer,
    variogram_scorer,
)

Scorer.__module__ = __name__  # pickles name the public path

__all__ = [
    "Scorer",
    "calibration_error",
    "concordance_scorer",
    "coverage_score",
    "crps_score",
    "crps_scorer",
    "crps_skill_score",
    "crps_skill_scorer",
    "energy_score",
    "error_correlation",
    "interval_score",
    "interval_width",
    "make_brier_scorer",
    "make_interval_scorer",
    "make_pinball_scorer",
    "make_threshold_weighted_crps_scorer",
    "nll_scorer",
    "pinball_score",
    "pit_values",
    "threshold_weighted_crps_score",
    "variogram_score",
    "variogram_scorer",
]
