"""The user's own module as the trunk."""

import copy
import math
from contextlib import nullcontext

import torch
from torch import nn

from ...nn import MemberCopies
from ...nn._network import Network
from .._training import borrowed_generators


def copy_module(module: nn.Module) -> nn.Module:
    """Return a deep copy, which torch refuses for the buffers of lazy layers."""
    lazy = {
        id(buffer): nn.UninitializedBuffer()
        for buffer in module.buffers()
        if nn.parameter.is_lazy(buffer)
    }
    return copy.deepcopy(module, lazy)


def member_backbone(
    n_members: int, backbone: nn.Module, n_inputs: int, row_shape: list[int] | None
) -> tuple[nn.Module, int]:
    """Return a copy of the backbone for each member, and the width of its output."""
    template = copy_module(backbone).to("cpu", torch.float32).eval()
    if row_shape and math.prod(row_shape) != n_inputs:
        raise ValueError("An X of more than two axes must hold numbers, without gaps.")
    probe = torch.zeros(2, *(row_shape or [n_inputs]), dtype=torch.float32)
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
    copies = MemberCopies(n_members, template)
    copies._row_shape = row_shape
    return copies, out[0].numel()


def settle_precision(network: nn.Module) -> None:
    """Let a float64 network run its backbone in float32, if that cannot do otherwise.

    This is so if it calls ``x.float()``, or makes float32 tensors of its own.
    """
    for module in network.modules():
        if isinstance(module, Network) and isinstance(module.trunk, MemberCopies):
            width = module.embedding.out_features
            try:
                module.trunk(torch.zeros(1, 2, width, dtype=torch.float64))
            except RuntimeError:
                module.trunk._dtype = torch.float32
