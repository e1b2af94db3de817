"""Training rows on a device, and which of them each member sees."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from torch import Tensor

Index = NDArray[np.intp]


class Batch(NamedTuple):
    """Each member's rows: x (M, B, d), y (M, B, k) and weight (M, B), of n_rows.

    ``fields`` (M, B, f) are whatever else the loss needs to know about each row.
    Held-out rows come with a fixed batch of training rows, ``seen``.
    """

    x: Tensor
    y: Tensor
    weight: Tensor
    n_rows: int
    fields: Tensor | None = None
    seen: "Batch | None" = None


@dataclass(frozen=True)
class Data:
    """Encoded rows: features (n, d), dense or CSR; targets (n, k); weight (n,)."""

    features: NDArray[np.floating] | csr_array
    targets: NDArray[np.float32]
    weight: NDArray[np.float64]
    fields: NDArray[np.floating] | None = None  # (n, f); see `Batch`


class DeviceData:
    """Rows moved to the device once. Sparse features go a dense batch at a time."""

    def __init__(self, data: Data, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        features = data.features
        self.features: Tensor | csr_array = (
            features if issparse(features) else self._move(features)
        )
        self.targets = self._move(data.targets)
        self.fields = None if data.fields is None else self._move(data.fields)
        # The floor keeps a fold of very light rows from weighing nothing in float32.
        self.weight = self._move(np.maximum(data.weight / data.weight.mean(), 1e-30))

    def _move(self, array: NDArray[np.floating]) -> Tensor:
        # joblib's workers get read-only arrays, which torch does not wrap.
        writable = np.require(array, requirements="W")
        return torch.as_tensor(writable, dtype=self.dtype, device=self.device)

    def batch(self, rows: Tensor) -> Batch:
        """Return the rows with the numbers ``rows``, (M, B)."""
        flat = rows.reshape(-1)
        if isinstance(self.features, Tensor):
            x = self.features.index_select(0, flat)
        else:
            x = self._move(self.features[flat.cpu().numpy()].toarray())
        y = self.targets.index_select(0, flat)
        weight = self.weight.index_select(0, flat).view(rows.shape)
        x, y = x.view(*rows.shape, -1), y.view(*rows.shape, -1)
        fields = None if self.fields is None else self.fields[rows]
        return Batch(x, y, weight, len(self.weight), fields)


@dataclass(frozen=True)
class Split:
    """Who trains and validates on what.

    Member j trains on the rows ``train[j]`` of ``data`` and validates on the rows
    ``held_out[j]`` of ``held_out_data``, which may be ``data`` itself.
    """

    data: Data
    train: Index
    held_out_data: Data
    held_out: Index

    @property
    def validates(self) -> bool:
        return self.held_out.shape[1] > 0

    def members(self, members: Index) -> Self:
        """Return the split of some of the members."""
        return replace(self, train=self.train[members], held_out=self.held_out[members])
