"""Tables as users bring them, for ``DistributionalRegressor`` with nothing patched."""

from functools import partial

import pytest

from skdistreg import DistributionalRegressor
from tests.estimators.cases import kind, small, thorough


@pytest.fixture(params=[0.1, pytest.param(1.0, marks=pytest.mark.thorough)])
def make(request, device):
    return partial(
        DistributionalRegressor, effort=request.param, random_state=0, device=device
    )


@pytest.fixture(
    params=[
        "Additive",
        "Distributional",
        "WeightedCRPS",
        "MDN",
        *thorough("CRPS", "DeepEnsemble", "DENSE", "NeighborsCRPS", "KernelCRPS"),
    ]
)
def every(request, device):
    """Make each estimator in turn, at a size that fits in about a second."""
    if request.param in ("Additive", "Distributional"):
        own = {"effort": 0.1} if request.param == "Distributional" else {}
        return partial(kind(request.param), random_state=0, device=device, **own)
    return partial(small, request.param, max_iter=30, n_members=5, device=device)
