"""The energy score of weighted draws: the CRPS of several outputs at once."""

import numpy as np

from .._checks import Floats
from ._arrays import CACHE_FLOATS, binary_unit, pieces


def energy_terms(errors: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return E|X - y| and E|X - X'| / 2, both (n,), whose difference is the score.

    ``errors`` (n, k, m) are the draws less the target, and ``weights`` are (n, m).
    """
    unit = binary_unit(errors, axis=(1, 2))  # so that squared distances are finite
    errors = errors / unit
    miss = np.vecdot(np.sqrt(np.einsum("nkm,nkm->nm", errors, errors)), weights)
    n, _, m = errors.shape
    strip = min(m, max(32, min(m // 8, CACHE_FLOATS // m)))
    spread = np.empty(n)
    for rows in pieces(n, strip * m):
        own = np.ascontiguousarray(weights[rows])
        spread[rows] = _half_mean_distance(errors[rows], own, strip)
    return miss * unit[:, 0, 0], spread * unit[:, 0, 0]


def _half_mean_distance(points: Floats, weights: Floats, strip: int) -> Floats:
    """Sum the upper triangle of the distances, ``strip`` of its rows at a time.

    The squares are |a|² + |b|² - 2 a·b, which is one matrix product. That cancels for
    close points, so they are centred first.
    """
    n, k, m = points.shape
    left = np.ones((n, k + 2, m))
    left[:, :k] = points - points @ weights[..., None]
    # Shrinking by the rounding error's bound gives coincident points a square <= 0.
    shrink = 1 - 2 * (k + 2) * np.finfo(np.float64).eps
    left[:, k] = shrink * np.einsum("nkm,nkm->nm", left[:, :k], left[:, :k])
    right = -2 * left
    right[:, k], right[:, k + 1] = 1, left[:, k]
    total, zeros = np.zeros(n), np.zeros(n * strip * m)
    for start in range(0, m, strip):
        own = slice(start, start + strip)
        squares = left[..., own].mT @ right[..., start:]
        flat = squares.reshape(-1)
        np.sqrt(np.maximum(flat, zeros[: len(flat)], out=flat), out=flat)
        sums = (weights[:, None, own] @ squares)[:, 0]
        sums[:, :strip] /= 2  # the pairs within the strip came in both orders
        total += np.vecdot(sums, weights[:, start:])
    return total
