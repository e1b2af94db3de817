"""Record a training step as a CUDA graph, and save launching its operations."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch
from torch import Tensor


def can_record(device: torch.device) -> bool:
    """Tell whether steps on this device can be recorded."""
    return device.type == "cuda"


@cache
def _side_stream(device: torch.device, thread: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def _aside(device: torch.device) -> Iterator[None]:
    """Work on this thread's side stream, which takes turns with the current one."""
    main = torch.cuda.current_stream(device)
    side = _side_stream(device, threading.get_ident())
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        main.wait_stream(side)


class Replay:
    """Take two steps eagerly, record the third, and replay it from then on.

    A step that cannot be recorded stays eager. This object never holds the step, so it
    is in no cycle of references: a graph that the garbage collector frees while another
    is being recorded would make that recording fail.
    """

    def __init__(self) -> None:
        self.release()

    def release(self) -> None:
        """Free the graph, and start again."""
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._count = 0

    def __call__(self, step: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Return ``step(*inputs)``, for inputs that always have the same shapes."""
        self._inputs = self._inputs or [tensor.clone() for tensor in inputs]
        for own, tensor in zip(self._inputs, inputs, strict=True):
            own.copy_(tensor)
        self._count += 1
        if self._count == 3:
            with suppress(RuntimeError), _aside(inputs[0].device):
                self._record(step)
        if self._graph:
            self._graph.replay()  # at once, since recording runs nothing
        else:
            with _aside(inputs[0].device):
                self._result = step(*self._inputs)
        return self._result.clone()

    def _record(self, step: Callable[..., Tensor]) -> None:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            self._result = step(*self._inputs)
        finally:
            graph.capture_end()
        self._graph = graph
