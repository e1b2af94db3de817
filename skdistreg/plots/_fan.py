"""The fan chart."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import Floats, check_levels
from ._base import OBSERVED, Forecast, RowsDisplay, one_output, place_rows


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
