"""torch's form of the operations that the forward passes are written in."""

import torch
from torch import Tensor
from torch.nn import functional

from .._forecast._library import Library


def _look_up(table: Tensor, codes: Tensor) -> Tensor:
    return table.gather(1, codes[..., None].long().expand(-1, -1, table.shape[-1]))


def _unit_triangle(below: Tensor, k: int) -> Tensor:
    rows, columns = torch.tril_indices(k, k, -1, device=below.device)
    unit = torch.diag_embed(below.new_ones(*below.shape[:-1], k))
    unit[..., rows, columns] = below
    return unit


TORCH = Library(
    xp=torch,
    linear=lambda x, weight, bias: torch.baddbmm(bias, x, weight),
    split=lambda x, sizes, axis: x.split(sizes, axis),
    look_up=_look_up,
    unit_triangle=_unit_triangle,
    clip=functional.hardtanh,  # whose gradient is one operation, and clamp's five
    activations={
        "gelu": functional.gelu,
        "relu": functional.relu,
        "silu": functional.silu,
    },
    normalise=lambda x: functional.layer_norm(x, x.shape[-1:]),
    softplus=functional.softplus,
    log_softmax=lambda x: x.log_softmax(-1),
)
