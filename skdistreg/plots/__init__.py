"""Plots of forecasts, in the style of scikit-learn's displays.

``from_estimator`` takes a fitted model, wrapped or not. ``from_predictions`` takes the
observed targets and a ``Distribution``, or the (n, m) draws of any other model. Both
draw on ``ax`` and return a display, which keeps the numbers, ``ax_`` and ``figure_``;
its ``plot`` draws them again. Drawing needs matplotlib: ``skdistreg[plot]``.
"""

from ._diagnostics import CalibrationCurveDisplay, LossCurveDisplay, PITHistogramDisplay
from ._effect import EffectDisplay
from ._forecasts import ConditionalDensityDisplay, DistributionDisplay, FanChartDisplay

__all__ = [
    "CalibrationCurveDisplay",
    "ConditionalDensityDisplay",
    "DistributionDisplay",
    "EffectDisplay",
    "FanChartDisplay",
    "LossCurveDisplay",
    "PITHistogramDisplay",
]

for _name in __all__:  # pickles name the public path
    globals()[_name].__module__ = __name__
