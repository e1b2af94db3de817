"""Frames, categories and dates are read by value, whatever holds them."""

import datetime as dt
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdistreg._encoding import Encoding, Layout
from skdistreg._encoding._categories import MAX_LEVELS
from skdistreg._records import from_plain, to_plain
from tests.encoding.helpers import assert_identical, encoded, fit, validation_rows

N = 120


def records():
    rng = np.random.default_rng(0)
    start = dt.datetime(2020, 1, 1)
    columns = {
        "real": rng.normal(size=N).tolist(),
        "whole": rng.integers(9, size=N).tolist(),
        "flag": (rng.random(N) < 0.3).tolist(),
        "few": rng.choice(["a", "b", "c"], N).tolist(),
        "many": [f"v{i}" for i in rng.integers(40, size=N)],
        "when": [start + dt.timedelta(seconds=s) for s in rng.uniform(0, 7e7, N)],
        "lasts": [dt.timedelta(seconds=s) for s in rng.uniform(0, 1e4, N)],
    }
    for j, values in enumerate(columns.values()):
        values[j::11] = [None] * len(values[j::11])
    return columns


def as_rows(columns):
    return [list(row) for row in zip(*columns.values(), strict=True)]


CONTAINERS = {
    "nullable": lambda c: pd.DataFrame(c).convert_dtypes(),
    "objects": lambda c: pd.DataFrame(c, dtype=object),
    "category": lambda c: pd.DataFrame(c).astype(
        {"few": pd.CategoricalDtype(["c", "unused", "a", "b"]), "many": "category"}
    ),
    "polars": pl.DataFrame,
    "polars category": lambda c: pl.DataFrame(c).cast(
        {"few": pl.Enum(["c", "unused", "a", "b"]), "many": pl.Categorical}
    ),
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "arrow in chunks": lambda c: pa.concat_tables([pa.table(c)[:50], pa.table(c)[50:]]),
    "pandas on arrow": lambda c: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "list": as_rows,
    "object array": lambda c: np.array(as_rows(c), dtype=object),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_features(container):
    expected = encoded(pd.DataFrame(records()))
    assert np.isfinite(expected).all()
    assert_array_equal(encoded(CONTAINERS[container](records())), expected)


@pytest.mark.parametrize(
    "convert",
    [pa.table, pl.from_arrow, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)],
)
def test_arrow_types_are_read_as_in_a_pandas_frame(convert):
    days = [dt.date(2020, 1, 1), None, dt.date(2020, 3, 1), dt.date(2021, 1, 1)]
    columns = {
        "day": days,
        "null": [None] * 4,
        "decimal": [Decimal("1.5"), None, Decimal("2.5"), Decimal(7)],
        "flag": [True, False, True, True],
        "clock": [dt.time(1), dt.time(2), None, dt.time(9)],
        "text": ["a", "b", None, "a"],
    }
    expected = pd.DataFrame(columns).astype({"text": "category"})
    table = pa.table(columns | {"text": pa.array(columns["text"]).dictionary_encode()})
    if convert is not pl.from_arrow:  # whose categories can only be text
        expected["code"] = pd.Categorical([30, 10, None, 10])
        table = table.append_column(
            "code", pa.array([30, 10, None, 10]).dictionary_encode()
        )
    assert_array_equal(encoded(convert(table)), encoded(expected))


def test_weights_equal_shuffled_repeats():
    rng = np.random.default_rng(1)
    X, y, weight = pd.DataFrame(records()), rng.normal(size=N), rng.integers(4, size=N)
    X["twin"] = X["real"] + 0.01 * rng.normal(size=N)
    X.loc[weight == 0, ["real", "few"]] = [1e12, "dropped"]
    y[weight == 0] = 1e9
    repeats = rng.permutation(np.repeat(np.arange(N), weight))
    weighted, a = fit(X, y, weight)
    repeated, b = fit(X.iloc[repeats], y[repeats])
    assert_identical(to_plain(weighted), to_plain(repeated))
    assert_identical(
        vars(a) | {"observed": a.observed.y, "n_given": len(repeats)},
        vars(b) | {"observed": b.observed.y},
    )
    assert_array_equal(a.index, repeats[b.index])
    assert_array_equal(a.weight, weight[a.index])
    assert_array_equal(b.index, [np.argmax(repeats == i) for i in a.index])


def test_training_rows_are_encoded_as_at_prediction():
    X, y = pd.DataFrame(records()), np.sqrt(np.arange(N))
    encoding, rows = fit(X, y)
    features = encoding.queries(X, "Model").features
    assert rows.features.flags.c_contiguous
    assert_identical(rows.features, features[rows.index].astype(np.float32))
    assert_identical(vars(validation_rows(encoding, X, y)), vars(rows))
    for i in range(8):
        assert_allclose(encoding.queries(X.iloc[[i]], "Model").features[0], features[i])
    assert validation_rows(encoding, X[:1], y[:1]).targets.shape == (1, 1)


def test_state_survives_json_and_arrays():
    X = pd.DataFrame(records())
    encoding, arrays = fit(X)[0], []

    def store(array):
        assert array.dtype != object
        arrays.append(array)
        return {"array": len(arrays) - 1}

    state = json.loads(
        json.dumps(to_plain(encoding), default=store, allow_nan=False),
        object_hook=lambda d: arrays[d["array"]] if "array" in d else d,
    )
    assert_identical(state, to_plain(encoding))
    assert_array_equal(
        from_plain(Encoding, state).queries(X, "Model").features, encoded(X)
    )


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
def test_a_column_of_missing_values_may_have_any_dtype(missing):
    columns = records()
    X = pd.DataFrame(columns)
    for j, name in enumerate(X):
        expected = encoded(X)[[j]]  # row j lacks column j
        assert_allclose(encoded(X, X.iloc[[j]].assign(**{name: missing})), expected)
        row = pl.DataFrame({key: [values[j]] for key, values in columns.items()})
        assert_allclose(encoded(X, row), expected)


@pytest.mark.parametrize("value", [1.5, "text", pd.Timestamp("2020")])
def test_a_column_that_was_empty_in_fit_may_hold_anything(value):
    X = pd.DataFrame({"x": [1, 2, 4], "empty": np.nan})
    assert_array_equal(encoded(X, X.assign(empty=value)), encoded(X[["x"]]))


def test_few_levels_are_one_hot_and_unseen_ones_zero():
    X = pd.DataFrame({"c": ["b", None, "a", "b"]})
    new = pd.DataFrame({"c": [None, "a", "b", "z"]})
    assert_array_equal(encoded(X, new), np.eye(4, 3))


def test_many_levels_are_codes_and_rare_ones_share_zero():
    common = [f"c{i:02}" for i in range(20)]
    X = pd.DataFrame({"c": [*common, *common, "rare"]})
    assert fit(X)[0].layout.cardinalities == [21]
    codes = encoded(X, pd.DataFrame({"c": ["rare", "new", None, *common]}))
    assert_array_equal(codes[:, 0], [0, 0, 0, *range(1, 21)])


@pytest.mark.parametrize("weight", [None, 0.01, 7.5])
def test_ids_cost_nothing(weight):
    x = np.random.default_rng(0).normal(size=500)
    X = pd.DataFrame({"id": [f"id{i}" for i in range(500)], "x": x})
    layout = fit(X, weight=weight)[0].layout
    assert layout == Layout(1, 0, [])


def test_the_commonest_levels_are_kept():
    X = np.r_[np.arange(MAX_LEVELS + 50).repeat(2), 9999][:, None]
    encoding, _ = fit(X, categorical_features=[0])
    assert encoding.layout.cardinalities == [MAX_LEVELS + 1]
    assert encoding.queries([[9999]], "Model").features[0, 0] > 0


@pytest.mark.parametrize("dtype", [float, "Int64", "category", object, str])
def test_numeric_categories_match_by_value(dtype):
    X = pd.DataFrame({"c": [1, 2, 3]})
    assert_array_equal(encoded(X, X.astype(dtype), categorical_features=[0]), np.eye(3))


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table])
def test_large_ids_stay_distinct(frame):
    ids = [2**60, 2**60 + 1]
    new = frame({"c": [*ids, None]})
    features = encoded(pd.DataFrame({"c": ids}), new, categorical_features=[0])
    assert_array_equal(features, np.eye(3, 2))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("from_dtype", [False, True]),
        (None, [False, False]),
        ([0], [True, False]),
        (pd.Index(["a"]), [True, False]),
        ([True, True], [True, True]),
    ],
)
def test_categorical_features(spec, expected):
    X = pd.DataFrame({"a": [1, 2, 3], "b": pd.Categorical([4, 5, 6])})
    assert fit(X, categorical_features=spec)[0].is_categorical.tolist() == expected


@pytest.mark.parametrize("spec", ["a", 0, [2], [-1], ["z"], [True], [0.5], None, ["a"]])
def test_bad_categorical_features(spec):
    X = pd.DataFrame({"a": [1, 2], "text": ["x", "y"]})
    with pytest.raises(ValueError, match="categorical_features"):
        fit(X, categorical_features=spec)


def test_numbers_in_other_guises():
    rows = [[1.5, "a"], [2.0, "b"], [7.0, "a"]]
    assert_array_equal(encoded(np.array(rows)), encoded(rows))
    assert_array_equal(encoded([[Decimal(x), c] for x, c in rows]), encoded(rows))
    masked = np.ma.masked_equal([[1], [2], [5], [-9]], -9)
    assert_array_equal(encoded(masked), encoded([[1], [2], [5], [np.nan]]))


def test_times_are_read_by_the_clock_of_fit_however_they_are_given():
    dates = pd.Series(pd.date_range("2019-01-01", periods=200, freq="4111min"))
    tokyo = dates.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    X = pd.DataFrame({"t": dates})
    zoned = pd.DataFrame({"t": tokyo})
    local = pd.DataFrame({"t": tokyo.dt.tz_localize(None)})
    for first, same, expected in [
        (X, dates.dt.as_unit("s"), X),
        (X, dates.astype(str), X),
        (zoned, tokyo.dt.tz_convert("America/Lima"), local),
        (zoned, tokyo.astype(str), local),
    ]:
        assert_array_equal(encoded(first, pd.DataFrame({"t": same})), encoded(expected))
    for frame in pl.from_pandas(zoned), pa.table(zoned):
        assert_array_equal(encoded(frame), encoded(local))


@pytest.mark.parametrize(
    ("freq", "periods", "cycles"),
    [
        ("min", 100, []),
        ("h", 72, ["day"]),
        ("D", 100, ["week"]),
        ("D", 800, ["week", "year"]),
        ("W", 100, ["year"]),
        ("7h", 2000, ["day", "week", "year"]),
    ],
)
def test_only_cycles_that_the_dates_show(freq, periods, cycles):
    dates = pd.date_range("2020-01-05", periods=periods, freq=freq)
    assert fit(pd.DataFrame({"t": dates}))[0].inputs.columns[0].cycles == cycles


def test_weekends_and_seasons_are_linear_in_the_date_parts():
    dates = pd.date_range("2020-01-01", periods=800)
    A = np.c_[encoded(pd.DataFrame({"t": dates})), np.ones(800)]
    y = (dates.dayofweek >= 5) + np.sin(2 * np.pi * dates.dayofyear.to_numpy() / 365)
    assert_allclose(A @ np.linalg.lstsq(A, y)[0], y, atol=0.03)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("real", np.inf),
        ("real", "text"),
        ("real", pd.Timestamp("2020")),
        ("real", 1j),
        ("few", -np.inf),
        ("when", 3.0),
        ("when", "2020-13-45"),
    ],
)
def test_errors_name_the_column(name, value):
    X = pd.DataFrame(records())
    encoding, bad = fit(X)[0], X.assign(**{name: value})
    with pytest.raises(ValueError, match=f"Column '{name}' of X "):
        encoding.queries(bad, "Model")
    with pytest.raises(ValueError, match=f"Column '{name}' of X_val "):
        validation_rows(encoding, bad, np.zeros(N))


def test_feature_names_are_checked():
    X = pl.DataFrame({"a": [1, 2], "b": [3, 4]})
    with pytest.raises(ValueError, match="missing:\n- b"):
        encoded(X, X.drop("b"))
    with pytest.warns(UserWarning, match="Model was fitted with feature names"):
        encoded(X, X.to_numpy())
    with pytest.warns(UserWarning, match="Model was fitted without feature names"):
        encoded(X.to_numpy(), X)


def test_works_without_pandas_and_polars():
    code = (
        "import sys\n"
        "class Absent:\n"
        "    def find_spec(name, *_):\n"
        "        if name in ('pandas', 'polars', 'pyarrow'):\n"
        "            raise ModuleNotFoundError(name)\n"
        "sys.meta_path.insert(0, Absent)\n"
        "from helpers import encoded\n"
        "assert encoded([[1, 'a'], [2, 'b']]).shape == (2, 3)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parent)
