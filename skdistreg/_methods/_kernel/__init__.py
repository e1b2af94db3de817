"""Gaussian processes, and a forecast that is learned from their leave-one-out errors.

Encoded rows become `inputs`. Each `process` is a covariance whose parameters are found
by `tuning`. The `ensemble` solves the processes exactly and gathers their evidence on
a row, from which the `head` makes a distribution. `fitting` puts these together.
"""

from ._fitting import KernelOptions, fit_kernel
from ._predictor import Kernel

__all__ = ["Kernel", "KernelOptions", "fit_kernel"]
