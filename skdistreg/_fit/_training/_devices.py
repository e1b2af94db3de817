"""Choose a device, and shield the work from the caller's settings of torch."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch.nn import functional

from ..._warning import warn_user

_GLOBAL_GENERATORS = threading.RLock()


@contextmanager
def plain_torch(*, gradients: bool, device_type: str = "cpu") -> Iterator[None]:
    """Set aside the caller's gradient mode, autocast and default device.

    This affects the calling thread only. ``device_type`` is where the work will run.
    """
    # Any default device slows each operation, so none is set without need.
    home = nullcontext() if torch.empty(0).is_cpu else torch.device("cpu")
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(gradients),
        torch.autocast(device_type, enabled=False),
        home,
    ):
        yield


@contextmanager
def borrowed_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators for a while, and then put them back.

    A user's dropout and lazy layers can draw from no others. Threads take turns.
    """
    gpus = []
    if device.type == "cuda":
        gpus = [torch.cuda.current_device() if device.index is None else device.index]
    with _GLOBAL_GENERATORS, torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


def _take_step(device: torch.device) -> None:
    """Run the kinds of operation of a training step, and wait for the result."""
    generator = torch.Generator(device).manual_seed(0)
    weight = torch.empty(1, 4, 4, dtype=torch.float32, device=device)
    weight.normal_(generator=generator).requires_grad_()
    loss = functional.gelu(functional.layer_norm(weight @ weight, (4,))).sum()
    if not torch.autograd.grad(loss, weight)[0].cpu().isfinite().all():
        raise RuntimeError("a gradient was not finite")


def resolve_device(device: str | torch.device) -> torch.device:
    """Return the device to train on now, or say why it cannot be used."""
    is_auto = isinstance(device, str) and device == "auto"
    if is_auto and not torch.cuda.is_available():
        return torch.device("cpu")
    try:  # torch also finds cards that are full, or that its build has no kernels for
        with plain_torch(gradients=True):
            _take_step(chosen := torch.device("cuda" if is_auto else device))
    except Exception as error:  # torch raises a different type for each backend
        fault = str(error).partition("\n")[0][:200] or type(error).__name__
        if not is_auto:
            raise ValueError(
                f"device={device!r} is not available ({fault}). Use 'auto' or 'cpu'."
            ) from error
        warn_user(
            f"torch cannot train on the CUDA GPU ({fault}), so the CPU is used. "
            "Mend that, or pass device='cpu'."
        )
        return torch.device("cpu")
    return chosen
