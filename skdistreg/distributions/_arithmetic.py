"""Sums and products of a forecast with numbers."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, read_target64
from ._chunked import Chunked
from ._mapped import Affine


class Arithmetic(Chunked):
    """The operators of ``Distribution``, for a number or one number per row."""

    # These make NumPy and pandas leave ``array + dist`` to the reflected methods.
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    def __add__(self, other: ArrayLike) -> Self:
        return self._map(Affine, shift=self._read_operand(other))

    def __sub__(self, other: ArrayLike) -> Self:
        return self._map(Affine, shift=-self._read_operand(other))

    def __rsub__(self, other: ArrayLike) -> Self:
        return -self + other

    def __neg__(self) -> Self:
        return self * -1

    def __mul__(self, other: ArrayLike) -> Self:
        return self._map(Affine, factor=self._read_operand(other))

    def __truediv__(self, other: ArrayLike) -> Self:
        divisors = self._read_operand(other)
        if not divisors.all():
            raise ValueError("A Distribution cannot be divided by 0.")
        return self._map(Affine, divisor=divisors)

    __radd__ = __add__
    __rmul__ = __mul__

    def _read_operand(self, other: ArrayLike, name: str = "The operand") -> Floats:
        """Return a copy of the numbers, with shape (n, 1, 1) or (n, k, 1)."""
        if isinstance(other, Chunked):
            raise TypeError(
                "Two Distributions cannot be combined by arithmetic, as nothing says "
                "how they depend on each other. If they are independent, combine their "
                "samples and pass the result to Distribution.from_draws."
            )
        n, numbers = len(self), np.array(read_target64(other, name))
        if numbers.shape in [(), (n,)]:
            return np.broadcast_to(numbers, n).reshape(n, 1, 1)
        if self._outputs and numbers.shape in [
            (n, 1),
            (1, *self._outputs),
            (n, *self._outputs),
        ]:
            return np.broadcast_to(numbers, (n, *self._outputs))[..., None]
        shapes = f"({n},)"
        if self._outputs:
            shapes += f", {(1, *self._outputs)} or {(n, *self._outputs)}"
        raise ValueError(
            f"{name} must be a number or have shape {shapes}, got {numbers.shape}."
        )
