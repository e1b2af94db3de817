"""A penalised additive model of location and spread, with random effects."""

from ._estimates import Estimates
from ._model import Additive
from ._problem import AdditiveProblem
from ._procedure import AdditiveFit, fit_additive

__all__ = ["Additive", "AdditiveFit", "AdditiveProblem", "Estimates", "fit_additive"]
