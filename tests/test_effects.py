"""The partial dependence of a forecast whose truth is known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from skdistreg import StatisticRegressor
from skdistreg.distributions import Distribution
from skdistreg.plots import EffectDisplay
from tests.least_squares import LeastSquares, linear_data

ROWS = np.arange(120)
PRICE = "US$ in % of A$"
FRAME = pd.DataFrame(
    {
        PRICE: np.where(ROWS % 7, ROWS / 10, np.nan),
        "rooms": ROWS % 4,
        "city": np.array(["Oslo", "$_$", "Rome", None, "Oslo"])[ROWS % 5],
        "day": pd.date_range("2024-01-01", periods=120).where(ROWS != 5),
    }
)
CITIES = {"Rome": -3.0, "Oslo": 2.0, "$_$": 5.0}
Z = stats.norm.ppf([0.05, 0.25, 0.5, 0.75, 0.95])


def terms(X):
    days = (pd.to_datetime(X["day"]) - pd.Timestamp("2024-01-01")).dt.days
    columns = [X[PRICE] ** 2, X["rooms"], X["city"].map(CITIES), days]
    return pd.concat(columns, axis=1, keys=FRAME.columns).astype(float).fillna(0)


class Truth:
    """A sum of one term for each column, whose spread grows with the rooms."""

    def predict_dist(self, X):
        X = X.to_pandas() if isinstance(X, pl.DataFrame) else X
        X = pd.DataFrame(X, columns=FRAME.columns)
        return Distribution.from_normal(terms(X).sum(axis=1), X["rooms"] + 1.0)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, np.asarray])
@pytest.mark.parametrize("name", FRAME.columns)
def test_every_kind_of_column_shows_its_own_term(name, convert):
    X = convert(FRAME.set_index(ROWS // 2))
    display = EffectDisplay.from_estimator(Truth(), X, FRAME.columns.get_loc(name))
    values = display.values
    own = terms(FRAME.iloc[: len(values)].assign(**{name: values}))[name]
    others = terms(FRAME).drop(columns=name).sum(axis=1).mean()
    std = values[:, None] + 1 if name == "rooms" else 2.5
    assert_allclose(display.effects, own.to_numpy()[:, None] + others + std * Z)
    assert len(values) == {"rooms": 4, "city": 3}.get(name, 30)
    if name == "rooms":
        assert display.missing is None
    else:
        assert_allclose(display.missing, others + 2.5 * Z)
    if name == "city":
        assert_array_equal(values, list(CITIES))
    if convert is pd.DataFrame:
        display.figure_.draw_without_rendering()


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_it_is_the_partial_dependence_of_the_quantile(convert):
    X, y = linear_data(60)
    X[:, 0] = X[:, 0].round(1)
    model = make_pipeline(MaxAbsScaler(), LeastSquares(adaptive=True))
    upper = StatisticRegressor(model, statistic=0.9).fit(X, y)
    display = EffectDisplay.from_estimator(
        upper.estimator_, convert(X), [0], quantiles=0.9
    )
    assert_allclose(display.effects.T, partial_dependence(upper, X, [0])["average"])


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (["rooms", "city"], {}, "one column"),
        ("floor", {}, "floor"),
        ("rooms", {"quantiles": [0, 0.5]}, r"in \(0, 1\)"),
        ("city", {}, "only missing"),
    ],
)
def test_what_cannot_be_drawn_is_refused(features, options, message):
    with pytest.raises(ValueError, match=message):
        EffectDisplay.from_estimator(
            Truth(), FRAME.assign(city=None), features, **options
        )
