"""The networks behind the estimators, for use in your own training loop.

Every module holds a whole ensemble. Parameters, inputs and outputs have a leading
member axis, M, so that one batched matrix product serves all members. Modules are
built in float32, and draw their initial weights from ``generator`` if one is given.
"""

from ._embedding import FeatureEmbedding
from ._heads import MixtureHead, NeighborsHead, SamplingHead
from ._layers import MemberCopies, MemberLinear, MemberMLP
from ._mean_field import MeanField

__all__ = [
    "FeatureEmbedding",
    "MeanField",
    "MemberCopies",
    "MemberLinear",
    "MemberMLP",
    "MixtureHead",
    "NeighborsHead",
    "SamplingHead",
]

for _name in __all__:  # pickles name the public path
    globals()[_name].__module__ = __name__
