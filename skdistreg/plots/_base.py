"""Axes, forecasts and horizontal positions, as all displays take them."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import Floats, check_count, read_target
from .._meta._columns import read_column
from .._meta._wrappers import predict_dist
from .._table import TableLike
from .._table._columns import find_column
from .._table._parsing import infer_kind, parse
from .._table._reading import Column, Table, from_numpy, read_table
from ..distributions import Distribution
from ..distributions._internal import Draws, Support, count_outputs, map_blocks
from ..metrics._inputs import targets_of

Forecast = Distribution | ArrayLike

OBSERVED = {"s": 7, "color": "black", "alpha": 0.6, "linewidths": 0, "zorder": 3}


class Display:
    """Keeps the axes and the figure of the latest plot."""

    ax_: Any
    figure_: Any

    def _use_axes(self, ax: Any) -> Any:
        if ax is None:
            try:
                from matplotlib import pyplot
            except ImportError as error:
                raise ImportError(
                    f"{type(self).__name__} needs matplotlib, which the plot extra "
                    "provides: pip install 'skdistreg[plot]'."
                ) from error
            ax = pyplot.subplots(layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        return ax

    def _label_rows(self, x: NDArray, label: str) -> None:
        """Name both axes, for targets against positions x."""
        self.ax_.set(xlabel=as_text(label), ylabel="Target")
        if np.asarray(x).dtype.kind == "M":  # full dates would overlap
            from matplotlib.dates import ConciseDateFormatter

            axis = self.ax_.xaxis
            axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))


class ForecastDisplay(Display):
    """A display that ``from_predictions`` makes of forecasts and their targets."""

    from_predictions: ClassVar[Callable[..., Any]]

    @classmethod
    def from_estimator(
        cls, estimator: object, X: TableLike, y: ArrayLike | None = None, **options: Any
    ) -> Self:
        """Plot a fitted model's forecasts for X, and the targets y if given.

        To judge a model, use rows that it was not fitted on. The options are those of
        :meth:`from_predictions`.
        """
        return cls.from_predictions(y, predict_dist(estimator, X), **options)


class RowsDisplay(ForecastDisplay):
    """A display of forecasts against positions x."""

    @classmethod
    def from_estimator(
        cls,
        estimator: object,
        X: TableLike,
        y: ArrayLike | None = None,
        *,
        x: int | str | ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """Plot a fitted model's forecasts for X, and the targets y if given.

        ``x`` can also be the name or number of a column of X, and a single column is
        the default. The plot is smooth if the rows of X differ in that column alone.
        The other options are those of :meth:`from_predictions`.
        """
        if x is None and np.shape(X)[1:] == (1,):
            x = 0
        if isinstance(x, Integral | str):
            table, j, name = pick_column(X, x, "x")
            x = _read_positions(read_column(table, j))
            options.setdefault("xlabel", name)
        return super().from_estimator(estimator, X, y, x=x, **options)


def as_text(name: str) -> str:
    """Keep matplotlib from reading what stands between dollar signs as a formula."""
    return str(name).replace("$", r"\$")


def one_output(
    y_true: ArrayLike | None, y_pred: Forecast, output: int | None
) -> tuple[Floats | None, Distribution]:
    """Return the targets (n,) and the forecast of the output to plot."""
    if isinstance(y_pred, Distribution):
        dist = y_pred
    else:
        dist = Distribution.from_draws(y_pred)
    k = count_outputs(dist)
    if output is None and k > 1:
        raise ValueError(f"The forecast has {k} outputs: choose one with output=.")
    j = check_count(0 if output is None else output, "output", low=0, high=k - 1)
    targets = None
    if y_true is not None:
        given = np.atleast_1d(read_target(y_true, "y_true", gaps=True))
        targets = targets_of(dist, given, "y_true")[:, j]
    dist = dist.marginal(j)
    if not isinstance(y_pred, Distribution):
        draws = np.atleast_3d(np.asarray(y_pred, float))[..., j]
        dist = map_blocks(dist, partial(_with_support, support=_guess_support(draws)))
    return targets, dist


def _guess_support(draws: Floats) -> Support:
    """Find whole numbers, and piles at the extremes, in another model's draws."""
    lower, upper = (
        end if np.sum(draws == end, axis=1).max() > 1 else side * np.inf
        for side, end in [(-1, draws.min()), (1, draws.max())]
    )
    return Support(lower, upper, bool(np.all(draws == np.rint(draws))))


def _with_support(block: Any, support: Support) -> Draws:
    return Draws(
        block.values[:, 0], support=support, smoothing=block.smoothing, unit=block.unit
    )


def pick_column(X: TableLike, spec: object, parameter: str) -> tuple[Table, int, str]:
    """Return X as a table, with the position and the label of the column named."""
    if len(shape := np.shape(X)) != 2:
        raise ValueError(
            f"{parameter}={spec!r} picks a column, but X has shape {shape}."
        )
    table = read_table(X, "the display")
    j = find_column(spec, table, parameter)
    assert j is not None
    names = table.feature_names or table.column_labels
    return table, j, names[j] if names else f"Feature {j}"


def _read_positions(column: Column) -> NDArray:
    """Return dates or floats, read as the estimators read a column."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "biufM":
        return column if column.dtype.kind == "M" else column.astype(np.float64)
    try:
        kind = infer_kind(column, False, "x")
    except ValueError:
        raise ValueError("x must hold numbers, durations or dates.") from None
    numbers = np.asarray(parse(column, kind, "x"))
    return np.round(1e6 * numbers).astype("M8[us]") if kind == "date" else numbers


def place_rows(
    dist: Distribution, x: ArrayLike | None, label: str | None
) -> tuple[NDArray, NDArray, str]:
    """Return the rows that have a position, in its order; the positions; a label."""
    if x is None:
        order = np.argsort(dist.median(), kind="stable")
        return order, np.arange(len(dist)), label or "Rows, by predicted median"
    label = label or str(getattr(x, "name", None) or "x")
    values = np.asarray(x)
    if values.shape != (len(dist),):
        raise ValueError(f"x must have shape ({len(dist)},), got {values.shape}.")
    values = _read_positions(from_numpy(values))
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        raise ValueError("x has only missing values.")
    order = known[np.argsort(values[known], kind="stable")]
    return order, values[order], label
