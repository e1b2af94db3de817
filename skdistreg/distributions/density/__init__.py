"""The kernel estimate that gives weighted draws a density."""

from ._smoothing import (
    DEFAULT_SMOOTHING,
    PAPER_SMOOTHING,
    Smoothing,
    component_likelihoods,
    fit_smoothing,
    log_density,
)

__all__ = [
    "DEFAULT_SMOOTHING",
    "PAPER_SMOOTHING",
    "Smoothing",
    "component_likelihoods",
    "fit_smoothing",
    "log_density",
]
