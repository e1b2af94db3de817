"""Forecasts themselves: one row's density, and densities or intervals along an axis."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import Floats, check_count, check_levels
from ..distributions import Distribution
from ..distributions._internal import collect, mass_on, support_of
from ._base import (
    OBSERVED,
    Forecast,
    ForecastDisplay,
    RowsDisplay,
    as_text,
    one_output,
    place_rows,
)

_GRID = 200  # points along either axis, at most
_VISIBLE_MASS = 1e-3


def _tabulate(dist: Distribution) -> tuple[Floats, Floats, Floats, Floats]:
    """Return a grid, the pdf on it, the bounds that have mass, and their masses."""
    support = support_of(dist)
    lower, upper = support.lower.item(), support.upper.item()
    ends = dist.quantile([0.002, 0.998])
    low, high = ends.min(), ends.max()
    margin = 0.05 * (high - low or abs(high) or 1)
    span = np.array([low - margin, high + margin])
    start, stop = span.clip(lower, upper) if lower < upper else span
    edges = np.linspace(start, stop, _GRID + 1)
    grid = (edges[1:] + edges[:-1]) / 2  # never on a bound, where pdf is a mass
    bounds = np.unique([end for end in (lower, upper) if np.isfinite(end)])
    if support.integer:
        step = np.ceil((high - low + 1) / _GRID)
        grid, bounds = np.arange(low, high + step, step), bounds[:0]
    masses = np.zeros((len(dist), len(bounds)))
    for mass, bound in zip(masses.T, bounds, strict=True):
        mass[:] = collect(dist, partial(mass_on, bound=bound, is_upper=bound > lower))
    shown = masses.max(axis=0) >= _VISIBLE_MASS
    return grid, dist.pdf(grid[None]), bounds[shown], masses[:, shown]


@dataclass(kw_only=True, eq=False, repr=False)
class DistributionDisplay(ForecastDisplay):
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
        grid, density, atoms, masses = _tabulate(dist[row])
        if support_of(dist).integer:
            grid, density, atoms, masses = atoms, masses, grid, density
        return cls(
            grid=grid,
            density=density[0],
            atoms=atoms,
            masses=masses[0],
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
        grid, density, atoms, masses = _tabulate(dist[rows[shown]])
        return cls(
            x=positions[shown],
            grid=grid,
            density=density,
            atoms=atoms,
            masses=masses,
            integer=support_of(dist).integer,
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


@dataclass(kw_only=True, eq=False, repr=False)
class FanChartDisplay(RowsDisplay):
    """Nested central intervals and the median, row by row.

    Parameters
    ----------
    x : ndarray of shape (n,)
        Rising positions of the rows.
    median : ndarray of shape (n,)
        The forecasts' medians.
    intervals : ndarray of shape (n, c, 2)
        Lower and upper ends for each coverage.
    coverages : ndarray of shape (c,)
        Falling probabilities of the intervals.
    y_true : ndarray of shape (n,), default=None
        Observed targets.
    xlabel : str, default="x"
        The name of the positions.

    Examples
    --------
    >>> from skdistreg.plots import FanChartDisplay
    >>> draws = [[0, 1, 2], [2, 4, 6]]
    >>> FanChartDisplay.from_predictions([1, 5], draws, x=[2020, 2021]).median
    array([1., 4.])
    """

    x: NDArray
    median: Floats
    intervals: Floats
    coverages: Floats
    y_true: Floats | None = None
    xlabel: str = "x"

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike | None,
        y_pred: Forecast,
        *,
        x: ArrayLike | None = None,
        xlabel: str | None = None,
        coverages: ArrayLike = (0.5, 0.8, 0.95),
        output: int | None = None,
        ax: Any = None,
        color: Any = "C0",
    ) -> Self:
        """Plot forecasts.

        Parameters
        ----------
        y_true : array-like of shape (n,) or (n, k), or None
            Observed targets.
        y_pred : Distribution, or array-like of shape (n, m) or (n, m, k)
            The forecasts, or draws from them.
        x : array-like of shape (n,), default=None
            Numbers, durations (shown in seconds) or dates that place the rows; rows
            where it is missing are left out. By default rows are ranked by their
            median.
        xlabel : str, default=None
            The name of ``x``.
        coverages : float or array-like, default=(0.5, 0.8, 0.95)
            Probabilities of the intervals.
        output : int, default=None
            Which of several outputs to plot.
        ax, color
            As in :meth:`plot`.

        Returns
        -------
        FanChartDisplay
        """
        targets, dist = one_output(y_true, y_pred, output)
        falling = np.unique(check_levels(coverages, "coverages"))[::-1]
        rows, positions, xlabel = place_rows(dist, x, xlabel)
        levels = 0.5 + falling[:, None] * [-0.5, 0.5]
        values = dist[rows].quantile([0.5, *levels.ravel()])
        return cls(
            x=positions,
            median=values[:, 0],
            intervals=values[:, 1:].reshape(len(rows), -1, 2),
            coverages=falling,
            y_true=None if targets is None else targets[rows],
            xlabel=xlabel,
        ).plot(ax, color=color)

    def plot(self, ax: Any = None, *, color: Any = "C0") -> Self:
        """Draw on ``ax``, or on a new figure, in shades of ``color``."""
        ax = self._use_axes(ax)
        for i, coverage in enumerate(self.coverages):
            ax.fill_between(
                self.x,
                *self.intervals[:, i].T,
                color=color,
                alpha=0.15 + 0.3 * i / len(self.coverages),
                linewidth=0,
                label=f"{100 * coverage:g}% interval",
            )
        ax.plot(self.x, self.median, color=color, label="Median")
        if self.y_true is not None:
            ax.scatter(self.x, self.y_true, label="Observed", **OBSERVED)
        self._label_rows(self.x, self.xlabel)
        ax.legend(loc="upper left")
        return self
