"""Settings shared by the tests and the docstring examples."""

import os
import sys

import numpy as np
import pytest
import torch
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _repeatable(monkeypatch):
    """Give whatever a test leaves unseeded the same random numbers in every run."""
    fresh, default_rng = np.random.SeedSequence(0), np.random.default_rng

    def seeded_rng(seed=None):
        return default_rng(fresh.spawn(1)[0] if seed is None else seed)

    monkeypatch.setattr(np.random, "default_rng", seeded_rng)
    np.random.seed(0)  # noqa: NPY002 (scikit-learn's estimators draw from it)
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _close_figures():
    """Leave no figure of a test, or of the manual's examples, to the next test."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="torch device to test on")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
