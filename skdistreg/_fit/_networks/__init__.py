"""The network methods, each as a head and a loss. Nothing here knows scikit-learn."""

from ._method import Method
from ._networks import Networks

__all__ = ["Method", "Networks"]
