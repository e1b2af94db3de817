import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import clone, config_context
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdistreg import AdditiveRegressor, ConformalRegressor, predict_dist
from skdistreg.distributions._internal import Draws, Pool, Support, combine, lazy
from skdistreg.metrics import coverage_score
from tests.least_squares import LeastSquares, linear_data

X, Y = linear_data()


def conformal(estimator=None, **options):
    estimator = LeastSquares() if estimator is None else estimator
    return ConformalRegressor(estimator, random_state=0, **options)


def skewed(x, rng):
    return 3 * x + x * rng.exponential(size=len(x))


def rain(x, rng):
    return rng.gamma(1, 3 * x) * (rng.random(len(x)) < 0.4)


def counts(x, rng):
    return rng.poisson(4 * x).astype(float)


def tenths(x, rng):
    return 0.1 * rng.integers(1, 8, len(x))


def simulate(law, n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0.1, 2, (n, 1))
    return X, law(X[:, 0], rng)


CASES = {
    "underfitted": (skewed, LeastSquares(slope=-1, n_draws=5)),
    "overconfident": (skewed, LeastSquares(width=0.01, n_draws=20, adaptive=True)),
    "point forecast": (skewed, LeastSquares(n_draws=1)),
    "too wide": (skewed, LeastSquares(width=30, n_draws=200)),
    "zeros": (rain, LeastSquares(width=0.2, n_draws=20, support=(0,))),
    "counts": (counts, LeastSquares(width=0.1, n_draws=20, support=(0, np.inf, True))),
    "undeclared ties": (tenths, LeastSquares(width=0.03, slope=0, n_draws=7)),
}
each_case = pytest.mark.parametrize(("law", "base"), CASES.values(), ids=CASES)


@each_case
@pytest.mark.parametrize("coverage", [0.5, 0.75, 0.9])
def test_the_guarantee_holds_exactly(law, base, coverage):
    # Exchangeable rows take turns as the new one, so the rate has no sampling error.
    model = conformal(clone(base).fit(*simulate(law, 50, 0)), cv="prefit")
    X, y = simulate(law, 20, 1)
    below = above = 0
    for i in range(20):
        model.fit(np.delete(X, i, axis=0), np.delete(y, i))
        low, high = model.predict_interval(X[[i]], coverage)[0]
        below, above = below + (y[i] < low), above + (y[i] > high)
    allowed = int(20 * (1 - coverage) / 2 + 1e-9)
    assert max(below, above) <= allowed
    if law is skewed and base.width < 1:
        assert min(below, above) >= allowed - 1


@each_case
@pytest.mark.parametrize("cv", [0.5, 3])
def test_coverage_in_simulation(law, base, cv):
    X, y = simulate(law, 3000, 0)
    model = conformal(base, cv=cv).fit(X, y)
    X, y = simulate(law, 2000, 1)
    dist = model.predict_dist(X)
    for level in (0.5, 0.9):  # standard errors are 0.017 and 0.010
        covered = coverage_score(y, dist.interval(level))
        assert covered > level - 2.5 * np.sqrt(level * (1 - level) / 850)
        assert law is not skewed or covered < level + 0.04
    assert dist.crps(y).mean() < 1.03 * clone(base).fit(X, y).score_crps(X, y)


@pytest.mark.parametrize("n", [60, 2000])
def test_point_forecasts_give_the_textbook_cv_plus(n):
    X, y = linear_data(n)
    cv, new = KFold(4), X[:5] + 1
    atoms = []
    for train, test in cv.split(X):
        fold = LeastSquares().fit(X[train], y[train])
        atoms.append(fold.predict(new)[:, None] + y[test] - fold.predict(X[test]))
    atoms = np.sort(np.hstack(atoms))
    model = conformal(LeastSquares(n_draws=1), cv=cv).fit(X, y)
    low, high = model.predict_interval(new, 0.8).T
    rank = int(0.1 * (n + 1))
    slack = 0 if n == 60 else 8  # many scores are thinned, outwards
    assert np.all(low <= atoms[:, rank - 1] + 1e-12)
    assert np.all(low >= atoms[:, rank - 1 - slack] - 1e-12)
    assert np.all(high >= atoms[:, -rank] - 1e-12)
    assert np.all(high <= atoms[:, -rank + slack] + 1e-12)


def test_an_overconfident_shape_is_stretched_to_the_truth():
    def law(x, rng):
        return x * rng.standard_normal(len(x))

    base = LeastSquares(width=0.02, slope=0, adaptive=True)
    model = conformal(base, cv=0.5).fit(*simulate(law, 6000, 0))
    new = np.array([[0.5], [1.0], [2.0]])
    assert_allclose(model.predict_interval(new), new * [-1.645, 1.645], rtol=0.1)
    X, y = simulate(law, 200, 1)
    assert model.score_nll(X, y) < 0.1 - stats.norm.logpdf(y, 0, X[:, 0]).mean()


def test_bounds_and_whole_numbers_are_kept():
    X, y = simulate(counts, 400, 0)
    base = LeastSquares(width=0.1, support=(0, 8, True))
    dist = conformal(base).fit(X, y.clip(0, 8)).predict_dist(X[:50])
    assert_array_equal(np.unique(dist.sample(200, random_state=0)), np.arange(9))
    assert_allclose(dist.pdf([np.arange(9)]).sum(axis=1), 1, atol=1e-6)
    with pytest.raises(ValueError, match="outside the estimator's bounds"):
        conformal(base).fit(X, y)
    with pytest.raises(ValueError, match="whole numbers"):
        conformal(base).fit(X, y.clip(0, 8) / 2)


@pytest.mark.parametrize(
    ("options", "support"),
    [
        ({"func": np.log, "inverse_func": np.exp}, ()),
        ({"func": np.sqrt, "inverse_func": np.square}, ()),
        ({"func": np.log1p, "inverse_func": np.expm1}, (0,)),
        ({"transformer": PowerTransformer("box-cox")}, ()),
    ],
)
def test_a_transformed_target_stays_in_its_range(options, support):
    X, y = simulate(lambda x, rng: x**3 * rng.exponential(size=len(x)), 400, 0)
    base = LeastSquares(width=0.05, support=support)
    model = conformal(TransformedTargetRegressor(base, **options)).fit(X, y)
    dist = model.predict_dist(X)
    assert 0 <= dist.quantile(0).min() < 1e-100
    assert coverage_score(y, dist.interval()) > 0.85
    assert np.isfinite(dist[:20].logpdf(y[:20])).all()


@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e6, 0), (1, 1e9)])
@pytest.mark.parametrize("n_draws", [1, 10])
def test_forecasts_scale_and_shift_with_the_target(factor, shift, n_draws):
    model = conformal(LeastSquares(width=0.1, n_draws=n_draws))
    moved = clone(model).fit(X, factor * Y + shift).predict_interval(X)
    truth = model.fit(X, Y).predict_interval(X)
    assert_allclose((moved - shift) / factor, truth, atol=1e-3)


def test_too_few_rows_give_the_widest_interval_and_a_warning():
    model = conformal(cv=0.5).fit(X[:18], Y[:18])
    assert (model.n_calibration_, model.max_coverage_) == (9, 0.8)
    with pytest.warns(UserWarning, match="9 calibration rows .* at most 0.8") as seen:
        widest = model.predict_interval(X, 0.99)
    assert_array_equal(widest, model.predict_interval(X, 0.8))
    assert len(seen) == 1
    with pytest.warns(UserWarning, match="from 1/10 to 9/10"):
        model.predict_quantiles(X, [0.5, 0.05])


def test_a_frozen_estimator_is_prefit_and_survives_cloning():
    base = LeastSquares().fit(*linear_data(seed=1))
    prefit = conformal(base, cv="prefit").fit(X, Y)
    frozen = clone(conformal(FrozenEstimator(base))).fit(X, Y)
    assert prefit.n_calibration_ == 114
    assert_array_equal(prefit.estimators_[0].coef_, base.coef_)
    base.fit(X, -Y)
    assert_array_equal(prefit.predict_interval(X), frozen.predict_interval(X))
    assert prefit.score(X, Y) > 0.9
    with pytest.raises(ValueError, match="no effect"):
        frozen.fit(X, Y, sample_weight=np.ones(len(Y)))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_through_a_pipeline(frame):
    table = frame({"a": X[:, 0], "b": X[:, 1]})
    model = conformal(make_pipeline(StandardScaler(), LeastSquares()), cv=3)
    stored = pickle.dumps(model.fit(table, Y))
    assert b"skdistreg._" not in stored
    assert b"skdistreg.distributions" not in stored
    # Older releases of scikit-learn find no names in a frame of polars 2.
    if frame is pd.DataFrame or hasattr(
        StandardScaler().fit(table), "feature_names_in_"
    ):
        assert list(model.feature_names_in_) == ["a", "b"]
    assert_allclose(
        pickle.loads(stored).predict_interval(table),
        conformal(cv=3).fit(X, Y).predict_interval(X),
    )
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


@pytest.mark.parametrize("routing", [False, True])
def test_rows_of_weight_zero_have_no_effect(routing):
    weight = np.arange(len(Y)) % 3
    with config_context(enable_metadata_routing=routing):
        base = LeastSquares()
        model = conformal(base.set_fit_request(sample_weight=True) if routing else base)
        wild = clone(model).fit(X, np.where(weight, Y, 1e9), sample_weight=weight)
        model.fit(X, Y, sample_weight=weight)
    assert_allclose(wild.predict(X), model.predict(X), atol=1e-6)


@pytest.mark.parametrize("nest", [lambda model: model, make_pipeline])
def test_rows_of_weight_zero_do_not_calibrate_under_an_alias(nest):
    weight = np.arange(len(Y)) % 3
    with config_context(enable_metadata_routing=True):
        base = nest(LeastSquares().set_fit_request(sample_weight="years"))
        model = conformal(base, cv=2).fit(X, np.where(weight, Y, 50), years=weight)
    assert model.n_calibration_ == 80
    assert model.predict_interval(X).max() < 6


@pytest.mark.parametrize(
    ("table", "message"),
    [(pl.LazyFrame(X), r"X\.collect\(\)"), ({"a": X[:, 0]}, r"DataFrame\(X\)")],
)
def test_what_is_not_yet_a_table_is_refused_with_what_to_call(table, message):
    with pytest.raises(ValueError, match=message):
        conformal().fit(table, Y)


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize("cv", [0.5, 3, "prefit"])
def test_a_bound_keeps_its_mass(cv, seed):
    # The model's own chance of a zero varies widely with x, while the true one is 0.08.
    def law(x, rng):
        return np.exp(0.5 * x + 1.5 * rng.standard_normal(len(x))) * (
            rng.random(len(x)) > 0.08
        )

    base = LeastSquares(width=0.5, slope=2, support=(0,)).fit(*simulate(law, 3000, 0))
    model = conformal(base, cv=cv).fit(*simulate(law, 3000, seed))
    zeros = model.predict_dist(np.linspace(0.1, 2, 20)[:, None]).cdf(0)
    assert_allclose(zeros, 0.08, atol=0.03)


@pytest.mark.parametrize("wild", [999999, -999999])
@pytest.mark.parametrize("n_draws", [None, 1])
def test_a_wild_target_spoils_no_forecast(wild, n_draws):
    model = conformal(FrozenEstimator(LeastSquares(n_draws=n_draws).fit(X, Y)))
    new, y = linear_data(200, seed=1)
    clean = clone(model).fit(new, y)
    with pytest.warns(UserWarning, match=f"y holds {wild}"):
        model.fit(new, np.where(np.arange(200) == 7, wild, y))
    assert_allclose(model.predict(X, True), clean.predict(X, True), atol=0.02)
    assert model.score_nll(X, Y) < clean.score_nll(X, Y) + 0.02
    assert model.max_coverage_ == pytest.approx(clean.max_coverage_ - 2 / 191)
    with pytest.warns(UserWarning, match="from 2/191 to 189/191"):
        model.predict_interval(X, clean.max_coverage_)


@pytest.mark.filterwarnings("error")
def test_a_huge_target_that_was_forecast_is_not_wild():
    new, y = linear_data(200, seed=1)
    base = LeastSquares().fit(X, Y)
    new[7] = 1e6
    y[7] = base.predict(new[[7]])[0]
    assert conformal(base, cv="prefit").fit(new, y).max_coverage_ == 189 / 191


def two_regions(n, seed):
    """Return a column of two regions, of which the second is ten times as noisy."""
    rng = np.random.default_rng(seed)
    region = rng.random(n) < 0.2
    x = rng.random(n)
    return np.c_[x, region], x + np.where(region, 1, 0.1) * rng.standard_normal(n)


@pytest.mark.parametrize("cv", [0.5, 3])
def test_each_level_of_a_group_column_is_covered(cv):
    model = conformal(cv=cv, group_column=1).fit(*two_regions(4000, 0))
    model = pickle.loads(pickle.dumps(model))
    new, y = two_regions(3000, 1)
    intervals = model.predict_interval(new)
    for rows in new[:, 1] == 0, new[:, 1] == 1:
        assert 0.86 < coverage_score(y[rows], intervals[rows]) < 0.94
    assert_array_equal(model.predict_interval(new[::-7]), intervals[::-7])


def test_groups_forecast_no_rows_at_any_coverage():
    new, y = two_regions(100, 0)
    model = conformal(AdditiveRegressor(), group_column=1).fit(new, y)
    assert model.predict_interval(new[:0]).shape == (0, 2)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_levels_are_matched_as_features_are_and_the_odd_ones_warn(frame):
    def table(regions):
        return frame({"region": regions, "x": np.linspace(0, 1, len(regions))})

    regions = ["North"] * 60 + [None] * 50 + ["South"] * 10
    y = np.r_[Y[:60] / 100, Y[60:]]
    base = make_pipeline(make_column_transformer(("passthrough", [1])), LeastSquares())
    model = conformal(base, cv=2, group_column="region").fit(table(regions), y)
    assert model.max_coverage_ == 9 / 11
    with warnings.catch_warnings(action="error"):
        known = model.predict_interval(table(["North", None]))
        assert_array_equal(model.predict_interval(table([" north", None])), known)
    with pytest.warns(UserWarning, match="10 calibration rows of the group 'South'"):
        model.predict_interval(table(["North", "South"]))
    with pytest.warns(UserWarning, match="such as 'East', in 1 rows"):
        east = model.predict_interval(table(["East", None]))
    overall = conformal(base, cv=2).fit(table(regions), y)
    assert_array_equal(east, [overall.predict_interval(table(["East"]))[0], known[1]])
    for column in "place", 2, True:
        with pytest.raises(ValueError, match="group_column must be the name or"):
            model.set_params(group_column=column).fit(table(regions), y)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [0.5, 2])
def test_groups_stay_together(cv, routing):
    groups = np.arange(len(Y)) % 2
    with config_context(enable_metadata_routing=routing):
        model = make_pipeline(conformal(cv=cv))
        name = "groups" if routing else "conformalregressor__groups"
        model.fit(X, groups, **{name: groups})
    assert {fold.y_mean_ for fold in model[0].estimators_} <= {0, 1}


def test_a_prefit_estimator_takes_weights_of_none():
    model = conformal(LeastSquares().fit(X, Y), cv="prefit")
    expected = model.fit(X, Y).predict(X)
    assert_array_equal(model.fit(X, Y, sample_weight=None).predict(X), expected)


def test_a_splitter_need_not_hold_out_every_row():
    assert conformal(cv=TimeSeriesSplit(3)).fit(X, Y).n_calibration_ == 90


@pytest.mark.parametrize(
    ("cv", "y", "message"),
    [
        *[(cv, Y, "cv must be a share") for cv in (0.0, 1.0, 1, True, None, "split")],
        (RepeatedKFold(random_state=0), Y, "more than once"),
        ([(np.arange(100), np.arange(90, 120))], Y, "must not train on"),
        (0.5, np.c_[Y, Y + np.inf], "y contains NaN or infinity"),
        (0.5, Y * np.nan, "y contains NaN"),
        (0.5, Y - 100, "outside the estimator's bounds"),
    ],
)
def test_a_failed_fit_names_the_cause_and_keeps_the_model(cv, y, message):
    model = conformal(LeastSquares(support=(-5,))).fit(X, Y)
    before = model.predict_interval(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(cv=cv).fit(X, y)
    assert_array_equal(model.predict_interval(X), before)


@parametrize_with_checks([conformal(), conformal(LeastSquares(n_draws=9), cv=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


class TwoBounds(LeastSquares):
    """An even pool of the forecast clipped to [0, 2] and to [1, 4]."""

    def predict_dist(self, X):
        parts = [LeastSquares(width=0.1, support=ends) for ends in [(0, 2), (1, 4)]]
        dists = [part.fit(*linear_data()).predict_dist(X) for part in parts]
        return combine(dists, partial(Pool, weights=[1, 1]))


def test_a_pool_keeps_the_outer_bounds_of_its_parts():
    model = conformal(TwoBounds()).fit(X, Y.clip(0, 4))
    ends = model.predict_dist(X).interval(1)
    assert (ends.min(), ends.max()) == (0, 4)


def test_splits_in_time_order_forecast_from_all_rows():
    X = np.arange(300.0)[:, None]
    # The early splits' models are sure of 0, and no split foresees the rise.
    with pytest.warns(UserWarning, match="held-out rows badly"):
        model = conformal(cv=TimeSeriesSplit()).fit(X, np.maximum(X[:, 0] - 200, 0))
    # The line through all rows gives 104 here, and no split's own model more than 35.
    assert model.predict_dist([[475.0]]).quantile(0.3) > 80


@pytest.mark.filterwarnings("ignore:.*held-out rows badly")
@pytest.mark.parametrize("base", [LeastSquares(), BayesianRidge()], ids=repr)
def test_splits_that_were_sure_of_a_constant_do_not_blow_up_the_tails(base):
    X = np.arange(300.0)[:, None]
    y = 5 + (X[:, 0] > 120) * np.random.default_rng().uniform(-1, 1, 300)
    model = conformal(base, cv=TimeSeriesSplit()).fit(X, y)
    assert np.abs(model.predict_dist([[300.0]]).quantile([0, 1]) - 5).max() < 3


def claims(x, rng):
    return rng.lognormal(0, 1.2, len(x)) * (rng.random(len(x)) < 0.2)


class Exponential(LeastSquares):
    """The same forecast for all rows: 0, or an exponential claim of the usual size."""

    def fit(self, X, y):
        self.share_, self.size_ = np.mean(y > 0), y.sum() / max(np.sum(y > 0), 1)
        return self

    def predict_dist(self, X):
        beyond = (np.arange(1000) + 0.5) / 1000
        values = self.size_ * np.log(np.maximum(self.share_ / beyond, 1))
        draws = np.broadcast_to(values, (len(X), 1000))
        return lazy(lambda rows: Draws(draws[rows], support=Support(0)), len(X), 1000)


@pytest.mark.filterwarnings("ignore:.*held-out rows badly", "ignore:y holds")
@pytest.mark.parametrize("cv", [[(range(300), range(300, 400))], TimeSeriesSplit()])
def test_the_means_and_totals_of_claims_are_those_of_the_held_out_rows(cv):
    X, y = simulate(claims, 400, None)
    model = conformal(Exponential(), cv=cv).fit(X, y)
    dist, mean = model.predict_dist(X), y[-model.n_calibration_ :].mean()
    assert_allclose(dist.mean(), mean, rtol=1e-6)
    assert_allclose(dist.sample(2000).mean(), mean, rtol=0.05)
    assert_allclose((2 * dist).sum().expect(lambda y: y), 800 * mean, rtol=0.01)
    assert_allclose(dist[:1].tail_mean(0.5), 2 * mean, rtol=1e-6)


def test_the_guarantee_passes_through_shifts_and_transforms():
    inner = conformal(LeastSquares(), cv=0.25)
    intervals = clone(inner).fit(X, Y).predict_interval(X, 0.8)
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    dist = predict_dist(model.fit(X, np.exp(Y)), X)
    assert_allclose(dist.interval(0.8), np.exp(intervals))
    dist = model.regressor_.predict_dist(X).marginal(0)
    assert_allclose((1 - dist).interval(0.8), 1 - intervals[:, ::-1], atol=1e-9)
