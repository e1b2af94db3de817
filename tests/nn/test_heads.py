"""The heads, against plain torch."""

import pytest
import torch
from torch import distributions
from torch.nn import functional
from torch.testing import assert_close

from skdistreg.nn import MixtureHead, NeighborsHead, SamplingHead
from tests.nn.test_layers import plain, randn, seeded


def test_sampling_is_one_network_over_features_and_noise():
    head = SamplingHead(2, 5, 3, weighted=False, layer_norm=False, generator=seeded())
    features, noise = randn(2, 4, 5), randn(2, 6, 3)
    draws, weights = head(features, noise)
    pairs = features[1, :, None].expand(4, 6, 5), noise[1].expand(4, 6, 3)
    weight = torch.cat([head.features.weight[1], head.noise[1]])
    units = functional.gelu(torch.cat(pairs, -1) @ weight + head.features.bias[1])
    assert_close(draws[1, :, 0, :, 0], plain(head.out, 1, units))
    assert weights is None


@pytest.mark.parametrize(("n_heads", "axis"), [(1, 3), (4, 4)])
@pytest.mark.parametrize("location_scale", [False, True])
def test_sampling_weights_have_a_mean_of_one(n_heads, axis, location_scale, device):
    head = SamplingHead(
        2, 5, 3, n_outputs=7, n_heads=n_heads, n_head_layers=3,
        location_scale=location_scale, generator=seeded(),
    ).to(device)  # fmt: skip
    draws, weights = head(randn(2, 4, 5).to(device), randn(2, 6, 3).to(device))
    assert draws.shape == (*weights.shape, 7) == (2, 4, 3, 6, n_heads, 7)
    assert_close(weights.mean(axis), torch.ones_like(weights.mean(axis)))
    assert weights.min() > 0
    assert weights.std() > 0


def test_noise_needs_a_layer():
    with pytest.raises(ValueError, match="layer_sizes"):
        SamplingHead(1, 2, 3, layer_sizes=())


@pytest.mark.parametrize(("k", "full"), [(1, True), (3, False), (3, True)])
@pytest.mark.parametrize("location_scale", [False, True])
def test_mixture_density(k, full, location_scale, device):
    options = {"full_covariance": full, "location_scale": location_scale}
    head = MixtureHead(2, 5, 4, n_outputs=k, generator=seeded(), **options).to(device)
    log_weights, means, scales = mixture = head(randn(2, 6, 5).to(device))
    factors = scales if scales.ndim == 5 else scales.diag_embed()
    expected = distributions.MixtureSameFamily(
        distributions.Categorical(logits=log_weights),
        distributions.MultivariateNormal(means, scale_tril=factors),
    )
    y = randn(2, 6, k).to(device)
    assert_close(head.log_density(mixture, y), expected.log_prob(y))


def test_a_mixture_stays_finite_on_huge_features():
    head = MixtureHead(2, 5, 4, generator=seeded())
    density = head.log_density(head(1e6 * randn(2, 50, 5)), randn(2, 50, 1))
    density.sum().backward()
    assert density.isfinite().all()
    assert head.out.weight.grad.isfinite().all()


def test_distances_are_euclidean_and_smooth_at_zero():
    codes = randn(2, 6, 4).double().requires_grad_()
    distances = NeighborsHead.distances(codes[:, :3], codes)
    assert_close(distances, (torch.cdist(codes[:, :3], codes) ** 2 + 1e-4).sqrt())
    assert torch.autograd.grad(distances.sum(), codes)[0].isfinite().all()
