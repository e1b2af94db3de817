import copy
import math

import pytest
import torch
from torch.testing import assert_close

from skdistreg._fit._training._optimizers import (
    OPTIMIZERS,
    Adam,
    FlatWeights,
    cholesky_qr,
)
from skdistreg.nn import MemberLinear
from tests.nn.test_layers import randn, seeded


def squared_error(layer, x, y):
    return lambda: (layer(x) - y).square().mean((1, 2))


def step(optimizer, loss, rate, count):
    optimizer.step(loss, *torch.tensor([rate, optimizer.correction(count)]))
    optimizer.after_step(count)


def test_adam_is_adamw_with_decay_on_matrices_alone(device):
    layer = MemberLinear(2, 4, 3, generator=seeded()).to(device)
    twin = copy.deepcopy(layer)
    x, y = randn(2, 20, 4).to(device), randn(2, 20, 3).to(device)
    ours = Adam(FlatWeights(layer), weight_decay=0.3)
    groups = [{"params": twin.weight}, {"params": twin.bias, "weight_decay": 0}]
    theirs = torch.optim.AdamW(groups, lr=0.02, betas=Adam.betas, weight_decay=0.3)
    for count in range(1, 31):
        step(ours, squared_error(layer, x, y), 0.02, count)
        theirs.zero_grad()
        squared_error(twin, x, y)().sum().backward()
        theirs.step()
    assert_close(layer.state_dict(), twin.state_dict())


def descend(solver, x, y, n_steps):
    layer = MemberLinear(len(x), x.shape[2], y.shape[2], generator=seeded()).to(x.dtype)
    optimizer = OPTIMIZERS[solver](FlatWeights(layer), 0.0)
    loss = squared_error(layer, x, y)
    for count in range(1, n_steps + 1):
        step(optimizer, loss, 0.5 * (1 - count / n_steps), count)
    return loss().detach()


def narrow_valley():
    """Return least squares with curvatures from 1 to 1e-3 along oblique axes."""
    rotation = torch.linalg.qr(randn(8, 8)).Q
    x = randn(1, 100, 8) * torch.logspace(0, -1.5, 8) @ rotation
    return x, x @ randn(1, 8, 3)


def test_soap_beats_adam_in_a_narrow_valley():
    x, y = narrow_valley()
    assert descend("soap", x, y, 300) < 0.01 * descend("adam", x, y, 300)


def test_lbfgs_finds_the_least_squares():
    x, y = randn(1, 30, 4).double(), randn(1, 30, 2).double()
    design = torch.cat([x, torch.ones_like(x[..., :1])], -1)
    best = (design @ torch.linalg.lstsq(design, y).solution - y).square().mean()
    assert descend("lbfgs", x, y, 25).item() == pytest.approx(best.item(), rel=1e-9)


@pytest.mark.parametrize("solver", ["adam", "soap"])
def test_a_member_ignores_the_huge_gradient_of_another(solver):
    x, y = randn(2, 20, 4), randn(2, 20, 3)
    wild = y * torch.tensor([1, 1e8])[:, None, None]
    assert descend(solver, x, wild, 15)[0] == descend(solver, x, y, 15)[0]


@pytest.mark.parametrize("smallest", [1.0, 1e-3, 1e-7])
def test_cholesky_qr_gives_the_q_of_householder(smallest, device):
    left, right = torch.linalg.qr(randn(2, 5, 64, 64).double()).Q.to(device)
    values = torch.logspace(0, math.log10(smallest), 64, device=device)
    matrices = ((left * values) @ right).float()
    q, expected = cholesky_qr(matrices), torch.linalg.qr(matrices.double()).Q.float()
    identity = torch.eye(64, device=device).expand_as(q)
    torch.testing.assert_close((q.mT @ expected).abs(), identity, atol=1e-4, rtol=0)
