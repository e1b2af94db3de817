"""Read and check tables and targets as users hold them, and plan the folds."""

from ._dataset import Dataset, DistinctRows, read_dataset
from ._folds import Folds
from ._observed import VALIDATION_NAMES, Given
from ._reading import TableLike
from ._schema import Declared

__all__ = [
    "VALIDATION_NAMES",
    "Dataset",
    "Declared",
    "DistinctRows",
    "Folds",
    "Given",
    "TableLike",
    "read_dataset",
]
