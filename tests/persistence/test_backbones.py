"""Backbones in files and pickles."""

import pickle
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import skdistreg as sk
from tests.persistence.models import (
    TINY,
    Gated,
    assert_same_forecasts,
    make_inputs,
    standard_backbone,
)

TABLES, Y = make_inputs()
X = TABLES["array"]


def saved(model, path):
    sk.save(model, path)
    return sk.load(path)


def pickled(model, path):
    return pickle.loads(pickle.dumps(model))


def sequence(*layers):
    return nn.Sequential(nn.Unflatten(1, (1, 3)), *layers)


STANDARD = {
    "normalised": standard_backbone,
    "convolution": lambda: sequence(nn.Conv1d(1, 2, 2), nn.MaxPool1d(2), nn.PReLU()),
    "attention": lambda: sequence(
        nn.TransformerEncoderLayer(3, 1, 4, activation="gelu", batch_first=True)
    ),
    "recurrent": lambda: nn.GRU(3, 2, num_layers=2),
    "bfloat16": lambda: nn.Linear(3, 2, bias=False).bfloat16().requires_grad_(False),
}


@pytest.mark.parametrize("through", [saved, pickled])
@pytest.mark.parametrize("name", STANDARD)
def test_standard_layers_need_nothing_else(name, through, path):
    module = STANDARD[name]().eval()
    before = torch.get_rng_state()
    loaded = through(sk.MDNRegressor(backbone=module), path).backbone
    assert torch.equal(torch.get_rng_state(), before)
    x = torch.tensor(X, dtype=next(module.parameters()).dtype)
    torch.testing.assert_close(loaded(x), module(x), rtol=0, atol=0)
    assert repr(loaded) == repr(module)
    for ours, theirs in zip(loaded.parameters(), module.parameters(), strict=True):
        assert ours.requires_grad == theirs.requires_grad


@pytest.mark.parametrize("through", [saved, pickled])
def test_lazy_layers(through, path):
    module = nn.Sequential(nn.LazyLinear(4, bias=False), nn.LazyLinear(3))
    model = sk.MDNRegressor(**TINY, backbone=module).fit(X, Y)
    loaded = through(model, path)
    assert_same_forecasts(loaded, model, X)
    assert_same_forecasts(loaded.fit(X, Y), model, X)


@pytest.mark.parametrize("through", [saved, pickled])
def test_shared_layers_and_weights_stay_shared(through, path):
    first, second = nn.Linear(3, 3), nn.Linear(3, 3)
    second.weight = first.weight
    model = sk.MDNRegressor(backbone=nn.Sequential(first, second, first))
    loaded = through(model, path).backbone
    assert loaded[0] is loaded[2]
    assert loaded[0].weight is loaded[1].weight


def test_a_class_of_ones_own_is_asked_for(models, path):
    model = models["mdn-gated-array"]
    sk.save(model, path)
    with pytest.raises(ValueError, match=r"a Gated, .*load\(path, backbone=module\)"):
        sk.load(path)
    for wrong in Gated(width=5), nn.Linear(3, 4):
        with pytest.raises(ValueError, match="differs from the Gated"):
            sk.load(path, backbone=wrong)
    assert_same_forecasts(sk.load(path, backbone=Gated()), model, X)


def double_output(module, inputs, output):
    return 2 * output


def hooked():
    module = nn.Linear(3, 4)
    module.register_forward_hook(double_output)
    return module


def parametrised():
    return nn.utils.parametrizations.weight_norm(nn.Linear(3, 4))


@pytest.mark.parametrize("make", [hooked, parametrised])
def test_code_attached_to_a_standard_layer_is_not_dropped(make, path):
    model = sk.MDNRegressor(**TINY, backbone=make()).fit(X, Y)
    with pytest.raises(ValueError, match="code of its own"):
        saved(model, path)
    assert_same_forecasts(sk.load(path, backbone=make()), model, X)


def test_two_different_classes_of_ones_own_are_refused(path):
    parts = [(str(n), sk.MDNRegressor(backbone=Gated(n))) for n in (4, 5)]
    with pytest.raises(ValueError, match="two different backbones"):
        sk.save(sk.PooledRegressor(parts), path)


def test_a_pickle_follows_references_that_a_description_cannot(device):
    module = Gated().to(device)
    module.notes = SimpleNamespace(
        owner=module, weight=module.gate.weight, loose=torch.ones(1, device=device)
    )
    loaded = pickled(sk.MDNRegressor(backbone=module), None).backbone
    assert loaded.notes.owner is loaded
    assert loaded.notes.weight is loaded.gate.weight
    assert loaded.notes.loose.device == loaded.gate.weight.device == torch.device("cpu")
    assert module.gate.weight.device.type == torch.device(device).type
