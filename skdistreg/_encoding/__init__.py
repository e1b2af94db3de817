"""Turn a dataset into the arrays that methods read."""

from ._encoded import Encoded, encode_dataset, encode_further
from ._encoding import Encoding
from ._rows import Features, Layout, Queries, Rows

__all__ = [
    "Encoded",
    "Encoding",
    "Features",
    "Layout",
    "Queries",
    "Rows",
    "encode_dataset",
    "encode_further",
]
