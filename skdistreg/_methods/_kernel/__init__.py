"""Gaussian processes, and a forecast that is learned from their leave-one-out errors.

Encoded rows become `inputs`. Each `process` is a covariance whose parameters are found
by `tuning`. The `ensemble` solves the processes exactly and gathers their posterior on
a row, from which the `head` makes a distribution. `fitting` puts these together.
"""

from ._fitting import KernelOptions, fit_kernel
from ._predictor import KernelPredictor

__all__ = ["KernelOptions", "KernelPredictor", "fit_kernel"]
