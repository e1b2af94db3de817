"""The user's own module as the trunk."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from torch import nn
from torch.testing import assert_close

import skdistreg
from skdistreg._fit._training import borrowed_generators
from tests.estimators.cases import forecast, linear

X, y = linear()


@pytest.fixture(autouse=True)
def seeded_layers():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def test_a_convolution_with_batch_norm_and_dropout(make, name):
    rng = np.random.default_rng(0)
    height = rng.uniform(1, 4, 300)
    X = 0.1 * rng.normal(size=(300, 12))
    X[np.arange(300), rng.integers(12, size=300)] += height  # a peak anywhere
    backbone = nn.Sequential(
        nn.Unflatten(1, (1, 12)),
        nn.Conv1d(1, 16, 3, padding=1),
        nn.BatchNorm1d(16),
        nn.ReLU(),
        nn.AdaptiveMaxPool1d(1),
        nn.Dropout(0.05),
    )
    before, generator = copy.deepcopy(backbone.state_dict()), torch.get_rng_state()
    model = make(name, backbone=backbone, solver="soap").fit(X[:250], height[:250])
    assert model.score(X[250:], height[250:]) > 0.6
    assert_allclose(forecast(model, X[:1]), forecast(model, X[:9])[:1])
    assert_close(backbone.state_dict(), before, rtol=0, atol=0)
    assert backbone.training
    assert all(p.grad is None for p in backbone.parameters())
    assert torch.equal(torch.get_rng_state(), generator)


def test_lazy_layers_and_dropout_follow_random_state(make):
    backbone = nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.Dropout(0.3))
    first = make("MDN", backbone=backbone).fit(X, y).predict(X)
    torch.manual_seed(1)
    assert_array_equal(
        clone(make("MDN", backbone=backbone)).fit(X, y).predict(X), first
    )
    assert np.corrcoef(first, y)[0, 1] > 0.85
    assert backbone[0].has_uninitialized_params()


@pytest.mark.parametrize("frozen", [False, True])
def test_a_frozen_layer_stays_blind(make, frozen):
    layer = nn.Linear(3, 3).requires_grad_(not frozen)
    layer.weight.data[:, :2] = 0
    score = make("DeepEnsemble", backbone=layer).fit(X, y).score(X, y)
    assert score < 0.1 if frozen else score > 0.75


@pytest.mark.parametrize("params", [{"solver": "soap"}, {"bayesian": True}], ids=str)
@pytest.mark.parametrize(
    "build",
    [
        nn.Identity,
        lambda: nn.Linear(3, 8).double(),
        lambda: nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.PReLU()),
    ],
)
def test_odd_modules(make, build, params):
    model = make("MDN", backbone=build(), **params).fit(X, y).partial_fit(X, y)
    assert model.score(X, y) > 0.75


class Single(nn.Linear):
    """A layer that insists on float32, and makes and holds such tensors."""

    mixer = torch.eye(8).flip(0)

    def forward(self, x):
        units = torch.zeros(len(x), 8)
        units[:, 1:] = super().forward(x.float())
        return units @ self.mixer


def test_a_module_that_insists_on_float32(make):
    model = make("MDN", backbone=Single(3, 7), device="cpu").fit(X, y)
    assert model.score(X, y) > 0.75
    assert_allclose(forecast(model, X[:1]), forecast(model, X)[:1], rtol=1e-10)


def test_batch_norm_meets_a_chunk_of_one_row(make):
    model = make("MDN", backbone=nn.BatchNorm1d(3), max_iter=1).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="more than 1 value"):
        model.partial_fit(X[:1], y[:1])
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("name", ["CRPS", "WeightedCRPS"])
def test_the_trunk_is_evaluated_once_per_row(make, name):
    sizes, backbone = [], nn.Linear(3, 4)
    backbone.register_forward_hook(lambda _, x, out: sizes.append(len(out)))
    options = {"n_members": 1, "n_draws": 50, "early_stopping": False, "max_iter": 1}
    model = make(name, backbone=backbone, **options).fit(X, y)
    assert len(X) <= sum(sizes) < len(X) + 10  # a few rows probe its width
    sizes.clear()
    model.sample(X, 500)
    assert len(X) <= sum(sizes) < len(X) + 10


def test_a_module_that_does_not_fit_the_table(make):
    with pytest.raises(ValueError, match=r"backbone.*3 columns"):
        make("MDN", backbone=nn.Linear(7, 2)).fit(X, y)
    for backbone in (nn.Flatten(0), nn.GRU(3, 2)):
        with pytest.raises(ValueError, match="backbone must return"):
            make("MDN", backbone=backbone).fit(X, y)


def test_a_backbone_swapped_after_fit(make):
    model = make("MDN", backbone=nn.Linear(3, 4), max_iter=1).fit(X, y)
    for other in nn.Linear(3, 5), None:
        with pytest.raises(ValueError, match="backbone"):
            model.set_params(backbone=other).predict(X)


def test_a_forecast_does_not_wait_for_another_fit(make):
    model = make("MDN", backbone=nn.Linear(3, 4), max_iter=1).fit(X, y)
    with ThreadPoolExecutor(1) as pool, borrowed_generators(0, torch.device("cpu")):
        assert pool.submit(model.predict, X).result(timeout=120).shape == y.shape


class Seen(nn.Linear):
    """A frozen layer that keeps the largest input that any of its copies has had."""

    largest = 0.0

    def forward(self, x):
        Seen.largest = max(Seen.largest, float(x.detach().max()))
        return super().forward(x / 1e5)


@pytest.mark.parametrize(
    ("is_frozen", "scale_inputs", "scales"),
    [
        (True, "auto", False),
        (False, "auto", True),
        (True, True, True),
        (False, False, False),
    ],
)
def test_a_frozen_backbone_gets_the_columns_as_they_are(
    make, is_frozen, scale_inputs, scales
):
    X, Seen.largest = np.c_[np.arange(50_000.0, 50_040), np.full(40, 7.0)], 0.0
    backbone = Seen(2, 4).requires_grad_(not is_frozen)
    model = make("MDN", backbone=backbone, scale_inputs=scale_inputs, max_iter=1)
    assert model.fit(X, X[:, 0]).scale_inputs_ == scales
    assert Seen.largest < 3 if scales else Seen.largest == 50_039


def test_a_backbone_takes_images(make, rng, tmp_path):
    images = rng.random((200, 1, 4, 4))
    y = images.mean(axis=(1, 2, 3))
    backbone = nn.Sequential(nn.Conv2d(1, 4, 2), nn.Flatten())
    model = make("WeightedCRPS", backbone=backbone, max_iter=30).fit(images, y)
    assert model.score(images, y) > 0.8
    skdistreg.save(model, tmp_path / "model")
    loaded = skdistreg.load(tmp_path / "model", backbone=backbone)
    np.testing.assert_allclose(loaded.predict(images[:3]), model.predict(images[:3]))
    with pytest.raises(ValueError, match=r"must have the shape \(1, 4, 4\)"):
        model.predict(images[:, 0])
    with pytest.raises(ValueError, match="dim"):
        make("WeightedCRPS").fit(images, y)


@pytest.mark.parametrize("params", [{}, {"bayesian": True}])
def test_the_trained_backbones_are_ordinary_modules(make, rng, params):
    X, backbone = (
        rng.normal(size=(60, 3)),
        nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 4)),
    )
    backbone[0].requires_grad_(False)
    first, second = make("MDN", backbone=backbone, **params).fit(X, X[:, 0]).backbones_
    assert torch.equal(first[0].weight, backbone[0].weight)
    assert not torch.equal(first[1].weight, backbone[1].weight)
    assert not torch.equal(first[1].weight, second[1].weight)
    assert first(torch.zeros(5, 3)).shape == (5, 4)
    assert not hasattr(make("MDN", max_iter=1).fit(X, X[:, 0]), "backbones_")
