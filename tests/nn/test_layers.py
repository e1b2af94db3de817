"""Layers with a member axis, against plain torch one member at a time."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional
from torch.testing import assert_close

from skdistreg.nn import (
    FeatureEmbedding,
    MeanField,
    MemberCopies,
    MemberLinear,
    MemberMLP,
)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def randn(*shape):
    return torch.randn(shape, generator=seeded(sum(shape)))


def plain(layer, member, x):
    return functional.linear(x, layer.weight[member].T, layer.bias[member, 0])


@pytest.mark.parametrize("rows", [(7,), (7, 2), (1, 2, 3)])
def test_linear(rows, device):
    layer = MemberLinear(3, 4, 5, generator=seeded()).to(device)
    x = randn(3, *rows, 4).to(device)
    assert_close(layer(x), torch.stack([plain(layer, j, x[j]) for j in range(3)]))
    assert 0.4 < layer.weight.abs().max() <= 0.5  # as nn.Linear starts


@pytest.mark.parametrize("activation", ["gelu", "relu", "silu"])
@pytest.mark.parametrize("extras", [False, True])
def test_mlp(activation, extras):
    options = {"activation": activation, "layer_norm": extras, "residual": extras}
    mlp, x = MemberMLP(2, 6, [6, 6, 4], generator=seeded(), **options), randn(2, 9, 6)

    def layer(depth, x):
        out = plain(mlp.layers[depth], 1, x)
        out = nn.LayerNorm(out.shape[-1])(out) if extras else out
        return getattr(functional, activation)(out)

    first = layer(0, x[1])
    assert_close(mlp(x)[1], layer(2, layer(1, first) + extras * first))
    assert mlp.out_features == 4


def test_an_mlp_without_layers_returns_its_input():
    x = randn(2, 3, 4)
    assert MemberMLP(2, 4, [])(x) is x


def test_refusals():
    with pytest.raises(ValueError, match="activation"):
        MemberMLP(2, 4, [3], activation="tanh")
    with pytest.raises(ValueError, match="limit"):
        MemberLinear(1000, 10**6, 10**6)
    with torch.device("meta"), pytest.raises(ValueError, match="limit"):
        MemberMLP(1, 4, [16_000] * 100)  # each layer alone is within the limit


def test_a_generator_is_the_only_source_of_weights():
    def build():
        generator = seeded()
        return nn.Sequential(
            FeatureEmbedding(2, 3, generator=generator),
            MemberMLP(2, 18, [4], generator=generator),
        )

    state = torch.get_rng_state()
    assert_close(build().state_dict(), build().state_dict())
    assert torch.equal(torch.get_rng_state(), state)


def test_embedding_keeps_numbers_and_looks_up_codes():
    embedding = FeatureEmbedding(2, 1, 1, [4], n_frequencies=0, category_size=3)
    embedding.tables[0].data = table = randn(2, 4, 3)
    numbers, codes = randn(2, 5, 2), torch.tensor([[0, 3, 1, 1, 2], [2, 2, 0, 3, 1]])
    out = embedding(torch.cat([numbers, codes[..., None]], -1))
    assert_close(out[..., :2], numbers)
    for j in range(2):
        assert_close(out[j, :, 2:], functional.embedding(codes[j], table[j]))


def test_embedded_cosines_have_their_period():
    embedding = FeatureEmbedding(1, 1, n_frequencies=3, generator=seeded()).double()
    x = randn(1, 8, 1).double()
    for i, frequency in enumerate(embedding.frequency.flatten(), 1):
        opposite = embedding(x + torch.pi / frequency)
        assert_close(opposite[..., i], -embedding(x)[..., i])


def test_a_closed_gate_silences_a_column():
    embedding = FeatureEmbedding(1, 2, generator=seeded())
    embedding.gate.data[..., 1] = -1000
    x = randn(1, 8, 2)
    assert_close(embedding(x * torch.tensor([1, -1])), embedding(x))


def test_copies_train_like_separate_modules():
    module = nn.Sequential(
        nn.Unflatten(1, (1, 6)), nn.Conv1d(1, 2, 3), nn.BatchNorm1d(2), nn.Tanh()
    )
    copies, x = MemberCopies(3, module), randn(3, 10, 6)
    copies(x).square().sum().backward()
    for j in range(3):
        alone = copy.deepcopy(module)
        alone(x[j]).square().sum().backward()
        for mine, theirs in zip(copies.parameters(), alone.parameters(), strict=True):
            assert_close(mine.grad[j].flatten(), theirs.grad.flatten())
        assert_close(copies.eval()(x)[j], alone.eval()(x[j]).flatten(1))
    assert module[2].num_batches_tracked == 0
    assert module[1].weight.grad is None


def test_copies_keep_tied_and_frozen_weights():
    module = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    module[1].weight = module[0].weight
    module[0].bias.requires_grad_(False)
    copies, x = MemberCopies(2, module), randn(2, 4, 3)
    assert [p.requires_grad for p in copies.parameters()] == [True, False, True]
    with torch.no_grad():
        next(copies.parameters()).mul_(2)
        module[0].weight.mul_(2)
    assert_close(copies(x), module(x))


def test_mean_field_divergence():
    field = MeanField(MemberLinear(2, 3, 4, generator=seeded()), prior_scale=0.3)
    field.log_scale.data = randn(2, 16)
    means = torch.cat([field.module.weight.flatten(1), field.module.bias[:, 0]], 1)
    expected = kl_divergence(Normal(means, field.log_scale.exp()), Normal(0.0, 0.3))
    assert_close(field.divergence(), expected.sum(1))


def test_mean_field_shifts_the_weights_by_scaled_noise():
    layer = MemberLinear(2, 3, 4, generator=seeded())
    field, x = MeanField(layer, initial_scale=0.5), randn(2, 5, 3)
    noise = randn(2, field.n_weights)
    shift = x @ noise[:, :12].view(2, 3, 4) + noise[:, None, 12:]
    assert_close(field(x, noise), layer(x) + 0.5 * shift)


def test_pickles_name_only_public_paths():
    stored = pickle.dumps(MeanField(MemberMLP(2, 3, [4])))
    assert b"skdistreg.nn" in stored
    assert b"skdistreg.nn._" not in stored
