"""The encoded rows that a model forecasts, or is trained or validated on."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._additive import Estimates
from .._checks import Floats, Ints
from .._table import DistinctRows
from .._table._observed import Observed, censoring_limits
from .._table._outliers import winsorise
from ._baseline import Baseline, Effects

#: Encoded features, (n, d). They are sparse if the encoding was fitted on a sparse X.
Features: TypeAlias = NDArray[np.floating] | csr_array

#: The section of the `Layout` that an encoded feature goes to.
Group = Literal["continuous", "plain", "codes"]


@dataclass(frozen=True)
class Layout:
    """How the encoded features are arranged: [continuous | plain | codes].

    Attributes
    ----------
    n_continuous : int
        The number of scaled measurements, which a network may embed further.
    n_plain : int
        The number of features that a network takes as they are, such as indicators.
    cardinalities : list of int
        The number of codes in each column of category codes.
    """

    n_continuous: int
    n_plain: int
    cardinalities: list[int]


@dataclass(frozen=True)
class Queries:
    """All that a forecast needs to know of n rows.

    Attributes
    ----------
    features : ndarray or CSR array of shape (n, d)
        CSR if the encoding was fitted on a sparse matrix.
    effects : Effects or None
        If there is a `Baseline`, what turns a learned value into the caller's target.
    at_usual_exposure : Queries or None
        If there is an exposure, the same rows with one that is typical of training.
    estimates : list of Estimates
        If there is a `Guide`, its estimates of each output.
    centre, centre_within, novelty : ndarray of shape (n, k), or None
        The same fields of those, for the part of the target that a method learns.
    later_dates : str or None
        The title of a column that mostly lies beyond the training dates.
    filled, fills : ndarray, list of Queries
        The rows whose gaps a `GapFiller` fills, and those rows with each of its fills.
    """

    features: Features
    effects: Effects | None = None
    at_usual_exposure: "Queries | None" = None
    estimates: list[Estimates] = field(default_factory=list)
    centre: Floats | None = None
    centre_within: Floats | None = None
    novelty: Floats | None = None
    later_dates: str | None = None
    filled: Ints | None = None
    fills: list["Queries"] = field(default_factory=list)

    def __len__(self) -> int:
        return int(self.features.shape[0])

    def take(self, rows: Ints) -> "Queries":
        """Return the given rows."""
        usual = self.at_usual_exposure
        guided = self.centre, self.centre_within, self.novelty
        centre, within, novelty = (a if a is None else a[rows] for a in guided)
        return Queries(
            self.features[rows],
            self.effects and self.effects.take(rows),
            None if usual is None else usual.take(rows),
            [estimates.take(rows) for estimates in self.estimates],
            centre,
            within,
            novelty,
        )


@dataclass(frozen=True)
class Remainder:
    """The part ``y`` (n, k) of some targets that a method learns, and its ``ends``.

    Its outliers are winsorised. ``observed`` has the same change in the caller's units.
    """

    y: Floats
    ends: Floats | None
    observed: Observed

    @classmethod
    def of(cls, rows: DistinctRows, baseline: Baseline | None, name: str) -> Self:
        """Take the baseline out of the targets, which a warning calls ``name``."""
        observed = learned = rows.observed
        factor: Floats | float = 1.0
        if baseline:
            effects = baseline.effects(rows.parsed, rows.table).take(rows.merged.index)
            learned, factor = baseline.remainder(observed, effects), effects.factor
            name += f" {'per exposure' if baseline.exposure else 'less its offset'}"
        y = winsorise(learned.y, rows.merged.count, name)
        moved = learned.moved_to(y)
        if baseline is None:
            return cls(y, moved.ends, moved)
        support = baseline.support.support
        given = observed.y + factor * (y - learned.y)
        given = support.apply(given[..., None])[..., 0]
        given = np.where(y == learned.y, observed.y, given)
        return cls(y, moved.ends, observed.moved_to(given))


@dataclass(frozen=True, kw_only=True)
class Rows:
    """The distinct rows of positive weight, in an order fixed by their values.

    Attributes
    ----------
    queries : Queries
        With features in float32.
    observed : Observed
        The rows' positions in the caller's table, their groups, and their targets in
        the caller's units.
    y : ndarray of shape (n, k)
        The part of the targets that a method learns, with a typical value for a
        censored one.
    targets : float32 ndarray of shape (n, k)
        The same, standardised.
    ends : ndarray of shape (n, 2), or None
        The range of each ``y``, if any is censored.
    weight : ndarray of shape (n,)
        The caller's weights, summed over identical rows.
    duplicates : ndarray of shape (n,)
        The share of the weight that stays when one copy of the row is left out.
    place : ndarray of shape (n,)
        Each row's position among the distinct rows, which `take` and `in_parts` keep.
    n_parts : ndarray of shape (n,)
        Into how many equal parts a random split cuts each row, if it was repeated.
    n_given : int
        The number of rows in the caller's X.
    """

    queries: Queries
    observed: Observed
    y: Floats
    targets: NDArray[np.float32]
    ends: Floats | None
    weight: Floats
    duplicates: Floats
    place: Ints
    n_parts: Ints
    n_given: int

    @property
    def features(self) -> Features:
        return self.queries.features

    @property
    def index(self) -> Ints:
        return self.observed.index

    @property
    def group(self) -> Ints | None:
        return self.observed.group

    def take(self, positions: Ints) -> Self:
        """Return the given rows."""
        arrays = {k: a[positions] for k, a in vars(self).items() if hasattr(a, "shape")}
        queries, observed = self.queries.take(positions), self.observed.take(positions)
        return replace(self, **arrays, queries=queries, observed=observed)

    def censoring_limits(self) -> Floats | None:
        """Return the values (n, 2) beyond which each row was not observable, if any."""
        return None if self.ends is None else censoring_limits(self.ends, self.weight)

    def in_parts(self) -> Self:
        """Return the rows with each repeated one cut into its ``n_parts``."""
        if self.n_parts.max() == 1:
            return self
        parts = self.take(np.repeat(np.arange(len(self.weight)), self.n_parts))
        weight = parts.weight / parts.n_parts
        return replace(parts, weight=weight, n_parts=np.ones_like(parts.n_parts))
