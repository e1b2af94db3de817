"""Whitened copies of the directions along which continuous columns barely vary.

When columns are nearly collinear, the signal often lies in their small differences,
which gradient descent finds slowly. A copy brings each one to unit variance.
"""

from dataclasses import dataclass

import numpy as np

from .._checks import Floats
from ._scaling import soft_clip

MAX_COLUMNS = 512
SAMPLE = 20_000  # rows that the covariance needs
_MAX_COPIES = 32
_ROWS_PER_COLUMN = 20  # with fewer, small eigenvalues arise by chance
_SMALL = 0.02  # eigenvalues of the correlations: worth a copy below this,
_ZERO = 1e-10  # and rounding error below this
_WILD = 10.0  # a standardised value beyond this is left out of the covariance


@dataclass(frozen=True)
class Whitening:
    """The linear map from p standardised columns to their c whitened copies."""

    columns: list[int]  # the positions of those columns in X
    mean: Floats  # (p,)
    projection: Floats  # (p, c)


def fit_whitening(z: Floats, weight: Floats, columns: list[int]) -> Whitening | None:
    """Find the copies of standardised columns, (n, p) with NaN where missing."""
    ordinary = np.abs(z) < _WILD
    # Only complete rows count, so leave out the patchiest columns until enough remain.
    by_gaps = np.argsort(-ordinary.sum(axis=0), kind="stable")
    n_complete = np.logical_and.accumulate(ordinary[:, by_gaps], axis=1).sum(axis=0)
    needed = np.maximum(len(z) / 2, _ROWS_PER_COLUMN * z.shape[1])
    used = np.sort(by_gaps[n_complete >= needed])
    if len(used) < 2:
        return None
    rows = ordinary[:, used].all(axis=1)
    z, weight = z[np.ix_(rows, used)], weight[rows] / weight[rows].sum()
    mean = weight @ z
    z -= mean
    # Correlations, or a column of mostly zeros would pass for a thin direction.
    sd = np.sqrt(np.maximum(weight @ z**2, _ZERO))
    z /= sd
    variance, directions = np.linalg.eigh((z.T * weight) @ z)
    small = np.flatnonzero((variance > _ZERO) & (variance < _SMALL))[-_MAX_COPIES:]
    if len(small) == 0:
        return None
    return Whitening(
        columns=[columns[j] for j in used],
        mean=mean,
        projection=np.ascontiguousarray(
            directions[:, small] / np.outer(sd, np.sqrt(variance[small]))
        ),
    )


def whiten(z: Floats, whitening: Whitening) -> Floats:
    """Return the copies; one that leans on a missing value is 0."""
    projection = whitening.projection
    z = z - whitening.mean
    missing = np.isnan(z)
    z[missing] = 0.0
    copies = z @ projection
    if missing.any():
        copies[missing @ np.abs(projection) > 0.5] = 0.0
    return soft_clip(copies)
