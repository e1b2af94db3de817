"""Layers with a member axis."""

import copy
import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .._checks import MAX_WEIGHTS
from .._forecast import _passes
from ._library import TORCH


def _check_size(n_weights: int, what: str) -> None:
    if n_weights > MAX_WEIGHTS:
        raise ValueError(
            f"{what} would hold {n_weights:,} weights, above the limit of "
            f"{MAX_WEIGHTS:,}. Use fewer members, units, heads or components."
        )


def uniform(bound: float, *shape: int, generator: torch.Generator | None) -> Tensor:
    """Return float32 weights between -bound and bound."""
    _check_size(math.prod(shape), f"A layer of shape {shape}")
    empty = torch.empty(shape, dtype=torch.float32)
    return empty.uniform_(-bound, bound, generator=generator)


class MemberLinear(nn.Module):
    """One linear layer per member.

    Maps (M, ..., in_features) to (M, ..., out_features).

    Parameters
    ----------
    n_members, in_features, out_features : int
    generator : torch.Generator, default=None

    Examples
    --------
    >>> import torch
    >>> from skdistreg.nn import MemberLinear
    >>> MemberLinear(5, 3, 8)(torch.zeros(5, 32, 3)).shape
    torch.Size([5, 32, 8])
    """

    def __init__(
        self,
        n_members: int,
        in_features: int,
        out_features: int,
        *,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        bound = in_features**-0.5
        self.weight, self.bias = (
            nn.Parameter(
                uniform(bound, n_members, rows, out_features, generator=generator)
            )
            for rows in (in_features, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        """Apply each member's layer to its slice of ``x``."""
        if x.ndim == 3:
            return TORCH.linear(x, self.weight, self.bias)
        rows = x.reshape(len(x), -1, x.shape[-1])
        return TORCH.linear(rows, self.weight, self.bias).view(*x.shape[:-1], -1)


class MemberMLP(nn.Module):
    """Hidden layers, each one linear, then normalised, then activated.

    Maps (M, ..., in_features) to (M, ..., out_features).

    Parameters
    ----------
    n_members, in_features : int
    layer_sizes : sequence of int
        Units in each layer. With none, the module returns its input.
    activation : {"gelu", "relu", "silu"}, default="gelu"
    layer_norm : bool, default=True
        Whether to normalise each layer's units, without a learned gain.
    residual : bool, default=False
        Whether a layer as wide as the hidden layer before it adds to that one.
    generator : torch.Generator, default=None

    Attributes
    ----------
    out_features : int

    Examples
    --------
    >>> import torch
    >>> from skdistreg.nn import MemberMLP
    >>> MemberMLP(5, 3, (64, 16))(torch.zeros(5, 32, 3)).shape
    torch.Size([5, 32, 16])
    """

    def __init__(
        self,
        n_members: int,
        in_features: int,
        layer_sizes: Sequence[int],
        *,
        activation: str = "gelu",
        layer_norm: bool = True,
        residual: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        if activation not in (known := list(TORCH.activations)):
            raise ValueError(f"activation must be one of {known}, got {activation!r}.")
        sizes = [in_features, *layer_sizes]
        _check_size(n_members * sum(map(math.prod, pairwise(sizes))), "Hidden layers")
        self.layers = nn.ModuleList(
            MemberLinear(n_members, *pair, generator=generator)
            for pair in pairwise(sizes)
        )
        self.activation, self.layer_norm = activation, layer_norm
        self.residual, self.out_features = residual, sizes[-1]

    def forward(self, x: Tensor) -> Tensor:
        """Return the last layer's activations."""
        options = self.activation, self.layer_norm, self.residual
        return _passes.hidden(TORCH, x, list(self.layers), *options)


class MemberCopies(nn.Module):
    """A copy of an ordinary module for each member.

    Maps (M, B, ...) to (M, B, out_features), flattening what the module returns for
    a row. All copies start from the module's weights, and frozen ones stay frozen.
    The module itself is left untouched.

    Parameters
    ----------
    n_members : int
    module : torch.nn.Module
        Takes a batch of B rows and returns a tensor with one entry per row.

    Examples
    --------
    >>> import torch
    >>> from skdistreg.nn import MemberCopies
    >>> MemberCopies(5, torch.nn.Linear(3, 8))(torch.zeros(5, 32, 3)).shape
    torch.Size([5, 32, 8])
    """

    _row_shape: list[int] | None = None  # that flat rows are given before the module

    def __init__(self, n_members: int, module: nn.Module) -> None:
        super().__init__()
        template = copy.deepcopy(module).to("cpu", torch.float32)
        self._template = [template]  # in a list, so that torch does not register it
        self._names = []
        for i, (name, tensor) in enumerate(
            [*template.named_parameters(), *template.named_buffers()]
        ):
            self._names.append((name, tensor.shape))
            stacked = tensor.detach().reshape(1, -1).repeat(n_members, 1)
            if tensor.ndim > 1:  # as matrices, which optimisers treat specially
                stacked = stacked.view(n_members, len(tensor), -1)
            if isinstance(tensor, nn.Parameter):
                parameter = nn.Parameter(stacked, tensor.requires_grad)
                self.register_parameter(str(i), parameter)
            else:
                self.register_buffer(str(i), stacked)

    def _of_member(self, member: int) -> nn.Module:
        """Return an ordinary module with one member's weights."""
        module = copy.deepcopy(self._template[0]).eval()
        own = dict([*module.named_parameters(), *module.named_buffers()])
        for i, (name, shape) in enumerate(self._names):
            own[name].data = getattr(self, str(i))[member].detach().view(shape).clone()
        return module

    def forward(self, x: Tensor) -> Tensor:
        """Run each member's copy once on its slice of ``x``."""
        template = self._template[0].train(self.training)
        outputs = []
        for member, rows in enumerate(x):
            tensors = {
                name: getattr(self, str(i))[member].view(shape)
                for i, (name, shape) in enumerate(self._names)
            }
            if self._row_shape:
                rows = rows.reshape(len(rows), *self._row_shape)
            out = torch.func.functional_call(template, tensors, rows)
            outputs.append(out.reshape(len(rows), -1))
        return torch.stack(outputs).to(x.dtype)
