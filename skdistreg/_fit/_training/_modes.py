"""Shield a fit or a forecast from the state of torch that the caller has set."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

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
