"""Shapes, indexing, laziness and input checks of the public object."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdistreg.distributions import Distribution, _internal
from skdistreg.distributions._internal import Draws, concatenate
from tests.distributions.cases import draws, lazy, mixture, pool

VALUES = np.random.default_rng(0).normal(size=(6, 30))
DIST = Distribution.from_draws(VALUES)


@pytest.mark.parametrize("outputs", [(), (1,), (3,)])
@pytest.mark.parametrize("n", [0, 1, 3])
@pytest.mark.parametrize("kind", [draws, mixture])
def test_shapes(kind, n, outputs):
    dist, y = kind(outputs=outputs)[:n], np.zeros((n, *outputs))
    assert len(dist) == n
    marginal = [dist.mean(), dist.std(), dist.median(), *dist.variance_components()]
    for result in [*marginal, dist.cdf(y), dist.sf(0), dist.pit(y)]:
        assert result.shape == (n, *outputs)
    for result in (dist.logpdf(y), dist.pdf(0), dist.crps(y), dist.marginal(0).mean()):
        assert result.shape == (n,)
    assert dist.quantile([0.5]).shape == dist.sample(1).shape == (n, 1, *outputs)
    assert dist.interval().shape == (n, 2, *outputs)


def test_levels_come_back_in_the_callers_order():
    levels = [0.9, 0.11, 0.52, 0.11]
    expected = np.quantile(VALUES, levels, axis=1, method="inverted_cdf").T
    assert_array_equal(DIST.quantile(levels), expected)
    assert_array_equal(DIST.interval(0.78), DIST.quantile([0.11, 0.89]))


@pytest.mark.parametrize("method", ["cdf", "sf", "logpdf"])
def test_a_grid_is_evaluated_column_by_column(method):
    evaluate = getattr(DIST, method)
    assert_allclose(evaluate([[0, 1]]), np.c_[evaluate(0), evaluate(1)])
    assert_allclose(evaluate(VALUES[:, :4])[:, 2], evaluate(VALUES[:, 2]))


@pytest.mark.parametrize(
    "key", [2, -1, slice(None, None, -2), [4, 4, 0], np.arange(6) > 3, []]
)
def test_indexing(key):
    assert_allclose(DIST[key].mean(), np.atleast_1d(VALUES.mean(axis=1)[key]))


@pytest.mark.parametrize("key", [6, (0, 1), [[0]], 0.5, [True, False]])
def test_bad_indices(key):
    with pytest.raises(IndexError):
        DIST[key]


def test_only_the_rows_asked_for_are_computed_and_small_forecasts_once():
    asked = []

    def source(rows):
        asked.extend(rows)
        return Draws(VALUES[rows])

    part = _internal.lazy(source, 6, 30)[1:][[0, 3]]
    assert not asked
    part.mean(), part.quantile(0.5), part.logpdf(0)
    assert asked == [1, 4]


def test_memory_follows_the_answer():
    bank = np.linspace(-1, 1, 1000)
    dist = _internal.lazy(lambda rows: Draws(rows[:, None] + bank), 20_000, 1000)
    tracemalloc.start()
    quantiles = dist.quantile([0, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(quantiles, np.arange(20_000)[:, None] + [-1, 1])
    assert peak < 16e6  # a tenth of the draws


def test_threads_agree_with_one_thread():
    dist = lazy(Draws, VALUES, row_size=2**19)
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(dist.crps, range(16)))
    assert_allclose(results, [DIST.crps(y) for y in range(16)])


def test_concatenated_forecasts_keep_their_rows_through_indexing_and_pooling():
    a, b = draws(), mixture()
    joined = concatenate([a, b[::-1]], [[6, 0, 3, 5], [1, 2, 4, 7]])
    expected = np.r_[a.mean(), b.mean()][[1, 7, 6, 2, 5, 3, 0, 4]]
    assert_allclose(joined.mean(), expected)
    pooled = pool(joined, joined[::-1])
    assert_allclose(pooled[2:].mean(), (expected + 2 * expected[::-1])[2:] / 3)
    nested = concatenate([joined[4:], joined[:4]], [range(4), range(4, 8)])
    assert_allclose(nested.mean(), np.roll(expected, 4))
    with pytest.raises(ValueError, match="exactly once"):
        concatenate([a, b], [range(4), range(4)])


@pytest.mark.parametrize("make", [int, np.random.RandomState, np.random.default_rng])
def test_seeds_repeat(make):
    assert_array_equal(DIST.sample(9, make(0)), DIST.sample(9, make(0)))
    assert not np.array_equal(DIST.sample(9, make(0)), DIST.sample(9, make(1)))


def test_no_seed_gives_new_draws_and_leaves_the_global_generator_alone():
    before = str(np.random.get_state())  # noqa: NPY002
    assert not np.array_equal(DIST.sample(), DIST.sample())
    assert str(np.random.get_state()) == before  # noqa: NPY002


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("quantile", [90], r"range \[0, 1\]"),
        ("interval", [90], "For 90%, pass 0.9"),
        ("interval", [np.nan], r"range \[0, 1\]"),
        ("interval", [[[0.5, 0.9]]], "1-D list"),
        ("ppf", [[0.5, 0.9]], "one for each of the 6 rows"),
        ("tail_mean", [1], "strictly between"),
        ("tail_mean", [0.9, "right"], "side must be"),
        ("expect", [np.sum], "one number for each target"),
        ("from_normal", [[0, 1], [1, -1]], "negative"),
        ("from_normal", [[0, 1], [1, 1, 1]], "shape of mean"),
        ("from_normal", [[np.nan], 1], "NaN"),
        ("from_quantiles", [[[0, 1]], [0.5, 0.5]], "distinct"),
        ("from_quantiles", [[[0]], 0.5], "2 or more"),
        ("from_quantiles", [[0, 1], [0.1, 0.9]], r"shape \(n_rows, 2\)"),
        ("__truediv__", [0], "divided by 0"),
        ("__add__", [np.zeros(5)], r"shape \(6,\)"),
        ("__mul__", [np.inf], "infinity"),
        ("cdf", [np.zeros(5)], r"shape \(6,\)"),
        ("crps", [np.zeros((6, 2))], r"shape \(6,\)"),
        ("logpdf", [np.nan], "NaN"),
        ("sample", [0], "n_samples"),
        ("sample", [10**9], "limit"),
        ("sample", [5, "seed"], "random_state"),
        ("marginal", [1], "outputs"),
        ("from_draws", [np.zeros(5)], "n_rows, n_draws"),
        ("from_draws", [[[np.nan]]], "NaN"),
        ("from_draws", [VALUES, VALUES.T], "weights must have shape"),
        ("from_draws", [VALUES, VALUES], "negative"),
        ("from_draws", [VALUES, 0 * VALUES], "all zero"),
    ],
)
def test_bad_input_is_named(method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(DIST, method)(*arguments)


def test_an_oversized_answer_is_refused():
    with pytest.raises(ValueError, match="above the limit"):
        DIST[np.zeros(10_000, dtype=int)].sample(1_000_000)


def test_the_pit_is_independent_of_data_simulated_from_the_same_seed():
    x = np.random.default_rng(0).random(500)
    pit = Distribution.from_draws(np.zeros((500, 2))).pit(0, random_state=0)
    assert abs(np.corrcoef(x, pit)[0, 1]) < 0.15
