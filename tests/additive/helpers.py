"""The one way in which these tests fit an additive model."""

from dataclasses import dataclass

import numpy as np
from skdistreg._encoding.columns import parse_columns, take_rows
from skdistreg._encoding.fitting import Declared, read_training
from skdistreg._encoding.merging import merge_rows
from skdistreg._encoding.observed import Given
from skdistreg._encoding.reading import read_table
from skdistreg._encoding.sparse import parse_sparse
from skdistreg._encoding.wild import tame

from skdistreg._additive import AdditiveFit, AdditiveProblem, fit_additive
from skdistreg.distributions._internal import lazy


@dataclass
class Fitted:
    """A fitted model with the methods of an estimator."""

    result: AdditiveFit
    problem: AdditiveProblem

    @property
    def link_(self):
        return self.result.model.link

    @property
    def intercept_(self):
        return self.result.model.intercept

    def estimate(self, X):
        table = read_table(X, "the model")
        if table.is_sparse:
            return self.result.model.estimate(parse_sparse(table.data, table))
        parsed = parse_columns(table, table.columns(), self.problem.kinds)
        return self.result.model.estimate(parsed)

    def predict_dist(self, X):
        model, estimates = self.result.model, self.estimate(X)
        n = len(estimates.location)
        return lazy(lambda rows: model.block(estimates.take(rows)), n, model.row_floats)

    def predict(self, X):
        return self.predict_dist(X).mean()

    def predict_terms(self, X):
        return self.estimate(X).terms


def fit(
    X,
    y,
    *,
    sample_weight=None,
    groups=None,
    entry=None,
    validation_split="random",
    monotonic_cst=None,
    **declared,
):
    """Fit the model, with parameters that are named as the estimators name them."""
    given = Given(X, y, sample_weight, groups)
    training = read_training(given, Declared(**declared), "the model")
    training = training.with_evident_bounds()
    rows = training.observed
    merged = merge_rows(training.parsed, rows.outcomes(), rows.weight, rows.group)
    rows = rows.take(merged.index)
    problem = AdditiveProblem(
        parsed=take_rows(training.parsed, merged.index),
        kinds=training.kinds,
        y=tame(rows.y, merged.count, None)[:, 0],
        weight=merged.weight,
        n_parts=merged.n_parts,
        support=training.support,
        ends=rows.ends,
        entry=None if entry is None else np.asarray(entry)[rows.index],
        group=rows.group,
        offset=training.offset,
        exposure=training.exposure,
        time_order=rows.index if validation_split == "last" else None,
        monotonic=None if monotonic_cst is None else np.asarray(monotonic_cst),
    )
    return Fitted(fit_additive(problem), problem)
