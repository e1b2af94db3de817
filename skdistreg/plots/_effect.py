"""How a forecast moves with one column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .._checks import Floats, Ints, check_count, check_levels
from .._meta._columns import read_column
from .._meta._wrappers import predict_dist
from .._table import TableLike
from .._table._parsing import infer_kind, parse
from .._table._reading import Labels, Table
from ._base import Display, as_text, one_output, pick_column


@dataclass(kw_only=True, eq=False, repr=False)
class EffectDisplay(Display):
    """How the median and the bands around it move with a column: partial dependence.

    The column is set to one value in all rows, and each quantile is averaged over the
    rows. So the bands show the spread of the target, and not the error of the curve.

    Parameters
    ----------
    values : ndarray of shape (g,)
        Numbers, dates or categories of the column.
    effects : ndarray of shape (g, q)
        The mean quantiles at each value.
    quantiles : ndarray of shape (q,)
        Their rising levels.
    missing : ndarray of shape (q,), default=None
        The mean quantiles where the column is missing, if it has gaps.
    xlabel : str, default="x"
        The name of the column.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import BayesianRidge
    >>> from skdistreg.plots import EffectDisplay
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = BayesianRidge().fit(X, y)
    >>> EffectDisplay.from_estimator(model, X, "sex").effects.shape
    (2, 5)
    """

    values: NDArray
    effects: Floats
    quantiles: Floats
    missing: Floats | None = None
    xlabel: str = "x"

    @classmethod
    def from_estimator(
        cls,
        estimator: object,
        X: TableLike,
        features: int | str | Sequence[int | str],
        *,
        quantiles: ArrayLike = (0.05, 0.25, 0.5, 0.75, 0.95),
        grid_resolution: int = 30,
        subsample: int = 200,
        output: int | None = None,
        ax: Any = None,
        color: Any = "C0",
    ) -> Self:
        """Plot the effect of a column on a fitted model's forecasts.

        Parameters
        ----------
        estimator : fitted estimator
            Any model that :func:`skdistreg.predict_dist` accepts.
        X : array-like, DataFrame or sparse matrix of shape (n, n_features)
            The rows to average over, which also supply the column's values.
        features : int or str, or a list of one
            The position or name of the column.
        quantiles : float or array-like, default=(0.05, 0.25, 0.5, 0.75, 0.95)
            Levels strictly between 0 and 1. They are paired into bands from the
            outside inwards, and one that is left over becomes a line.
        grid_resolution : int, default=30
            The most values to try: the commonest categories, or values that are evenly
            spaced from the column's 1% to its 99% quantile. Durations are in seconds.
        subsample : int, default=200
            The most rows to average over. They are the same in every call.
        output : int, default=None
            Which of several outputs to plot.
        ax, color
            As in :meth:`plot`.

        Returns
        -------
        EffectDisplay
            Its categories are sorted by their effect.
        """
        levels = np.unique(check_levels(quantiles, "quantiles"))
        if levels[0] == 0 or levels[-1] == 1:
            raise ValueError(f"quantiles must be in (0, 1), got {quantiles!r}.")
        chosen = np.ravel(features).tolist()
        if len(chosen) != 1 or chosen[0] is None:
            raise ValueError(
                f"features must name one column, got {features!r}. Make a display for "
                "each column, and give each its own ax."
            )
        table, j, xlabel = pick_column(X, chosen[0], "features")
        n_points = check_count(grid_resolution, "grid_resolution", low=2)
        values, donors = choose_grid(table, j, n_points)
        rows = np.random.default_rng(0).permutation(table.shape[0])
        rows = rows[: check_count(subsample, "subsample")]
        grid = with_values_from(
            table, np.tile(rows, len(donors)), j, donors.repeat(len(rows))
        )
        dist = one_output(None, predict_dist(estimator, grid), output)[1]
        effects = dist.quantile(levels).reshape(len(donors), len(rows), -1).mean(axis=1)
        order = np.arange(len(values))
        if values.dtype.kind == "U":
            order = np.argsort(effects[order, len(levels) // 2], kind="stable")
        return cls(
            values=values[order],
            effects=effects[order],
            quantiles=levels,
            missing=effects[-1] if len(donors) > len(values) else None,
            xlabel=xlabel,
        ).plot(ax, color=color)

    def plot(self, ax: Any = None, *, color: Any = "C0") -> Self:
        """Draw on ``ax``, or on a new figure, in shades of ``color``."""
        ax = self._use_axes(ax)
        is_number = self.values.dtype.kind in "fiu"
        # A line between two values, such as those of a flag, would mean nothing.
        if self.values.dtype.kind == "U" or len(self.values) <= 2:
            x = np.arange(len(self.values))
            self._draw(x, self.effects, color, width=0.6)
            labels = [as_text(f"{v:g}" if is_number else v) for v in self.values]
            slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            ax.set_xticks(x, labels, **(slanted if len("".join(labels)) > 40 else {}))
        else:
            x = self.values
            self._draw(x, self.effects, color)
            if is_number and np.all(x % 1 == 0):
                ax.locator_params("x", integer=True)
        self._label_rows(x, self.xlabel)
        if self.missing is not None:
            self._draw_missing(self.missing, color)
        low, high = ax.dataLim.intervaly
        ax.set_ylim(top=high + 0.3 * (high - low or 1))  # room for the legend
        ax.legend(loc="upper left", fontsize="small")
        return self

    def _draw(
        self,
        x: NDArray,
        effects: Floats,
        color: Any,
        width: float = 0,
        named: bool = True,
    ) -> None:
        """Draw bands and a line; or with a width, bars and a dot for each value."""
        ax, n_bands = self.ax_, len(self.quantiles) // 2
        percent = [f"{100 * level:g}%" for level in self.quantiles]
        for i in range(n_bands):
            low, high = effects[:, i], effects[:, -1 - i]
            label = f"{percent[i]} to {percent[-1 - i]}" if named else None
            style = {"color": color, "alpha": 0.15 + 0.3 * i / n_bands, "lw": 0}
            if width:
                bars = ax.bar(x, high - low, width, low, label=label, **style)
                for bar in bars:
                    bar.sticky_edges.y.clear()
            else:
                ax.fill_between(x, low, high, label=label, **style)
        if len(percent) % 2:
            name = percent[n_bands].replace("50%", "Median") if named else None
            line = "o" if width else ".-"
            ax.plot(x, effects[:, n_bands], line, color=color, label=name)

    def _draw_missing(self, effects: Floats, color: Any) -> None:
        """Add a bar for missing values, to the right of all others."""
        ax = self.ax_
        (left, right), ticks = ax.get_xlim(), ax.get_xticks()
        step = (right - left) / min(len(self.values), 5)
        self._draw(np.array([right + step / 2]), effects[None], color, step / 2, False)
        ax.axvline(right, color="gray", linewidth=0.8)
        ax.set_xticks(ticks[(left <= ticks) & (ticks <= right)])
        ax.set_xticks([right + step / 2], ["missing"], minor=True)
        ax.set_xlim(left, right + step)


def choose_grid(table: Table, j: int, n_points: int) -> tuple[NDArray, Ints]:
    """Return some values of column j, and for each a row that holds it.

    The values are floats, dates or text. If the column has gaps, one more row follows,
    which has a gap.
    """
    column, title = read_column(table, j), table.title(j)
    kind = infer_kind(column, None, title)
    parsed = parse(column, kind, title)
    if isinstance(parsed, Labels):
        numbers = np.where(parsed.codes < 0, np.nan, parsed.codes)
    else:
        numbers = np.asarray(parsed, dtype=np.float64)
    known, gaps = np.flatnonzero(~np.isnan(numbers)), np.flatnonzero(np.isnan(numbers))
    if not len(known):
        raise ValueError(f"{title} has only missing values.")
    values, first, counts = np.unique(
        numbers[known], return_index=True, return_counts=True
    )
    chosen = np.sort(np.argsort(-counts, kind="stable")[:n_points])
    if isinstance(parsed, Labels):
        values = np.array(parsed.levels, dtype=str)[values.astype(np.intp)]
    elif len(values) > n_points:  # evenly spaced, without the extremes
        low, high = np.quantile(numbers[known], [0.01, 0.99], method="nearest")
        chosen = np.unique(values.searchsorted(np.linspace(low, high, n_points)))
    if kind == "date":
        values = np.round(1e6 * values).astype("M8[us]")
    return values[chosen], np.r_[known[first[chosen]], gaps[:1]]


def with_values_from(table: Table, rows: Ints, j: int, donors: Ints) -> TableLike:
    """Return some rows, with column j taken from others so that it keeps its type."""
    data = table.data
    if isinstance(data, nw.DataFrame):
        return data[rows].with_columns(data[:, j][donors]).to_native()
    if isinstance(data, np.ndarray) or sparse.issparse(data):
        parts = [data[rows, :j], data[donors, j : j + 1], data[rows, j + 1 :]]
        return sparse.hstack(parts, "csr") if table.is_sparse else np.hstack(parts)
    frame = data.iloc[rows].reset_index(drop=True)
    frame.isetitem(j, data.iloc[donors, j].reset_index(drop=True))
    return frame
