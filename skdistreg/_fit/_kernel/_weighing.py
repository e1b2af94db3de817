"""Judge the processes by their leave-one-out errors."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from ..._checks import Floats, Ints


def weigh(
    errors: Floats, weight: Floats, fold: Ints, most: int
) -> tuple[Floats, float]:
    """Return the processes' shares, and the factor by which their mean is flattered.

    ``errors`` (n, p) are leave-one-out errors, or zeros in rows that were not tried.
    Process j was tuned without the rows whose ``fold`` is j. At ``most`` so many
    processes get a share.
    """
    p, tried = errors.shape[1], errors.any(1)
    errors, weight, fold = errors[tried], weight[tried], fold[tried]
    logs = estimate_optimism(errors, weight, fold)
    shares = fit_shares(errors * np.exp(logs * (fold[:, None] != np.arange(p))), weight)
    shares[np.argsort(-shares, kind="stable")[most:]] = 0.0
    shares[shares < 0.07 * shares.sum()] = 0.0
    shares /= shares.sum()
    return shares, float(np.exp(shares @ logs * (1 - 1 / p)))


def estimate_optimism(errors: Floats, weight: Floats, fold: Ints) -> Floats:
    """Return the logarithm of the factor by which tuning flatters each process.

    The logarithm of a process's mean error on a fold is modelled as an effect of the
    process, plus one of the fold, plus the optimism if the fold is its own. The
    processes' optimisms are shrunk towards their mean.
    """
    p = errors.shape[1]
    shares = (fold == np.arange(p)[:, None]) * weight
    if p == 1 or not shares.any(axis=1).all():
        return np.zeros(p)
    sizes = shares @ np.abs(errors) / shares.sum(1, keepdims=True)
    logs = np.log(sizes + 0.1 * sizes.mean() + 1e-12)
    own = logs.diagonal() - logs.mean(0) - logs.mean(1) + logs.mean()
    return (1.1 * (own + own.mean() / (p - 1))).clip(0, 1)


def fit_shares(errors: Floats, weight: Floats) -> Floats:
    """Return the shares of the processes whose weighted mean has the least errors.

    A prior holds the shares near equal. Ten rows count as one against it.
    """
    evidence, weight = len(weight) / 10, weight / (weight.sum() + 1e-300)
    errors = errors / (np.min(weight @ np.abs(errors)) + 1e-12)

    def loss(logs: Floats) -> tuple[float, Floats]:
        shares = softmax(logs)
        mixed = errors @ shares
        sizes = np.sqrt(mixed**2 + 0.1)
        slopes = evidence * (weight * mixed / sizes) @ errors
        gradient = shares * (slopes - slopes @ shares) + logs
        return evidence * weight @ sizes + logs @ logs / 2, gradient

    return softmax(minimize(loss, np.zeros(errors.shape[1]), jac=True).x)
