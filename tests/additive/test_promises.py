"""What holds by construction for every form of forecast."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skdistreg import censored_target
from tests.additive.helpers import estimate, fit

LEVELS = [1e-6, 0.01, 0.2, 0.5, 0.8, 0.99, 1 - 1e-6]
FORMS = ["plain", "skewed", "counts", "claims", "bounded", "censored"]


def table(n=300):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "size": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(size=n)),
            "years": rng.uniform(0.2, 2, n),
            "kind": rng.choice(list("abc"), n),
            "shop": [f"shop {i}" for i in rng.integers(n, size=n)],
            "date": pd.Timestamp("2020")
            + pd.to_timedelta(rng.integers(500, size=n), "D"),
        }
    )


def target(form, X):
    rng = np.random.default_rng(1)
    signal = (0.5 * X["x"] + 0.5 * np.sin(3 * X["x"]) + (X["kind"] == "a")).to_numpy()
    latent, mean = signal + 0.5 * rng.normal(size=len(X)), np.exp(signal) * X["years"]
    return {
        "plain": latent,
        "skewed": np.exp(latent),
        "counts": rng.poisson(20 * mean).astype(float),
        "claims": 500 * rng.gamma(2.0 * rng.poisson(0.3 * mean)),
        "bounded": latent.clip(-0.5, 1.0),
        "censored": censored_target(
            np.exp(latent.clip(max=1)), np.where(latent > 1, np.inf, np.exp(latent))
        ),
    }[form]


@pytest.fixture(scope="module", params=FORMS)
def fitted(request):
    X = table()
    params = {"exposure_column": "years"} if request.param in FORMS[2:4] else {}
    return fit(X, target(request.param, X), **params), X


def test_the_terms_add_up_to_the_location(fitted):
    model, X = fitted
    total = model.intercept_ + model.predict_terms(X).sum(axis=1)
    np.testing.assert_allclose(total, estimate(model, X).location, atol=1e-8)


def test_a_row_is_forecast_on_its_own_and_continuously(fitted):
    model, X = fitted
    together = model.predict(X)[7]
    assert model.predict(X[7:8])[0] == pytest.approx(together, rel=1e-9)
    moved = X[7:8].assign(x=X["x"] + 1e-7, date=X["date"] - pd.Timedelta(1, "ms"))
    assert model.predict(moved)[0] == pytest.approx(together, abs=1e-3 * (1 + together))


def test_only_unusual_rows_are_novel_and_all_are_finite(fitted):
    model, X = fitted
    assert not estimate(model, X).novelty.any()
    later = {"date": pd.Timestamp("2200")}
    for change in ({"x": 1e300}, {"x": -1e300}, {"x": np.nan}, {"kind": "z"}, later):
        rows = X[:20].assign(**change)
        # The date has no effect, so a later one changes nothing.
        assert (estimate(model, rows).novelty.max() > 0) == (change is not later)
        assert np.isfinite(model.predict_dist(rows).quantile(LEVELS)).all()


def test_a_model_survives_storage(fitted):
    model, X = fitted
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict(X), model.predict(X))


@pytest.mark.parametrize("form", FORMS)
def test_every_quantile_obeys_a_monotonic_constraint(form):
    X = table().drop(columns=["shop", "date"])
    params = {"exposure_column": "years"} if form in FORMS[2:4] else {}
    model = fit(X, target(form, X), monotonic_cst=[1, -1, 0, 0], **params)
    grid = np.r_[-1e9, np.linspace(-12, 12, 150), 1e9]
    for column, sign in [("size", -1), ("x", 1)]:
        dist = model.predict_dist(X.iloc[[0] * len(grid)].assign(**{column: grid}))
        summary = np.c_[dist.quantile(LEVELS), dist.mean()]
        assert np.all(sign * np.diff(summary, axis=0) >= -1e-9 * np.abs(summary[1:]))
    assert summary[-1, -1] > summary[0, -1]


@pytest.mark.parametrize("form", ["plain", "counts", "claims", "skewed"])
def test_the_mean_is_proportional_to_the_exposure(form):
    X = table()[["x", "kind", "years"]]
    y = target(form, X)
    model = fit(X, y - y.mean() * (form == "plain"), exposure_column="years")
    exposure = np.array([0, 1e-6, 0.3, 1, 50, 1e4])
    dist = model.predict_dist(X.iloc[[0] * 6].assign(years=exposure))
    np.testing.assert_allclose(dist.mean(), dist.mean()[3] * exposure, rtol=1e-6)
    assert not dist.quantile(LEVELS)[0].any()


def test_an_offset_has_the_coefficient_one():
    X = table()[["x", "kind", "years"]]
    model = fit(X, target("plain", X) + X["years"], offset_column="years")
    shifted = model.predict(X.assign(years=X["years"] + 100))
    np.testing.assert_allclose(shifted - model.predict(X), 100)


@pytest.mark.parametrize("form", ["plain", "skewed", "claims", "bounded"])
@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_units_do_not_matter(form, factor):
    X = table(150)[["x", "kind", "years"]]
    y, other = target(form, X), X.assign(x=X["x"] * factor)
    expected = fit(X, y).predict_dist(X).quantile([0.1, 0.9])
    model = fit(other, y * factor, sample_weight=np.full(150, 1.5 / factor))
    actual = model.predict_dist(other).quantile([0.1, 0.9]) / factor
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("value", [0.0, 3.0, -1e200])
def test_a_constant_target_gives_a_point_mass(value):
    X = table(30)
    dist = fit(X, np.full(30, value)).predict_dist(X.assign(kind="z"))
    assert np.all(dist.quantile(LEVELS) == value)


@pytest.mark.parametrize("y", [[1.0, 2.0], [0.0, 5.5], [-1.0, 1.0]])
def test_two_rows_give_a_wide_forecast(y):
    X = table(2)
    low, high = fit(X, y).predict_dist(X).quantile([0.02, 0.98]).T
    assert np.all((low <= y) & (y <= high) & (high - low > 0.5) & (high < 1000))


def test_a_wide_sparse_table_gets_lines():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((3000, 400)) < 0.02, dtype=float)
    signal = X @ rng.normal(size=400)
    model = fit(X[:2500], signal[:2500] + 0.5 * rng.normal(size=2500))
    assert np.std(model.predict(X[2500:]) - signal[2500:]) < 0.3
    total = model.intercept_ + model.predict_terms(X).sum(axis=1)
    np.testing.assert_allclose(total, estimate(model, X).location, atol=1e-8)
