"""The user's own module as the trunk."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import nn

from ..nn import MemberCopies

_GLOBAL_GENERATORS = threading.RLock()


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


def copy_module(module: nn.Module) -> nn.Module:
    """Return a deep copy, which torch refuses for the buffers of lazy layers."""
    lazy = {
        id(buffer): nn.UninitializedBuffer()
        for buffer in module.buffers()
        if nn.parameter.is_lazy(buffer)
    }
    return copy.deepcopy(module, lazy)


def member_backbone(
    n_members: int, backbone: nn.Module, n_inputs: int
) -> tuple[nn.Module, int]:
    """Return a copy of the backbone for each member, and the width of its output."""
    template = copy_module(backbone).to("cpu", torch.float32).eval()
    probe = torch.zeros(2, n_inputs, dtype=torch.float32)
    # Only lazy layers draw numbers here, so other forecasts wait for no other fit.
    lazy = any(map(nn.parameter.is_lazy, template.parameters()))
    own = borrowed_generators(0, probe.device) if lazy else nullcontext()
    try:
        with own, torch.no_grad():
            out = template(probe)
    except Exception as error:  # whatever the user's code raises
        raise ValueError(
            f"backbone failed on a batch of shape {tuple(probe.shape)}; X has "
            f"{n_inputs} columns once encoded. The error was: {error}"
        ) from error
    if not isinstance(out, torch.Tensor) or out.shape[:1] != (2,):
        raise ValueError("backbone must return one tensor, with an entry for each row.")
    return MemberCopies(n_members, template), out[0].numel()
