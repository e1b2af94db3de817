"""Where held-out targets lie within their forecasts."""

import numpy as np

from .._checks import Floats
from ..distributions._internal import Block, normal_scores


def score_ranges(block: Block, ranges: Floats) -> Floats:
    """Return the normal scores (n, k, 2) of P(Y < lower) and of P(Y <= upper).

    The two differ for a censored target, and for one that lies on a point mass.
    """
    finite = np.where(np.isinf(ranges), 0.0, ranges)
    lower, upper = finite[..., :1], finite[..., 1:]
    below = np.concatenate([block.cdf(lower, strict=True), block.cdf(upper)], -1)
    return np.where(np.isinf(ranges), ranges, normal_scores(below, 1 - below))
