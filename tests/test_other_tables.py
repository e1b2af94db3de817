"""Tables as other libraries hold them, and records as JSON spells them."""

import datetime as dt
import json
import warnings
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import skdistreg as sk
from skdistreg.metrics import crps_scorer
from tests.encoding.helpers import encoded

pytestmark = pytest.mark.filterwarnings("ignore:.*held-out rows badly")

TIMES = pd.Series(pd.date_range("2023-03-20", periods=100, freq="5h", tz="UTC"))
BERLIN = TIMES.dt.tz_convert("Europe/Berlin")
ZONED = {
    "arrow": BERLIN.astype(pd.ArrowDtype(pa.timestamp("us", "Europe/Berlin"))),
    "objects": BERLIN.astype(object),
    "zoneinfo": TIMES.dt.tz_convert(ZoneInfo("Europe/Berlin")).astype(object),
    "dateutil": TIMES.dt.tz_convert("dateutil/Europe/Berlin"),
    "CET": TIMES.dt.tz_convert("CET"),
    "Poland": TIMES.dt.tz_convert("Poland"),
    "polars": pl.Series(TIMES).dt.convert_time_zone("CET"),
}


@pytest.mark.parametrize("times", ZONED.values(), ids=ZONED)
def test_every_spelling_of_a_zone_gives_the_local_clock(times):
    X = (pl if isinstance(times, pl.Series) else pd).DataFrame({"t": times})
    clock = pd.DataFrame({"t": BERLIN.dt.tz_localize(None)})
    assert_array_equal(encoded(X), encoded(clock))


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("PT1H30M", 5400),
        ("P0DT1H30M0.5S", 5400.5),
        ("P1Y1W", 372 * 86_400),
        ("-PT3600S", -3600),
        ("P-1DT23H0M0S", -3600),
        ("01:30:00", 5400),
    ],
)
def test_durations_take_iso_text(text, seconds):
    waits = np.arange(-9.0, 40) ** 5
    model = sk.AdditiveRegressor().fit(
        pd.DataFrame({"wait": pd.to_timedelta(waits, "s")}), waits
    )
    expected = model.predict([{"wait": dt.timedelta(seconds=seconds)}])
    assert model.predict([{"wait": text}]) == expected
    for bad in "P", "PT", "P1M", "90":
        with pytest.raises(ValueError, match="held durations in fit"):
            model.predict([{"wait": bad}])


def test_a_huge_integer_is_a_level_but_no_number():
    X, huge = pd.DataFrame({"x": range(20), "id": list("ab") * 10}), 10**400
    model = sk.AdditiveRegressor().fit(X, X["x"])
    assert model.predict([{"x": 1, "id": huge}]) == model.predict([{"x": 1, "id": "c"}])
    with pytest.raises(ValueError, match=r"'x' .* too large"):
        model.predict([{"x": huge, "id": "a"}])
    with pytest.raises(ValueError, match="y must hold real numbers"):
        model.fit(X, [huge] * 20)


ESTIMATORS = {
    "additive": sk.AdditiveRegressor(),
    "network": sk.MDNRegressor(max_iter=1, n_members=1, random_state=0),
    "distributional": sk.DistributionalRegressor(effort=0.02, random_state=0),
    "conformal": sk.ConformalRegressor(
        sk.AdditiveRegressor(), cv=2, group_column="town", random_state=0
    ),
}


@pytest.mark.parametrize("model", ESTIMATORS.values(), ids=ESTIMATORS)
def test_stray_spaces_in_training_levels_change_nothing(model):
    rng = np.random.default_rng()
    towns = ["New York", "New\u00a0York", " New  York", "Rome", "Rome\u00a0", "Rome "]
    stray = pd.DataFrame({"town": towns * 10, "x": rng.random(60)})
    clean = stray.assign(town=(["New York"] * 3 + ["Rome"] * 3) * 10)
    y = (clean["town"] == "Rome") + rng.normal(size=60)
    expected = clone(model).fit(clean, y).predict(clean)
    assert_array_equal(clone(model).fit(stray, y).predict(stray), expected)


def test_a_level_whose_clean_spelling_is_ambiguous_stays_known():
    X = pd.DataFrame({"grade": ["a", "A", "a "] * 20})
    y = np.tile([0, 10, 20], 20) + np.random.default_rng().random(60)
    assert_allclose(sk.AdditiveRegressor().fit(X, y).predict(X), y, atol=1)


WRAPPERS = {
    "pool": sk.PooledRegressor(
        [("a", sk.AdditiveRegressor()), ("b", ESTIMATORS["network"])]
    ),
    "residual": sk.ResidualRegressor(Ridge(), forecaster=sk.AdditiveRegressor()),
    "conformal": sk.ConformalRegressor(sk.AdditiveRegressor(), cv=2),
}


def warnings_of_order(call, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as seen:
        call(*arguments, **options)
    return [str(w.message) for w in seen if "another order" in str(w.message)]


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups"])
@pytest.mark.parametrize("kind", ESTIMATORS | WRAPPERS)
def test_an_index_in_another_order_gives_one_warning(kind, name):
    model, rng = clone((ESTIMATORS | WRAPPERS)[kind]), np.random.default_rng()
    X = pd.DataFrame({"x": rng.random(30)}).sample(frac=1)
    given = {"y": X["x"] + rng.random(30), name: (10 * X["x"]).round() + 1}
    given[name] = given[name].sort_index()
    (message,) = warnings_of_order(model.fit, X, **given)
    assert f"{name}.loc[X.index]" in message


def test_only_the_same_labels_in_another_order_give_a_warning():
    X, model = pd.DataFrame({"x": np.arange(30.0)})[::-1], sk.AdditiveRegressor()
    y = np.sin(X["x"])
    for fine in y, y.to_numpy(), y.set_axis(y.index + 5):
        assert not warnings_of_order(model.fit, X, fine)
    assert len(warnings_of_order(crps_scorer, model, X, y.sort_index())) == 1


def deliveries():
    rng = np.random.default_rng()
    X = pd.DataFrame(
        {
            "km": rng.uniform(1, 9, 100),
            "stops": rng.integers(1, 9, 100),
            "by": pd.Categorical(rng.choice(["van", "bike"], 100), ["van", "bike"]),
            "depot": pd.Categorical(rng.choice([7, 3], 100)),
        }
    )
    return X, X["km"] + 5 * (X["by"] == "van") + X["depot"].astype(int) + rng.random(
        100
    )


def booster(name):
    if name == "sklearn":
        return HistGradientBoostingRegressor(max_iter=5)
    library, options = pytest.importorskip(name), {"n_estimators": 5, "n_jobs": 1}
    if name == "lightgbm":
        return library.LGBMRegressor(**options, verbose=-1)
    return library.XGBRegressor(**options, enable_categorical=True)


@pytest.mark.filterwarnings("ignore:Column .* is missing")
@pytest.mark.parametrize(
    ("name", "library"),
    [
        *[(name, "pandas") for name in ("sklearn", "lightgbm", "xgboost")],
        *[(name, "polars") for name in ("sklearn", "xgboost")],
    ],
)
def test_a_booster_forecasts_records_as_it_does_their_frame(name, library):
    X, y = deliveries()
    new = X[:3].assign(km=[5, 5.5, np.nan], by=X["by"][:3].where([False, True, True]))
    records = json.loads(new.to_json(orient="records"))
    records[0]["km"] = 5
    if library == "polars":
        by = pl.col("by").cast(pl.String).cast(pl.Enum(["van", "bike"]))
        X, new = (
            pl.DataFrame(t.drop(columns="depot")).with_columns(by) for t in (X, new)
        )
    model = sk.ResidualRegressor(booster(name), forecaster=sk.AdditiveRegressor(), cv=2)
    expected = model.fit(X, y).predict(new)
    assert_allclose(model.predict(records), expected)
    assert_allclose([model.predict([record])[0] for record in records], expected)
    assert np.isfinite(model.predict([records[1] | {"by": "boat"}])).all()


class Strict(BaseEstimator):
    """Predicts from the columns' values, if their types are those of fit."""

    def fit(self, X, y):
        self.schema_ = nw.from_native(X).schema
        return self

    def predict(self, X):
        frame = nw.from_native(X)
        assert frame.schema == self.schema_
        hours, waits = frame["time"].dt.hour(), frame["wait"].dt.total_seconds()
        return np.nan_to_num(hours.to_numpy() + waits.to_numpy().astype(float))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_records_reach_the_estimator_in_the_types_of_fit(convert):
    X = pd.DataFrame({"time": BERLIN, "wait": pd.to_timedelta(range(100), "s")})
    X = X.assign(day=pd.to_datetime(TIMES.dt.date), note=["a", None] * 50)
    X = X.assign(by=X["note"].astype("category"))
    y = BERLIN.dt.hour + np.random.default_rng().random(100)
    records = json.loads(X[:2].to_json(orient="records", date_format="iso"))
    model = sk.ResidualRegressor(Strict(), forecaster=sk.AdditiveRegressor(), cv=2)
    X = convert(X)
    if convert is not pd.DataFrame:
        X = nw.from_native(X).with_columns(nw.col("day").cast(nw.Date)).to_native()
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.predict(records), expected[:2])
    assert_allclose(model.predict(records[1:]), expected[1:2])


def test_the_types_of_fit_are_stored(tmp_path):
    X, y = deliveries()
    ours = sk.AdditiveRegressor()
    X = X.assign(band=pd.cut(X["km"], 3), time=BERLIN)
    model = sk.ResidualRegressor(ours, forecaster=ours, cv=2).fit(X, y)
    sk.save(model, tmp_path / "model.skd")
    loaded = sk.load(tmp_path / "model.skd")
    assert loaded._types == model._types
    assert_allclose(loaded.predict(X[:2].to_dict("records")), model.predict(X[:2]))
