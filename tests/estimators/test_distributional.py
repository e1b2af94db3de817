"""The estimator that chooses its own parts, and what it spends on them."""

import warnings
from functools import partial
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdistreg import AdditiveRegressor, DistributionalRegressor, censored_target
from skdistreg._encoding._guide import Guide
from skdistreg._meta._pool_fitting import Part
from tests.estimators.cases import assert_valid, linear

X, y = linear()


@pytest.fixture
def quick(device):
    return partial(DistributionalRegressor, effort=0.01, random_state=0, device=device)


@pytest.fixture
def efforts(monkeypatch):
    """Record the class and the effort of every fit of a part."""
    calls, fit = [], Part.fit

    def recorded(part, source, finish):
        name = type(part.estimator).__name__.removesuffix("Regressor")
        calls.append((name, source.allowance.effort))
        return fit(part, source, finish)

    monkeypatch.setattr(Part, "fit", recorded)
    return calls


@pytest.fixture
def clock(monkeypatch):
    """Let a hundredth of a second pass whenever the time is looked at."""
    ticks = count()
    monkeypatch.setattr("time.time", lambda: next(ticks) / 100)


@parametrize_with_checks([DistributionalRegressor(effort=0.01), AdditiveRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_defaults_come_near_the_truth_from_sixty_rows():
    model = DistributionalRegressor(random_state=0).fit(X[:60], y[:60])
    assert repr(DistributionalRegressor()) == "DistributionalRegressor()"
    assert model.score_crps(*linear(500, seed=1)) < 1.25 * 0.3 / np.sqrt(np.pi)


@pytest.mark.parametrize(
    ("n_rows", "target", "names"),
    [
        (5, y, "Additive KernelCRPS"),
        (60, y, "Additive WeightedCRPS NeighborsCRPS KernelCRPS"),
        (
            60,
            np.c_[y, -y],
            "Additive WeightedCRPS NeighborsCRPS KernelCRPS Distributional MDN",
        ),
        (5, np.c_[y, -y], "Additive KernelCRPS Distributional"),
        (
            60,
            censored_target(y, np.where(y > 1, np.inf, y)),
            "Additive WeightedCRPS MDN",
        ),
        (60, censored_target(np.floor(y), np.ceil(y)), "Additive MDN"),
    ],
)
def test_parts_follow_the_table(quick, efforts, n_rows, target, names):
    model = quick(effort=0.25).fit(X[:n_rows], target[:n_rows])
    assert list(dict(efforts)) == names.split()
    assert np.isfinite(model.predict(X[:3])).all()


def test_parts_that_gain_nothing_stay_at_the_first_stage_and_are_dropped(
    quick, efforts
):
    models = [quick(effort=0.25).fit(*linear(seed=seed)) for seed in range(5)]
    # By chance, a gain passes its standard error about one time in six.
    assert efforts.count(("WeightedCRPS", 1 / 64)) == 5
    assert efforts.count(("KernelCRPS", 0.25)) == 5
    assert sum(effort > 1 / 64 for name, effort in efforts if "CRPS" in name) <= 5 + 4
    assert [list(model.named_estimators_) for model in models].count(["additive"]) >= 3


def test_an_interaction_is_left_to_the_flexible_parts(quick):
    model = quick(effort=0.1).fit(X, X[:, 0] * X[:, 1] + 0.01 * y)
    assert (
        dict(zip(model.named_estimators_, model.weights_, strict=True))["kernel"] > 0.9
    )


def test_parts_that_gain_earn_more_effort(quick, efforts, rng):
    X = rng.uniform(-1, 1, (400, 2))
    y = np.sign(X[:, 0] * X[:, 1]) * rng.choice([1, 3], 400) + 0.1 * rng.normal(
        size=400
    )
    quick(effort=0.5).fit(X, y)
    assert {effort for _, effort in efforts} == {1 / 32, 1 / 8, 1 / 2}


@pytest.mark.parametrize("target", [y, np.c_[y, -y]], ids=["one", "two"])
@pytest.mark.parametrize("max_time", [1e-6, 0.3])
def test_a_fit_that_runs_out_of_time_is_finished(quick, clock, target, max_time):
    with pytest.warns(
        ConvergenceWarning, match="DistributionalRegressor was cut short"
    ):
        model = quick(effort=1.0, max_time=max_time).fit(X, target)
    assert_valid(model.predict_dist(X))
    assert 0.8 < model.diagnostics_.coverage < 0.98


@pytest.mark.parametrize("split", ["random", "last"])
def test_a_table_too_long_for_the_time_is_sampled(quick, clock, monkeypatch, split):
    sizes, fit = [], Guide.fit

    def recorded(dataset, observed, *others):
        sizes.append(observed.index)
        return fit(dataset, observed, *others)

    monkeypatch.setattr(Guide, "fit", recorded)
    with pytest.warns(ConvergenceWarning, match="cut short"):
        model = quick(max_time=0.06, validation_split=split).fit(*linear(20_000))
    (rows,) = sizes
    assert len(rows) == 3000
    assert (rows.min() == 17_000) == (split == "last")
    assert model.score_crps(X, y) < 0.2


def test_a_limit_that_is_not_reached_changes_nothing(quick):
    target = X[:, 0] * X[:, 1]
    with warnings.catch_warnings(action="error"):
        limited = quick(effort=0.05, max_time=1e4).fit(X, target)
    assert_array_equal(limited.predict(X), quick(effort=0.05).fit(X, target).predict(X))


@pytest.mark.parametrize("split", ["random", "last"])
def test_a_network_stops_when_its_time_is_up(make, clock, split):
    model = make(
        "MDN",
        max_iter=10_000,
        n_iter_no_change=10_000,
        max_time=2,
        validation_split=split,
    )
    with pytest.warns(ConvergenceWarning, match="max_time=2"):
        model.fit(X, y)
    assert 2 < model.n_iter_ < 40
    assert model.diagnostics_.crps_skill > 0.6


@pytest.mark.parametrize("params", [{"effort": 0}, {"effort": 99}, {"max_time": -1}])
def test_a_senseless_allowance_is_refused(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be a number in"):
        DistributionalRegressor(**params).fit(X, y)


def test_what_is_said_of_the_data_reaches_the_parts(quick):
    years = np.linspace(0.5, 2, len(X))
    counts = stats.poisson.rvs(years * np.exp(X[:, 0]), random_state=0)
    model = quick(exposure_column=3, integer_target=True).fit(np.c_[X, years], counts)
    assert_allclose(
        model.predict(np.c_[X, 5 * years]), 5 * model.predict(np.c_[X, years])
    )
    assert not (model.sample(np.c_[X, years], 5) % 1).any()


def test_messages_name_the_class_that_was_called(quick):
    model = quick()
    with pytest.raises(ValueError, match="DistributionalRegressor needs at least 2"):
        model.fit(X[:1], y[:1])
    with pytest.raises(ValueError, match="DistributionalRegressor is expecting 3"):
        model.fit(X[:20], y[:20]).predict(X[:, :2])


@pytest.mark.parametrize("verbose", [0, 1])
def test_the_progress_bar(quick, capsys, verbose):
    quick(verbose=verbose).fit(X[:40], y[:40])
    shown = capsys.readouterr().err
    assert ("100%" in shown) == verbose
    assert shown.count("\n") == verbose  # one bar


@pytest.mark.parametrize("n_rows", [28, 120])
def test_a_handful_of_claims_keeps_its_total(n_rows):
    X, y = linear(n_rows)[0], np.r_[1200, 300, 700, np.zeros(n_rows - 3)]
    model = DistributionalRegressor(target_bounds=(0, None), random_state=0).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.1)
