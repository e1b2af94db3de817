"""Densities and point masses: of one row, and along an axis."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import Floats, check_count
from .._meta._wrappers import predict_dist
from ..distributions import Distribution
from ..distributions._internal import at_least, collect, support_of
from ._base import (
    OBSERVED,
    Display,
    Forecast,
    RowsDisplay,
    as_text,
    one_output,
    place_rows,
)

_GRID = 200  # points along either axis, at most
_VISIBLE_MASS = 1e-3


@dataclass
class _Tabulated:
    """Forecasts on a grid: ``heights`` are masses if ``integer``, else densities."""

    grid: Floats
    heights: Floats
    integer: bool
    bounds: Floats
    masses: Floats


def _tabulate(dist: Distribution) -> _Tabulated:
    support = support_of(dist)
    lower, upper = support.lower.item(), support.upper.item()
    ends = dist.quantile([0.002, 0.998])
    low, high = ends.min(), ends.max()
    margin = 0.05 * (high - low or abs(high) or 1)
    span = np.array([low - margin, high + margin])
    start, stop = span.clip(lower, upper) if lower < upper else span
    edges = np.linspace(start, stop, _GRID + 1)
    grid = (edges[1:] + edges[:-1]) / 2  # never on a bound, where pdf is a mass
    bounds, masses = [], []
    if support.integer:
        step = np.ceil((high - low + 1) / _GRID)
        grid = np.arange(low, high + step, step)
    else:
        if np.isfinite(lower):
            bounds.append(lower)
            masses.append(dist.cdf(lower))
        if lower < upper < np.inf:
            bounds.append(upper)
            masses.append(
                collect(dist, lambda b: at_least(b, np.full((b.n_rows, 1, 1), upper)))
            )
    table = np.reshape(masses, (len(bounds), len(dist))).T
    shown = table.max(axis=0) >= _VISIBLE_MASS
    heights = dist.pdf(grid[None])
    return _Tabulated(
        grid, heights, support.integer, np.array(bounds)[shown], table[:, shown]
    )


@dataclass(kw_only=True, eq=False, repr=False)
class DistributionDisplay(Display):
    """One row's forecast: a curve for its density, and stems for its point masses.

    Parameters
    ----------
    grid, density : ndarray of shape (j,)
        Values of the target and the density there; empty for an integer target.
    atoms, masses : ndarray of shape (a,)
        Values with a probability of their own, and those probabilities.
    y_true : float, default=None
        The observed target.

    Attributes
    ----------
    mass_ax_ : matplotlib Axes or None
        The axes of the point masses: a twin of ``ax_`` beside a density.

    Examples
    --------
    >>> from skdistreg.plots import DistributionDisplay
    >>> display = DistributionDisplay.from_predictions(None, [[0, 0, 0.4, 2.5]])
    >>> display.atoms, display.masses
    (array([0.]), array([0.5]))
    """

    grid: Floats
    density: Floats
    atoms: Floats
    masses: Floats
    y_true: float | None = None

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: ArrayLike | None = None, **options: Any
    ) -> Self:
        """Plot a fitted model's forecast for a row of X, and its target if given.

        The options are those of :meth:`from_predictions`.
        """
        return cls.from_predictions(y, predict_dist(estimator, X), **options)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike | None,
        y_pred: Forecast,
        *,
        row: int = 0,
        output: int | None = None,
        ax: Any = None,
        color: Any = "C0",
        name: str | None = None,
    ) -> Self:
        """Plot one of some forecasts.

        Parameters
        ----------
        y_true, output
            As in :meth:`FanChartDisplay.from_predictions`.
        y_pred : Distribution, or array-like of shape (n, m) or (n, m, k)
            The forecasts, or draws from them. Draws have point masses if they are
            whole numbers or pile up at their extremes.
        row : int, default=0
            The position of the row to plot.
        ax, color, name
            As in :meth:`plot`.

        Returns
        -------
        DistributionDisplay
        """
        targets, dist = one_output(y_true, y_pred, output)
        row = check_count(row, "row", low=0, high=len(dist) - 1)
        table = _tabulate(dist[row])
        curve, stems = (table.grid, table.heights[0]), (table.bounds, table.masses[0])
        if table.integer:
            curve, stems = stems, curve
        return cls(
            grid=curve[0],
            density=curve[1],
            atoms=stems[0],
            masses=stems[1],
            y_true=None if targets is None else float(targets[row]),
        ).plot(ax, color=color, name=name)

    def plot(
        self, ax: Any = None, *, color: Any = "C0", name: str | None = None
    ) -> Self:
        """Draw on ``ax``, or on a new figure, in ``color``, labelled with ``name``."""
        ax = self._use_axes(ax)
        self.mass_ax_, name = None, name and as_text(name)
        if len(self.grid):
            ax.plot(self.grid, self.density, color=color, label=name or "Density")
            ax.fill_between(self.grid, self.density, color=color, alpha=0.2, lw=0)
            ax.set_ylabel("Density")
        if len(self.atoms):
            self.mass_ax_ = stems = _mass_axes(ax) if len(self.grid) else ax
            stems.vlines(self.atoms, 0, self.masses, color=color, linewidth=2)
            stems.plot(self.atoms, self.masses, "o", color=color, markersize=5)
            stems.set_ylabel("Probability of a point")
            label = "Point mass" if len(self.grid) or not name else name
            ax.plot([], [], "o", color=color, markersize=5, label=label)
        if self.y_true is not None:
            ax.axvline(self.y_true, color="black", linestyle="--", label="Observed")
        ax.set_ylim(0, 1.05 * ax.dataLim.y1 or 1)
        ax.set_xlabel("Target")
        ax.legend(loc="upper right")
        return self


def _mass_axes(ax: Any) -> Any:
    """Return the twin axes for probabilities, which plots on the same axes share."""
    for other in ax.get_shared_x_axes().get_siblings(ax):
        beside = other.get_position().bounds == ax.get_position().bounds
        if beside and other.get_label() == "point masses":
            return other
    twin = ax.twinx()
    twin.set(label="point masses", ylim=(0, 1.05))
    return twin


@dataclass(kw_only=True, eq=False, repr=False)
class ConditionalDensityDisplay(RowsDisplay):
    """A heat map of the forecast density along one axis, such as a feature.

    Point masses at the target's bounds are dots whose area is their probability.

    Parameters
    ----------
    x : ndarray of shape (i,)
        Rising positions of up to 200 rows.
    grid : ndarray of shape (j,)
        Values of the target.
    density : ndarray of shape (i, j)
        Densities, or probabilities if ``integer``.
    atoms, masses : ndarray of shape (a,) and (i, a)
        Bounds of the target, and their probabilities.
    integer : bool, default=False
        Whether the target is a whole number.
    observed : pair of ndarray of shape (n,), default=None
        Positions and targets of the observations.
    xlabel : str, default="x"
        The name of the positions.

    Examples
    --------
    >>> import numpy as np
    >>> from skdistreg.plots import ConditionalDensityDisplay
    >>> x = np.linspace(0, 1, 20)
    >>> draws = np.random.default_rng(0).normal(x[:, None], size=(20, 100))
    >>> ConditionalDensityDisplay.from_predictions(None, draws, x=x).density.shape
    (20, 200)
    """

    x: NDArray
    grid: Floats
    density: Floats
    atoms: Floats
    masses: Floats
    integer: bool = False
    observed: tuple[NDArray, Floats] | None = None
    xlabel: str = "x"

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike | None,
        y_pred: Forecast,
        *,
        x: ArrayLike | None = None,
        xlabel: str | None = None,
        output: int | None = None,
        ax: Any = None,
        cmap: Any = "Blues",
        colorbar: bool = True,
    ) -> Self:
        """Plot the densities of forecasts.

        Parameters
        ----------
        y_true, y_pred, x, xlabel, output
            As in :meth:`FanChartDisplay.from_predictions`.
        ax, cmap, colorbar
            As in :meth:`plot`.

        Returns
        -------
        ConditionalDensityDisplay
        """
        targets, dist = one_output(y_true, y_pred, output)
        rows, positions, xlabel = place_rows(dist, x, xlabel)
        shown = np.unique(positions, return_index=True)[1]
        if len(shown) < 2:
            raise ValueError(
                "A map needs rows at 2 positions; DistributionDisplay shows one row."
            )
        shown = shown[np.unique(np.linspace(0, len(shown) - 1, _GRID).astype(int))]
        table = _tabulate(dist[rows[shown]])
        return cls(
            x=positions[shown],
            grid=table.grid,
            density=table.heights,
            atoms=table.bounds,
            masses=table.masses,
            integer=table.integer,
            observed=None if targets is None else (positions, targets[rows]),
            xlabel=xlabel,
        ).plot(ax, cmap=cmap, colorbar=colorbar)

    def plot(
        self, ax: Any = None, *, cmap: Any = "Blues", colorbar: bool = True
    ) -> Self:
        """Draw on ``ax``, or on a new figure, with ``cmap`` and maybe a colour bar."""
        ax = self._use_axes(ax)
        # A few very sharp rows must not use up the whole range of colours.
        top = np.quantile(self.density.max(axis=1), 0.75) or 1
        mesh = ax.pcolormesh(
            self.x, self.grid, self.density.T, cmap=cmap, vmin=0, vmax=top
        )
        if colorbar:
            label = "Probability" if self.integer else "Density"
            ax.figure.colorbar(mesh, ax=ax, label=label, extend="max")
        if len(self.atoms):
            every = slice(None, None, max(1, len(self.x) // 25))
            x, y = np.meshgrid(self.x[every], self.atoms, indexing="ij")
            dots = {"color": "C1", "linewidths": 0, "clip_on": False, "zorder": 4}
            ax.scatter(x, y, s=120 * self.masses[every], **dots)
            ax.scatter(x[:0], y[:0], s=60, color="C1", lw=0, label="Point mass of 0.5")
        if self.observed is not None:
            ax.scatter(*self.observed, label="Observed", **OBSERVED)
        self._label_rows(self.x, self.xlabel)
        if ax.get_legend_handles_labels()[0]:
            ax.legend(loc="upper left")
        return self
