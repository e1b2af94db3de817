"""Import torch only when it is needed, since a forecast does without it."""

import sys
from importlib import import_module

from ._threads import callers_threads


def require_torch(purpose: str) -> None:
    """Import torch, or say that it is needed for a purpose."""
    try:
        with callers_threads():  # so that a call limits torch's threads from now on
            import_module("torch")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs PyTorch: pip install torch. Without it, skdistreg can "
            "load models, forecast, score, and fit an AdditiveRegressor.",
            name=error.name,
        ) from error


def is_module(value: object) -> bool:
    """Tell whether a value is a ``torch.nn.Module``, without importing torch."""
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Module", ()))


def is_device(value: object) -> bool:
    """Tell whether a value is a ``torch.device``, without importing torch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "device", ()))
