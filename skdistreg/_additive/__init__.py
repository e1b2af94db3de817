"""A penalised additive model of location and spread, with random effects."""

from ._estimates import Estimates
from ._fitting import AdditiveFit, fit_additive
from ._model import Additive
from ._problem import AdditiveProblem

__all__ = ["Additive", "AdditiveFit", "AdditiveProblem", "Estimates", "fit_additive"]
