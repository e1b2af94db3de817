"""The forecasters of benchmarks/accuracy/joint.py.

Each takes a case and a seed, fits, and returns what gives draws (n, m, k) for a table.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

import skdistreg
from benchmarks.accuracy.joint_cases import Case
from benchmarks.common.methods import ESTIMATORS
from skdistreg._checks import Floats

N_DRAWS = 500
Sampler = Callable[[Any], Floats]
Peer = Callable[[Floats, Floats, int], Sampler]  # of standardised X and y, and a seed


def ours(method: str, case: Case, seed: int) -> Sampler:
    """One of our estimators, with its defaults."""
    kind = getattr(skdistreg, ESTIMATORS[method])
    model = kind(random_state=seed, device="cpu", **case.params).fit(case.X, case.y)
    return partial(model.sample, n_samples=N_DRAWS, random_state=seed)


def alone(case: Case, seed: int) -> Sampler:
    """A DistributionalRegressor for each output, drawn independently."""
    kind = partial(skdistreg.DistributionalRegressor, device="cpu", **case.params)
    models = [kind(random_state=seed).fit(case.X, y) for y in case.y.T]
    rng = np.random.default_rng(seed)
    return lambda X: np.stack([m.sample(X, N_DRAWS, rng) for m in models], axis=2)


def truth(case: Case, seed: int) -> Sampler:
    """The process that a simulated case was drawn from."""
    rng = np.random.default_rng([seed, 1])
    return lambda X: np.stack([case.simulate(X, rng) for _ in range(N_DRAWS)], axis=1)


def _standardised(peer: Peer, case: Case, seed: int) -> Sampler:
    columns = pd.get_dummies(pd.DataFrame(case.X)).columns

    def numbers(X: Any) -> Floats:
        table = pd.get_dummies(pd.DataFrame(X))
        return table.reindex(columns=columns, fill_value=0).to_numpy(float)

    inputs, outputs = StandardScaler(), StandardScaler()
    X, y = inputs.fit_transform(numbers(case.X)), outputs.fit_transform(case.y)
    draw, bounds = peer(X, y, seed), case.params.get("target_bounds", (None, None))
    return lambda X: np.clip(
        draw(inputs.transform(numbers(X))) * outputs.scale_ + outputs.mean_, *bounds
    )


def _forest(X: Floats, y: Floats, seed: int) -> Sampler:
    """Whole training rows from the leaves, of 2 rows or more, of 200 extra trees."""
    forest = ExtraTreesRegressor(200, min_samples_leaf=2, random_state=seed).fit(X, y)
    known, rng = forest.apply(X), np.random.default_rng(seed)

    def draw(leaves: Floats) -> Floats:
        together = known == leaves
        chances = (together / together.sum(axis=0)).mean(axis=1)
        return rng.choice(y, N_DRAWS, p=chances)

    return lambda X: np.stack([draw(leaves) for leaves in forest.apply(X)])


def _ridge(X: Floats, y: Floats, seed: int) -> Sampler:
    """Ridge regression, plus whole rows of its leave-one-out residuals."""
    alphas, rng = np.logspace(-3, 4, 15), np.random.default_rng(seed)
    model = RidgeCV(alphas, scoring="neg_mean_squared_error", store_cv_results=True)
    errors = y - model.fit(X, y).cv_results_[..., alphas == model.alpha_][..., 0]
    return lambda X: model.predict(X)[:, None] + rng.choice(errors, (len(X), N_DRAWS))


def _engression(X: Floats, y: Floats, seed: int) -> Sampler:
    """The settings of common/peers.py, with a noise for each output at least."""
    import engression
    import torch

    torch.manual_seed(seed)
    cut = len(y) - max(20, len(y) // 10)
    copies = max(1, 2000 // (len(y) - cut)), 1  # it draws twice for a row
    steps = np.clip(60 * np.sqrt(cut), 1500, 6000)
    model = engression.engression(
        X[:cut],
        y[:cut],
        x_val=np.tile(X[cut:], copies),
        y_val=np.tile(y[cut:], copies),
        num_layer=3,
        hidden_dim=100,
        noise_dim=max(16, y.shape[1]),
        lr=0.003,
        batch_size=64,
        num_epochs=round(steps / max(1, cut // 64)),
        verbose=False,
    )
    return lambda X: np.vstack(
        [model.sample(rows, N_DRAWS).numpy().mT for rows in np.array_split(X, 20)]
    )


PEERS = {
    "forest": partial(_standardised, _forest),
    "ridge": partial(_standardised, _ridge),
    "engression": partial(_standardised, _engression),
}
METHODS: dict[str, Callable[[Case, int], Sampler]] = {
    **{name: partial(ours, name) for name in ESTIMATORS},
    **PEERS,
    "alone": alone,
    "truth": truth,
}
