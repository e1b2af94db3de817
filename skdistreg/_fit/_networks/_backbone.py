"""The user's own module as the trunk."""

import copy
import math
import threading
from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ..._checks import Floats
from ..._encoding import Encoding
from ..._forecast import Weights
from ..._threads import callers_threads
from ...nn import MemberCopies
from .._training import borrowed_generators, load_weights, plain_torch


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
) -> tuple[MemberCopies, int]:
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


class _InFloat64(TorchFunctionMode):
    """Promote the float32 tensors that a module holds or makes, as by ``x.float()``."""

    def __torch_function__(
        self,
        func: Callable,
        types: object,
        args: tuple = (),
        kwargs: dict | None = None,
    ) -> object:
        named = {name: _promoted(value) for name, value in (kwargs or {}).items()}
        return _promoted(func(*map(_promoted, args), **named))


def _promoted(value: object) -> object:
    is_single = isinstance(value, torch.Tensor) and value.dtype == torch.float32
    return value.double() if is_single else value  # type: ignore[attr-defined]


class Backbone:
    """The `Trunk` of a fitted network, which runs the user's ``module`` in float64.

    In a lower precision, a row's result would depend on the other rows.
    """

    def __init__(self, module: nn.Module, encoding: Encoding) -> None:
        self.module, self.encoding = module, encoding
        self._lock = threading.Lock()  # since weights are swapped in as it runs
        self._copies: MemberCopies | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.module, self.encoding)

    def _built(self, weights: Weights) -> MemberCopies:
        """Return the members' copies of the module, which have these weights."""
        own = {
            name.removeprefix("trunk."): weight
            for name, weight in weights.items()
            if name.startswith("trunk.")
        }
        if self._copies is None:
            layout, n_members = self.encoding.layout, len(next(iter(weights.values())))
            width = layout.n_continuous + layout.n_plain
            width += sum(w.shape[-1] for k, w in weights.items() if ".tables." in k)
            self._copies, _ = member_backbone(
                n_members, self.module, width, self.encoding.row_shape
            )
        load_weights(self._copies.eval(), own)
        return self._copies

    def fixed_names(self, weights: Weights) -> list[str]:
        """Return the names of its weights that are not trained."""
        with self._lock, plain_torch(gradients=False):
            tensors = self._built(weights).state_dict(prefix="trunk.", keep_vars=True)
        return [name for name, tensor in tensors.items() if not tensor.requires_grad]

    def trained(self, weights: Weights) -> list[nn.Module]:
        """Return each member's ordinary copy of the module, in evaluation mode."""
        with self._lock, plain_torch(gradients=False):
            copies, n_members = self._built(weights), len(next(iter(weights.values())))
            return [copies._of_member(member) for member in range(n_members)]

    def __call__(self, weights: Weights, x: Floats) -> Floats:
        with self._lock, callers_threads(), plain_torch(gradients=False):
            copies = self._built(weights)
            with _InFloat64():
                return copies(torch.tensor(x)).numpy()
