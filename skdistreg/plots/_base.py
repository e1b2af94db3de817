"""Axes, forecasts and horizontal positions, as all displays take them."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import Floats, check_count, read_target
from .._meta._wrappers import predict_dist
from .._table._parsing import infer_kind, parse
from .._table._reading import Table
from ..distributions import Distribution
from ..distributions._internal import Draws, Support, count_outputs, map_blocks
from ..metrics._inputs import targets_of

Forecast = Distribution | ArrayLike
Position = int | str | ArrayLike | None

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


class RowsDisplay(Display):
    """A display that ``from_predictions`` makes of forecasts against positions x."""

    from_predictions: ClassVar[Callable[..., Any]]

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        x: Position = None,
        **options: Any,
    ) -> Self:
        """Plot a fitted model's forecasts for X, and the targets y if given.

        ``x`` can also be the name or number of a column of X, and a single column is
        the default. The plot is smooth if the rows of X differ in that column alone.
        The other options are those of :meth:`from_predictions`.
        """
        values, name = _find_column(X, x)
        options.setdefault("xlabel", name)
        return cls.from_predictions(y, predict_dist(estimator, X), x=values, **options)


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
        support = _guess_support(np.atleast_3d(np.asarray(y_pred, float))[..., j])
        dist = map_blocks(dist, partial(_with_support, support=support))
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


def _find_column(X: Any, x: Position) -> tuple[Any, str | None]:
    """Return the values and the name of the column of X that ``x`` picks, if any."""
    shape = np.shape(X)
    if x is None and shape[1:] == (1,):
        x = 0
    if not isinstance(x, Integral | str):
        return x, None
    if len(shape) != 2:
        raise ValueError(f"x={x!r} picks a column, but X has shape {shape}.")
    names = list(getattr(X, "columns", []))
    if isinstance(x, str):
        if x not in names:
            raise ValueError(f"X has no column named {x!r}.")
        return X[x], x
    j = check_count(x, "x", low=0, high=shape[1] - 1)
    if names:
        return X[names[j]], str(names[j])
    if hasattr(X, "tocsc"):
        return X.tocsc()[:, [j]].toarray()[:, 0], f"Feature {j}"
    return np.asarray(X)[:, j], f"Feature {j}"


def _read_positions(values: NDArray) -> NDArray:
    """Return dates or floats, read as the estimators read a column."""
    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    if values.dtype.kind == "M":
        return values
    (column,) = Table(values[:, None], "x", None).columns()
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
    if getattr(getattr(x, "dtype", None), "tz", None) is not None:
        x = np.asarray(x, dtype="datetime64[us]")
    values = np.asarray(x)
    if values.shape != (len(dist),):
        raise ValueError(f"x must have shape ({len(dist)},), got {values.shape}.")
    values = _read_positions(values)
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        raise ValueError("x has only missing values.")
    order = known[np.argsort(values[known], kind="stable")]
    return order, values[order], label
