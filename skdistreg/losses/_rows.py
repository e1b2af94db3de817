"""Evaluation of a per-row loss in chunks, with gradients in closed form.

A kernel returns the loss of a chunk of rows together with its gradients, while the
chunk is in the cache. Only those gradients are kept for the backward pass, so memory
follows the size of the inputs, whatever the kernel builds on the way.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._checks import check_fair

Needs = Sequence[bool]
Scored = tuple[Tensor, Sequence[Tensor | None]]
Outputs = tuple[Tensor | None, ...]
# Takes a flag per input, saying whether its gradient is needed, and then the inputs.
Kernel = Callable[..., Scored]

_CPU_CHUNK = 2**16
_ACCELERATOR_CHUNK = 2**25


def chunk_size(device: torch.device) -> int:
    """Return the number of elements that a temporary array should hold."""
    return _CPU_CHUNK if device.type == "cpu" else _ACCELERATOR_CHUNK


def align(*optional: str, **inputs: tuple[Tensor | None, str]) -> list[Tensor]:
    """Check named tensors and give them one float type and one batch shape.

    Each comes with a letter for each of its trailing axes, and axes of one letter must
    agree. Those that are ``optional`` and None are left out of the result.
    """
    given: dict[str, tuple[Any, str]] = {
        name: (tensor, axes)
        for name, (tensor, axes) in inputs.items()
        if tensor is not None or name not in optional
    }
    sizes: dict[str, int] = {}
    batches = []
    for name, (tensor, axes) in given.items():
        if not isinstance(tensor, Tensor) or tensor.is_complex():
            raise ValueError(f"{name} must be a torch tensor of real numbers.")
        n_batch = tensor.ndim - len(axes)
        if n_batch < 0:
            raise _shape_error(given)
        for axis, size in zip(axes, tensor.shape[n_batch:], strict=True):
            if size == 0 or sizes.setdefault(axis, size) != size:
                raise _shape_error(given)
        batches.append(tensor.shape[:n_batch])

    batch = batches[0]
    if any(other != batch for other in batches):
        try:
            batch = torch.Size(np.broadcast_shapes(*batches))
        except ValueError:
            raise _shape_error(given) from None
        # Shapes (n, m) and (n, 1) would otherwise score every row against every target.
        if 0 < len(batches[0]) < len(batch):
            raise _shape_error(given)
    dtypes = (tensor.dtype for tensor, _ in given.values())
    dtype = reduce(torch.promote_types, dtypes, torch.float32)
    return [
        (t if own == batch else t.expand(batch + t.shape[len(own) :])).to(dtype)
        for (t, _), own in zip(given.values(), batches, strict=True)
    ]


def _shape_error(given: dict[str, tuple[Tensor, str]]) -> ValueError:
    expected = (f"{k} ({', '.join(['...', *axes])})" for k, (_, axes) in given.items())
    got = (f"{k} {tuple(getattr(t, 'shape', ()))}" for k, (t, _) in given.items())
    return ValueError(
        f"Expected shapes {', '.join(expected)} with matching batch axes and no empty "
        f"named axis, got {', '.join(got)}."
    )


def pair_count(n_draws: int, fair: bool) -> int:
    """Return the number of ordered pairs that the spread term averages over."""
    if check_fair(fair) and n_draws < 2:
        raise ValueError("fair=True needs at least 2 draws per row, got 1.")
    return n_draws * (n_draws - fair)


def score_rows(
    kernel: Kernel, inputs: Sequence[Tensor], batch: torch.Size, row_size: int
) -> Tensor:
    """Apply ``kernel``, which builds ``row_size`` elements a row, to aligned inputs."""
    device = inputs[0].device
    n_rows = max(1, chunk_size(device) // row_size)
    kind = device.type
    # torch 2.11 cannot compile `is_autocast_available`, which is False for "meta".
    if kind != "meta" and torch.is_autocast_enabled(kind):
        with torch.autocast(kind, enabled=False):
            return score_rows(kernel, inputs, batch, row_size)
    if torch._C._are_functorch_transforms_active():
        needs = [True] * len(inputs)  # a tensor hides what the outer transforms need
        return _TransformableRowLoss.apply(kernel, needs, batch, n_rows, *inputs)[0]
    needs = [torch.is_grad_enabled() and tensor.requires_grad for tensor in inputs]
    return _RowLoss.apply(kernel, needs, batch, n_rows, *inputs)[0]


def _chunks(batch: Sequence[int], n_rows: int) -> Iterator[tuple[int | slice, ...]]:
    """Yield indices of about ``n_rows`` rows; unlike a reshape, they copy nothing."""
    axis = next(i for i in range(len(batch)) if math.prod(batch[i + 1 :]) <= n_rows)
    step = n_rows // math.prod(batch[axis + 1 :])
    for outer in itertools.product(*map(range, batch[:axis])):
        for start in range(0, batch[axis], step):
            yield (*outer, slice(start, start + step))


def _loss_and_slopes(
    kernel: Kernel, needs: Needs, batch: Sequence[int], n_rows: int, *inputs: Tensor
) -> Outputs:
    if math.prod(batch) <= n_rows:
        loss, grads = kernel(needs, *inputs)
    else:
        loss = inputs[0].new_empty(batch)
        grads = [
            tensor.new_empty(tensor.shape) if need else None
            for tensor, need in zip(inputs, needs, strict=True)
        ]
        for rows in _chunks(batch, n_rows):
            loss[rows], parts = kernel(needs, *(t[rows] for t in inputs))
            for grad, part in zip(grads, parts, strict=False):
                if grad is not None and part is not None:
                    grad[rows] = part
    return loss, *(g if need else None for g, need in zip(grads, needs, strict=False))


def _keep_slopes(ctx: Any, inputs: object, output: Outputs) -> None:
    ctx.save_for_backward(*output[1:])
    ctx.set_materialize_grads(False)


class _RowLoss(torch.autograd.Function):
    """Give the loss and its slopes, which as outputs cannot pass for constants."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Outputs:
        output = _loss_and_slopes(*inputs)
        _keep_slopes(ctx, inputs, output)
        return output

    @staticmethod
    def backward(ctx: Any, upstream: Tensor | None, *second: Tensor | None) -> Outputs:
        # The compiler passes a gradient for every output, used or not.
        if any(g is not None for g in second) and not torch.compiler.is_compiling():
            raise RuntimeError(
                "skdistreg's losses have no second derivatives: their gradients are "
                "computed in closed form, outside autograd."
            )
        grads = [
            None
            if slope is None or upstream is None
            else slope * upstream[(..., *[None] * (slope.ndim - upstream.ndim))]
            for slope in ctx.saved_tensors
        ]
        return (None, None, None, None, *grads)


class _TransformableRowLoss(_RowLoss):
    """The same in the form that ``torch.func`` needs, which is slower to call."""

    forward = staticmethod(_loss_and_slopes)  # type: ignore[assignment]
    setup_context = staticmethod(_keep_slopes)

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], *arguments: Any) -> tuple[Outputs, int]:
        """Make the mapped axis one more batch axis."""
        kernel, needs, batch, n_rows, *given = arguments
        inputs = [
            t.expand(info.batch_size, *t.shape) if axis is None else t.movedim(axis, 0)
            for t, axis in zip(given, axes[4:], strict=True)
        ]
        batch = info.batch_size, *batch
        return _TransformableRowLoss.apply(kernel, needs, batch, n_rows, *inputs), 0
