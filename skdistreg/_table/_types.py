"""The types of the tables that users pass."""

from typing import Protocol, TypeAlias

from numpy.typing import ArrayLike


class Shaped(Protocol):
    """A data frame, an Arrow table or a sparse matrix."""

    @property
    def shape(self) -> tuple[int, ...]: ...


#: The X that a user passes.
TableLike: TypeAlias = ArrayLike | Shaped
