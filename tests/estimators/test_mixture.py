"""What is particular to mixtures of Gaussians."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from skdistreg._fit._training import Batch, MemberRandom
from tests.estimators.cases import assert_valid, linear, method_of, module_of

X, y = linear()
X_new, y_new = linear(seed=1)


def test_a_hundred_components(make):
    model = make("MDN", n_components=100).fit(X, y)
    assert model.score_nll(X_new, y_new) < 0.7  # the truth scores 0.21


def test_components_may_collapse_onto_a_discrete_target(make):
    levels = np.digitize(y, [-1, 1]).astype(float)
    model = make("MDN", n_components=20, max_iter=60).fit(X, levels)
    assert_valid(model.predict_dist(X_new[:20]))
    draws = model.sample(X_new, 20, random_state=0)
    assert np.mean(np.abs(draws - draws.round()) < 0.1) > 0.8
    assert np.isfinite(model.score_nll(X_new, y_new))


def test_a_full_covariance_in_the_outputs_own_units(make):
    rng = np.random.default_rng(0)
    truth = stats.multivariate_normal([0, 0], [[1e-4, 0.9], [0.9, 1e4]])
    X, noise = rng.normal(size=(1200, 1)), truth.rvs(1200, random_state=0)
    model = make("MDN", n_components=1).fit(X[:800], noise[:800])
    expected = -truth.logpdf(noise[800:]).mean()
    assert model.score_nll(X[800:], noise[800:]) == pytest.approx(expected, abs=0.1)


def test_many_outputs(make):
    targets = y[:, None] + np.random.default_rng(0).normal(size=(200, 20))
    model = make("DeepEnsemble").fit(X, targets)
    assert model.score_nll(X, targets) / 20 == pytest.approx(1.45, abs=0.2)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_a_bayesian_member_is_unsure_of_its_weights(make, n_outputs):
    targets = np.column_stack([y, X[:, 2]])[:, :n_outputs]
    model = make("MDN", n_members=1, bayesian=True).fit(X, targets)
    assert model.score(X, targets) > 0.75
    dist = model.predict_dist(X[:9])
    assert dist.variance_components()[1].min() > 1e-8
    assert_allclose(model.predict(X[3:4]), dist.mean()[3:4])


def test_the_prior_and_the_first_noise_can_be_set(make):
    def fit(**params):
        model = make("MDN", n_members=1, bayesian=True, calibrate=False, **params)
        return model.fit(X, y)

    def doubt(model):
        return model.predict_dist(X).variance_components()[1].mean()

    assert fit(kl_weight=1e6).score(X, y) < 0.2 < fit(kl_weight=0).score(X, y)
    narrow, wide = (fit(weight_noise=scale, max_iter=1) for scale in (1e-3, 1e-2))
    assert doubt(wide) / doubt(narrow) == pytest.approx(100, rel=0.5)


@pytest.mark.parametrize(
    ("integer", "bounds"), [(True, None), (True, (-2, 3)), (False, (-2, 3))]
)
def test_the_likelihood_of_rounded_and_censored_targets(make, integer, bounds):
    target = np.round(2 * y) if integer else 2 * y
    low, high = bounds or (-np.inf, np.inf)
    target = target.clip(low, high)[:, None]
    options = {"integer_target": integer, "target_bounds": bounds, "calibrate": False}
    estimator = make("MDN", n_members=1, max_iter=2, **options).fit(X, target[:, 0])
    model = estimator._model.predictor
    x = torch.tensor(model.encoding.queries(X, "").features)[None].float()
    network = module_of(estimator)
    center, scale = model.encoding.targets.center, model.encoding.targets.scale

    log_weights, means, stds = (t[0].detach().double().numpy() for t in network(x))
    normal = stats.norm(center + scale * means[..., 0], scale * stds[..., 0])
    upper = np.where(target == high, np.inf, target + integer / 2)
    lower = np.where(target == low, -np.inf, target - integer / 2)
    is_mass = upper > lower
    each = np.where(is_mass, normal.cdf(upper) - normal.cdf(lower), normal.pdf(target))
    expected = -np.log((np.exp(log_weights) * each).sum(1)).mean()
    assert estimator.score_nll(X, target) == pytest.approx(expected, abs=1e-4)

    standard = torch.tensor((target - center) / scale, dtype=torch.float32)
    batch = Batch(x, standard[None], torch.ones(1, len(X)), len(X))
    loss = method_of(estimator).loss(network, batch, MemberRandom([0], x.device)).item()
    units = np.mean(~is_mass) * np.log(scale[0])
    assert loss + units == pytest.approx(expected, abs=1e-4)
