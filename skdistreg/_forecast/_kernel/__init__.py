"""Fitted Gaussian processes, and the forecast that is made of their posterior.

Encoded rows become `inputs`, which each `process` embeds for its `covariance`. The
`ensemble` gathers the posterior on a row, from which the `head` makes a distribution.
"""

from ._predictor import KernelPredictor

__all__ = ["KernelPredictor"]
