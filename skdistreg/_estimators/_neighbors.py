"""The estimator that forecasts the targets of similar training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from .._calibration import Calibration, HeldOutForecast, Relations
from .._checks import MAX_ELEMENTS, Floats, Ints, check_count
from .._encoding import Encoded
from .._forecast import Lookup, row_chunks
from .._forecast._lookup import largest_shares
from .._model import HeldOut
from .._table import TableLike
from .._threads import one_thread
from ._declare import count, parameter, public
from ._network import NetworkModel, NetworkRegressor

# Each setting of a `Lookup` climbs away from its default while held-out rows gain.
_LADDERS = [
    ("twin_bonus", [4.0, 8.0, 16.0]),
    ("sharpness", [1.4, 2.0, 2.8, 4.0]),
    ("sharpness", [0.7, 0.5]),
    ("blur", [0.03, 0.08, 0.16]),
]


@public
@dataclass(kw_only=True, repr=False, eq=False)
class NeighborsCRPSRegressor(NetworkRegressor):
    """Forecast the targets of similar training rows, with a learned similarity.

    A network gives each row a code. A forecast weights the training targets by a
    softmax of minus the distances between codes, and training minimises its CRPS,
    with each row left out of its own forecast. It suits tables where near-duplicate
    rows share their targets, as forests do.

    The fitted model **holds training targets and encoded training rows**, so treat
    it as you would the data. Only its calibrated tails reach **beyond the targets that
    it saw**.

    If at least half of the rows have the least weight, whole multiples of it count as
    copies of a row, and so teach it that rows recur with the same target. Divide
    weights that mean anything else by their mean.

    Beyond 1,024 distinct targets, close ones are merged into their median. A forecast
    of several outputs rests on each member's 256 nearest rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Goldberger, Roweis, Hinton and Salakhutdinov (2004). Neighbourhood Components
    Analysis. NeurIPS. They learn such a softmax for classification.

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

    max_candidates: int = parameter(
        50_000,
        count(2),
        """The most distinct training rows to keep, chosen at random by weight. The
        model's size, and the time to forecast a row, grow in proportion.""",
    )
    n_members: int = 2
    hidden_layer_sizes: Sequence[int] = (64, 64)

    _method = "Neighbors"

    def _calibration(self, held: HeldOutForecast, encoded: Encoded) -> Calibration:
        if encoded.encoding.n_outputs == 1:
            return super()._calibration(held, encoded)
        # The draws are rows that were seen. Moved, they could lie where no row does.
        return Calibration(
            relations=Relations.of(held.training) if self.calibrate else None
        )

    def _tuned(self, model: NetworkModel, held: HeldOut) -> NetworkModel:
        """Tune the similarity for all candidates at once; training saw only batches."""
        if not self.calibrate:
            return model
        some = held.first(1 + 2**23 // len(_lookup(model).candidates.y))
        weight = some.rows.weight / some.rows.weight.max()
        least = some.scores(model) @ weight
        for name, ladder in _LADDERS:
            for value in ladder:
                other = _with(model, {name: value})
                if not (score := some.scores(other) @ weight) < least * (1 - 1e-4):
                    break
                model, least = other, score
        return model

    def _tuned_like(self, model: NetworkModel, other: NetworkModel) -> NetworkModel:
        return _with(model, {key: getattr(_lookup(other), key) for key, _ in _LADDERS})

    @one_thread()
    def kneighbors(self, X: TableLike, n_neighbors: int = 5) -> tuple[Floats, Ints]:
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
            pass part of a share on to nearby targets, to smooth the forecast. These
            are the shares without ``dropout``.
        indices : ndarray of shape (n, n_neighbors)
            Positions in the training data, counted over all chunks of a stream.
            Identical rows of one chunk appear once, with their summed weight.
        """
        network, lookup = (model := self._fitted_model()).predictor, _lookup(model)
        size = check_count(n_neighbors, "n_neighbors", high=len(lookup.candidates.y))
        features = network.encoding.queries(X, type(self).__name__).features
        check_count(size * features.shape[0], "rows x n_neighbors", high=MAX_ELEMENTS)
        found = [
            largest_shares(shares.mean(1), size)
            for chunk in row_chunks(network, features.shape[0])
            for shares in lookup.shares(network.codes(features[chunk]), None)
        ]
        index, weights = map(np.concatenate, zip(*found, strict=True))
        return weights, lookup.candidates.index[index]


def _lookup(model: NetworkModel) -> Lookup:
    return cast(Lookup, model.predictor.head)


def _with(model: NetworkModel, settings: dict[str, float]) -> NetworkModel:
    head = replace(_lookup(model), **settings)  # type: ignore[arg-type]
    return replace(model, predictor=replace(model.predictor, head=head))
