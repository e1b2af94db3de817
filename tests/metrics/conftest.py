import pytest


@pytest.fixture
def forecast(rng):
    """Targets (40,), draws (40, 9) with ties, and weights of the draws."""
    draws = rng.normal(size=(40, 9)).round(1)
    return rng.normal(size=40).round(1), draws, rng.exponential(size=(40, 9))
