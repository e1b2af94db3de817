import pytest

from tests.persistence.models import fit_models


@pytest.fixture(scope="session")
def models():
    return fit_models()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.skd"
