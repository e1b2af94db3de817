"""Short programs that ran in release 1.2.0. They are never edited, only added to."""

import numpy as np

import skdistreg as sk
from skdistreg.metrics import error_correlation
from tests.programs.release_1_0 import X, site, y


def the_additive_model():
    model = sk.AdditiveRegressor(monotonic_cst=[1, 0]).fit(X, y, groups=site)
    assert model.predict_terms(X).shape[0] == len(X)
    assert model.link_.startswith(("identity", "sqrt", "log"))
    yield model


def effort_and_a_time_limit():
    model = sk.DistributionalRegressor(effort=0.01, max_time=600, random_state=0)
    assert model.fit(X[:14], y[:14]).diagnostics_ is not None
    yield model


def statistics_and_totals():
    model = sk.AdditiveRegressor().fit(X, y)
    high = sk.StatisticRegressor(model, statistic=0.9).fit(X, y)
    assert high.predict(X).shape == y.shape
    dist = model.predict_dist(X)
    correlation = error_correlation(y, dist, by=site)
    assert np.isfinite(dist.sum(by=site, correlation=correlation).mean()).all()
    assert (dist.given_above(1.0).mean() > 1).all()
    yield model
