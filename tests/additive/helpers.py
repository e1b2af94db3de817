"""Fit an additive model, and look at the estimates behind its forecasts."""

from skdistreg import AdditiveRegressor
from skdistreg._estimators._source import Source
from skdistreg._table import Given


def fit(X, y, *, sample_weight=None, groups=None, **params):
    model = AdditiveRegressor(random_state=0, **params)
    return model.fit(X, y, sample_weight, groups=groups)


def estimate(model, X):
    return model._model.queries(X, "the model").estimates[0]


def held_out(model, X, y):
    """Return the distinct rows' targets, and two estimates that did not see them."""
    encoded = model._encode(Source(Given(X, y, None, None), None, "the model", 0))
    return encoded.rows.y[:, 0], [encoded.left_out, encoded.rows.queries.estimates[0]]
