"""Judge the processes, and the training rows, by leave-one-out errors.

The mean is linear in the targets, so an outlier would distort it. It therefore ignores
a few rows whose errors are far larger than those of all others.
"""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import softmax

from ..._checks import Floats
from ...distributions._internal import Ints
from ._covariance import covariance, factorise
from ._descent import Tensors
from ._inputs import Inputs
from ._process import Process, Recipe, embed
from ._tuning import positions

_MOST_KEPT = 4  # processes; each adds to the time of a forecast
_LEAST_SHARE = 0.07
_ENOUGH_ROWS = 150  # with fewer, the shares are held closer to equal
_BLOCK = 600  # rows that are searched for outliers together
_FEWEST_ROWS = 15
_MOST_OUTLIERS = 3  # in one block
_GAP = 2.5  # an outlier's error is this many times that of any other row


def estimate_optimism(errors: Floats, weight: Floats, fold: Ints) -> Floats:
    """Return the logarithm of the factor by which tuning flatters each process.

    ``errors`` (n, p) are leave-one-out errors, and process j was tuned without the rows
    whose ``fold`` is j. The logarithm of its mean error on a fold is modelled as an
    effect of the process, plus one of the fold, plus the optimism if the fold is its
    own. The processes' optimisms are shrunk towards their mean.
    """
    p = errors.shape[1]
    shares = (fold == np.arange(p)[:, None]) * weight
    if p == 1 or not shares.any(axis=1).all():
        return np.zeros(p)
    sizes = shares @ np.abs(errors) / shares.sum(1, keepdims=True)
    logs = np.log(sizes + 0.1 * sizes.mean() + 1e-12).ravel()
    of_fold, of_process = np.repeat(np.eye(p), p, axis=0), np.tile(np.eye(p), (p, 1))
    own = np.eye(p).reshape(-1, 1)
    design = np.hstack([of_fold, of_process, own, own * of_process])
    ridge = np.diag(np.r_[np.full(2 * p + 1, 1e-8), np.full(p, 0.3)])
    effects = np.linalg.solve(design.T @ design + ridge, design.T @ logs)
    return (1.1 * (effects[2 * p] + effects[-p:])).clip(0, 1)


def fit_shares(errors: Floats, weight: Floats) -> Floats:
    """Return the shares of the processes whose weighted mean has the least errors.

    ``errors`` are (n, p). Small shares become zero.
    """
    weight = weight / (weight.sum() + 1e-300)
    errors = errors / (weight @ np.abs(errors).mean(1) + 1e-12)
    weight *= len(weight) * min(1.0, len(weight) / _ENOUGH_ROWS) ** 2

    def loss(logs: Floats) -> tuple[float, Floats]:
        shares = softmax(logs)
        mixed = errors @ shares
        sizes = np.sqrt(mixed**2 + 0.1)
        slopes = (weight * mixed / sizes) @ errors
        gradient = shares * (slopes - slopes @ shares) + logs
        return weight @ sizes + logs @ logs / 2, gradient

    shares = softmax(minimize(loss, np.zeros(errors.shape[1]), jac=True).x)
    shares[np.argsort(-shares, kind="stable")[_MOST_KEPT:]] = 0.0
    shares[shares < _LEAST_SHARE * shares.sum()] = 0.0
    return shares / shares.sum()


def find_gross_outliers(
    inputs: Inputs, targets: Floats, eligible: Ints, rng: np.random.Generator
) -> Ints:
    """Return the few ``eligible`` rows whose targets would mislead the tuning."""
    start = {name: u.start for name, u in Recipe().unknowns(inputs).items()}
    blocks = np.array_split(rng.permutation(eligible), len(eligible) // _BLOCK + 1)
    return np.concatenate([_outliers(start, inputs, targets, b) for b in blocks])


def find_local_outliers(
    processes: list[Process],
    inputs: Inputs,
    targets: Floats,
    eligible: Ints,
    suspect: int,
) -> Ints:
    """Return the outliers that any tuned process sees around a row of large error."""
    places = positions(processes[0].tensors, inputs).numpy()
    distances = np.square(places[eligible] - places[suspect]).sum(1)
    block = eligible[np.argsort(distances, kind="stable")[:_BLOCK]]
    found = [_outliers(p.tensors, inputs, p.warped(targets), block) for p in processes]
    return np.concatenate(found)


def _is_mostly_one_value(targets: Floats) -> bool:
    n_others = np.count_nonzero(targets != np.median(targets))
    return bool(n_others < _FEWEST_ROWS and 2 * n_others < len(targets))


def _outliers(weights: Tensors, inputs: Inputs, targets: Floats, rows: Ints) -> Ints:
    """Return those of some rows whose targets are far off what the others suggest.

    The mean of a process is linear in the targets, so one such row would bend it all
    around. It also raises its neighbours' errors, so rows are dropped one by one.
    """
    # A handful of claims among zeros are all that is known of claims.
    if len(rows) < _FEWEST_ROWS or _is_mostly_one_value(targets):
        return rows[:0]
    embedded = embed(weights, inputs.take(rows))
    matrix = covariance(embedded, embedded) + embedded.noise.diag()
    inverse = torch.cholesky_inverse(factorise(matrix)).numpy()
    worst: list[int] = []
    sizes = np.zeros(_MOST_OUTLIERS + 1)
    for turn in range(len(sizes)):
        errors = np.abs(inverse @ targets[rows]) / np.sqrt(
            inverse.diagonal().clip(1e-12)
        )
        errors[worst] = -1.0
        worst.append(i := int(errors.argmax()))
        sizes[turn] = errors[i] + 0.1
        inverse -= np.outer(inverse[i], inverse[i] / inverse[i, i])  # drops row i
    gaps = np.flatnonzero(sizes[:-1] > _GAP * sizes[1:])
    return rows[worst[: gaps.max(initial=-1) + 1]]
