import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler

from skdistreg import predict_dist
from skdistreg.metrics import crps_scorer
from tests.least_squares import LeastSquares, linear_data

X, Z = linear_data()
Y = np.exp(Z)
LEVELS = [0.05, 0.5, 0.9]


def log_target(model):
    return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)


def standard_target(model):
    return TransformedTargetRegressor(model, transformer=StandardScaler())


def search(model):
    return GridSearchCV(model, {}, scoring=crps_scorer, cv=2)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


NESTINGS = {
    "alone": log_target,
    "one step": lambda m: make_pipeline(log_target(m)),
    "pipelines": lambda m: scaled(make_pipeline(log_target(scaled(m)))),
    "idle steps": lambda m: Pipeline(
        [
            ("a", "passthrough"),
            ("b", None),
            ("c", FunctionTransformer(np.negative)),
            ("d", log_target(m)),
        ]
    ),
    "two transforms": lambda m: log_target(standard_target(m)),
    "searches": lambda m: search(scaled(log_target(search(m)))),
    "frozen": lambda m: make_pipeline(FrozenEstimator(scaled(log_target(m)).fit(X, Y))),
}


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_a_log_target_is_lognormal_in_any_nesting(nest):
    inner = LeastSquares().fit(X, Z)
    truth = stats.lognorm(inner.scale_, scale=np.exp(inner.predict(X)))
    dist = predict_dist(nest(LeastSquares()).fit(X, Y), X)
    dist = pickle.loads(pickle.dumps(dist))
    assert_allclose(dist.quantile(LEVELS).T, truth.ppf(np.c_[LEVELS]))
    assert_allclose(dist.mean(), truth.mean(), rtol=1e-6)
    assert_allclose(dist.cdf(Y), truth.cdf(Y))
    assert_allclose(dist.logpdf(Y), truth.logpdf(Y), atol=1e-5)


def test_a_falling_transform_reverses_the_quantiles():
    model = TransformedTargetRegressor(
        LeastSquares(), func=np.negative, inverse_func=np.negative
    )
    assert_allclose(
        predict_dist(model.fit(X, Z), X).quantile(LEVELS),
        LeastSquares().fit(X, Z).predict_quantiles(X, LEVELS),
    )


@pytest.mark.parametrize("n_draws", [None, 50])
@pytest.mark.parametrize("method", ["box-cox", "yeo-johnson"])
def test_the_median_is_what_a_power_transform_predicts(method, n_draws):
    model = TransformedTargetRegressor(
        LeastSquares(n_draws=n_draws and n_draws + 1),
        transformer=PowerTransformer(method),
    ).fit(X, Y)
    assert_allclose(predict_dist(model, X).median(), model.predict(X))


@pytest.mark.parametrize("y", [np.c_[Y], np.c_[Y, Z]])
def test_a_target_with_columns_keeps_them(y):
    model = standard_target(LeastSquares()).fit(X, y)
    # scikit-learn 1.7.0 hands a lone column on as a vector, and the forecast follows.
    shape = model.regressor_.predict(X).shape
    dist, bare = predict_dist(model, X), LeastSquares().fit(X, y.reshape(shape))
    assert_allclose(dist.mean(), model.predict(X).reshape(shape), strict=True)
    assert_allclose(dist.interval(), bare.predict_interval(X), strict=True)


@pytest.mark.parametrize(
    "transformer",
    [
        PCA(),
        PCA(1),
        FunctionTransformer(np.fliplr, np.fliplr),
        FunctionTransformer(
            lambda y: y - y[:, [2]] * [1, 0, 0], lambda z: z + z[:, [2]] * [1, 0, 0]
        ),
    ],
)
def test_a_transform_that_mixes_outputs_is_refused(transformer):
    model = TransformedTargetRegressor(
        LeastSquares(), transformer=transformer, check_inverse=False
    )
    with pytest.raises(ValueError, match="mixes the outputs"):
        predict_dist(model.fit(X, np.c_[Y, Z, Z**2]), X)


@pytest.mark.parametrize("method", ["box-cox", "yeo-johnson"])
def test_a_transform_of_each_output_is_that_of_each_alone(method):
    y = np.c_[Y, 1e6 * Y**2, 1e-3 / Y]
    model = TransformedTargetRegressor(
        LeastSquares(), transformer=PowerTransformer(method)
    )
    together = predict_dist(model.fit(X, y), X).median()
    for j, column in enumerate(y.T):
        assert_allclose(together[:, j], model.fit(X, column).predict(X), rtol=1e-6)


def test_frames_pass_through_named_steps():
    frame = pd.DataFrame({"size": X[:, 0], "note": "text"})
    columns = make_column_transformer((StandardScaler(), ["size"]))
    model = make_pipeline(columns, LeastSquares()).set_output(transform="pandas")
    assert_allclose(
        predict_dist(model.fit(frame, Z), frame).mean(),
        LeastSquares().fit(X[:, :1], Z).predict(X[:, :1]),
    )


@pytest.mark.parametrize("wrap", [scaled, log_target, search])
def test_unfitted_wrappers_say_so(wrap):
    with pytest.raises(NotFittedError):
        predict_dist(wrap(LeastSquares()), X)


def test_models_without_a_distribution_are_named():
    with pytest.raises(ValueError, match="Ridge does not predict a distribution"):
        predict_dist(scaled(Ridge()).fit(X, Y), X)
    with pytest.raises(ValueError, match="refit=True"):
        predict_dist(search(LeastSquares()).set_params(refit=False).fit(X, Y), X)
