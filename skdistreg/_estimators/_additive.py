"""The estimator that adds up one effect for each column."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from .._calibration import Calibration, HeldOutForecast, fit_favours
from .._checks import Floats
from .._encoding import Encoded
from .._model import AdditiveModel, HeldOut
from .._table import TableLike
from ._base import Outcome
from ._declare import public
from ._method import MethodRegressor, check_one_output
from ._parameters import MonotonicParameters
from ._source import Source


@public
@dataclass(kw_only=True, repr=False, eq=False)
class AdditiveRegressor(MethodRegressor[AdditiveModel], MonotonicParameters):
    """A penalised additive model of location and spread, with random effects.

    Each number has a line and a smooth curve, each level and word an effect that is
    shrunk by its number of rows, and each date a drifting level and cycles. The data
    decide how large each term may be, and whether the terms add up on a plain, a root
    or a logarithmic scale. Forecasts include the error of these estimates, and widen
    for a new level, a missing value and a later date.

    It fits in a fraction of a second, keeps no training rows, and gives the same model
    for every ``random_state``. It **learns no interactions**, forecasts a single
    output, and computes on the CPU whatever the ``device``. ``X_val`` serves only for
    ``diagnostics_``.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    link_ : str
        The scale on which the terms add up: "identity", "sqrt" or "log". If it applies
        to the target's distance from some value, it reads like "log(y + 3.2)".
    intercept_ : float
        The location, on that scale, of a row whose terms are all 0.
    {attributes}

    References
    ----------
    Wood (2017). Generalized Additive Models: An Introduction with R, second edition.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import AdditiveRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = AdditiveRegressor().fit(X, y)
    >>> model.predict_interval(X[:3]).shape, model.predict_terms(X[:3]).shape
    ((3, 2), (3, 10))
    """

    _censoring: ClassVar = frozenset({"left", "right", "interval", "entry"})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def predict_terms(self, X: TableLike) -> Floats:
        """Return each column's share of each row's location.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, n_features)
            The rows to explain.

        Returns
        -------
        ndarray of shape (n, n_features)
            On the scale that ``link_`` names. With ``intercept_`` a row adds up to its
            location. Under the log link, the exponential of a term is a relativity.
        """
        queries = self._fitted_model().queries(X, type(self).__name__)
        if not len(queries):
            return np.zeros((0, self.n_features_in_))
        estimates = queries.estimates[0]
        terms = estimates.terms
        terms = terms.toarray() if isinstance(terms, sparse.csr_array) else terms
        terms[:, self._model.additive.features.numbers.columns] += estimates.beyond
        return terms

    def _encode(self, source: Source) -> Encoded:
        encoded = super()._encode(source)
        check_one_output(self, encoded.encoding, source)
        return encoded

    def _fit_method(
        self, encoded: Encoded, source: Source, earlier: Outcome[AdditiveModel] | None
    ) -> Outcome[AdditiveModel]:
        model, forecast = AdditiveModel(guided=encoded.encoding), None
        if encoded.validation:
            forecast = model.forecast_held_out(HeldOut.of_validation(encoded), encoded)
        elif not earlier:
            order = source.folds(encoded.rows).order
            forecast = model.forecast_held_out(
                HeldOut.of_folds(encoded, order[None]), encoded
            )
        fitted = {"link_": model.additive.link, "intercept_": model.additive.intercept}
        return Outcome(model, forecast, {**fitted, "device_": "cpu"})

    def _calibration(self, held: HeldOutForecast, encoded: Encoded) -> Calibration:
        # Its spread and shape are those of left-out errors already. These rows, unlike
        # the held ones, depend neither on the seed nor on X_val.
        order = np.random.RandomState(0).permutation(encoded.rows.n_parts.sum())
        model = AdditiveModel(guided=encoded.encoding)
        rows = HeldOut.of_folds(encoded, order[None])
        return Calibration(favours=fit_favours(model.forecast_held_out(rows, encoded)))

    def _model_from_state(self, state: Mapping[str, object]) -> AdditiveModel:
        return AdditiveModel.from_state(state)
