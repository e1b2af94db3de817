from functools import cache, partial

import pytest

from tests.estimators.cases import ALL, NETWORKS, linear, small


@pytest.fixture(scope="session")
def make(device):
    return partial(small, device=device)


@pytest.fixture(params=ALL)
def name(request):
    return request.param


@pytest.fixture(params=NETWORKS)
def network(request):
    return request.param


@pytest.fixture(scope="session")
def fitted(make):
    """Give each estimator fitted once on ``linear()``; tests must not change it."""
    return cache(lambda name: make(name).fit(*linear()))
