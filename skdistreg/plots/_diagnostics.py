"""How well a fit went: the calibration of its forecasts, and its course of training."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom, kstwo
from sklearn.utils.validation import check_is_fitted

from .._censoring import is_censored
from .._checks import Floats, Seed, check_count, check_generator
from .._meta._wrappers import unwrap
from ..distributions import Distribution
from ..metrics._calibration import pit_values
from ._base import Display, Forecast, ForecastDisplay, as_text, one_output

_MAX_BINS = 10_000


@dataclass(kw_only=True, eq=False, repr=False)
class _PITDisplay(ForecastDisplay):
    pit: Floats
    plot: ClassVar[Callable[..., Any]]  # each display has its own options

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: Forecast,
        *,
        output: int | None = None,
        random_state: Seed = 0,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Judge forecasts by the observed targets.

        Parameters
        ----------
        y_true : array-like of shape (n,) or (n, k)
            Observed targets.
        y_pred, output
            As in :meth:`FanChartDisplay.from_predictions`.
        random_state : int, Generator or RandomState, default=0
            Places the targets that fall on a point mass.
        ax, **style
            As in :meth:`plot`.

        Returns
        -------
        The display.
        """
        if is_censored(y_true) and isinstance(y_pred, Distribution):
            pit = y_pred.pit(y_true, check_generator(random_state)).ravel()
            return cls(pit=pit).plot(ax, **style)
        targets, dist = one_output(y_true, y_pred, output)
        if targets is None:
            raise ValueError(f"{cls.__name__} needs the observed targets.")
        rows = ~np.isnan(targets)
        forecast: Forecast = dist[rows]
        if not isinstance(y_pred, Distribution):
            forecast = np.atleast_3d(y_pred)[rows, :, output or 0]
        pit = pit_values(targets[rows], forecast, random_state=random_state)
        return cls(pit=pit).plot(ax, **style)

    def _draw_reference(
        self, line: ArrayLike, low: ArrayLike, high: ArrayLike, label: str
    ) -> None:
        """Show what calibrated forecasts give, once for all plots on these axes."""
        if "Calibrated" not in self.ax_.get_legend_handles_labels()[1]:
            self.ax_.plot([0, 1], line, "k--", linewidth=1, label="Calibrated")
            self.ax_.fill_between(
                [0, 1], low, high, color="gray", alpha=0.25, linewidth=0, label=label
            )


class PITHistogramDisplay(_PITDisplay):
    """The histogram of PIT values, which is flat for calibrated forecasts.

    A U shape means that the forecasts are too narrow, a hump that they are too wide,
    and a slope that they are biased.

    Parameters
    ----------
    pit : ndarray of shape (n,)
        PIT values, randomised at point masses.

    Examples
    --------
    >>> from skdistreg.plots import PITHistogramDisplay
    >>> PITHistogramDisplay.from_predictions([29.5], [range(99)]).pit.round(1)
    array([0.3])
    """

    def plot(
        self,
        ax: Any = None,
        *,
        n_bins: int = 10,
        name: str = "Forecast",
        color: Any = None,
    ) -> Self:
        """Draw ``n_bins`` bars on ``ax``, or on a new figure, labelled ``name``."""
        n_bins = check_count(n_bins, "n_bins", high=_MAX_BINS)
        ax, n = self._use_axes(ax), len(self.pit)
        bars = {"alpha": 0.6, "edgecolor": "white", "color": color}
        label = as_text(name)
        ax.hist(self.pit, bins=n_bins, range=(0, 1), density=True, label=label, **bars)
        low, high = np.array(binom.interval(0.95, n, 1 / n_bins)) * n_bins / n
        self._draw_reference([1, 1], low, high, "95% range of a bar")
        ax.set(xlabel="PIT value", ylabel="Density", xlim=(0, 1))
        ax.set_ylim(0, 1.3 * ax.dataLim.y1)
        ax.legend(loc="upper center")
        return self


class CalibrationCurveDisplay(_PITDisplay):
    """How often targets fall below each quantile, against that quantile's level.

    Calibrated forecasts follow the diagonal, and 95% of the time their whole curve
    stays inside the band.

    Parameters
    ----------
    pit : ndarray of shape (n,)
        PIT values, randomised at point masses.

    Examples
    --------
    >>> from skdistreg.plots import CalibrationCurveDisplay
    >>> display = CalibrationCurveDisplay.from_predictions([1, 2], [[0, 3], [1, 4]])
    >>> display.ax_.get_xlabel()
    'Level of the quantile'
    """

    def plot(
        self, ax: Any = None, *, name: str = "Forecast", color: Any = None
    ) -> Self:
        """Draw the curve on ``ax``, or on a new figure, labelled ``name``."""
        ax, n = self._use_axes(ax), len(self.pit)
        levels = np.linspace(0, 1, 201)
        shares = np.sort(self.pit).searchsorted(levels, side="right") / n
        ax.plot(levels, shares, color=color, label=as_text(name))
        diagonal, gap = np.array([0, 1]), kstwo.ppf(0.95, n)
        self._draw_reference(diagonal, diagonal - gap, diagonal + gap, "95% band")
        ax.set(xlabel="Level of the quantile", ylabel="Share of targets below it")
        ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
        ax.legend(loc="upper left")
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class LossCurveDisplay(Display):
    """Training and validation loss by epoch, one line for each ensemble member.

    A dot marks each member's lowest validation loss.

    Parameters
    ----------
    epochs : ndarray of shape (n_checks,)
        When the losses were measured.
    loss : ndarray of shape (n_checks, n_members)
        Training losses. NaN is left blank.
    validation_loss : ndarray of shape (n_checks, n_members), default=None
        Validation losses.

    Examples
    --------
    >>> from skdistreg.plots import LossCurveDisplay
    >>> display = LossCurveDisplay(epochs=[1, 2], loss=[[0.9], [0.5]]).plot()
    >>> display.ax_.get_xlabel()
    'Epoch'
    """

    epochs: Floats
    loss: Floats
    validation_loss: Floats | None = None

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot the curves of a fitted model, wrapped or not, on ``ax``."""
        model = unwrap(estimator).estimator
        check_is_fitted(model)
        if not hasattr(model, "loss_curve_"):
            raise ValueError(
                f"{type(model).__name__} has no loss_curve_. If it is made of other "
                "estimators, plot one of its estimators_."
            )
        return cls(
            epochs=model.curve_epochs_,
            loss=model.loss_curve_,
            validation_loss=model.validation_loss_curve_,
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax = self._use_axes(ax)
        style = {"linewidth": 1, "marker": "." if len(self.epochs) == 1 else None}
        ax.plot(self.epochs, self.loss, color="C0", **style)[0].set_label("Training")
        if self.validation_loss is not None:
            losses = np.asarray(self.validation_loss)
            ax.plot(self.epochs, losses, color="C1", **style)[0].set_label("Validation")
            best = np.where(np.isnan(losses), np.inf, losses).argmin(axis=0)
            lowest = losses[best, np.arange(len(best))]
            epochs = np.asarray(self.epochs)[best]
            ax.scatter(epochs, lowest, s=15, color="black", zorder=3, label="Best")
        ax.set(xlabel="Epoch", ylabel="Loss")
        ax.legend(loc="upper right")
        return self
