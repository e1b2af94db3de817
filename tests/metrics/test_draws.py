import tracemalloc
from functools import partial

import numpy as np
import pytest
import scoringrules

from skdistreg import metrics
from skdistreg.distributions import Distribution

SCORES = [
    metrics.crps_score,
    metrics.energy_score,
    partial(metrics.threshold_weighted_crps_score, lower=-0.5),
    metrics.crps_skill_score,
]
ALL = [*SCORES, metrics.calibration_error, partial(metrics.pit_values, random_state=0)]
FORMS = pytest.mark.parametrize(("fair", "estimator"), [(True, "fair"), (False, "nrg")])


@FORMS
def test_against_scoringrules(forecast, rng, fair, estimator):
    y, draws, _ = forecast
    options = {"estimator": estimator, "backend": "numpy"}
    expected = scoringrules.crps_ensemble(y, draws, **options).mean()
    assert metrics.crps_score(y, draws, fair=fair) == pytest.approx(expected)
    assert metrics.energy_score(y, draws, fair=fair) == pytest.approx(expected)

    expected = scoringrules.twcrps_ensemble(y, draws, a=-0.3, b=1.0, **options).mean()
    assert metrics.threshold_weighted_crps_score(
        y, draws, lower=-0.3, upper=1.0, fair=fair
    ) == pytest.approx(expected)

    y, draws = rng.normal(size=(5, 3)), rng.normal(size=(5, 8, 3))
    expected = scoringrules.es_ensemble(y, draws, **options).mean()
    assert metrics.energy_score(y, draws, fair=fair) == pytest.approx(expected)


@pytest.mark.parametrize("fair", [True, False])
@pytest.mark.parametrize("k", [1, 3])
def test_weighted_draws_against_the_definition(rng, fair, k):
    y, draws = rng.normal(size=(6, k)), rng.normal(size=(6, 7, k))
    weights = rng.exponential(size=(6, 7)) * (np.arange(7) > 0)
    p = weights / weights.sum(axis=1, keepdims=True)
    miss = (p * np.linalg.norm(draws - y[:, None], axis=-1)).sum(axis=1)
    gaps = np.linalg.norm(draws[:, :, None] - draws[:, None], axis=-1)
    spread = np.einsum("ni,nj,nij->n", p, p, gaps) / (1 - fair * (p**2).sum(axis=1))
    score = metrics.crps_score if k == 1 else metrics.energy_score
    actual = score(y, draws, weights=weights, fair=fair)
    assert actual == pytest.approx(np.mean(miss - spread / 2))


def test_skill_against_the_unconditional_forecast(forecast, rng):
    y, draws, _ = forecast
    for y_train in (None, rng.exponential(size=15)):
        pool = np.tile(y if y_train is None else y_train, (len(y), 1))
        reference = metrics.crps_score(y, pool, fair=False)
        skill = metrics.crps_skill_score(y, draws, y_train=y_train)
        assert skill == pytest.approx(1 - metrics.crps_score(y, draws) / reference)


def test_skill_on_a_constant_target():
    assert metrics.crps_skill_score([0.1] * 3, [[0.1, 0.1]] * 3) == 1
    assert metrics.crps_skill_score([0.1] * 3, [[1.0, 2.0]] * 3) == 0


@pytest.mark.parametrize("score", SCORES)
def test_row_weights_repeat_rows(score, forecast, rng):
    y, draws, _ = forecast
    counts = rng.integers(3, size=len(y))
    y[counts == 0] = 1e9
    expected = score(y.repeat(counts), draws.repeat(counts, axis=0))
    assert score(y, draws, sample_weight=counts) == pytest.approx(expected)


@pytest.mark.parametrize("score", ALL)
def test_equal_weights_and_weightless_draws_change_nothing(score, forecast):
    y, draws, _ = forecast
    padded = np.c_[draws, np.full(len(y), 50.0)]
    actual = score(y, padded, weights=[7] * 9 + [0])
    np.testing.assert_allclose(actual, score(y, draws))


@pytest.mark.parametrize("score", ALL)
def test_chunks_change_neither_result_nor_input(score, forecast, monkeypatch):
    y, draws, weights = forecast
    for array in forecast:
        array.flags.writeable = False
    expected = score(y, draws), score(y, draws, weights=weights)
    monkeypatch.setattr("skdistreg.distributions._arrays.CACHE_FLOATS", 30)
    actual = score(y, draws), score(y, draws, weights=weights)
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("score", [metrics.crps_score, metrics.crps_skill_score])
def test_offsets_and_several_outputs(score, forecast):
    y, draws, weights = forecast
    score = partial(score, weights=weights)
    assert score(y + 1e9, draws + 1e9) == pytest.approx(score(y, draws), abs=1e-6)
    assert score(y[:, None], draws) == score(y, draws)
    joint = score(np.c_[y, y**2], np.dstack([draws, 3 * draws]))
    assert joint == pytest.approx((score(y, draws) + score(y**2, 3 * draws)) / 2)


@pytest.mark.parametrize("score", ALL)
def test_memory_stays_below_the_input(score, rng):
    draws = rng.random((1000, 2000), dtype=np.float32)
    tracemalloc.start()
    try:
        score(draws[:, 0], draws)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < draws.nbytes / 2


@pytest.mark.parametrize("score", ALL)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"samples": np.ones((3, 2))}, r"samples must have shape \(2, n_draws\)"),
        ({"samples": np.ones((2, 0))}, "samples must have shape"),
        ({"samples": np.ones(2)}, "samples must have shape"),
        ({"y_true": np.ones((2, 4))}, r"\(2, n_draws, 4\)"),
        ({"samples": [[1, 2], [3]]}, "samples must be an array"),
        ({"samples": [[1, 2], [3, np.nan]]}, "samples contains NaN"),
        ({"samples": [[1, 2], [3, "x"]]}, "samples must hold real"),
        ({"y_true": [1, np.inf]}, "y_true contains NaN"),
        ({"y_true": Distribution.from_draws(np.ones((2, 3)))}, "not a Distribution"),
        ({"y_true": []}, "y_true must have shape"),
        ({"weights": [1, 1]}, "weights must have shape"),
        ({"weights": [1, -1, 1]}, "negative"),
        ({"weights": [1, np.nan, 1]}, "weights contains NaN"),
        ({"weights": [[1, 1, 1], [0, 0, 0]]}, "all zero"),
    ],
)
def test_bad_input(score, change, message):
    with pytest.raises(ValueError, match=message):
        score(**{"y_true": [1, 2], "samples": np.ones((2, 3))} | change)


@pytest.mark.parametrize("score", [metrics.crps_score, metrics.energy_score])
def test_a_score_of_draws_refuses_a_distribution(score):
    with pytest.raises(ValueError, match="not a Distribution"):
        score([1, 2], Distribution.from_draws(np.ones((2, 3))))


@pytest.mark.parametrize(("draws", "weights"), [([[3]], None), ([[3, 5]], [1, 0])])
def test_one_draw_has_no_fair_score(draws, weights):
    assert metrics.crps_score([1], draws, weights=weights, fair=False) == 2
    with pytest.raises(ValueError, match="at least 2 draws"):
        metrics.crps_score([1], draws, weights=weights)


@pytest.mark.parametrize("weights", [None, [1, 2, 3]])
@pytest.mark.parametrize("fair", [None, "no", 2])
def test_fair_is_true_or_false(fair, weights):
    with pytest.raises(ValueError, match="fair must be True or False"):
        metrics.crps_score([1], [[1, 2, 4]], weights=weights, fair=fair)


def test_bad_options():
    with pytest.raises(ValueError, match="lower < upper"):
        metrics.threshold_weighted_crps_score([1], [[1, 2]], lower=np.nan)
    with pytest.raises(ValueError, match="y_train has 2 outputs"):
        metrics.crps_skill_score([1], [[1, 2]], y_train=[[1, 2]])
    with pytest.raises(ValueError, match="random_state"):
        metrics.pit_values([1], [[1, 2]], random_state="seed")


@pytest.mark.parametrize("m", [31, 33, 300])
def test_the_energy_score_of_many_draws_with_twins(rng, m):
    y, draws = rng.normal(size=(3, 2)), rng.normal(size=(3, m, 2)).round(1)
    expected = scoringrules.es_ensemble(y, draws, estimator="nrg", backend="numpy")
    actual = Distribution.from_draws(draws + 1e3).crps(y + 1e3)
    np.testing.assert_allclose(actual, expected, rtol=1e-11)
