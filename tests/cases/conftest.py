"""Tables as users bring them, for ``DistributionalRegressor`` with nothing patched."""

from functools import partial

import pytest

from skdistreg import DistributionalRegressor


@pytest.fixture(params=[0.1, pytest.param(1.0, marks=pytest.mark.thorough)])
def make(request, device):
    return partial(
        DistributionalRegressor, effort=request.param, random_state=0, device=device
    )
