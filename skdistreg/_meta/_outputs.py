"""Fit each of several outputs on its own, and learn their dependence apart."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator

from .._calibration import (
    Calibration,
    Copula,
    HeldOutForecast,
    Mixture,
    Relations,
    score_ranges,
)
from .._checks import Bools, Ints
from .._encoding import Encoded
from .._estimators._base import Outcome
from .._estimators._source import Source
from .._model import HeldOut
from .._table import Declared
from .._warning import run_in_workers
from ..distributions import Distribution
from ..distributions._internal import collect_at
from ._pool_fitting import FittedPool


def fit_outputs(
    estimators: Sequence[BaseEstimator],
    source: Source,
    declared: Declared,
    n_jobs: int | None,
) -> Outcome[FittedPool]:
    """Fit an estimator to each output, and join their forecasts by a copula."""
    encoded = source.encoded(declared)
    joint = _rows_to_hold_out(source, encoded)
    rows, k = replace(joint.rows.observed, weight=joint.rows.weight), len(estimators)

    def jobs() -> Iterator[partial[_Output]]:
        owns = [estimator.__skdistreg_declared__() for estimator in estimators]
        for j, own in enumerate(source.outputs(declared, owns)):
            share = min(effective_n_jobs(n_jobs) / (k - j), 1.0)
            yield partial(_fit_output, estimators[j], own, rows.index, share)

    outputs = []
    for output in run_in_workers(jobs(), n_jobs):
        outputs.append(output)
        source.allowance.overruns.extend(output.overruns)
        if report := source.allowance.report:
            report(len(outputs) / k)
    known = np.column_stack([output.known for output in outputs]) & rows.seen
    copula, held = Copula(np.eye(k)[None], source.dataset(declared).support), None
    dists = [output.dist for output in outputs if output.dist is not None]
    if len(dists) == k:
        ranges = zip(dists, np.repeat(rows.y.T[..., None, None], 2, -1), strict=True)
        scores = np.hstack([collect_at(d, score_ranges, y, 1, 2) for d, y in ranges])
        scores[~known] = -np.inf, np.inf
        if len(useful := np.flatnonzero(known.sum(axis=1) > 1)) >= 5:
            features, weight = joint.rows.features[useful], rows.weight[useful]
            copula = copula.fit(scores[useful], weight, features, encoded.encoding)
        if len(whole := np.flatnonzero((known == rows.seen).all(axis=1))):
            dist = copula.join(dists, joint.rows.features)
            held = HeldOutForecast(dist=dist, rows=rows, training=joint.training)
            held = held.take(whole)
    parts = {f"output_{j}": output.estimator for j, output in enumerate(outputs)}
    calibration = Calibration(relations=Relations.of(joint.training))
    pool = FittedPool(parts, [*range(k)], Mixture.equal(k), None, calibration, copula)
    return Outcome(pool, held)


def _rows_to_hold_out(source: Source, encoded: Encoded) -> HeldOut:
    encoded = encoded if encoded.late is None else encoded.split_by_time()
    if encoded.validation:
        return HeldOut.of_validation(encoded)
    return HeldOut.of_folds(encoded, source.folds(encoded.rows).order[None])


class _Output(NamedTuple):
    """A fitted estimator, and its forecasts of some rows, which count if ``known``."""

    estimator: BaseEstimator
    dist: Distribution | None
    known: Bools
    overruns: list[str]


def _fit_output(
    estimator: BaseEstimator, source: Source, rows: Ints, time_share: float
) -> _Output:
    """Fit in a share of the time that is left, and hold out these rows first."""
    declared, left = estimator.__skdistreg_declared__(), source.allowance.seconds_left()
    allowance = replace(source.allowance, report=None, overruns=[])
    seconds = max(time_share * left, 1e-9) if np.isfinite(left) else None
    source = estimator._limited(replace(source, allowance=allowance), seconds)
    rows, overruns = source.merged_into(declared)[rows], source.allowance.overruns
    if (held := estimator.__skdistreg_fit__(replace(source, first_rows=rows))) is None:
        return _Output(estimator, None, np.zeros(len(rows), bool), overruns)
    index, first = np.unique(held.rows.index, return_index=True)
    found = index.searchsorted(rows).clip(max=len(index) - 1)
    known = index[found] == rows
    return _Output(estimator, held.dist[first[found] * known], known, overruns)
