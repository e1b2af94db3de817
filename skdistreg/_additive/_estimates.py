"""What an additive model knows of each row, before it becomes a distribution."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy import sparse

from .._checks import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Estimates:
    """The parameters of the forecasts of n rows.

    Attributes
    ----------
    location : ndarray of shape (n,)
        The intercept plus the terms, on the scale of the link.
    terms : ndarray or CSR matrix of shape (n, n_features)
        Each column's share of the location, with every number within its range. It is
        sparse for a wide sparse table.
    beyond : ndarray of shape (n, n_numbers)
        What each numeric column adds to that outside its range.
    centre, centre_within : ndarray of shape (n,)
        The inverse link of the location, in the target's units, and the same with
        every number moved into the range of the training rows.
    novelty : ndarray of shape (n,)
        The standard deviation, in the target's units, that the forecast has in
        addition to that of a row like the training rows.
    noise_sd, model_sd, novel_sd : ndarray of shape (n,)
        On the scale of the link, the standard deviations of the noise, of the
        location's error in an ordinary row, and of the further error in a novel one.
    chance : ndarray of shape (n,)
        The probability of a target other than 0 in a hurdle model, and otherwise 1.
    exposure : ndarray of shape (n,)
        It is 1 if the model has no exposure.
    """

    location: Floats
    terms: Floats | sparse.csr_array
    beyond: Floats
    centre: Floats
    centre_within: Floats
    novelty: Floats
    noise_sd: Floats
    model_sd: Floats
    novel_sd: Floats
    chance: Floats
    exposure: Floats

    def take(self, rows: Ints | slice) -> Self:
        """Return the estimates of the given rows."""
        return type(self)(**{k: values[rows] for k, values in vars(self).items()})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the estimates of all the parts' rows, in order."""
        if len(parts) == 1:
            return parts[0]
        names = [field.name for field in fields(cls)]
        return cls(**{k: stack([getattr(p, k) for p in parts]) for k in names})


def stack(parts: Sequence[Floats | sparse.csr_array]) -> Floats | sparse.csr_array:
    """Join dense or sparse arrays along their first axis."""
    if sparse.issparse(parts[0]):
        return sparse.csr_array(sparse.vstack(parts))
    return np.concatenate(parts)


def with_data(matrix: sparse.csr_array, data: Floats) -> sparse.csr_array:
    """Return a sparse matrix with other values in the same places."""
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def add_to_column(
    terms: Floats | sparse.csr_array, values: Floats, column: int
) -> Floats | sparse.csr_array:
    """Add values to one column of the terms, in place if those are dense."""
    if isinstance(terms, np.ndarray):
        terms[:, column] += values
        return terms
    places = np.arange(len(values)), np.full(len(values), column)
    return terms + sparse.csr_array((values, places), terms.shape)
