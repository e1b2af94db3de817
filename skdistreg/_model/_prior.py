"""How a method builds on the additive model's forecast."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from .._checks import Floats
from .._encoding import Encoded, Features, Queries, Rows
from .._encoding._targets import TargetEncoding, standardise_targets
from .._forecast import Members

FARTHEST = 1e4  # in standardised units
_MOST_ON_BOUNDS = 0.05  # the share of the targets whose mass a shift may blur
_SELF_TAUGHT = 500  # rows from which a network soon learns what the guide knows


@dataclass(frozen=True)
class Prior:
    """The additive model's forecast on a method's scale, less its mean ``center`` (k,).

    If it ``is_input``, a network gets it as its last columns and learns how much of it
    to add. Otherwise the method learns what is left, and all of it is added back. It
    ``is_needed`` if it holds what the method cannot learn: a level in the future, that
    of a known group, or the effect of a constrained column.
    """

    center: Floats
    is_input: bool
    is_needed: bool

    @classmethod
    def fit(cls, encoded: Encoded, is_input: bool) -> Self | None:
        """Return the prior of a method, unless it has no use for one.

        A method that remembers its targets forecasts them exactly, which a shift would
        spoil, so it takes one only if that is needed.
        """
        rows, encoding = encoded.rows, encoded.encoding
        has_exposure = rows.queries.at_usual_exposure is not None
        if rows.queries.centre is None or (encoding.monotonic and has_exposure):
            return None
        weight = np.maximum(rows.weight / rows.weight.max(), 1e-100)
        on_bounds = encoding.targets.support.at_bound(rows.y[..., None]).any((1, 2))
        is_piled = np.average(on_bounds, weights=weight) > _MOST_ON_BOUNDS
        guide = encoding.guide
        knows_more = guide and (guide.follows_time or guide.name_groups)
        is_needed = bool(knows_more or encoding.monotonic)
        if not is_input and (is_piled or not is_needed):
            return None
        values = cls(np.zeros(1), is_input, is_needed).at(
            rows.queries, encoding.targets
        )
        # The forecasts of censored rows can lie far beyond all targets.
        values = values.clip(rows.targets.min(axis=0), rows.targets.max(axis=0))
        return cls(np.average(values, axis=0, weights=weight), is_input, is_needed)

    def at(self, queries: Queries, target: TargetEncoding) -> Floats:
        """Return the standardised prior (n, k) of some rows."""
        assert queries.centre_within is not None
        values = target.from_units(queries.centre_within).clip(-FARTHEST, FARTHEST)
        return (values - self.center) * ~target.constant

    def first_share(self, rows: Rows, target: TargetEncoding) -> float:
        """Return the share of the prior that a network starts with.

        That is the share of the variance that it explains, and less on many rows, where
        undoing a poor prior is slower than learning. A shift blurs recurring values.
        """
        n = len(rows.weight)
        if len(np.unique(rows.y[:, 0])) < n / 2 or rows.queries.centre is None:
            return 0.0
        left = rows.targets - self.at(rows.queries, target)
        unexplained, whole = (float(a.var(0).sum()) for a in (left, rows.targets))
        explained = 1 - unexplained / whole if whole else 0.0
        return float(max(explained, 0.0) * _SELF_TAUGHT / (_SELF_TAUGHT + n))

    def features(self, queries: Queries, target: TargetEncoding) -> Features:
        """Return the features that the method reads."""
        features = queries.features
        if not self.is_input:
            return features
        prior = self.at(queries, target).astype(features.dtype)
        if isinstance(features, np.ndarray):
            return np.hstack([features, prior])
        return sparse.hstack([features, sparse.csr_array(prior)], format="csr")

    def training_rows(self, rows: Rows, target: TargetEncoding) -> Rows:
        """Return rows with the features and the targets that the method learns from."""
        if self.is_input:
            features = self.features(rows.queries, target)
            return replace(rows, queries=replace(rows.queries, features=features))
        y = target.to_units(target.from_units(rows.y) - self.at(rows.queries, target))
        return replace(rows, y=y, targets=standardise_targets(y, target))

    def added(
        self, members: Members, queries: Queries, target: TargetEncoding
    ) -> Members:
        """Return a method's forecasts with the prior put back."""
        if self.is_input:
            return members
        members, prior = members.on_scale_of_training(target), self.at(queries, target)
        return replace(members, values=members.values + prior[:, None, None])
