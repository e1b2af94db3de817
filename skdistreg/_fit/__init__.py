"""How each method is fitted. It ends by returning the records of `_forecast`.

The subpackages need torch, so an estimator imports them only when it fits, or when it
has a user's backbone.
"""

from ._allowance import Allowance
from ._progress import Progress

__all__ = ["Allowance", "Progress"]
