"""A fit reads, encodes, splits and calibrates once, and checks itself."""

import pickle
import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.pipeline import make_pipeline

from skdistreg import (
    ConformalRegressor,
    PooledRegressor,
    ResidualRegressor,
    cross_val_predict_dist,
)
from skdistreg._calibration import Calibration
from skdistreg._encoding import Encoding
from skdistreg._table import Folds, read_dataset
from skdistreg.metrics import crps_skill_scorer
from tests.estimators.cases import KERNEL, linear

X, y = linear(300)
STEPS = {
    read_dataset.__code__: "read",
    Encoding.encode_rows.__code__: "encode rows",
    Encoding.queries.__code__: "encode queries",
    Folds.draw.__code__: "split",
    Calibration.fit.__code__: "calibrate",
}


def steps_of(function):
    """Count the steps that a call takes, by watching and not by patching."""
    counts = Counter()

    def watch(frame, event, _):
        if event == "call" and frame.f_code in STEPS:
            counts[STEPS[frame.f_code]] += 1

    sys.setprofile(watch)
    try:
        function()
    finally:
        sys.setprofile(None)
    return counts


@pytest.mark.parametrize("split", ["random", "last"])
def test_a_pool_takes_each_step_once(make, split):
    names = "WeightedCRPS", "NeighborsCRPS", KERNEL
    parts = [(name, make(name, max_iter=2)) for name in names]
    pool = PooledRegressor(parts, validation_split=split)
    once = {"read": 1, "encode rows": 1, "calibrate": 1}
    assert steps_of(lambda: pool.fit(X, y)) == once | (
        {"split": 1} if split == "random" else {}
    )
    loaded = pickle.loads(pickle.dumps(pool))
    assert steps_of(lambda: loaded.predict(X)) == {"encode queries": 1}


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_each_warning_reaches_the_caller_once(make, n_jobs):
    network, spoilt = make("MDN", max_iter=1), np.r_[999_999, y[1:]]
    parts = [("own", network), ("piped", make_pipeline(network))]
    pool = PooledRegressor(parts, n_jobs=n_jobs)
    frame = pd.DataFrame({"x": X[:, 0], "price": [f"{v:,.2f} $" for v in 1e4 * y]})
    for call, cause in [
        (lambda: pool.fit(frame, y), "looks like numbers"),
        (
            lambda: ConformalRegressor(network, cv=2, n_jobs=n_jobs).fit(X, spoilt),
            "Drop",
        ),
        (lambda: cross_val_predict_dist(network, X, spoilt, n_jobs=n_jobs), "999999"),
    ]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            call()
        said = [str(w.message) for w in caught if cause in str(w.message)]
        assert said
        assert len(said) == len(set(said))
        assert {w.filename for w in caught} == {__file__}


def test_the_diagnostics_foretell_the_figures_of_new_rows(make, name):
    (X, y), (X_new, y_new) = linear(1000), linear(2000, seed=1)
    model, y_new = make(name).fit(X, y + 10), y_new + 10
    found = model.diagnostics_
    assert 100 < found.n_rows <= 1000
    assert found.crps == pytest.approx(model.score_crps(X_new, y_new), rel=0.2)
    assert found.crps_skill == pytest.approx(
        crps_skill_scorer(model, X_new, y_new), abs=0.06
    )
    assert found.total_ratio == pytest.approx(1, abs=0.01)
    assert f"{found.crps:.3g}" in model._repr_mimebundle_()["text/html"]
    assert f"{found.crps:.3g}" in pickle.loads(pickle.dumps(model))._repr_html_()
    assert found.coverage == pytest.approx(0.9, abs=0.05)


def test_the_diagnostics_of_wrappers(make):
    for model in (
        ConformalRegressor(BayesianRidge(), cv=3),
        ResidualRegressor(Ridge(), forecaster=make("MDN", n_members=5)),
        PooledRegressor([("a", BayesianRidge()), ("b", make("MDN", n_members=5))]),
    ):
        found = model.fit(X, y + 10).diagnostics_
        assert found.crps == pytest.approx(0.3 / np.sqrt(np.pi), rel=0.2)
        assert found.crps_skill == pytest.approx(0.77, abs=0.05)
        assert found.total_ratio == pytest.approx(1, abs=0.01)


def test_figures_without_meaning_are_nan(make):
    model = make("MDN", max_iter=1)
    with pytest.raises(NotFittedError):
        _ = model.diagnostics_
    assert np.isnan(model.fit(X, y).diagnostics_.total_ratio)  # y has both signs
    assert_array_equal(
        [*model.partial_fit(X, y).diagnostics_.values()], [np.nan] * 4 + [0, np.nan]
    )


@pytest.mark.parametrize(
    ("factor", "fault"),
    [(1, "times that of ignoring X"), (1, "intervals cover"), (3, "means add up")],
)
def test_a_bad_model_warns(make, factor, fault):
    with pytest.warns(UserWarning, match=f"MDNRegressor forecasts its 300.*{fault}"):
        make("MDN", calibrate=False).fit(X, 5 + y, X_val=X, y_val=factor * (5 - y))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("error")
def test_a_sound_model_of_pure_noise_does_not_warn(make, seed):
    rng = np.random.default_rng(seed)
    make("WeightedCRPS").fit(X[:100], rng.lognormal(size=100))
