"""First derivatives work, and second ones are refused, however they are asked for."""

import pytest
import torch

from skdistreg import losses

Y = torch.tensor([0.3], dtype=torch.float64)
LOSSES = {
    "crps": lambda x: losses.crps(x[None], Y),
    "weighted": lambda x: losses.crps(x[None], x[:1] + Y, x[None].square()),
    "censored": lambda x: losses.censored_crps(x[None], Y, upper=Y + 0.5),
    "crps_sorted": lambda x: losses.crps_sorted(torch.arange(4.0), Y, x[None]),
    "energy": lambda x: losses.energy_score(x.view(1, 2, 2), Y.expand(1, 2)),
    "lcd": lambda x: losses.lcd_distance(x[:, None], Y[None], b_max=2, form="exact"),
}


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_second_derivatives_raise_and_first_ones_do_not(loss):
    def total(x):
        return loss(x.exp()).mul_(2).sum() + x.square().sum()

    x = torch.linspace(-1, 1, 4, dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(total(x), x, create_graph=True)
    torch.testing.assert_close(slope, torch.autograd.grad(total(x), x)[0])
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.grad(slope.square().sum(), x)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.functional.hessian(total, x)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.func.jacrev(torch.func.grad(total))(x)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_function_transforms_agree_with_autograd(loss):
    def total(x):
        return loss(x).sum()

    x = torch.rand(4, 3, dtype=torch.float64, requires_grad=True)
    values, mapped = torch.stack([*map(total, x.T)]), torch.vmap(total, in_dims=1)
    (expected,) = torch.autograd.grad(values.sum(), x)
    torch.testing.assert_close(mapped(x), values)
    torch.testing.assert_close(torch.func.grad(total)(x[:, 0]), expected[:, 0])
    for slopes in [
        torch.vmap(torch.func.grad(total), in_dims=1, out_dims=1)(x),
        torch.func.grad(lambda x: mapped(x).sum())(x),
        torch.func.jacrev(mapped)(x).sum(0),
        torch.autograd.grad(mapped(x).sum(), x)[0],
    ]:
        torch.testing.assert_close(slopes, expected)


def test_an_outer_transform_gets_the_slope_of_another_input():
    def value(y):
        return torch.func.grad_and_value(losses.crps)(torch.arange(4.0), y)[1]

    assert torch.func.grad(value)(torch.tensor(9.0)) == 1
