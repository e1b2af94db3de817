"""Fit several estimators on one table, then mix them and calibrate the mixture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from .._calibration import (
    KEENNESS,
    MAX_HELD_OUT,
    Calibration,
    Copula,
    HeldOutForecast,
    Mixer,
    Mixture,
    Relations,
    TrainingTargets,
    joint_change,
    joint_rows,
)
from .._censoring import is_censored
from .._checks import Bools, Floats
from .._encoding import Encoded
from .._estimators._additive import AdditiveRegressor
from .._estimators._base import BaseRegressor, Outcome
from .._estimators._source import Source
from .._table import Declared, Given
from .._table._folds import latest_rows
from .._table._observed import Observed
from .._table._outliers import winsorise
from .._table._support import DeclaredSupport, declare_support
from .._threads import callers_threads
from .._warning import run_in_workers
from ..distributions import Distribution
from ..distributions._internal import (
    Block,
    collect_at,
    combine,
    concatenate,
    confine,
    first_block,
    map_blocks,
)
from ._held_out import CrossFit, aligned, forecast_rows
from ._model_selection import count_rows
from ._wrappers import declared_by, unwrap

Fitted = tuple[BaseEstimator, HeldOutForecast | None]  # with its held-out forecasts

_MOST_ABSENT = 0.2  # the weight of the parts that a row may lack, and still calibrate


@dataclass(frozen=True)
class Part:
    """An unfitted estimator of a pool, and the arguments of its ``fit`` after y.

    ``preference`` is the number of rows' worth of evidence that it starts with. A part
    that is ``fitted`` already is taken as it is.
    """

    estimator: BaseEstimator
    params: Mapping[str, object] = field(default_factory=dict)
    preference: float = 0.0
    fitted: Fitted | None = None

    def source_in(self, source: Source) -> Source | None:
        """Return the source to fit from, unless the estimator needs its own ``fit``."""
        shared = {"sample_weight": None, "groups": None}
        if not isinstance(self.estimator, BaseRegressor) or self.params.keys() - shared:
            return None
        own = {**shared, **self.params}
        if all(value is getattr(source.train, name) for name, value in own.items()):
            return source
        return source.of_rows(replace(source.train, **own))  # type: ignore[arg-type]

    def fit(self, source: Source, finish: bool) -> Fitted:
        """Return the fitted estimator, and the held-out forecasts that it gave."""
        estimator, train = self.estimator, source.train
        if self.fitted:
            return self.fitted
        if own := self.source_in(source):
            return estimator, estimator.__skdistreg_fit__(own, finish)
        can_learn = declared_by(estimator) or hasattr(estimator, "predict_dist")
        if is_censored(train.y) and not can_learn:
            raise ValueError(
                f"The pool's {type(estimator).__name__} cannot learn from censored "
                "targets. Pool only skdistreg's estimators for those."
            )
        with callers_threads():
            estimator.fit(train.X, train.y, **self.params)
        unwrap(estimator)  # which refuses a model of points
        return estimator, None


@dataclass(frozen=True)
class FittedPool:
    """The fitted parts by name, and their mixture, confined to a ``support``.

    ``encoders`` has, for each part, the position of the first that encodes rows alike.
    With a ``copula``, each part forecasts one output, and they are joined, not mixed.
    """

    parts: dict[str, BaseEstimator]
    encoders: list[int]
    mixture: Mixture
    support: DeclaredSupport | None = None
    calibration: Calibration = field(default_factory=Calibration)
    copula: Copula | None = None


@dataclass(frozen=True, kw_only=True)
class PoolPlan:
    """The named parts of a pool, and how to fit them.

    With a ``fixed`` mixture, the pool is just that mixture of finished estimators.
    ``support`` is what the forecasts are confined to. A plan that ``prunes`` drops the
    parts that gain next to nothing. In one that ``has_outputs``, the first part has
    fitted and calibrated each output on its own.
    """

    parts: Mapping[str, Part]
    declared: Declared
    n_jobs: int | None
    fixed: Mixture | None = None
    support: DeclaredSupport | None = None
    prunes: bool = False
    has_outputs: bool = False

    def prepare(self, source: Source) -> list[Encoded | None]:
        """Read and encode the table for the parts, which share what they can."""
        return [
            part.estimator.__skdistreg_prepare__(source)
            if part.source_in(source) is source
            else None
            for part in self.parts.values()
        ]

    def fit(self, source: Source, finish: bool) -> Outcome[FittedPool]:
        """Fit the parts side by side, and weigh them."""
        self.prepare(source)
        finish_parts = finish and self.fixed is not None
        jobs = [partial(part.fit, source, finish_parts) for part in self.parts.values()]
        return self.combine(source, list(run_in_workers(jobs, self.n_jobs)), finish)

    def mixer(self, source: Source, fitted: Sequence[Fitted]) -> Mixer | None:
        """Return what weighs some fitted parts, unless no rows can tell."""
        found = self._held_out(source, *zip(*fitted, strict=True))
        return self._mixer(*found) if found and len(fitted) > 1 else None

    def combine(
        self, source: Source, fitted: Sequence[Fitted], finish: bool
    ) -> Outcome[FittedPool]:
        """Weigh the fitted parts. Only a pool that is to ``finish`` is calibrated."""
        (models, free), encodings = zip(*fitted, strict=True), self.prepare(source)
        mixture = self.fixed or Mixture.equal(len(models))
        kept, forecast = list(range(len(models))), None
        if found := self._held_out(source, models, free):
            held, known = found
            if self.fixed is None and len(held) > 1:
                kept, mixture = self._mixer(held, known).mixture(self.prunes)
            held, known = [held[i] for i in kept], known[:, kept]
            if self.has_outputs and len(kept) > 1:
                mixture = _with_own_outputs(held, known, mixture)
            forecast = _mixed(held, known, mixture)
        names, used = list(self.parts), [id(encodings[i] or models[i]) for i in kept]
        parts = {names[i]: models[i] for i in kept}
        pool = FittedPool(parts, list(map(used.index, used)), mixture, self.support)
        calibrate = partial(_calibration, pool) if finish and not self.fixed else None
        return Outcome(pool, forecast, calibrate=calibrate)

    def _mixer(self, held: Sequence[HeldOutForecast], known: Bools) -> Mixer:
        return Mixer(
            held, known, np.array([part.preference for part in self.parts.values()])
        )

    def _held_out(
        self,
        source: Source,
        models: Sequence[BaseEstimator],
        free: Sequence[HeldOutForecast | None],
    ) -> tuple[list[HeldOutForecast], Bools] | None:
        """Return every part's forecasts of the same held-out rows, as `aligned` does.

        Those are the user's validation rows, or else the rows that the parts hold out
        anyway. Parts that gave no ``free`` forecasts are fitted again without them.
        """
        lacking = [m for m, own in zip(models, free, strict=True) if own is None]
        if lacking and (self.fixed or self.has_outputs):
            return None
        if any(
            getattr(m, "early_stopping", False) is True and declared_by(m)
            for m in lacking
        ):
            return None  # it found too few distinct rows to hold any out
        if any(free):
            longest = max(filter(None, free), key=lambda own: len(own.dist))
            rows, training = longest.rows, longest.training
        elif chosen := self._choose_rows(source):
            rows, training = chosen
        else:
            return None
        training = replace(
            training,
            in_time_order=self.declared.in_time_order,
            has_exposure=self.declared.exposure_column is not None,
            is_monotonic=self.declared.monotonic_cst is not None,
        )
        cross_fit = CrossFit(
            source.train, rows.index, training.in_time_order, self.n_jobs
        )
        forecasts = []
        for part, model, own in zip(self.parts.values(), models, free, strict=True):
            if own is None:
                dist = (
                    forecast_rows(model, source.validation, rows.index)
                    if source.validation
                    else cross_fit.forecast(part.estimator, part.params)
                )
                if dist is None:
                    return None
                own = HeldOutForecast(dist=dist, rows=rows, training=training)
            own = replace(own, training=training)
            if self.support:
                own = own.map(partial(confine, support=self.support.support))
            forecasts.append(own)
        return aligned(forecasts)

    def _choose_rows(self, source: Source) -> tuple[Observed, TrainingTargets] | None:
        """Return the rows to hold out, if no part has chosen any."""
        rows = seen = _read_targets(source.train)
        is_sampled = source.validation is None and not self.declared.in_time_order
        if source.validation:
            rows = _read_targets(source.validation)
        elif self.declared.in_time_order:
            if (late := latest_rows(len(rows.y), rows.group)) is None:
                return None
            rows, seen = (rows.take(np.flatnonzero(flags)) for flags in (late, ~late))
        order = np.random.RandomState(source.fold_seed).permutation(len(rows.y))
        weight = seen.weight / seen.weight.max()
        training = TrainingTargets(
            y=seen.y, weight=weight, are_sampled=is_sampled, missing=seen.missing
        )
        return rows.take(order[:MAX_HELD_OUT]), training


def confined(dist: Distribution, support: DeclaredSupport | None) -> Distribution:
    """Return a forecast within the pool's own bounds and whole numbers, if any."""
    if support is None:
        return dist
    return map_blocks(dist, partial(confine, support=support.support))


def _read_targets(given: Given) -> Observed:
    y = given.targets(count_rows(given.X))
    rows = Observed.of(given, y, declare_support(y, None, False))
    return rows.moved_to(winsorise(rows.y, np.ones(len(rows.y)), None))


def _with_own_outputs(
    held: Sequence[HeldOutForecast], known: Bools, mixture: Mixture
) -> Mixture:
    """Leave those outputs to the first part that it forecasts better than the mixture.

    That can blur a thin curve, so some output must gain more than the joint score
    loses. But only the first part knows the bounds on which an output piles up.
    """
    rows = np.flatnonzero(known.all(axis=1))[: joint_rows(held[0])]
    has_bounds = _has_own_bounds(first_block(held[0].dist))
    mixture = replace(mixture, own=np.flatnonzero(has_bounds).tolist())
    held, known = [part.take(rows) for part in held], known[rows]
    if (mixed := _mixed(held, known, mixture)) is None:
        return replace(mixture, own=list(range(held[0].rows.y.shape[1])))
    y, weight = mixed.rows.y, mixed.shares[:, None] * mixed.rows.seen
    own, pooled = (
        np.sum(weight * collect_at(h.dist, _crps_of_outputs, y, y.shape[1]), axis=0)
        for h in (held[0], mixed)
    )
    ranking = replace(
        mixture, own=np.flatnonzero(has_bounds | (own <= pooled)).tolist()
    )
    if ranking.own == mixture.own or (ranked := _mixed(held, known, ranking)) is None:
        return ranking
    harm = KEENNESS * joint_change(mixed, ranked).share
    return mixture if np.all(pooled <= (1 + harm) * own) else ranking


def _has_own_bounds(block: Block) -> Bools:
    """Tell for each output whether it has a bound that the joint forecast lacks."""
    joint, k = block.support, block.n_outputs
    pairs = ((block.marginal(j).support, joint.marginal(j)) for j in range(k))
    return np.ravel([(a.lower > b.lower) | (a.upper < b.upper) for a, b in pairs])


def _crps_of_outputs(block: Block, y: Floats) -> Floats:
    return np.column_stack(
        [block.marginal(j).crps(y[:, [j]]) for j in range(y.shape[1])]
    )


def _mixed(
    held: Sequence[HeldOutForecast], known: Bools, mixture: Mixture
) -> HeldOutForecast | None:
    """Return the pool's forecasts of the rows that its weighty parts have held out."""
    is_known = ~known @ mixture.mean <= _MOST_ABSENT
    rows = np.flatnonzero(is_known & (known[:, 0] | (not mixture.own)))
    if not len(rows):
        return None
    held = [part.take(rows) for part in held]
    patterns, kind = np.unique(known[rows], axis=0, return_inverse=True)
    places = [np.flatnonzero(kind == i) for i in range(len(patterns))]

    def mix(dists: list[Distribution]) -> Distribution:
        pieces = [
            combine([dists[j][own] for j in present], mixture.of_parts(present).mix)
            for own, pattern in zip(places, patterns, strict=True)
            for present in [np.flatnonzero(pattern).tolist()]
        ]
        return concatenate(pieces, places)

    return replace(
        held[0],
        for_totals=None,
        dist=mix([part.dist for part in held]),
        ensemble=mix([part.whole for part in held]),
        gain=float(mixture.mean @ [part.gain for part in held]),
    )


def _calibration(pool: FittedPool, held: HeldOutForecast) -> Calibration:
    if held.rows.y.shape[1] > 1:  # whose parts have calibrated themselves
        return Calibration(relations=Relations.of(held.training))
    # The additive model has taken its shape from the same held-out errors already, and
    # censored targets have no total to mend, so calibration could only add noise.
    is_additive = [type(part) for part in pool.parts.values()] == [AdditiveRegressor]
    if is_additive and held.rows.ends is not None and held.training.are_sampled:
        return Calibration()
    return Calibration.fit(held)
