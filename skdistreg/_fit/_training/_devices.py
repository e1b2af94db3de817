"""Which device to use, found by trying what the work will ask of it."""

import re
from collections.abc import Callable

import torch
from torch.nn import functional

from ..._warning import warn_user
from ._modes import plain_torch

Device = str | torch.device

# How torch, CUDA and cuBLAS say that other work has taken the card.
_OCCUPIED = re.compile("out of memory|ALLOC_FAILED|busy")


def _take_step(device: torch.device) -> None:
    """Run the kinds of operation of a training step, and wait for the result."""
    generator = torch.Generator(device).manual_seed(0)
    weight = torch.empty(1, 4, 4, dtype=torch.float32, device=device)
    weight.normal_(generator=generator).requires_grad_()
    loss = functional.gelu(functional.layer_norm(weight @ weight, (4,))).sum()
    if not torch.autograd.grad(loss, weight)[0].cpu().isfinite().all():
        raise RuntimeError("a gradient was not finite")


def _ones(device: torch.device, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.ones(1, 2, 2, dtype=dtype, device=device)


#: What some devices lack, such as Apple's MPS and Intel's XPU, and how to try each.
ABILITIES: dict[str, Callable[[torch.device], torch.Tensor]] = {
    "float64": lambda device: _ones(device, torch.float64).exp(),
    "linalg.qr": lambda device: torch.linalg.qr(_ones(device)).Q,
    "log_ndtr": lambda device: torch.special.log_ndtr(_ones(device)),
}


def _fault(attempt: Callable[[], object]) -> str | None:
    """Return the first line of the error that an attempt raises, if any."""
    try:
        with plain_torch(gradients=True):
            attempt()
    except Exception as error:  # torch raises a different type for each backend
        return str(error).partition("\n")[0][:200] or type(error).__name__
    return None


def _lacks(device: torch.device, ability: str) -> bool:
    return _fault(lambda: ABILITIES[ability](device).cpu()) is not None


def resolve_device(device: Device) -> torch.device:
    """Return the device to train on now, or say why it cannot be used."""
    if isinstance(device, str) and device == "auto":
        if not torch.cuda.is_available():
            return torch.device("cpu")
        # torch also finds cards that its build has no kernels for.
        if fault := _fault(lambda: _take_step(torch.device("cuda"))):
            cause = "This build of torch cannot train on the CUDA GPU"
            cure = "Install a build for the card"
            if _OCCUPIED.search(fault):
                cause, cure = "The CUDA GPU is out of memory or busy", "Free it"
            warn_user(
                f"{cause} ({fault}), so the CPU is used. {cure}, or pass device='cpu'."
            )
        return torch.device("cpu" if fault else "cuda")
    if fault := _fault(lambda: _take_step(torch.device(device))):
        raise ValueError(
            f"device={device!r} is not available ({fault}). Use 'auto' or 'cpu'."
        )
    return torch.device(device)


def check_abilities(device: torch.device, needs: dict[str, str]) -> None:
    """Refuse a device that lacks one of the `ABILITIES`, given with their purposes."""
    for ability, purpose in needs.items():
        if _lacks(device, ability):
            raise ValueError(
                f"device={str(device)!r} does not support {ability}, which is needed "
                f"for {purpose}. Do without that, or use device='cpu'."
            )


def forecast_device(device: Device) -> torch.device:
    """Return the device that the user named if it can forecast, and else the CPU."""
    named = not (isinstance(device, str) and device == "auto")
    if named and not _fault(lambda: ABILITIES["float64"](torch.device(device)).cpu()):
        return torch.device(device)
    return torch.device("cpu")
