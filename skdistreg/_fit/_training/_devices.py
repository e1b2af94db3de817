"""Which device to use, found by trying a training step on it."""

import torch
from torch.nn import functional

from ..._warning import warn_user
from ._modes import plain_torch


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
