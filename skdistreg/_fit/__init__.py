"""How each method is fitted. It ends by returning the records of `_forecast`.

The subpackages need torch, so an estimator imports them only when it fits, or when it
has a user's backbone.
"""

from ._progress import Allowance, Progress

__all__ = ["Allowance", "Progress"]
