"""Other libraries' models, wherever a forecaster is taken."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdistreg import (
    ConformalRegressor,
    ForecasterMixin,
    PooledRegressor,
    metrics,
    plots,
    predict_dist,
)
from tests.least_squares import LeastSquares, linear_data

X, Y = linear_data(200)
LEVELS = [0.05, 0.5, 0.9]


class Line(RegressorMixin, BaseEstimator):
    """A normal around a line, which each subclass hands over in another way."""

    def __init__(self, width=1.0):
        self.width = width

    def fit(self, X, y):
        self.line_ = LeastSquares(width=self.width).fit(X, y)
        return self

    def predict(self, X):
        return self.line_.predict(X)

    def normal(self, X):
        return stats.norm(*self.line_.predict(X, return_std=True))


class WithStd(Line):
    def predict(self, X, return_std=False):
        return self.line_.predict(X, return_std)


class WithScipy(Line):
    def predict_dist(self, X):
        return self.normal(X)


class WithPredDist(Line):
    def pred_dist(self, X):
        return SimpleNamespace(dist=self.normal(X))


class WithQuantiles(Line):
    def predict(self, X, quantiles=0.5):
        return self.normal(X).ppf(np.c_[quantiles]).T


each_kind = pytest.mark.parametrize(
    "kind", [WithStd, WithScipy, WithPredDist, WithQuantiles]
)


@each_kind
def test_forecasts_are_read_through_wrappers(kind):
    inner = make_pipeline(StandardScaler(), kind())
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    dist = predict_dist(model.fit(X, np.exp(Y)), X)
    truth = LeastSquares().fit(X, Y)
    assert_allclose(np.log(dist.quantile(LEVELS)), truth.predict_quantiles(X, LEVELS))
    assert_allclose(dist.expect(np.log), truth.predict(X), atol=1e-8)


@each_kind
def test_scorers_and_plots(kind):
    grid = {"width": [0.3, 1, 3]}
    search = GridSearchCV(kind(), grid, scoring=metrics.crps_scorer, cv=2).fit(X, Y)
    assert search.best_params_ == {"width": 1}
    truth = LeastSquares().fit(X, Y)
    assert_allclose(-metrics.crps_scorer(search, X, Y), truth.score_crps(X, Y), 1e-3)
    assert_allclose(-metrics.nll_scorer(search, X, Y), truth.score_nll(X, Y), atol=0.03)
    ours, theirs = (
        plots.CalibrationCurveDisplay.from_estimator(model, X, Y)
        for model in (truth, search)
    )
    drawn = [display.ax_.lines[-1].get_ydata() for display in (ours, theirs)]
    assert_allclose(*drawn, atol=0.021)


@each_kind
def test_conformal_calibration_repairs_them(kind):
    model = ConformalRegressor(kind(width=0.1), cv=3, random_state=0).fit(X, Y)
    new, y = linear_data(1000, seed=1)
    assert 0.85 < metrics.coverage_score(y, model.predict_interval(new)) < 0.95


@each_kind
def test_a_pool_finds_the_better_one(kind):
    parts = [("poor", LeastSquares(slope=0)), ("good", kind())]
    model = PooledRegressor(parts, random_state=0).fit(X, Y)
    assert model.weights_[1] > 0.8
    assert model.score_crps(X, Y) < 1.03 * LeastSquares().fit(X, Y).score_crps(X, Y)


class WithHeavyTails(Line):
    def predict_dist(self, X):
        return stats.t(self.width, self.line_.predict(X), 0.2)


@pytest.mark.parametrize("df", [1.0, 2.0])
def test_a_pool_takes_a_part_without_a_mean_or_a_variance(df):
    parts = [("poor", LeastSquares(slope=0)), ("heavy", WithHeavyTails(df))]
    model = PooledRegressor(parts, random_state=0).fit(X, Y)
    alone = -metrics.crps_scorer(WithHeavyTails(df).fit(X, Y), X, Y)
    assert model.score_crps(X, Y) < 1.05 * alone


def test_bayesian_ridge():
    model = BayesianRidge().fit(X, Y)
    truth = stats.norm(*model.predict(X, return_std=True))
    assert_allclose(predict_dist(model, X).logpdf(Y), truth.logpdf(Y))


@pytest.mark.parametrize(
    "frozen",
    [stats.gamma(X[:, 0], scale=X[:, 1]), stats.nbinom(3, X[:, 0] / 3), stats.t(5, Y)],
    ids=["gamma", "nbinom", "t"],
)
def test_any_family_of_scipy(frozen):
    dist = predict_dist(SimpleNamespace(predict_dist=lambda X: frozen), X)
    assert_allclose(dist[150:].quantile(0.9), frozen.ppf(0.9)[150:])
    assert_allclose(dist.std(), frozen.std())
    assert_allclose(dist[:3].expect(np.square), frozen.moment(2)[:3], rtol=1e-4)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"predict_dist": lambda X: X}, "must return a skdistreg Distribution"),
        ({"predict_dist": lambda X: stats.norm(0, 1)}, "one value for each row"),
        ({"predict_dist": lambda X: stats.norm(Y, -1)}, "not valid"),
        ({"predict": lambda X, quantiles: Y}, "one column for each"),
        ({"predict": lambda X, return_std: Y}, "must return a pair"),
        ({"predict": lambda X, return_std: (Y, Y * np.nan)}, "std contains NaN"),
        ({"predict": lambda X: Y}, "ResidualRegressor"),
    ],
)
def test_a_forecast_that_cannot_be_read_is_refused(methods, message):
    with pytest.raises(ValueError, match=message):
        predict_dist(SimpleNamespace(**methods), X)


def assert_works_in_meta_estimators(model):
    pool = PooledRegressor([("own", model), ("poor", LeastSquares(slope=0))])
    assert pool.set_params(random_state=0).fit(X, Y).weights_[0] > 0.7
    assert ConformalRegressor(clone(model), random_state=0).fit(X, Y).score(X, Y) > 0.8


def test_ngboost():
    library = pytest.importorskip("ngboost")
    options = {"n_estimators": 15, "learning_rate": 0.3, "verbose": False}
    model = library.NGBRegressor(library.distns.LogNormal, **options).fit(X, np.exp(Y))
    assert_allclose(predict_dist(model, X).cdf(3), model.pred_dist(X).cdf(3))
    assert_works_in_meta_estimators(library.NGBRegressor(**options))


def test_quantile_forest():
    library = pytest.importorskip("quantile_forest")
    model = library.RandomForestQuantileRegressor(10, max_depth=4, random_state=0)
    model.fit(X, Y)
    for rows in X, X[:1]:
        own = model.predict(rows, quantiles=LEVELS)
        assert_allclose(predict_dist(model, rows).quantile(LEVELS), own)
    assert_works_in_meta_estimators(model)


def test_the_mixin_takes_a_distribution_of_scipy():
    class Exponential(ForecasterMixin):
        def predict_dist(self, X):
            return stats.expon(scale=np.ravel(X))

    ends = Exponential().predict_interval([[1.0], [2.0]], 0.5)
    assert_allclose(ends, -np.outer([1, 2], np.log([0.75, 0.25])))


def test_a_gaussian_process_without_noise_warns():
    with pytest.warns(UserWarning, match="Add a WhiteKernel"):
        predict_dist(GaussianProcessRegressor(alpha=0.1).fit(X[:20], Y[:20]), X)
    for kernel in kernels.WhiteKernel(), 2 * (kernels.RBF() + kernels.WhiteKernel()):
        model = GaussianProcessRegressor(kernel, optimizer=None).fit(X[:20], Y[:20])
        with warnings.catch_warnings(action="error"):
            predict_dist(model, X)


@pytest.mark.parametrize(
    "methods",
    [
        {"predict_dist": lambda X: stats.norm(Y, 0)},
        {"predict": lambda X, return_std: (Y, 0 * Y)},
    ],
)
def test_a_model_without_any_spread_is_named_as_one_of_points(methods):
    with pytest.warns(UserWarning, match="are 0.*ResidualRegressor"):
        dist = predict_dist(SimpleNamespace(**methods), X)
    assert_allclose(dist.crps(Y + 2), 2)


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="needs SciPy 1.15")
def test_the_new_random_variables_of_scipy():
    model = SimpleNamespace(predict_dist=lambda X: stats.Normal(mu=Y, sigma=2))
    assert_allclose(predict_dist(model, X).cdf(1), stats.norm.cdf(1, Y, 2))
    model = SimpleNamespace(predict_dist=lambda X: stats.Uniform(a=Y, b=Y + 1))
    with pytest.raises(ValueError, match=r"new random variables, Uniform.*frozen"):
        predict_dist(model, X)


def test_the_logit_normal_of_ngboost():
    library = pytest.importorskip("ngboost")
    if not hasattr(library.distns, "LogitNormal"):
        pytest.skip("needs a newer NGBoost")
    own = library.distns.LogitNormal(np.array([Y - 2, -X[:, 0]]))
    dist = predict_dist(SimpleNamespace(pred_dist=lambda X: own), X)
    truth = stats.johnsonsb(-own.mu / own.sigma, 1 / own.sigma)
    assert_allclose(dist.quantile(0.9), truth.ppf(0.9))
    assert_allclose(dist.logpdf(0.4), truth.logpdf(0.4), rtol=1e-6)


def test_a_pool_with_a_cauchy_part_has_one_spread():
    class Heavy(BaseEstimator):
        def fit(self, X, y):
            self.is_fitted_ = True
            return self

        def predict_dist(self, X):
            return stats.cauchy(np.asarray(X)[:, 0], 1.0)

    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    pool = PooledRegressor(
        [("heavy", Heavy()), ("line", BayesianRidge())], random_state=0
    )
    dist = pool.fit(X, X[:, 0] + rng.standard_cauchy(200)).predict_dist(X[:3])
    assert pool.weights_[0] > 0
    assert np.allclose(dist.std() ** 2, dist.var())
