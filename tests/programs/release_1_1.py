"""Short programs that ran in release 1.1.0. They are never edited, only added to."""

import numpy as np
from sklearn import get_config
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

import skdistreg as sk
from skdistreg.metrics import nll_scorer
from tests.programs.release_1_0 import X, network, pool, site, weight, y


def fits_with_groups():
    residual = sk.ResidualRegressor(Ridge(), forecaster=network(), cv=2)
    mixed = sk.PooledRegressor(
        [("a", make_pipeline(network())), ("b", BayesianRidge())]
    )
    for model in network(), pool(), residual, mixed:
        yield model.fit(X, y, groups=site)


def requested_groups():
    if get_config()["enable_metadata_routing"]:
        part = network().set_fit_request(groups=True, sample_weight=True)
        mixed = sk.PooledRegressor([("a", part), ("b", network())])
        yield mixed.fit(X, y, sample_weight=weight, groups=site)
        model = network().set_fit_request(groups=True)
    else:
        model = network()
    yield GridSearchCV(model, {}, cv=GroupKFold(2)).fit(X, y, groups=site)


def columns_and_time_order():
    yield network().set_params(exposure_column=0).fit(X, y)
    yield pool().set_params(offset_column=0, validation_split="last").fit(X, y)


def censored_search():
    censored = sk.censored_target(y.clip(None, 2.3), np.where(y > 2.3, np.inf, y))
    yield GridSearchCV(network(), {}, cv=2, scoring=nll_scorer).fit(X, censored)


def the_recommended_estimator():
    model = sk.DistributionalRegressor(random_state=0).fit(X[:8], y[:8], weight[:8])
    yield model
    yield from model.named_estimators_.values()
