"""Training targets as draws, weighted by a similarity that the CRPS trains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._checks import MAX_ELEMENTS, Floats, check_count
from .._encoding import Rows
from .._training import Batch, MemberRandom
from ..losses import crps_sorted
from ..nn import NeighborsHead
from ._base import NetworkRegressor
from ._calibration import HeldOut, fit_calibration
from ._candidates import (
    MAX_ATOMS,
    atoms_of,
    blur_matrix,
    choose_candidates,
    features_of,
)
from ._docstrings import public
from ._method import Members, Method, Plain
from ._model import Index, Model
from ._parameters import Check, count

_QUERIES = 128  # rows of a batch that are forecast from all the others
_JOINT_ATOMS = 256  # the nearest candidates that make a forecast of several outputs
_SAME = 0.01 + 1e-7  # distances below this are those of identical rows
_FAR = 45.0  # nats; smaller weights would lead to denormal numbers, which are slow
_KERNEL_OPTIONS = {
    "twin_bonus": [0.0, 2.0, 4.0, 8.0, 16.0],  # nats for a row with identical features
    "sharpness": [0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0],  # a factor on the distances
    "blur": [0.0, 0.01, 0.03, 0.08, 0.16],  # a width for ``blur_matrix``
}


class Neighbors(Method):
    """A softmax of minus the distances between rows' learned codes."""

    _last_blur: tuple[float, Floats] | None = None

    def head(self, n_members: int, width: int, generator: torch.Generator) -> nn.Module:
        return NeighborsHead(n_members, width, generator=generator)

    def batch_size(self, n_rows: int) -> int:
        return int(np.clip(n_rows / 4, 512, 2048))

    def streaming_batch_size(self, n_rows: int) -> int:
        return _QUERIES  # with one pass, every row must be forecast in it

    def n_steps(self, n_rows: int) -> int:
        return int(np.clip(7 * math.sqrt(n_rows), 100, 2000))

    def step_floats(self, batch_size: int) -> int:
        return batch_size * (batch_size if self.n_outputs > 1 else _QUERIES)

    def row_floats(self) -> int:
        return MAX_ATOMS if self.n_outputs == 1 else _JOINT_ATOMS * self.n_outputs

    def loss(self, network: Any, batch: Batch, random: MemberRandom) -> Tensor:
        codes = network(batch.x)
        queries = slice(_QUERIES)
        scores = _scores(codes[:, queries], batch.y[:, queries], codes, batch, True)
        return (scores * batch.weight[:, queries]).mean(1)

    def validation_loss(
        self, network: Any, batch: Batch, seen: Batch, random: MemberRandom
    ) -> Tensor:
        scores = _scores(network(batch.x), batch.y, network(seen.x), seen, False)
        return (scores * batch.weight).mean(1)

    def extras(self, model: Any, rows: Rows, earlier: Plain, seed: int) -> Plain:
        candidates = choose_candidates(rows, earlier, self.spec["max_candidates"], seed)
        features = features_of(candidates)
        codes = [model.outputs(features[c]) for c in model.chunks(*features.shape)]
        return candidates | {
            "codes": torch.cat(codes, dim=1).numpy(),
            "sharpness": earlier.get("sharpness", 1.0),
            "twin_bonus": earlier.get("twin_bonus", 0.0),
            "blur": earlier.get("blur", 0.0),
        }

    def forecast(self, network: Any, x: Tensor, extras: Plain) -> Members:
        return self.held_out_forecast(network, x, extras, None)

    def held_out_forecast(
        self, network: Any, x: Tensor, extras: Plain, numbers: Index | None
    ) -> Members:
        y, starts = extras["y"], extras["starts"]
        shares = candidate_shares(_codes(network, x), extras, numbers)
        if self.n_outputs == 1:
            weights = np.concatenate([np.add.reduceat(s, starts, 2) for s in shares])
            if extras["blur"]:
                flat = weights.reshape(-1, len(starts)) @ self._blur(extras)
                weights = flat.reshape(weights.shape)
            values = np.broadcast_to(atoms_of(extras)[:, None], (*weights.shape, 1))
        else:
            nearest = [_largest(s, _JOINT_ATOMS) for s in shares]
            index, weights = map(np.concatenate, zip(*nearest, strict=True))
            values = y[index]
        weights /= weights.sum(2, keepdims=True)
        return Members(values, weights, standardised=False)

    def _blur(self, extras: Plain) -> Floats:
        """Return the matrix for these candidates, made once for all chunks of rows."""
        if self._last_blur is None or self._last_blur[0] != extras["blur"]:
            bounds = self.encoding.lower[0], self.encoding.upper[0]
            self._last_blur = extras["blur"], blur_matrix(extras, bounds)
        return self._last_blur[1]


def _codes(network: Any, x: Tensor) -> Tensor:
    """Round as the candidates' features were, so that identical rows get one code."""
    return network(x.float().double())


def _scores(
    queries: Tensor, y: Tensor, codes: Tensor, batch: Batch, among: bool
) -> Tensor:
    """Score forecasts (M, Q) made from a batch's rows and their ``codes``.

    If the queries are ``among`` those, as the first rows, none sees itself.
    """
    targets, order = batch.y[..., 0].sort(dim=1)
    if y.shape[-1] == 1:
        codes = codes.gather(1, order.unsqueeze(-1).expand_as(codes))
    else:
        order = torch.arange(order.shape[1], device=order.device).expand_as(order)
    prior = batch.weight.gather(1, order).clamp_min(1e-30).log().unsqueeze(1)
    logits = prior - NeighborsHead.distances(queries, codes, _FAR)
    if among:
        places = order.argsort(dim=1)[:, : y.shape[1], None]
        logits.scatter_(2, places, -1e30)
    weights = logits.softmax(-1)
    if y.shape[-1] == 1:
        return crps_sorted(targets.unsqueeze(1), y[..., 0], weights)
    # The energy score; all rows share the distances between the targets.
    errors = (weights * torch.cdist(y, batch.y)).sum(-1)
    return errors - 0.5 * ((weights @ torch.cdist(batch.y, batch.y)) * weights).sum(-1)


def candidate_shares(queries: Tensor, extras: Plain, numbers: Index | None) -> Any:
    """Yield each member's probabilities, (rows, M, C), a few rows at a time.

    Training rows, named by ``numbers``, get nothing from themselves.
    """
    codes = torch.from_numpy(np.require(extras["codes"], requirements="W"))
    step = max(1, 2**20 // (codes.shape[0] * codes.shape[1]))
    for start in range(0, queries.shape[1], step):
        rows = slice(start, start + step)
        distances = NeighborsHead.distances(queries[:, rows], codes).numpy()
        weight = extras["weight"]
        logits = distances * -extras["sharpness"]
        if extras["twin_bonus"]:
            logits[distances < _SAME] += extras["twin_bonus"]
        if numbers is not None and len(weight) > 1:
            own = extras["number"] == numbers[rows, None]
            weight = np.where(own, extras["twins"], weight)
            logits[:, weight == 0] = -np.inf
        logits -= logits.max(2, keepdims=True)
        shares = np.exp(np.maximum(logits, -_FAR, out=logits), out=logits)
        shares *= weight
        shares /= shares.sum(2, keepdims=True)
        yield shares.swapaxes(0, 1)


def _largest(shares: Floats, size: int) -> tuple[NDArray[np.intp], Floats]:
    """Return where the largest shares are along the last axis, and the shares."""
    # Rounding lets position, not arithmetic noise, decide between equal candidates.
    index = np.argsort(-shares.astype(np.float32), axis=-1, kind="stable")[..., :size]
    return index, np.take_along_axis(shares, index, -1)


@public
@dataclass(kw_only=True, repr=False, eq=False)
class NeighborsCRPSRegressor(NetworkRegressor):
    """Forecast the targets of similar training rows, with a learned similarity.

    A network gives each row a code. A forecast weights the training targets by a
    softmax of minus the distances between codes, and training minimises its CRPS,
    with each row left out of its own forecast. It suits tables where near-duplicate
    rows share their targets, as forests do.

    The fitted model **holds training targets and encoded training rows**, so treat
    it as you would the data. It **cannot forecast beyond the targets it saw**.

    Whole sample weights count as copies of a row, and so teach it that rows recur
    with the same target. Divide weights that mean anything else by their mean.

    Beyond 1,024 distinct targets, close ones are merged into their median. A forecast
    of several outputs rests on each member's 256 nearest rows.

    Parameters
    ----------
    max_candidates : int, default=50000
        The most distinct training rows to keep, chosen at random by weight. The
        model's size, and the time to forecast a row, grow in proportion.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import NeighborsCRPSRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = NeighborsCRPSRegressor(max_iter=5, random_state=0).fit(X, y)
    >>> weights, rows = model.kneighbors(X[:3], n_neighbors=4)
    >>> y[rows].shape
    (3, 4)
    """

    max_candidates: int = 50_000
    n_members: int = 2
    hidden_layer_sizes: Sequence[int] = (64, 64)

    _method = Neighbors
    _training: ClassVar[dict[str, Check]] = {"max_candidates": count(2)}

    def kneighbors(self, X: Any, n_neighbors: int = 5) -> tuple[Floats, Index]:
        """Show which training rows each forecast rests on most.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, n_features)
            The rows to forecast.
        n_neighbors : int, default=5
            At most the number of distinct training rows that were kept.

        Returns
        -------
        weights : ndarray of shape (n, n_neighbors)
            Each row's share of the forecast, largest first. Calibration may then
            pass part of a share on to nearby targets, to smooth the forecast.
        indices : ndarray of shape (n, n_neighbors)
            Positions in the training data, counted over all chunks of a stream.
            Identical rows of one chunk appear once, with their summed weight.
        """
        model = self._model()
        extras = model.state["extras"]
        size = check_count(n_neighbors, "n_neighbors", high=len(extras["y"]))
        features = model.encoding.features(X, type(self).__name__)
        check_count(size * features.shape[0], "rows x n_neighbors", high=MAX_ELEMENTS)
        found = [
            _largest(shares.mean(1), size)
            for chunk in model.chunks(*features.shape)
            for shares in candidate_shares(
                model.outputs(features[chunk].astype(np.float32)), extras, None
            )
        ]
        index, weights = map(np.concatenate, zip(*found, strict=True))
        return weights, extras["index"][index]

    def _calibrate(self, model: Model, held: HeldOut) -> Plain:
        """Tune the kernel for all candidates at once; training saw only batches."""
        n_candidates = len(model.state["extras"]["y"])
        held = held.take(np.arange(len(held.rows.y))[: 1 + 2**24 // n_candidates])

        def score(extras: Plain) -> float:
            model.state["extras"] |= extras
            block = model.block(held.forecast(model)[0], model.state["calibration"])
            return float(block.crps(held.rows.y) @ held.rows.weight)

        for name, options in _KERNEL_OPTIONS.items():
            if name == "blur" and model.encoding.n_outputs > 1:
                continue
            scores = np.array([score({name: option}) for option in options])
            best = np.argmax(scores <= scores.min() * (1 + 1e-4))
            model.state["extras"] |= {name: options[best]}
        return {"calibration": fit_calibration(model, held, spread=False)}
