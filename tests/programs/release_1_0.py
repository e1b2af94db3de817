"""Short programs that ran in release 1.0.0. They are never edited, only added to."""

import pickle

import numpy as np
from sklearn import get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skdistreg as sk
from skdistreg.metrics import crps_scorer

TINY = {"max_iter": 1, "n_members": 1, "hidden_layer_sizes": (4,), "random_state": 0}
X = np.random.default_rng(0).random((40, 2))
y, site, weight = 1 + X.sum(1), np.arange(40) % 4, 1.0 + np.arange(40) % 3


def network():
    return sk.MDNRegressor(**TINY)


def pool():
    return sk.PooledRegressor([("a", network()), ("b", sk.CRPSRegressor(**TINY))])


def search_with_groups():
    conformal = sk.ConformalRegressor(network())
    for model in network(), pool(), conformal, make_pipeline(StandardScaler(), pool()):
        search = GridSearchCV(model, {}, cv=GroupKFold(2), scoring=crps_scorer)
        yield search.set_params(error_score="raise").fit(X, y, groups=site)


def cross_validate_with_groups():
    routing = get_config()["enable_metadata_routing"]
    given = {"params": {"groups": site}} if routing else {"groups": site}
    for model in network(), pool():
        fits = cross_validate(
            model, X, y, cv=GroupKFold(2), return_estimator=True, **given
        )
        yield fits["estimator"][0]


def conformal_with_groups():
    for model in network(), pool():
        yield sk.ConformalRegressor(model, cv=2).fit(X, y, groups=site)


def weighted_fits():
    yield network().fit(X, y, weight)
    yield pool().fit(X, y, sample_weight=weight)
    if get_config()["enable_metadata_routing"]:
        for model in network(), pool():
            steps = make_pipeline(model.set_fit_request(sample_weight=True))
            yield steps.fit(X, y, sample_weight=weight)
    else:
        yield make_pipeline(network()).fit(X, y, mdnregressor__sample_weight=weight)


def validation_rows_and_streams():
    for model in network(), pool():
        yield model.fit(X[:30], y[:30], X_val=X[30:], y_val=y[30:])
        yield pickle.loads(pickle.dumps(model)).partial_fit(X, y)


def parts_and_transforms():
    yield from pool().fit(X, y).estimators_
    logged = TransformedTargetRegressor(network(), func=np.log, inverse_func=np.exp)
    yield logged.fit(X, y)
