"""The losses as their O(m²) definitions, and a comparison with them."""

import torch


def kernel_score(samples, y, weights=None, *, fair=True):
    """The energy score; with one output, the CRPS."""
    m = samples.shape[-2]
    if weights is None:
        weights = samples.new_ones(m)
    miss = (samples - y[..., None, :]).norm(dim=-1)
    gaps = (samples[..., :, None, :] - samples[..., None, :, :]).norm(dim=-1)
    spread = (weights[..., :, None] * weights[..., None, :] * gaps).sum((-1, -2))
    return (weights * miss).mean(-1) - spread / (2 * m * (m - 1 if fair else m))


def crps(samples, y, weights=None, *, fair=True):
    return kernel_score(samples[..., None], y[..., None], weights, fair=fair)


def crps_sorted(support, y, weights):
    return crps(support, y, weights * support.shape[-1], fair=False)


def evaluate(loss, inputs, **options):
    """Return a loss and its gradients in float64, each row with a factor of its own."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    value = loss(*inputs, **options)
    factors = torch.linspace(-1, 2, value.numel(), dtype=torch.float64)
    grads = torch.autograd.grad(value, inputs, factors.view(value.shape).to(value))
    return [tensor.detach().cpu().double() for tensor in (value, *grads)]


def assert_all_close(actual, expected, tolerance):
    for ours, truth in zip(actual, expected, strict=True):
        scale = max(1.0, truth.abs().max().item())
        torch.testing.assert_close(ours, truth, rtol=0, atol=tolerance * scale)
