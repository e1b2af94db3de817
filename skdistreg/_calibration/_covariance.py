"""Estimate the covariance of many outputs from few rows."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.csgraph import minimum_spanning_tree

from .._checks import Floats


def covariance(errors: Floats, weight: Floats) -> Floats:
    """Return the second moments (k, k) of errors (n, k), shrunk as held-out rows ask.

    They are shrunk towards a tree of the closest pairs (Chow and Liu, 1968). Shrinking
    towards independence would roughen a smooth path.
    """
    rows = errors * np.sqrt(weight / weight.sum())[:, None]
    sd = np.linalg.norm(rows, axis=0) + 1e-150
    rows = rows / sd
    shares = np.array([0.0, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0])
    whole, costs = rows.T @ rows, np.zeros(len(shares))
    for fold in range(4 * (len(sd) > 2)):  # two outputs are their own tree
        new = rows[fold::4].T @ rows[fold::4]
        seen = (whole - new) / 3 + 1e-9 * np.eye(len(sd))
        ratios, axes = eigh(seen, _tree(seen))
        variances = shares[:, None] + (1 - shares[:, None]) * ratios.clip(1e-9)
        costs += np.sum(
            np.log(variances) + np.vecdot(axes.T @ new, axes.T) / variances, 1
        )
    whole += 1e-9 * np.eye(len(sd))
    share = shares[costs.argmin()]
    return sd[:, None] * ((1 - share) * whole + share * _tree(whole)) * sd


def _tree(moments: Floats) -> Floats:
    """Return the covariance in which outputs depend only on their closest partners."""
    sd = np.sqrt(moments.diagonal())
    pairs = (moments / sd / sd[:, None]).clip(-1 + 1e-7, 1 - 1e-7)
    edges = minimum_spanning_tree(2 - np.abs(pairs)).toarray() > 0
    links = pairs * (edges | edges.T) / (1 - pairs**2)
    return (
        sd[:, None] * np.linalg.inv(np.diag(1 + np.vecdot(links, pairs)) - links) * sd
    )


def matrix_power(moments: Floats, power: float) -> Floats:
    """Return a power of a covariance."""
    variances, axes = np.linalg.eigh(moments)
    return axes * variances.clip(1e-12 * variances[-1]) ** power @ axes.T
