"""Fill the targets' gaps, for methods that learn from whole rows.

A gap takes the value of a row with a like conditional mean, given the columns and the
other outputs (predictive mean matching). So it has the right noise, and is a value that
the output can take.
"""

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import OneHotEncoder, scale

from .._checks import Floats
from ._columns import Parsed
from ._observed import Observed
from ._reading import Labels


def fill_outputs(parsed: Parsed, observed: Observed) -> Floats:
    """Return the targets (n, k) of some rows, with a likely value in each gap."""
    seen, rng = observed.seen, np.random.default_rng(0)
    y = np.where(seen, observed.y, np.mean(observed.y, axis=0, where=seen))
    features = _as_numbers(parsed)
    for is_last in (False, False, True):
        outputs = scale(y / np.maximum(np.abs(y).max(axis=0), 1e-300))
        for j in np.flatnonzero(~seen.all(axis=0)):
            likeness = np.abs(outputs[seen[:, j], j] @ outputs[seen[:, j]])
            others = np.setdiff1d(np.argsort(-likeness)[:16], j)
            known = rng.permutation(np.flatnonzero(seen[:, j]))[:5000]
            X, gaps = np.c_[features, outputs[:, others]], ~seen[:, j]
            means, wanted = _means(X[known], outputs[known, j], X[gaps], is_last)
            order = np.argsort(means, kind="stable")
            place = means[order].searchsorted(wanted) + rng.integers(-2, 2, len(wanted))
            donors = known[order[place.clip(0, len(known) - 1)]]
            y[gaps, j], outputs[gaps, j] = y[donors, j], outputs[donors, j]
    return y


def _means(X: Floats, y: Floats, X_new: Floats, bends: bool) -> tuple[Floats, Floats]:
    """Return left-out means of some rows, and those of new ones."""
    if len(y) < 10:
        return np.linspace(0, 1, len(y)), np.linspace(0, 1, len(X_new))
    line = RidgeCV(np.logspace(-4, 4, 9)).fit(X, y)
    means, wanted = line.predict(X), line.predict(X_new)
    if not bends:
        return means, wanted
    trees = ExtraTreesRegressor(
        30, min_samples_leaf=3, bootstrap=True, oob_score=True, random_state=0
    ).fit(X, y - means)
    return means + trees.oob_prediction_, wanted + trees.predict(X_new)


def _as_numbers(parsed: Parsed) -> Floats:
    """Return at most a few hundred standardised columns, without gaps."""
    if isinstance(parsed, sparse.csr_array):
        used = np.bincount(parsed.indices, minlength=parsed.shape[1])
        parsed = list(parsed[:, np.argsort(-used, kind="stable")[:200]].toarray().T)
    levels = OneHotEncoder(max_categories=30, sparse_output=False)
    X = np.column_stack(
        [
            levels.fit_transform(c.codes[:, None]) if isinstance(c, Labels) else c
            for c in parsed
        ]
    )
    X = np.ma.masked_invalid(X / (np.abs(np.nan_to_num(X)).max(axis=0) + 1e-300))
    return ((X - X.mean(axis=0)) / X.std(axis=0)).filled(0.0).clip(-5, 5)
