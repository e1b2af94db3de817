"""Levels, words and gaps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skdistreg import load, save
from tests.cases.helpers import coverage, width
from tests.estimators.cases import NETWORKS, small, thorough


def shops(rng, shop):
    effect = 1.5 * rng.normal(size=shop.max() + 1)
    X = pd.DataFrame({"x": rng.normal(size=len(shop)), "shop": [f"s{i}" for i in shop]})
    return X, X["x"].to_numpy() + effect[shop] + 0.5 * rng.normal(size=len(shop))


@pytest.mark.filterwarnings("ignore:.*levels that fit did not learn")
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("n_shops", [12, 60])
def test_a_new_level_is_covered(make, rng, n_shops, grouped):
    X, y = shops(rng, np.r_[np.arange(480) % n_shops, n_shops + np.arange(500)])
    model = make().fit(X[:480], y[:480], groups=X["shop"][:480] if grouped else None)
    # Twelve shops tell the spread of all shops only to within a fifth.
    assert (0.75 if n_shops == 12 else 0.83) < coverage(model, X[480:], y[480:]) < 0.99


def test_groups_of_one_row_are_shrunk_as_by_a_mixed_model(make, rng):
    size = np.arange(300) % 4 + 1
    X, y = shops(
        rng, np.r_[np.repeat(np.arange(300), size), np.arange(0, 300, 4).repeat(5)]
    )
    best = np.sqrt((0.25 + 1 / (1 / 0.25 + 1 / 2.25)) / np.pi)
    assert make().fit(X[:750], y[:750]).score_crps(X[750:], y[750:]) < 1.2 * best


def test_all_words_of_a_title_count(make, rng):
    effects = rng.normal(size=70)
    words = np.c_[
        rng.integers(30, size=1300), 30 + rng.random((1300, 40)).argsort()[:, :4]
    ]
    names = np.array([a + b + "ix" for a in "bcdfghklmn" for b in "aeiouyr"])
    X = pd.DataFrame({"title": [" ".join(row) for row in names[words]]})
    y = effects[words].sum(1) + 0.5 * rng.normal(size=1300)
    assert make().fit(X[:1000], y[:1000]).score_crps(X[1000:], y[1000:]) < 0.35


def test_a_gap_in_a_column_that_had_none_widens(make, rng):
    X = rng.normal(size=(700, 2))
    y = X @ [2, 1] + 0.3 * rng.normal(size=700)
    model, gaps = make().fit(X[:300], y[:300]), X[300:].copy()
    gaps[:160, 0] = np.nan
    assert coverage(model, gaps, y[300:]) > 0.8
    assert coverage(model, gaps[:160], y[300:460]) > 0.8
    assert width(model, gaps[:1]) > 3 * width(model, X[300:301])


def test_other_units_are_warned_of(make, rng):
    X = pd.DataFrame({"minutes": rng.gamma(3, 5, 200)})
    model = make().fit(X, X["minutes"] / 3 + rng.normal(size=200))
    with pytest.warns(UserWarning, match="'minutes'.*far outside its training range"):
        model.predict(60 * X)


@pytest.mark.parametrize("name", ["WeightedCRPS", *thorough("MDN", "Pooled")])
@pytest.mark.parametrize("n_shops", [4, 24])
def test_a_warm_start_learns_a_new_level(rng, name, n_shops):
    shop = np.r_[np.arange(480) % n_shops, np.full(120, n_shops)]
    X = pd.DataFrame({"shop": [f"s{i}" for i in shop], "x": rng.normal(size=600)})
    y = np.where(shop < n_shops, shop % 4, 8.0) + X["x"] + 0.3 * rng.normal(size=600)
    model = small(name, warm_start=True, max_iter=20).fit(X[:480], y[:480])
    new, stranger = X[480:], X[480:].assign(shop="never seen")
    assert coverage(model.fit(X, y), new, y[480:]) > 0.75
    assert np.mean(model.predict(new) - new["x"]) == pytest.approx(8, abs=0.4)
    assert width(model, new).mean() < 0.8 * width(model, stranger).mean()
    # The old levels average 1.5, and all five of the smaller table 2.8.
    assert 1 < np.mean(model.predict(stranger) - new["x"]) < 2.8


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("layers", [(), (8, 8)])
def test_room_for_new_levels_changes_no_forecast(rng, name, layers, tmp_path):
    X, y = shops(rng, np.r_[np.arange(100) % 4, np.full(10, 4), np.full(10, 5)])
    model = small(name, warm_start=True, max_iter=1, hidden_layer_sizes=layers)
    before = model.fit(X[:100], y[:100])._model.predictor
    model.set_params(learning_rate=1e-12).fit(X[:110], y[:110]).fit(X, y)
    save(model, tmp_path / "model")
    after = load(tmp_path / "model")._model.predictor
    assert after.encoding.layout.cardinalities == [3]
    outputs = [
        p._run(p.encoding.queries(X[:9], "the model").features, p.weights)[0]
        for p in (before, after)
    ]
    assert_allclose(outputs[1][..., : outputs[0].shape[-1]], outputs[0], atol=1e-4)
    assert np.isfinite(model.predict(X)).all()


def test_a_stream_says_that_it_cannot_learn_a_new_level(rng):
    X, y = shops(rng, np.r_[np.arange(100) % 4, np.full(20, 4)])
    model = small("MDN").partial_fit(X[:100], y[:100])
    with pytest.warns(UserWarning, match="'shop'.*did not see, such as 's4'"):
        model.partial_fit(X, y)


def test_a_warm_start_on_a_new_level_alone_warns_of_the_others(rng):
    X, y = shops(rng, np.r_[np.arange(100) % 4, np.full(20, 4)])
    model = small("MDN", warm_start=True, max_iter=1).fit(X[:100], y[:100])
    with pytest.warns(UserWarning, match="'shop'.*only new levels"):
        model.fit(X[100:], y[100:])


@pytest.mark.parametrize("n_shops", [10, 40])
def test_a_known_group_keeps_its_level(make, rng, n_shops):
    shop, effects = np.arange(300) % n_shops, rng.normal(0, 5, n_shops)
    X = pd.DataFrame({"shop": [f"s{i}" for i in shop]})
    model = make().fit(X, effects[shop] + rng.normal(size=300), groups=shop)
    assert np.abs(model.predict(X) - effects[shop]).mean() < 0.6
    spread = width(model, X[:1].assign(shop="new")) / 3.29
    assert 0.85 < spread / np.hypot(effects.std(), 1) < 1.5  # ten shops tell it roughly
