"""Scoring rules on torch tensors: differentiable, with one value per row.

Leading batch axes broadcast, but targets may not add axes to a batch of forecasts:
``y`` of shape (n, 1) for n rows is an error. The losses check shapes but not values, so
they never wait for a device, and a NaN in a row makes that row's loss NaN.
First derivatives are computed in closed form, also under ``torch.func.grad`` and
``vmap``. Asking for a second derivative raises a ``RuntimeError``.
"""

from ._crps import censored_crps, crps, crps_sorted
from ._energy import energy_score
from ._lcd import lcd_distance

__all__ = ["censored_crps", "crps", "crps_sorted", "energy_score", "lcd_distance"]
