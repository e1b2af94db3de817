"""Fitted methods as records, which forecast with NumPy and SciPy alone.

Stored models rest on this package. Nothing here imports torch or knows how to fit.
"""

from ._candidates import Candidates
from ._members import Members, Predictor, row_chunks

__all__ = ["Candidates", "Members", "Predictor", "row_chunks"]
