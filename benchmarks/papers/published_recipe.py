"""WCRPS_e as Kelen et al. (ICLR 2025) describe it, on their library torchnaut.

This is the yardstick for fit time, so it is written the ordinary way: one module per
member, fresh noise for every row, and the exact kernel density after every epoch.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn
from torchnaut.crps import EpsilonSampler, crps_loss_weighted
from torchnaut.kde import nll_gpu_weighted

from benchmarks.common.forecasts import Atoms
from skdistreg._checks import Floats

N_MEMBERS = 5
WIDTH = 50
NOISE_DIM = 100
TRAIN_DRAWS = 100  # per member
VALIDATION_DRAWS = 200  # so 1,000 in the pool
TEST_DRAWS = 1000
MAX_EPOCHS = 1000
PATIENCE = 50

# On a CPU, a row at a time is about four times as fast as the default batches of 16.
_nll = partial(nll_gpu_weighted, batch_size=1)


class SmoothedAtoms(Atoms):
    """Weighted draws with torchnaut's adaptive kernel density."""

    def logpdf(self, y: Floats) -> Floats:
        arrays = (self.values, self.weights, y[:, None])
        tensors = (torch.tensor(array, dtype=torch.float32) for array in arrays)
        return -_nll(*tensors).double().numpy()

    def rescale(self, center: float, scale: float) -> "SmoothedAtoms":
        return SmoothedAtoms(center + scale * self.values, self.weights)


class Member(nn.Module):
    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.trunk = _block(n_features)
        self.noise = EpsilonSampler(NOISE_DIM)
        self.head = nn.Sequential(_block(WIDTH + NOISE_DIM), nn.Linear(WIDTH, 2))

    def forward(self, x: Tensor, n_draws: int) -> tuple[Tensor, Tensor]:
        """Return draws and their weights of mean one, each (rows, n_draws)."""
        draws, logits = self.head(self.noise(self.trunk(x), n_draws)).unbind(-1)
        return draws, logits.softmax(-1) * n_draws


def _block(n_inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_inputs, WIDTH), nn.LayerNorm(WIDTH), nn.GELU())


@torch.no_grad()
def _pool(members: nn.ModuleList, x: Tensor, n_draws: int) -> tuple[Tensor, Tensor]:
    draws, weights = zip(*(member(x, n_draws) for member in members), strict=True)
    return torch.cat(draws, dim=1), torch.cat(weights, dim=1)


def fit_wcrps_e(X: Floats, y: Floats, seed: int) -> Callable[[Floats], Atoms]:
    """Train on a standardised target, and return the function that forecasts."""
    torch.manual_seed(seed)
    scaler = StandardScaler().fit(X)

    def encode(X: Floats) -> Tensor:
        return torch.tensor(scaler.transform(X), dtype=torch.float32)

    cut = round(0.8 * len(y))
    x, x_val = encode(X).tensor_split([cut])
    target, target_val = torch.tensor(y[:, None]).float().tensor_split([cut])
    members = nn.ModuleList(Member(X.shape[1]) for _ in range(N_MEMBERS))
    decay = 1e-4 if len(y) < 1000 else 1e-6  # more for the four smallest data sets
    optimizer = torch.optim.AdamW(members.parameters(), lr=1e-3, weight_decay=decay)
    warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=10)
    batch_size = max(int(np.sqrt(cut)) - 5, 1)

    best_nll = best_crps = np.inf
    best_state, last_gain = deepcopy(members.state_dict()), 0
    for epoch in range(MAX_EPOCHS):
        for rows in torch.randperm(cut).split(batch_size):
            losses = [
                crps_loss_weighted(*member(x[rows], TRAIN_DRAWS), target[rows]).mean()
                for member in members
            ]
            optimizer.zero_grad()
            torch.stack(losses).sum().backward()
            optimizer.step()
        warm_up.step()

        pool = _pool(members, x_val, VALIDATION_DRAWS)
        nll = _nll(*pool, target_val).mean().item()
        crps = crps_loss_weighted(*pool, target_val).mean().item()
        if nll < best_nll:
            best_nll, best_state, last_gain = nll, deepcopy(members.state_dict()), epoch
        if crps < best_crps:
            best_crps, last_gain = crps, epoch
        if epoch - last_gain >= PATIENCE:
            break
    members.load_state_dict(best_state)

    def predict(X: Floats) -> Atoms:
        chunks = [_pool(members, x, TEST_DRAWS) for x in encode(X).split(64)]
        draws, weights = (torch.cat(part).numpy() for part in zip(*chunks, strict=True))
        return SmoothedAtoms(draws, weights)

    return predict
