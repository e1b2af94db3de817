import re
from functools import cache, partial

import pytest

from tests.estimators.cases import ALL, KERNEL, NETWORKS, linear, small, tiered


@pytest.fixture(scope="session")
def make(device):
    return partial(small, device=device)


# The tests that use streams, several outputs or the parameters of a network.
_NOT_FOR_THE_KERNEL = re.compile(
    "stream|torch_mode|global_state|sparse_input|outputs|constant_output|test_shapes"
    "|learning_rate|convolution|workers_train"
    "|trend_is_followed"  # test_kernel.py has it with more rows to calibrate on
)


# These files judge forecasts, which tests/cases does for the pool that users get.
_POOL_IS_A_REPEAT = re.compile(
    r"estimators/test_(baselines|calibration|learning|tables|targets|time_and_groups)"
    r"\.py.*[\[-]Pooled"
)


def pytest_itemcollected(item):
    if _POOL_IS_A_REPEAT.search(item.nodeid):
        item.add_marker(pytest.mark.thorough)


@pytest.fixture(params=list(map(tiered, [*ALL, KERNEL])))
def name(request):
    if request.param == KERNEL and _NOT_FOR_THE_KERNEL.search(request.node.name):
        pytest.skip("The kernel method has no streams, a single output and no network.")
    return request.param


@pytest.fixture(params=NETWORKS)
def network(request):
    return request.param


@pytest.fixture(scope="session")
def fitted(make):
    """Give each estimator fitted once on ``linear()``; tests must not change it."""
    return cache(lambda name: make(name).fit(*linear()))
