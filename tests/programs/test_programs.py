"""Programs that were written for earlier releases still run.

A list of signatures misses breaks such as a new argument of ``fit``, which metadata
routing takes for an unanswered request. Each program yields the models that it fits.
"""

import inspect

import numpy as np
import pytest
from sklearn import config_context

from skdistreg import predict_dist
from tests.programs import release_1_0, release_1_1, release_1_2

PROGRAMS = [
    program
    for release in (release_1_0, release_1_1, release_1_2)
    for _, program in inspect.getmembers(release, inspect.isgeneratorfunction)
]


@pytest.mark.parametrize("routing", [False, True], ids=["plain", "routing"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_released_program_runs(program, routing):
    with config_context(enable_metadata_routing=routing):
        intervals = [predict_dist(m, release_1_0.X[:3]).interval() for m in program()]
    assert np.shape(intervals)[1:] == (3, 2)
    assert np.isfinite(intervals).all()
