"""What goes into a file comes out again."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import config_context
from sklearn import model_selection as ms
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeRegressor

import skdistreg as sk
from skdistreg._storage import _known
from tests.persistence.models import TINY, assert_same_forecasts, make_inputs

TABLES, Y = make_inputs()
X = TABLES["array"]


def again(model, path):
    sk.save(model, path)
    return sk.load(path)


def test_unfitted_models_keep_their_parameters(models, path):
    for name, fitted in models.items():
        if "gated" not in name:
            loaded = again(clone(fitted), path)
            assert repr(loaded) == repr(fitted)
            with pytest.raises(NotFittedError):
                loaded.predict(X)


def test_fitted_attributes_come_back(models, path):
    for name in "weighted-table", "weighted-streamed-array", "neighbors-array":
        loaded, model = again(models[name], path), models[name]
        assert vars(loaded).keys() == vars(model).keys()
        np.testing.assert_equal(loaded.__getstate__(), model.__getstate__())


def test_streaming_carries_on_after_loading(path):
    model = sk.MDNRegressor(**TINY).partial_fit(X[:30], Y[:30])
    loaded = again(model, path).partial_fit(X[30:], Y[30:])
    assert_same_forecasts(loaded, model.partial_fit(X[30:], Y[30:]), X)


@pytest.mark.parametrize(
    "value",
    [
        (0, (None, float("inf")), [float("nan"), -0.0, 2**100, "é\ud800"]),
        {1: {"tuple": [2]}, (2, 3): {4}},
        range(2, 9, 3),
        slice(1, None),
        np.float32(0.1),
        np.bool_(True),
        np.str_("a"),
        np.datetime64("2020-02-29"),
        np.array(["a", "bc"]),
        np.array([["a", None]], dtype=object),
        np.arange(12.0).reshape(3, 4).T,
        np.arange(12, dtype=">i2")[::-2],
        np.zeros((0, 3), bool),
        np.dtype("float32"),
        np.float64,
        torch.device("cuda", 1),
    ],
    ids=ascii,
)
def test_parameter_values_keep_their_type(value, path):
    loaded = again(sk.MDNRegressor(target_bounds=value), path).target_bounds
    assert type(loaded) is type(value)
    assert repr(loaded) == repr(value)


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_random_generators_keep_their_place(make, path):
    rng = make(3)
    rng.normal()
    loaded = again(sk.MDNRegressor(random_state=rng), path).random_state
    np.testing.assert_array_equal(loaded.normal(size=5), rng.normal(size=5))


@pytest.mark.parametrize(
    "cv",
    [
        ms.KFold(3, shuffle=True, random_state=np.random.RandomState(0)),
        ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        ms.ShuffleSplit(1, test_size=0.3, random_state=0),
        ms.TimeSeriesSplit(2, gap=1),
        ms.PredefinedSplit(np.arange(len(X)) % 3 - 1),
        ms.LeaveOneOut(),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_splitters_split_the_same(cv, path):
    loaded = again(sk.ConformalRegressor(sk.MDNRegressor(), cv=cv), path).cv
    np.testing.assert_equal(list(loaded.split(X)), list(cv.split(X)))


def test_wrappers_around_a_raw_table(path):
    table = TABLES["table"]
    numbers = make_pipeline(
        SimpleImputer(add_indicator=True),
        make_union(pre.StandardScaler(), PCA(1)),
        SelectKBest(f_regression, k=2),
    )
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include=np.floating)),
        (pre.OneHotEncoder(sparse_output=False), table.columns[3:4].astype(object)),
        ("passthrough", ["count"]),
    )
    network = TransformedTargetRegressor(
        sk.MDNRegressor(**TINY), func=np.log1p, inverse_func=np.expm1
    )
    inner = make_pipeline(columns.set_output(transform="pandas"), network)
    model = sk.ConformalRegressor(FrozenEstimator(inner.fit(table, Y))).fit(table, Y)
    assert_same_forecasts(again(model, path), model, table)


def listed(table):
    return [f"{module}.{name}" for module in table for name in table[module].split()]


TRANSFORMERS = [
    kind
    for name in listed(_known._CLASSES)
    if name.split(".")[1:2] not in (["compose"], ["pipeline"])
    and hasattr(kind := _known.class_of(name), "transform")
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", TRANSFORMERS)
def test_every_known_transformer(kind, path):
    step = kind(f_regression) if kind.__name__.startswith("Select") else kind()
    table = np.where(X == 0, np.nan, X) if "impute" in kind.__module__ else X
    expected = step.fit(table, Y).transform(table)
    found = again(step, path).transform(table)
    assert found.shape == expected.shape
    assert (found != expected).sum() == 0


def test_every_known_name_exists_but_a_lost_one_would_harm_no_other():
    assert all(
        map(_known.constant, listed(_known._CLASSES) + listed(_known._CONSTANTS))
    )
    assert _known._look_up({"numpy": "dropped exp"}, "numpy.dropped") is None
    assert _known._look_up({"numpy": "dropped exp"}, "numpy.exp") is np.exp
    assert _known.constant("numpy.load") is None


def test_metadata_requests_are_kept(path):
    with config_context(enable_metadata_routing=True):
        model = sk.MDNRegressor().set_fit_request(sample_weight="w")
        conformal = sk.ConformalRegressor(model).set_score_request(sample_weight=False)
    loaded = again(conformal, path)
    assert repr(loaded.get_metadata_routing()) == repr(conformal.get_metadata_routing())
    assert loaded.estimator.get_metadata_routing().fit.requests["sample_weight"] == "w"


class Subclass(sk.MDNRegressor):
    pass


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (
            pre.FunctionTransformer(lambda x: x),
            r"<lambda> \(in FunctionTransformer.func",
        ),
        (DecisionTreeRegressor(), "DecisionTreeRegressor"),
        (ms.GridSearchCV(sk.MDNRegressor(), {}), "best_estimator_"),
        (Subclass(), "Subclass"),
        (pre.OneHotEncoder().fit([[pd.Timestamp(0, tz="UTC")]]), "Timestamp"),
        (SimpleImputer(fill_value=pd.Timedelta(1, "h")), "Timedelta"),
    ],
)
def test_what_is_not_plain_data_is_sent_to_pickle(step, cause, path):
    with pytest.raises(ValueError, match=cause) as error:
        sk.save(make_pipeline(step), path)
    assert "pickle, joblib or skops" in str(error.value)
    assert not list(path.parent.iterdir())
