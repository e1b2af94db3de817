"""The estimator to pick: a pool whose parts follow from the table."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from tqdm.auto import tqdm

from .._checks import FEW_OUTPUTS, MANY_OUTPUTS
from .._encoding import Encoded
from .._estimators._additive import AdditiveRegressor
from .._estimators._base import Outcome
from .._estimators._crps import WeightedCRPSRegressor
from .._estimators._declare import number, parameter, public
from .._estimators._diagnosed import DIAGNOSTICS_DOC
from .._estimators._kernel import KernelCRPSRegressor
from .._estimators._method import MethodRegressor
from .._estimators._mixture import MDNRegressor
from .._estimators._neighbors import NeighborsCRPSRegressor
from .._estimators._parameters import MonotonicParameters, TimedParameters, draw_seed
from .._estimators._source import Source
from .._table._folds import FEWEST_ROWS_TO_SPLIT
from .._warning import each_warning_once
from ._outputs import fit_outputs
from ._pool_fitting import FittedPool, Part, PoolPlan
from ._pooling import Pooling
from ._stages import Stages

# From the quickest to the slowest in forecasting.
_KINDS: dict[str, type[MethodRegressor]] = {
    "additive": AdditiveRegressor,
    "network": WeightedCRPSRegressor,
    "mixture": MDNRegressor,
    "neighbors": NeighborsCRPSRegressor,
    "kernel": KernelCRPSRegressor,
}
_FULL_OUTPUTS = 3  # more outputs share the effort that so many get
_PREFERENCE = 1.0  # the rows' worth of evidence that the additive model starts with


@public
@dataclass(kw_only=True, repr=False, eq=False)
class DistributionalRegressor(Pooling, MonotonicParameters, TimedParameters):
    """Forecast the whole distribution of a target, with nothing to tune.

    **Start here.** Pass your table as it is, with text, dates and gaps. ``predict``
    gives each row's mean, ``predict_interval`` and ``predict_quantiles`` say how sure
    that is, and ``predict_dist`` answers any other question, such as the chance of
    passing a limit. The parameters only describe your data, your machine and your
    patience.

    It mixes an additive model, Gaussian processes, a neural network and learned nearest
    neighbours, and calibrates the mixture, by how well they did on rows that they had
    not seen. Each part starts with a little effort, and gets more while that pays.
    The choice may change between releases. The processes and the neighbours **keep
    training rows**, so treat a fitted model as you would the data.
    :class:`WeightedCRPSRegressor` and :class:`AdditiveRegressor` keep none.

    Each of :doc:`several outputs </outputs>` is fitted in that way on its own, and
    their dependence is learned apart.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Gneiting and Ranjan (2013). Combining Predictive Distributions. Electronic Journal
    of Statistics 7.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import DistributionalRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = DistributionalRegressor(random_state=0).fit(X[:60], y[:60])
    >>> model.predict_interval(X[60:63], coverage=0.9).shape
    (3, 2)
    >>> chance_above_200 = model.predict_dist(X[60:63]).sf(200)
    """

    effort: float = parameter(
        1.0,
        number(below=16),
        """The most work that a fit may spend on each part, repeatably. Take 0.1 for a
        search, and 4 to train longer.""",
    )

    _attributes_doc: ClassVar[str] = f"""\
{DIAGNOSTICS_DOC}
estimators_ : list of estimators
    The fitted parts that proved useful.
named_estimators_ : Bunch
    The same, by name.
weights_ : ndarray of shape (n_estimators,)
    Their average shares of a forecast.
n_features_in_ : int
    The number of columns in X.
feature_names_in_ : ndarray of shape (n_features,)
    Defined when X has string column names."""

    def _plan(self, source: Source) -> PoolPlan:
        declared, seed = self.__skdistreg_declared__(), draw_seed(self.random_state)
        names = _choose_parts(self._encode(source))
        metadata = {k: getattr(source.train, k) for k in ("sample_weight", "groups")}
        parts = {}
        if has_outputs := "outputs" in names:
            names.remove("outputs")
            own = self._like_this(DistributionalRegressor, random_state=seed)
            parts["outputs"] = Part(own, metadata, _PREFERENCE)
        for i, name in enumerate(names):
            part = self._like_this(_KINDS[name], random_state=(seed + i) % 2**32)
            parts[name] = Part(part, metadata, _PREFERENCE * (name == "additive"))
        return PoolPlan(
            parts=parts,
            declared=declared,
            n_jobs=self.n_jobs,
            prunes=True,
            has_outputs=has_outputs,
        )

    def _like_this(self, kind: type[BaseEstimator], **own: object) -> BaseEstimator:
        """Return an estimator with those of these parameters that it has."""
        shared = self.get_params() | {"max_time": None, "verbose": 0} | own
        known = {entry.name for entry in fields(kind)}
        return kind().set_params(**{k: v for k, v in shared.items() if k in known})

    def _with_outputs(self, plan: PoolPlan, source: Source) -> PoolPlan:
        """Fit the plan's first part, whose own parts forecast an output each."""
        first, support = plan.parts["outputs"], source.dataset(plan.declared).support
        share = min(_FULL_OUTPUTS / len(support.lower), 1.0)
        kind = DistributionalRegressor if share >= 0.03 else AdditiveRegressor
        like = partial(
            first.estimator._like_this, kind, effort=share * self.effort, n_jobs=None
        )
        bounds = zip(support.lower.tolist(), support.upper.tolist(), strict=True)
        estimators = [like(target_bounds=own) for own in bounds]
        outcome = fit_outputs(estimators, source, plan.declared, self.n_jobs)
        first.estimator._commit(outcome)
        first = replace(first, fitted=(first.estimator, outcome.held))
        return replace(plan, parts={**plan.parts, "outputs": first})

    @each_warning_once()
    def _fit_raw(self, source: Source, finish: bool) -> Outcome[FittedPool]:
        plan = self._plan(source := self._limited(source))
        plan.prepare(source)
        with tqdm(
            total=100, bar_format="{l_bar}{bar}| {elapsed}", disable=not self.verbose
        ) as bar:

            def report(done: float) -> None:
                bar.update(max(int(100 * done) - bar.n, 0))

            allowance = replace(
                source.allowance, effort=float(self.effort), report=report
            )
            if plan.has_outputs:  # which get `n_jobs`, and most of the time
                own = allowance.within(max(0.7 * allowance.seconds_left(), 1e-9))
                own = replace(own, report=lambda done: report(0.8 * done))
                plan = self._with_outputs(plan, replace(source, allowance=own))
            complete = {"additive", "kernel", "outputs"}
            if plan.has_outputs:  # where a mixture's modes part only late in training
                complete.add("mixture")
            stages = Stages(plan, replace(source, allowance=allowance), complete)
            outcome = stages.run(finish)
            report(1.0)
        return outcome


def _choose_parts(encoded: Encoded) -> list[str]:
    """Return the names of the parts that can learn from the table and its targets."""
    encoding, censoring = encoded.encoding, encoded.censored_sides()
    is_short = encoded.rows.n_parts.sum() < FEWEST_ROWS_TO_SPLIT
    if (k := encoding.n_outputs) > MANY_OUTPUTS:
        return ["network", *["neighbors"] * (not is_short)]
    if k > 1:
        joint = ["network", *["mixture"] * (k <= FEW_OUTPUTS), "neighbors"]
        return ["outputs", *joint * (not is_short)]
    unfit = set() if censoring else {"mixture"}
    if is_short:  # networks hold no rows out then, so they could not be weighed
        unfit |= {"mixture", "neighbors", "network"}
    elif not censoring:
        counts = np.bincount(
            np.unique(encoded.rows.y, return_inverse=True)[1].ravel(),
            encoded.rows.n_parts,
        )
        if counts.sum() - counts.max() < min(FEWEST_ROWS_TO_SPLIT, counts.max()):
            return ["additive"]  # a handful of claims cannot weigh any parts
    names = [
        name
        for name, kind in _KINDS.items()
        if name not in unfit and censoring <= kind._censoring
    ]
    if encoding.monotonic:
        names = [
            name for name in names if issubclass(_KINDS[name], MonotonicParameters)
        ]
    return names
