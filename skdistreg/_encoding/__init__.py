"""Turn a dataset into the arrays that methods read."""

from ._encoded import Encoded, encode_dataset, encode_further
from ._encoding import Encoding
from ._layout import Features, Layout
from ._rows import Queries, Rows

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
