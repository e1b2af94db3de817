"""A Bayesian network with Gaussian noise of one variance, sampled by MCMC.

This is the model of Figure 1 of Winheim et al.: one hidden layer of ReLU units. The
weights have standard normal priors and move by Hamiltonian Monte Carlo. The noise's
precision has a vague Gamma prior and is drawn exactly between those moves.

Neal (1996). Bayesian Learning for Neural Networks.
"""

from collections.abc import Callable

import numpy as np

from benchmarks.common.forecasts import GaussianMixture
from skdistreg._checks import Floats

WIDTH = 50
N_LEAPS = 40
ACCEPTANCE = 0.7  # at which the step size is aimed during the burn-in
PRIOR_SHAPE, PRIOR_RATE = 1.0, 1e-3

Energy = Callable[[Floats], tuple[float, Floats]]  # minus a log density; its gradient


def hamiltonian_move(
    energy: Energy, position: Floats, step: float, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Return the chain's next position, and the probability that it had to move."""
    momentum = rng.standard_normal(position.shape)
    value, gradient = energy(position)
    before, proposal = value + momentum @ momentum / 2, position
    step *= rng.uniform(0.5, 1.5)
    with np.errstate(over="ignore", invalid="ignore"):  # a wild path is rejected
        for _ in range(N_LEAPS):
            momentum = momentum - step / 2 * gradient
            proposal = proposal + step * momentum
            value, gradient = energy(proposal)
            momentum = momentum - step / 2 * gradient
        gain = before - value - momentum @ momentum / 2
    chance = float(np.exp(min(gain, 0))) if np.isfinite(gain) else 0.0
    return (proposal if rng.random() < chance else position), chance


def _with_constant(X: Floats) -> Floats:
    return np.column_stack([X, np.ones(len(X))])


def _forward(weights: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    """Return the outputs and the hidden units. The output layer's weights come last."""
    hidden = np.maximum(inputs @ weights[: -WIDTH - 1].reshape(-1, WIDTH), 0)
    return hidden @ weights[-WIDTH - 1 : -1] + weights[-1], hidden


def posterior_energy(inputs: Floats, y: Floats, precision: float) -> Energy:
    """Return the energy of the weights, given the precision of the noise."""

    def energy(weights: Floats) -> tuple[float, Floats]:
        outputs, hidden = _forward(weights, inputs)
        pull = precision * (outputs - y)
        first = (inputs.T * pull) @ (hidden > 0) * weights[-WIDTH - 1 : -1]
        gradient = np.concatenate([first.ravel(), pull @ hidden, [pull.sum()]])
        return (pull @ (outputs - y) + weights @ weights) / 2, gradient + weights

    return energy


def fit_mcmc(
    X: Floats, y: Floats, seed: int, n_moves: int = 1000
) -> Callable[[Floats], GaussianMixture]:
    """Sample on standardised rows, and return the function that forecasts.

    The first half of the moves is the burn-in, and every fifth of the others is kept.
    """
    rng, inputs = np.random.default_rng(seed), _with_constant(X)
    weights = rng.normal(0, 0.3, (inputs.shape[1] + 1) * WIDTH + 1)
    step, kept, noises = 1e-3, [], []
    for move in range(n_moves):
        errors = _forward(weights, inputs)[0] - y
        rate = PRIOR_RATE + errors @ errors / 2
        precision = rng.gamma(PRIOR_SHAPE + len(y) / 2, 1 / rate)
        energy = posterior_energy(inputs, y, precision)
        weights, chance = hamiltonian_move(energy, weights, step, rng)
        if move < n_moves // 2:
            step *= np.exp(0.2 * (chance - ACCEPTANCE))
        elif move % 5 == 0:
            kept.append(weights)
            noises.append(precision**-0.5)

    def predict(X: Floats) -> GaussianMixture:
        means = [_forward(weights, _with_constant(X))[0] for weights in kept]
        return GaussianMixture(np.column_stack(means), np.array(noises))

    return predict
