"""The forecast of a number of rows, as one object."""

from ._distribution import Distribution

__all__ = ["Distribution"]
