"""The network methods, each as a head and a loss. Nothing here knows scikit-learn."""

from ._dense import Dense
from ._method import Method
from ._mixture import MixtureNetwork, SingleGaussian
from ._neighbors import Neighbors
from ._sampling import Sampling, WeightedSampling

__all__ = [
    "Dense",
    "Method",
    "MixtureNetwork",
    "Neighbors",
    "Sampling",
    "SingleGaussian",
    "WeightedSampling",
]
