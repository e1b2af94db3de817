"""The arrangement of the features that the flexible methods read."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

#: Encoded features, (n, d). They are sparse if the encoding was fitted on a sparse X.
Features: TypeAlias = NDArray[np.floating] | csr_array

#: The section of the `Layout` that an encoded feature goes to.
Group = Literal["continuous", "plain", "codes"]


@dataclass(frozen=True)
class Layout:
    """How the encoded features are arranged: [continuous | plain | codes].

    Attributes
    ----------
    n_continuous : int
        The number of scaled measurements, which a network may embed further.
    n_plain : int
        The number of features that a network takes as they are, such as indicators.
    cardinalities : list of int
        The number of codes in each column of category codes.
    """

    n_continuous: int
    n_plain: int
    cardinalities: list[int]
