"""How each method is fitted. No stored model depends on this package.

Its subpackages need torch, so the estimators import them only when they fit.
"""

from ._allowance import Allowance

__all__ = ["Allowance"]
