"""Fitted methods as records, which forecast with NumPy and SciPy alone.

Stored models rest on the fields and the constants in this package. Nothing here imports
torch or knows how to fit.
"""

from ._candidates import Candidates
from ._heads import Gaussians, Points, Sampler, Weights
from ._lookup import Lookup
from ._members import Members, Predictor, row_chunks
from ._network import Head, Network

__all__ = [
    "Candidates",
    "Gaussians",
    "Head",
    "Lookup",
    "Members",
    "Network",
    "Points",
    "Predictor",
    "Sampler",
    "Weights",
    "row_chunks",
]
