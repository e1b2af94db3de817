"""A monotonic constraint holds for the mean and every quantile, on any data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skdistreg import AdditiveRegressor, DistributionalRegressor
from tests.estimators.cases import linear, small, thorough

LEVELS = [0.001, 0.1, 0.5, 0.9, 0.999]
MODELS = {
    "additive": AdditiveRegressor,
    "weighted": lambda **params: small("WeightedCRPS", **params),
    "crps": lambda **params: small("CRPS", **params),
    "pool": lambda **params: DistributionalRegressor(
        effort=0.05, random_state=0, **params
    ),
}
FORMS = {
    "plain": (lambda z, rng: z, {}),
    "skewed": (lambda z, rng: np.exp(z), {}),
    "bounded": (lambda z, rng: z.clip(-1, 1), {"target_bounds": (-1, 1)}),
    "counts": (lambda z, rng: rng.poisson(np.exp(z / 2)), {"integer_target": True}),
    "claims": (
        lambda z, rng: rng.gamma(rng.poisson(np.exp(z / 2 - 1))),
        {"exposure_column": "years"},
    ),
    "time": (lambda z, rng: z, {"validation_split": "last"}),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["additive", "weighted", "pool", *thorough("crps")])
@settings(max_examples=2)
@given(seed=st.integers(0, 1000), sign=st.sampled_from([-1, 1]))
def test_the_constraint_cannot_be_broken(name, form, seed, sign):
    rng, (target, params) = np.random.default_rng(seed), FORMS[form]
    X = pd.DataFrame({"x": rng.normal(size=200), "other": rng.normal(size=200)})
    X = X.assign(years=rng.uniform(0.5, 2, 200), kind=rng.choice(["a", "b"], 200))
    wave = sign * X["x"] + np.sin(4 * X["x"]) + X["other"] ** 2 * np.sign(X["x"]) / 2
    y = target(
        (wave + np.exp(-X["x"] / 3) * rng.normal(size=200)).to_numpy().clip(-5, 5), rng
    )
    model = MODELS[name](monotonic_cst={"x": sign}, **params).fit(X, y)
    grid = np.r_[-1e6, np.linspace(-8, 8, 80), 1e6]
    for row in (X[:1], X[1:2].assign(kind="new"), X[2:3].assign(other=np.nan)):
        dist = model.predict_dist(row.iloc[[0] * len(grid)].assign(x=grid))
        rising = sign * np.c_[dist.mean(), dist.quantile(LEVELS)]
        assert np.all(np.diff(rising, axis=0) >= -1e-6 * (1 + np.abs(rising[1:])))
        assert rising[-1, 0] > rising[0, 0]


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ([1, 0], "monotonic_cst"),
        ([2, 0, 0], "monotonic_cst"),
        ({"x": 1}, "monotonic_cst"),
    ],
)
def test_a_senseless_constraint_is_refused(constraint, message):
    with pytest.raises(ValueError, match=message):
        AdditiveRegressor(monotonic_cst=constraint).fit(*linear(30))
