import pickle

import numpy as np
import pytest
import scoringrules
from joblib import parallel_config
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn import config_context
from sklearn.inspection import permutation_importance
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdistreg import metrics
from tests.least_squares import LeastSquares, linear_data

X, Y = linear_data(200)
WEIGHT = np.random.default_rng(1).integers(0, 4, len(Y))
MODEL = LeastSquares().fit(X, Y)
MEAN, SCALE = MODEL.predict(X), MODEL.scale_
SCORERS = {
    "crps": metrics.crps_scorer,
    "nll": metrics.nll_scorer,
    "skill": metrics.crps_skill_scorer,
    "pinball": metrics.make_pinball_scorer([0.1, 0.9]),
    "interval": metrics.make_interval_scorer(0.8),
    "tail": metrics.make_threshold_weighted_crps_scorer(lower=2),
}
each_scorer = pytest.mark.parametrize("scorer", SCORERS.values(), ids=SCORERS)
HALVES = [(np.arange(100), np.arange(100, 200))]


def test_scores_of_a_gaussian():
    scores = {name: scorer(MODEL, X, Y) for name, scorer in SCORERS.items()}
    low, high = stats.norm.interval(0.8, MEAN, SCALE)
    crps = scoringrules.crps_normal(Y, MEAN, SCALE).mean()
    pinball = [
        mean_pinball_loss(Y, q, alpha=level) for q, level in [(low, 0.1), (high, 0.9)]
    ]
    assert_allclose(scores["crps"], -crps)
    assert_allclose(scores["nll"], stats.norm.logpdf(Y, MEAN, SCALE).mean())
    assert_allclose(scores["skill"], 1 - crps / (np.abs(Y - Y[:, None]).mean() / 2))
    assert_allclose(scores["pinball"], -np.mean(pinball))
    assert_allclose(
        scores["interval"], -scoringrules.interval_score(Y, low, high, 0.2).mean()
    )


def test_the_threshold_weighted_score_is_an_integral_of_brier_scores():
    def brier(t, i):
        return (stats.norm.cdf(t, MEAN[i], SCALE) - (Y[i] <= t)) ** 2

    truth = [integrate.quad(brier, 1, 3, (i,), points=[Y[i]])[0] for i in range(8)]
    scorer = metrics.make_threshold_weighted_crps_scorer(lower=1, upper=3)
    assert_allclose(scorer(MODEL, X[:8], Y[:8]), -np.mean(truth), rtol=1e-3)


def test_draws_of_several_outputs():
    y = np.c_[Y, X[:, 1] - Y**2]
    model = LeastSquares(n_draws=10).fit(X, y)
    draws = model.predict_quantiles(X, np.arange(0.05, 1, 0.1))
    expected = {
        "crps": -metrics.energy_score(y, draws, fair=False),
        "skill": metrics.crps_skill_score(y, draws, fair=False),
        "tail": -metrics.threshold_weighted_crps_score(y, draws, lower=2, fair=False),
    }
    for name, value in expected.items():
        assert_allclose(SCORERS[name](model, X, y), value)


@each_scorer
def test_weights_are_repeated_rows(scorer):
    assert_allclose(
        scorer(MODEL, X, np.where(WEIGHT, Y, 1e9), sample_weight=WEIGHT),
        scorer(MODEL, X.repeat(WEIGHT, axis=0), Y.repeat(WEIGHT)),
    )


@each_scorer
def test_the_better_model_wins_a_search(scorer):
    model = make_pipeline(StandardScaler(), LeastSquares())
    grid = {"leastsquares__width": [0.1, 1, 10]}
    search = GridSearchCV(model, grid, scoring=scorer, cv=2).fit(X, Y)
    assert search.best_params_ == {"leastsquares__width": 1}
    stored = pickle.dumps(search)
    assert b"_scorers" not in stored
    assert pickle.loads(stored).score(X, Y) == scorer(search, X, Y)


@pytest.mark.parametrize(
    ("key", "name", "options"),
    [
        ("crps", "crps", {}),
        ("nll", "nll", {}),
        ("skill", "crps_skill", {}),
        ("pinball", "pinball", {"quantiles": [0.1, 0.9]}),
        ("interval", "interval", {"coverage": 0.8}),
        ("tail", "threshold_weighted_crps", {"lower": 2.0, "upper": np.inf}),
    ],
)
def test_the_state_in_released_pickles_still_scores(key, name, options):
    scorer = object.__new__(metrics.Scorer)
    vars(scorer).update(_name=name, _options=options, _weight_request=True)
    assert scorer(MODEL, X, Y) == SCORERS[key](MODEL, X, Y)
    assert scorer.get_metadata_routing().score.requests == {"sample_weight": True}


def test_scorers_are_not_built_by_hand():
    with pytest.raises(TypeError, match="crps_scorer"):
        metrics.Scorer()


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("several", [False, True])
def test_a_search_passes_its_weights_on(routing, several):
    ((train, test),) = HALVES
    fitted = LeastSquares().fit(X[train], Y[train], WEIGHT[train])
    with config_context(enable_metadata_routing=routing):
        model = LeastSquares()
        if routing:
            model.set_fit_request(sample_weight=True)
        scoring = SCORERS if several else metrics.crps_scorer
        search = GridSearchCV(model, {}, scoring=scoring, cv=HALVES, refit=False)
        search.fit(X, Y, sample_weight=WEIGHT)
    for name, scorer in (SCORERS if several else {"score": scoring}).items():
        assert_allclose(
            search.cv_results_[f"mean_test_{name}"],
            scorer(fitted, X[test], Y[test], WEIGHT[test]),
        )


def test_a_scorer_can_ask_for_other_weights():
    scoring = {
        "own": metrics.crps_scorer.set_score_request(sample_weight="own"),
        "shared": metrics.crps_scorer,
    }
    with config_context(enable_metadata_routing=True), parallel_config("threading"):
        scores = cross_validate(
            LeastSquares(),
            X,
            Y,
            cv=HALVES,
            scoring=scoring,
            params={"own": WEIGHT},
            n_jobs=2,
        )
    fitted = LeastSquares().fit(X[:100], Y[:100])
    for name, weight in [("own", WEIGHT[100:]), ("shared", None)]:
        truth = fitted.score_crps(X[100:], Y[100:], weight)
        assert_allclose(scores[f"test_{name}"], -truth)


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_permutation_importance_finds_the_feature(weight):
    result = permutation_importance(
        MODEL, X, Y, scoring=SCORERS, n_repeats=1, random_state=0, sample_weight=weight
    )
    for scores in result.values():
        useful, useless = scores.importances_mean
        assert useful > 20 * abs(useless)


@each_scorer
def test_targets_of_the_wrong_shape_are_refused(scorer):
    with pytest.raises(ValueError, match="must have shape"):
        scorer(MODEL, X, Y[:-1])


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (metrics.make_pinball_scorer, {"quantiles": [0.5, 1]}),
        (metrics.make_pinball_scorer, {"quantiles": 90}),
        (metrics.make_interval_scorer, {"coverage": 1}),
        (metrics.make_threshold_weighted_crps_scorer, {"lower": 2, "upper": 1}),
    ],
)
def test_bad_options_are_refused_before_a_search(make, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make(**options)
