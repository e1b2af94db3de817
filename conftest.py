"""Settings shared by the tests and the docstring examples."""

import os

import pytest
import torch
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
torch.set_num_threads(1)  # the suite runs one process per core
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="torch device to test on")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")
