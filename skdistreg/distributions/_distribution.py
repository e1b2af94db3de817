"""The public distribution object."""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._censoring import is_censored, read_ends, read_entry
from .._checks import (
    MAX_DRAWS,
    MAX_OUTPUTS,
    Floats,
    Ints,
    Seed,
    check_count,
    check_draw_weights,
    check_finite,
    check_generator,
    check_levels,
    read_target64,
)
from ._above import Above, conditioned
from ._arrays import number_labels
from ._block import Block, log_probability, range_levels, shortest_interval
from ._chunked import Built, Chunked
from ._given import Quantiles, given_draws, given_normals
from ._mapped import Affine
from ._outputs import select_outputs, sum_outputs
from ._total import N_POINTS, Summed


class Distribution(Chunked):
    """The forecast distributions of n rows.

    An estimator's ``predict_dist`` returns one. :meth:`from_draws`,
    :meth:`from_quantiles` and :meth:`from_normal` make one from any other model's
    output. ``len(dist)`` is n, and ``dist[rows]`` selects rows by an integer, a slice,
    a mask or an index array. ``dist + a``, ``dist - a``, ``dist * b`` and ``dist / b``
    are the forecasts of the target so changed, for a number or one number per row.

    Results are float64 arrays in the target's units, with rows first. The shapes
    below are those for a 1-D target; a 2-D target adds a last axis of k outputs to
    all but ``logpdf``, ``pdf`` and ``crps``, which are joint. Rows are computed in
    chunks on demand, so memory follows the size of the answer.

    For a 2-D target, NaN in a 2-D ``y`` marks an output that was not observed. The
    joint results are then those of the row's other outputs. A result is NaN if none of
    the outputs that it describes was observed.

    Examples
    --------
    >>> from skdistreg.distributions import Distribution
    >>> dist = Distribution.from_draws([[0, 1, 2, 3], [10, 10, 10, 30]])
    >>> dist.mean()
    array([ 1.5, 15. ])
    >>> dist.quantile([0.5, 0.9])
    array([[ 1.,  3.],
           [10., 30.]])
    >>> dist[1].sf(20)
    array([0.25])
    """

    def __init__(self) -> None:
        raise TypeError(
            "Get a Distribution from predict_dist, or from Distribution.from_draws, "
            "from_quantiles or from_normal."
        )

    @classmethod
    def from_draws(cls, samples: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Make the distribution that puts each row's probability on its draws.

        Parameters
        ----------
        samples : array-like of shape (n, m) or (n, m, k)
            m draws for each row. A float64 array is not copied.
        weights : array-like of shape (n, m) or (m,), default=None
            Non-negative weights of the draws, normalised here. Equal by default.

        Returns
        -------
        Distribution
            Its ``logpdf`` is an adaptive kernel density of the draws.
        """
        values = check_finite(samples, "samples")
        if values.ndim not in (2, 3) or values.size == 0:
            raise ValueError(
                "samples must have shape (n_rows, n_draws) or (n_rows, n_draws, "
                f"n_outputs), with no empty axis, got {values.shape}."
            )
        n, m, k = np.atleast_3d(values).shape
        check_count(m, "n_draws", high=MAX_DRAWS)
        check_count(k, "n_outputs", high=MAX_OUTPUTS)
        arrays = {"values": values}
        if weights is not None:
            shares = check_finite(weights, "weights")
            _check_shape("weights", shares, (n, m), (m,))
            arrays["weights"] = np.broadcast_to(check_draw_weights(shares), (n, m))
        return cls._lazy(Built(given_draws, arrays=arrays), n, m * (k + 1))

    @classmethod
    def from_quantiles(cls, quantiles: ArrayLike, levels: ArrayLike) -> Self:
        """Make the distribution that passes through each row's quantiles.

        Its cdf is linear between them. Beyond them it has exponential tails, which
        fall at the rate that the two outermost quantiles imply. Equal quantiles make a
        point mass, and there is no tail beyond an equal pair or a level of 0 or 1.

        Parameters
        ----------
        quantiles : array-like of shape (n, q)
            Predicted quantiles. Those that cross within a row are sorted.
        levels : array-like of shape (q,)
            At least two distinct levels in [0, 1], in the order of the columns.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> from skdistreg.distributions import Distribution
        >>> Distribution.from_quantiles([[1, 2, 6]], [0.1, 0.5, 0.9]).cdf(4)
        array([0.7])
        """
        values = check_finite(quantiles, "quantiles")
        given = check_levels(levels, "levels")
        rising = np.unique(given)
        if not 2 <= len(rising) == given.size:
            raise ValueError(
                f"levels must be 2 or more distinct levels, got {levels!r}."
            )
        if values.shape[1:] != given.shape or not len(values):
            raise ValueError(
                f"quantiles must have shape (n_rows, {given.size}), a column for each "
                f"level, got {values.shape}."
            )
        source = Built(
            partial(Quantiles, levels=rising), [], {"values": np.sort(values)}
        )
        return cls._lazy(source, len(values), 2 * given.size)

    @classmethod
    def from_normal(cls, mean: ArrayLike, std: ArrayLike) -> Self:
        """Make normal distributions.

        Parameters
        ----------
        mean : array-like of shape (n,) or (n, k)
            The means. Several outputs are independent.
        std : float, or array-like of the same shape
            The standard deviations, which must not be negative.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> from skdistreg.distributions import Distribution
        >>> Distribution.from_normal([0, 10], 2).interval(0.95).round(2)
        array([[-3.92,  3.92],
               [ 6.08, 13.92]])
        """
        means, stds = check_finite(mean, "mean"), check_finite(std, "std")
        if means.ndim and stds.ndim and means.shape != stds.shape:
            raise ValueError(
                f"std must be a number or have the shape of mean, {means.shape}, got "
                f"{stds.shape}."
            )
        means, stds = (np.array(a, ndmin=1) for a in np.broadcast_arrays(means, stds))
        if means.ndim > 2 or means.size == 0:
            raise ValueError(
                "mean must have shape (n_rows,) or (n_rows, n_outputs), with no empty "
                f"axis, got {means.shape}."
            )
        if stds.min() < 0:
            raise ValueError("std must not be negative.")
        k = check_count(means[0].size, "n_outputs", high=MAX_OUTPUTS)
        source = Built(given_normals, arrays={"means": means, "stds": stds})
        # Moments after a map, and the energy score, take 512 points for each row.
        return cls._lazy(source, len(means), max(512, 64 * k))

    def __repr__(self) -> str:
        return f"<Distribution of {len(self)} row{'' if len(self) == 1 else 's'}>"

    # These make NumPy and pandas leave ``array + dist`` to the reflected methods.
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    def __add__(self, other: ArrayLike) -> Self:
        return self._map(Affine, shift=self._read_operand(other))

    def __sub__(self, other: ArrayLike) -> Self:
        return self._map(Affine, shift=-self._read_operand(other))

    def __rsub__(self, other: ArrayLike) -> Self:
        return -self + other

    def __neg__(self) -> Self:
        return self * -1

    def __mul__(self, other: ArrayLike) -> Self:
        return self._map(Affine, factor=self._read_operand(other))

    def __truediv__(self, other: ArrayLike) -> Self:
        divisors = self._read_operand(other)
        if not divisors.all():
            raise ValueError("A Distribution cannot be divided by 0.")
        return self._map(Affine, divisor=divisors)

    __radd__ = __add__
    __rmul__ = __mul__

    def marginal(self, j: int) -> Self:
        """Return the forecast of one output.

        Parameters
        ----------
        j : int
            The target's column, from 0 to k - 1.

        Returns
        -------
        Distribution
            Its results have no output axis.
        """
        if check_count(j, "j", low=0) >= self._n_outputs:
            raise ValueError(
                f"j must be below the number of outputs, {self._n_outputs}, got {j}."
            )
        return self._map(methodcaller("marginal", j))

    def combine_outputs(self, weights: ArrayLike | None = None) -> Self:
        """Return the forecast of the weighted sum of each row's outputs.

        It follows their dependence. It is exact for draws, and for Gaussian mixtures
        without bounds, whole numbers or a transform. Any other forecast is represented
        by some hundreds of fixed draws, which do not reach its far tails.

        Parameters
        ----------
        weights : array-like of shape (k,) or (n, k), default=None
            A factor of any sign for each output, or for each row and output. By default
            the outputs are simply added.

        Returns
        -------
        Distribution
            Of length n. Its results have no output axis.

        Examples
        --------
        >>> from skdistreg.distributions import Distribution
        >>> dist = Distribution.from_normal([[10, 20]], [[3, 4]])
        >>> total = dist.combine_outputs()
        >>> total.mean(), total.std()
        (array([30.]), array([5.]))
        >>> dist.combine_outputs([-1, 1]).sf(0).round(3)  # the second is the larger
        array([0.977])
        """
        if weights is None:
            return self._map(sum_outputs)
        factors, shape = read_target64(weights, "weights"), (len(self), self._n_outputs)
        _check_shape("weights, with one for each output,", factors, shape[1:], shape)
        factors = np.broadcast_to(factors.copy(), shape)[..., None]
        return self._map(Affine, factor=factors)._map(sum_outputs)

    def given_above(self, value: ArrayLike) -> Self:
        """Return the forecasts given that each target is strictly above a value.

        Parameters
        ----------
        value : float or array-like of shape (n,)
            One value for all rows, or one for each, such as the age reached so far.
            Each forecast must give some probability to targets above it.

        Returns
        -------
        Distribution
            Of length n. Subtract ``value`` from it for the remaining life. Its density
            is ``pdf(y) / sf(value)``, so for draws it integrates only roughly to 1.

        Examples
        --------
        >>> from skdistreg.distributions import Distribution
        >>> Distribution.from_draws([[1, 2, 4, 8]]).given_above(2).mean()
        array([6.])
        """
        self._check_one_output("given_above")
        values = self._read_operand(value, "value")
        return self._map(conditioned, values=values, rows=np.arange(len(self)))

    def sum(self, by: ArrayLike | None = None, *, correlation: float = 0.0) -> Self:
        """Return the distribution of the total of all rows, or of each group of rows.

        It is computed by convolution, without random numbers. The mean is exact, and
        quantiles are within about 2% of a standard deviation. Bounds and whole numbers
        carry over. All of its variance counts as aleatoric.

        Parameters
        ----------
        by : array-like of shape (n,), default=None
            A label for each row. By default all rows make one total.
        correlation : float, default=0.0
            The correlation, in [0, 1], of the normal scores of any two rows of a total
            (a Gaussian copula). 0 makes them independent, which leaves out all errors
            that they share. :func:`~skdistreg.metrics.error_correlation` estimates it.

        Returns
        -------
        Distribution
            One row, or one for each label that occurs, in sorted order. The labels of
            an ordered categorical come in its own order.

        Examples
        --------
        >>> from skdistreg.distributions import Distribution
        >>> dist = Distribution.from_normal([10, 20, 5], [3, 4, 1])
        >>> totals = dist.sum(by=["north", "north", "south"])
        >>> totals.mean(), totals.std().round(1)
        (array([30.,  5.]), array([5., 1.]))
        >>> dist[:2].sum(correlation=0.5).std().round(1)
        array([6.1])
        """
        self._check_one_output("sum")
        if not len(self):
            raise ValueError("There are no rows to sum.")
        shared = check_finite(correlation, "correlation")
        if shared.ndim or not 0 <= shared <= 1:
            raise ValueError(
                f"correlation must be one number in [0, 1], got {correlation!r}."
            )
        dtype: Any = getattr(by, "dtype", None)
        if getattr(dtype, "ordered", type(dtype).__name__ == "Enum"):  # pandas, polars
            ranks = {level: rank for rank, level in enumerate(dtype.categories)}
            by = np.array([ranks.get(label) for label in np.asarray(by, dtype=object)])
        labels = number_labels(np.zeros(len(self)) if by is None else by, len(self))
        source = Summed(self, labels, float(shared))
        return self._lazy(source, len(source.members), 2 * N_POINTS)

    def mean(self) -> Floats:
        """Return the means, of shape (n,)."""
        return self._collect(lambda block, _: block.mean(), *self._outputs)

    def var(self) -> Floats:
        """Return the variances, of shape (n,)."""
        return np.add(*self.variance_components())

    def std(self) -> Floats:
        """Return the standard deviations, of shape (n,)."""
        return self._collect(lambda block, _: block.std(), *self._outputs)

    def median(self) -> Floats:
        """Return the medians, of shape (n,)."""
        return self.quantile(0.5)

    def variance_components(self) -> tuple[Floats, Floats]:
        """Split ``var()`` into the noise and the model's own error.

        Returns
        -------
        aleatoric : ndarray of shape (n,)
            The variance of the target around its true mean.
        epistemic : ndarray of shape (n,)
            The variance of the error in the forecast's mean: that of the members'
            means, plus the posterior variance of an additive model or a Gaussian
            process where the forecast rests on one. It is 0 for a single member without
            either.
        """
        parts = self._collect(
            lambda block, _: np.stack(block.variance_components(), axis=1),
            2,
            *self._outputs,
        )
        return parts[:, 0], parts[:, 1]

    def quantile(self, quantiles: ArrayLike) -> Floats:
        """Return the smallest values at which the cdf reaches some levels.

        Parameters
        ----------
        quantiles : float or array-like of shape (q,)
            Levels in [0, 1], in any order.

        Returns
        -------
        ndarray of shape (n, q), or (n,) for a scalar level
            Quantiles in the order of the levels. They never cross.
        """
        levels = check_levels(quantiles, "quantiles")
        rising, order = np.unique(levels.reshape(-1), return_inverse=True)

        def compute(block: Block, _: Ints) -> Floats:
            values = np.maximum.accumulate(block.quantile(rising), axis=-1)
            return values.take(order, axis=-1).mT

        return self._collect(compute, *levels.shape, *self._outputs)

    def ppf(self, levels: ArrayLike) -> Floats:
        """Return one quantile for each row, each at its own level.

        Parameters
        ----------
        levels : float or array-like of shape (n,)
            One level in [0, 1] for all rows, or one for each.

        Returns
        -------
        ndarray of shape (n,)

        Examples
        --------
        >>> from skdistreg.distributions import Distribution
        >>> Distribution.from_draws([[1, 2, 3, 4], [1, 2, 3, 4]]).ppf([0.25, 0.75])
        array([1., 3.])
        """
        own = self._row_levels(levels, "levels")
        return self._collect(lambda b, rows: b.quantile(own[rows]), *self._outputs)

    def interval(self, coverage: ArrayLike = 0.9, *, shortest: bool = False) -> Floats:
        """Return intervals that hold a given probability.

        Parameters
        ----------
        coverage : float or array-like of shape (c,), default=0.9
            The probability inside an interval, ends included, in [0, 1].
        shortest : bool, default=False
            Whether to return the shortest such interval, which suits a skewed
            forecast. By default each side leaves out the same probability.

        Returns
        -------
        ndarray of shape (n, 2), or (n, c, 2) for a list of coverages
            Lower and upper ends.
        """
        levels = check_levels(coverage, "coverage")
        shape = (*levels.shape, 2, *self._outputs)
        if shortest not in (True, False):
            raise ValueError(f"shortest must be True or False, got {shortest!r}.")
        if not shortest:
            ends = 0.5 + levels[..., None] * np.array([-0.5, 0.5])
            return self.quantile(ends.ravel()).reshape(len(self), *shape)

        def compute(block: Block, _: Ints) -> Floats:
            return np.stack([shortest_interval(block, c).mT for c in levels.flat], 1)

        return self._collect(compute, *shape)

    def tail_mean(self, level: ArrayLike, side: str = "upper") -> Floats:
        """Return the expected shortfall: the mean of the tail beyond a quantile.

        A point mass on the quantile is split, so that the tail has exactly the
        probability that the level gives it.

        Parameters
        ----------
        level : float or array-like of shape (n,)
            The level of the quantile, strictly between 0 and 1.
        side : {"upper", "lower"}, default="upper"
            The worst 5% are ``tail_mean(0.95)`` for a cost, and
            ``tail_mean(0.05, "lower")`` for a profit.

        Returns
        -------
        ndarray of shape (n,)

        Examples
        --------
        >>> from skdistreg.distributions import Distribution
        >>> Distribution.from_draws([[0, 1, 2, 10]]).tail_mean(0.5)
        array([6.])
        """
        if side not in ("upper", "lower"):
            raise ValueError(f"side must be 'upper' or 'lower', got {side!r}.")
        levels = self._row_levels(level, "level")
        if np.any((levels == 0) | (levels == 1)):
            raise ValueError("level must lie strictly between 0 and 1.")
        sign, shares = (1.0, 1 - levels) if side == "upper" else (-1.0, levels)

        def compute(block: Block, rows: Ints) -> Floats:
            start = block.quantile(levels[rows])
            return start + sign * block.excess(start, sign)[..., None] / shares[rows]

        return self._collect(compute, *self._outputs)

    def expect(self, function: Callable[[Floats], ArrayLike]) -> Floats:
        """Return the mean of a function of the target, such as a cost.

        It is exact for a forecast made of draws, and a fixed quadrature otherwise.

        Parameters
        ----------
        function : callable
            Takes a 1-D array of targets, from any of the rows, and returns a number
            for each. For a 2-D target it takes (N, k) and returns (N,). What differs
            from row to row goes into the forecast first, as in ``(dist - a)``.

        Returns
        -------
        ndarray of shape (n,)

        Examples
        --------
        >>> from skdistreg.distributions import Distribution
        >>> dist = Distribution.from_draws([[0, 1, 2, 10]])
        >>> dist.expect(lambda y: (y - 1).clip(0, 5))
        array([1.5])
        """
        outputs = self._outputs

        def integrand(values: Floats) -> Floats:
            targets = np.array(values.mT).reshape(-1, *outputs)  # it may work in place
            results = np.asarray(function(targets), dtype=np.float64)
            if results.shape != targets.shape[:1]:
                raise ValueError(
                    f"function must return one number for each target, but for shape "
                    f"{targets.shape} it returned shape {results.shape}."
                )
            return results.reshape(len(values), 1, -1)

        return self._collect(lambda block, _: block.expect(integrand), in_order=True)

    def cdf(self, y: ArrayLike) -> Floats:
        """Return P(Y <= y).

        Parameters
        ----------
        y : float or array-like of shape (n,), (n, j) or (1, j)
            One value for all rows, one for each, or a grid of j values. For a 2-D
            target a scalar, (k,) or (n, k).

        Returns
        -------
        ndarray of shape (n,), or (n, j) for a grid
            For a 2-D target the marginal probabilities, (n, k).
        """
        return self._evaluate(lambda block, points: block.cdf(points), y, joint=False)

    def sf(self, y: ArrayLike) -> Floats:
        """Return P(Y > y), with the shapes of :meth:`cdf`."""
        return self._evaluate(lambda block, points: block.sf(points), y, joint=False)

    def logpdf(self, y: ArrayLike) -> Floats:
        """Return the log density, or the log mass at a bound or an integer target.

        It is finite wherever the target can lie, and -inf elsewhere. Forecasts made
        of draws use a kernel density.

        Parameters
        ----------
        y : float or array-like
            As for :meth:`cdf`. A :func:`~skdistreg.censored_target` gives the log
            probability of each range, given its entry if it has one.

        Returns
        -------
        ndarray of shape (n,), or (n, j) for a grid
            For several outputs the joint density.

        Raises
        ------
        ValueError
            For several outputs with bounds or integer values, and for draws of
            more than five outputs.
        """
        if is_censored(y):
            ends, given = self._ranges(y), _given_entry(y)
            return self._collect(lambda b, r: log_probability(given(b, r), ends[r]))
        return self._evaluate(lambda block, points: block.logpdf(points), y, joint=True)

    def pdf(self, y: ArrayLike) -> Floats:
        """Return the density or mass: the exponential of :meth:`logpdf`."""
        return np.exp(self.logpdf(y))

    def crps(self, y: ArrayLike) -> Floats:
        """Return the CRPS of each row, or the energy score for several outputs.

        Parameters
        ----------
        y : float or array-like of shape (n,) or (n, k)
            The observed targets.

        Returns
        -------
        ndarray of shape (n,)
            The score of this very distribution, with no fair correction. Lower is
            better.
        """
        targets = self._per_row(self._read(y))
        return self._joint(lambda block, own: block.crps(own), targets)

    def pit(self, y: ArrayLike, random_state: Seed = None) -> Floats:
        """Return the probability integral transform, randomised at point masses.

        Parameters
        ----------
        y : float or array-like of shape (n,) or (n, k)
            The observed targets, which may be a :func:`~skdistreg.censored_target`.
            If it has entries, the forecasts are taken given those.
        random_state : int, RandomState, Generator or None, default=None
            Places each value between P(Y < y) and P(Y <= y), or for a range between
            P(Y < lower) and P(Y <= upper).

        Returns
        -------
        ndarray of shape (n,)
            Uniform on [0, 1] if the forecasts are calibrated, ties or not.
        """
        if is_censored(y):
            lower, upper = self._ranges(y).T[..., None, None]
        else:
            lower = upper = self._per_row(self._read(y))[..., None]
        shares = check_generator(random_state).random(lower.shape)
        given, missing = _given_entry(y), np.isnan(lower)
        shares[missing] = np.nan
        lower, upper = (np.where(missing, 0.0, end) for end in (lower, upper))

        def compute(block: Block, rows: Ints) -> Floats:
            below, up_to = range_levels(given(block, rows), lower[rows], upper[rows])
            return below + shares[rows] * (up_to - below)

        return self._collect(compute, *self._outputs)

    def sample(self, n_samples: int = 100, random_state: Seed = None) -> Floats:
        """Return equally weighted draws, independent between rows.

        Parameters
        ----------
        n_samples : int, default=100
            Draws per row.
        random_state : int, RandomState, Generator or None, default=None
            None takes fresh entropy and leaves NumPy's global generator alone.

        Returns
        -------
        ndarray of shape (n, n_samples)
        """
        count = check_count(n_samples, "n_samples", high=MAX_DRAWS)
        rng = check_generator(random_state)
        return self._collect(
            lambda block, _: block.sample(count, rng).mT,
            count,
            *self._outputs,
            in_order=True,
        )

    def _check_one_output(self, method: str) -> None:
        if self._n_outputs > 1:
            raise ValueError(
                f"{method} needs forecasts of one output, but these have "
                f"{self._n_outputs}. Choose one with marginal(j)."
            )

    def _read_operand(self, other: ArrayLike, name: str = "The operand") -> Floats:
        """Return a copy of the numbers, with shape (n, 1, 1) or (n, k, 1)."""
        if isinstance(other, Chunked):
            raise TypeError(
                "Two Distributions cannot be combined by arithmetic, as nothing says "
                "how they depend on each other. If they are independent, combine their "
                "samples and pass the result to Distribution.from_draws."
            )
        n, numbers = len(self), np.array(read_target64(other, name))
        if numbers.shape in [(), (n,)]:
            return np.broadcast_to(numbers, n).reshape(n, 1, 1)
        k = self._n_outputs
        tables = [(n, 1), (1, k), (n, k)] if self._outputs else []
        _check_shape(name, numbers, (), (n,), *tables)
        return np.broadcast_to(numbers, (n, k))[..., None]

    def _row_levels(self, levels: ArrayLike, name: str) -> Floats:
        """Return one level for each row, (n, 1, 1)."""
        n = len(self)
        given = check_levels(levels, name) if n or np.size(levels) else np.zeros(0)
        if given.shape not in [(), (n,)]:
            raise ValueError(
                f"{name} must be one number, or one for each of the {n} rows, got "
                f"{given.size}. For several levels in every row, use quantile."
            )
        return np.broadcast_to(given, n).reshape(n, 1, 1)

    def _read(self, y: ArrayLike) -> Floats:
        return read_target64(y, gaps=bool(self._outputs))

    def _per_row(self, y: Floats) -> Floats:
        """Return one target for each row, (n, k)."""
        n, k = len(self), self._n_outputs
        if k == 1 and y.shape == (n,):
            return y[:, None]
        if y.shape in [(), (n, k), *([(k,), (1, k)] if self._outputs else [])]:
            return np.broadcast_to(y, (n, k))
        raise ValueError(
            f"y must be a scalar or have shape {(n, *self._outputs)}, got {y.shape}."
        )

    def _ranges(self, y: ArrayLike) -> Floats:
        """Return the ends (n, 2) of a censored target."""
        ends = read_ends(y)
        if self._n_outputs > 1 or len(ends) != len(self):
            raise ValueError(
                f"A censored y needs one range for each row of one output, but it has "
                f"{len(ends)} for forecasts of shape {(len(self), *self._outputs)}."
            )
        return ends

    def _evaluate(
        self, function: Callable[[Block, Floats], Floats], y: ArrayLike, joint: bool
    ) -> Floats:
        """Evaluate a function of targets, at one per row or on a grid."""
        values = self._read(y)
        is_grid = values.ndim == 2 and len(values) in (1, len(self)) and values.shape[1]
        if is_grid and not self._outputs:
            shape = values.shape[1:]
            points = np.broadcast_to(values[:, None], (len(self), 1, *shape))
            return self._collect(lambda b, rows: function(b, points[rows]), *shape)
        points = self._per_row(values)[..., None]
        if joint:
            return self._joint(function, points)
        known = np.nan_to_num(points)
        results = self._collect(
            lambda b, rows: function(b, known[rows]), *self._outputs
        )
        return np.where(np.isnan(points).reshape(results.shape), np.nan, results)

    def _joint(self, function: Callable[[Block, Floats], Floats], y: Floats) -> Floats:
        """Evaluate a function (n,) of the observed ones among targets (n, k, ...)."""
        observed = ~np.isnan(y).reshape(y.shape[:2])
        if observed.all():
            return self._collect(lambda block, rows: function(block, y[rows]))
        results = np.full(len(self), np.nan)
        patterns, labels = np.unique(observed, axis=0, return_inverse=True)
        for i in np.flatnonzero(patterns.any(axis=1)):
            rows, columns = labels.ravel() == i, np.flatnonzero(patterns[i])
            part = self[rows]._map(partial(select_outputs, columns=columns))
            results[rows] = part._joint(function, y[rows][:, columns])
        return results


def _given_entry(y: object) -> Callable[[Block, Ints], Block]:
    """Return what conditions the block of some rows on y's entries, if it has any."""
    if (entry := read_entry(y)) is None:
        return lambda block, _: block
    return lambda block, rows: Above(block, entry[rows, None, None])


def _check_shape(name: str, array: Floats, *shapes: tuple[int, ...]) -> None:
    """Refuse an array that has none of some shapes, among which () is a number's."""
    if array.shape not in shapes:
        number = "be a number or " if () in shapes else ""
        listed = " or ".join(str(shape) for shape in dict.fromkeys(shapes) if shape)
        raise ValueError(f"{name} must {number}have shape {listed}, got {array.shape}.")
