"""Show what a fit found on its held-out rows."""

from collections.abc import Callable
from dataclasses import asdict

from sklearn.base import BaseEstimator
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._calibration import Diagnostics

DIAGNOSTICS_DOC = """\
diagnostics_ : Bunch
    How good the forecasts of ``n_rows`` held-out rows were: their mean ``crps``, the
    ``crps_skill`` against ignoring X, the ``coverage`` of the 90% intervals, and the
    ``total_ratio`` of the means to the targets. ``sum_coverage`` is the coverage of the
    sum of several outputs. A figure without meaning is NaN."""


class DiagnosedEstimator(BaseEstimator):
    """An estimator with ``diagnostics_``, which a notebook shows below its diagram."""

    _diagnostics = Diagnostics()  # stored models of formats 1 and 2 have none

    @property
    def diagnostics_(self) -> Bunch:
        """How good the forecasts of the held-out rows were."""
        check_is_fitted(self)
        return Bunch(**asdict(self._diagnostics))

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_
        return lambda: diagram() + self._diagnostics_html()

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if "text/html" in bundle:
            bundle["text/html"] += self._diagnostics_html()
        return bundle

    def _diagnostics_html(self) -> str:
        figures = asdict(self._diagnostics)
        if not (n_rows := figures.pop("n_rows")):
            return ""
        names = "".join(f"<th>{name}</th>" for name in figures)
        values = "".join(f"<td>{value:.3g}</td>" for value in figures.values())
        return (
            f"<table><caption>diagnostics_ on {n_rows:,} held-out rows</caption>"
            f"<tr>{names}</tr><tr>{values}</tr></table>"
        )
