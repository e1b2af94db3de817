"""The estimator that chooses its own parts. Small ones stand in for the defaults."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdistreg import DistributionalRegressor, censored_target
from skdistreg._meta import _distributional
from skdistreg._meta._pool_fitting import Part
from tests.estimators.cases import linear, small

X, y = linear()


@pytest.fixture
def quick(monkeypatch, device):
    """Shrink every part before it is fitted."""

    def shrunk(part, *args, max_iter):
        name = type(part).__name__.removesuffix("Regressor")
        changed = small(name, max_iter=max_iter).get_params().items()
        default = type(part)().get_params()
        own = {k: v for k, v in changed if v != default[k] and k != "random_state"}
        return Part(part.set_params(**own), *args)

    def make(max_iter=10, **params):
        monkeypatch.setattr(_distributional, "Part", partial(shrunk, max_iter=max_iter))
        return DistributionalRegressor(random_state=0, device=device, **params)

    return make


@parametrize_with_checks([DistributionalRegressor()])
def test_estimator_checks(quick, estimator, check):
    check(quick(max_iter=3))


def test_the_defaults_come_near_the_truth_from_sixty_rows():
    model = DistributionalRegressor(random_state=0).fit(X[:60], y[:60])
    assert repr(DistributionalRegressor()) == "DistributionalRegressor()"
    assert model.score_crps(*linear(500, seed=1)) < 1.25 * 0.3 / np.sqrt(np.pi)


@pytest.mark.parametrize(
    ("n_rows", "target", "names"),
    [
        (5, y, ["kernel"]),
        (60, y, ["network", "kernel"]),
        (200, y, ["network", "neighbors", "kernel"]),
        (200, np.c_[y, -y], ["network", "neighbors"]),
        (5, np.c_[y, -y], ["network"]),
        (200, censored_target(y, np.where(y > 1, np.inf, y)), ["network", "mixture"]),
        (200, censored_target(np.floor(y), np.ceil(y)), ["mixture"]),
    ],
)
def test_parts_follow_the_table(quick, monkeypatch, n_rows, target, names):
    monkeypatch.setattr(_distributional, "_LEAST_WEIGHT", 0.0)
    model = quick(max_iter=2).fit(X[:n_rows], target[:n_rows])
    assert list(model.named_estimators_) == names
    assert np.isfinite(model.predict(X[:3])).all()


def test_a_useless_part_is_dropped(quick):
    clean = linear(noise=0.001)
    model = quick().fit(*clean)
    assert list(model.named_estimators_) == ["kernel"]
    assert_allclose(model.weights_, [1])
    assert np.abs(model.predict(clean[0] / 2) - clean[1] / 2).mean() < 0.01


def test_what_is_said_of_the_data_reaches_the_parts(quick):
    years = np.linspace(0.5, 2, len(X))
    counts = stats.poisson.rvs(years * np.exp(X[:, 0]), random_state=0)
    model = quick(exposure_column=3, integer_target=True).fit(np.c_[X, years], counts)
    assert_allclose(
        model.predict(np.c_[X, 5 * years]), 5 * model.predict(np.c_[X, years])
    )
    assert not (model.sample(np.c_[X, years], 5) % 1).any()


def test_messages_name_the_class_that_was_called(quick):
    model = quick(max_iter=1)
    with pytest.raises(ValueError, match="DistributionalRegressor needs at least 2"):
        model.fit(X[:1], y[:1])
    with pytest.raises(ValueError, match="DistributionalRegressor is expecting 3"):
        model.fit(X[:20], y[:20]).predict(X[:, :2])


@pytest.mark.parametrize("verbose", [0, 1])
def test_the_progress_bar(quick, capsys, verbose):
    quick(max_iter=1, verbose=verbose).fit(X[:40], y[:40])
    assert ("2/2" in capsys.readouterr().err) == verbose


@pytest.mark.parametrize("n_rows", [28, 120])
def test_a_handful_of_claims_keeps_its_total(n_rows):
    X, y = linear(n_rows)[0], np.r_[1200, 300, 700, np.zeros(n_rows - 3)]
    model = DistributionalRegressor(target_bounds=(0, None), random_state=0).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.1)
