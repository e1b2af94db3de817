"""The parameters that all network estimators share, and their checks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np
import torch

from .._checks import MAX_MEMBERS, check_count
from ..nn._layers import ACTIVATIONS

Auto: TypeAlias = Literal["auto"]
Check: TypeAlias = Callable[[Any, str], Any]  # (value, name) -> the plain value


def count(low: int = 1, high: int | None = None) -> Check:
    return lambda value, name: check_count(value, name, low=low, high=high)


def number(*, zero: bool = False, below: float = math.inf) -> Check:
    def check(value: Any, name: str) -> float:
        real = isinstance(value, Real) and not isinstance(value, bool)
        if not real or not (0 < value < below or (zero and value == 0)):
            interval = f"{'[' if zero else '('}0, {below:g})"
            raise ValueError(f"{name} must be a number in {interval}, got {value!r}.")
        return float(value)

    return check


def choice(*options: str) -> Check:
    def check(value: Any, name: str) -> str:
        if not isinstance(value, str) or value not in options:
            raise ValueError(f"{name} must be one of {list(options)}, got {value!r}.")
        return str(value)

    return check


def auto_or(inner: Check) -> Check:
    """Accept "auto" as well, and give None for it."""

    def check(value: Any, name: str) -> Any:
        if isinstance(value, str) and value == "auto":
            return None
        return inner(
            value, f"{name}, unless 'auto'," if isinstance(value, str) else name
        )

    return check


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def sizes(at_least: int) -> Check:
    def check(value: Any, name: str) -> list[int]:
        layers: Any = value.tolist() if isinstance(value, np.ndarray) else value
        layers = [layers] if isinstance(layers, Integral) else layers
        listed = isinstance(layers, list | tuple | range)
        if not listed or not at_least <= len(layers) <= 100:
            raise ValueError(
                f"{name} must list the widths of {at_least} to 100 layers, "
                f"got {value!r}."
            )
        return [check_count(size, f"Each entry of {name}") for size in layers]

    return check


def _backbone(value: Any, name: str) -> bool:
    if value is not None and not isinstance(value, torch.nn.Module):
        raise ValueError(f"{name} must be a torch.nn.Module or None, got {value!r}.")
    return value is not None


def _verbose(value: Any, name: str) -> bool:
    switch = isinstance(value, bool | np.bool_)
    return bool(value if switch else check_count(value, name, low=0))


def check_n_jobs(value: Any, name: str = "n_jobs") -> int | None:
    if value is not None and (not isinstance(value, Integral) or value == 0):
        raise ValueError(f"{name} must be None or a non-zero integer, got {value!r}.")
    return None if value is None else int(value)


def draw_seed(random_state: Any) -> int:
    """Return the seed of one fit, leaving NumPy's global generator alone."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator) or random_state is None:
        return int(np.random.default_rng(random_state).integers(2**31))
    return check_count(random_state, "random_state", low=0, high=2**32 - 1)


def resolve_device(device: Any) -> torch.device:
    """Return the device to train on now, or say why it cannot be used."""
    if isinstance(device, str) and device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
        torch.zeros(1, device=chosen).cpu()
    except Exception as error:  # torch raises a different type for each backend
        cause = str(error).partition("\n")[0][:200]
        raise ValueError(
            f"device={device!r} is not available ({cause}). Use 'auto' or 'cpu'."
        ) from error
    return chosen


@dataclass(kw_only=True, repr=False, eq=False)
class Parameters:
    """Subclasses add fields or change defaults, and inherit the constructor."""

    n_members: int = 5
    hidden_layer_sizes: Sequence[int] = (64, 64, 64)
    activation: str = "gelu"
    layer_norm: bool = True
    shortcuts: bool = True
    embed_features: bool = True
    condition_features: bool = True
    backbone: torch.nn.Module | None = None
    categorical_features: Any = "from_dtype"
    target_bounds: tuple[Any, Any] | None = None
    integer_target: bool = False
    solver: str = "soap"
    max_iter: int | Auto = "auto"
    batch_size: int | Auto = "auto"
    learning_rate: float = 5e-3
    learning_rate_schedule: str = "cosine"
    weight_decay: float = 0.1
    average_weights: bool = True
    early_stopping: bool = True
    validation_fraction: float | Auto = "auto"
    n_iter_no_change: int | Auto = "auto"
    calibrate: bool = True
    warm_start: bool = False
    device: str | torch.device = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0


# The encoder checks categorical_features and target_bounds, which need the data.
ARCHITECTURE: dict[str, Check] = {
    "n_members": count(high=MAX_MEMBERS),
    "hidden_layer_sizes": sizes(0),
    "activation": choice(*ACTIVATIONS),
    "layer_norm": flag,
    "shortcuts": flag,
    "embed_features": flag,
    "condition_features": flag,
    "backbone": _backbone,
}
TRAINING: dict[str, Check] = {
    "integer_target": flag,
    "solver": choice("soap", "adam"),
    "max_iter": auto_or(count()),
    "batch_size": auto_or(count()),
    "learning_rate": number(),
    "learning_rate_schedule": choice("cosine", "constant"),
    "weight_decay": number(zero=True),
    "average_weights": flag,
    "early_stopping": flag,
    "validation_fraction": auto_or(number(below=1)),
    "n_iter_no_change": auto_or(count()),
    "calibrate": flag,
    "warm_start": flag,
    "n_jobs": check_n_jobs,
    "verbose": _verbose,
}
