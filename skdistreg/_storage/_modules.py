"""A torch module as plain values and arrays, which need no GPU and which skops reads.

A description lists each module and tensor once, so shared layers and tied weights
stay shared. A standard layer is named; any other class is held as itself, which leaves
it to the file's format to import or refuse it. In a module's attributes every tuple is
a (tag, content) pair.
"""

import inspect
import io
import pickle
from collections import OrderedDict
from contextlib import suppress
from copy import deepcopy
from types import FunctionType
from typing import Any

import torch
from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.modules.linear import NonDynamicallyQuantizableLinear

Description = dict[str, list[dict[str, Any]]]

_LAYERS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (*vars(nn.modules).values(), NonDynamicallyQuantizableLinear)
    if isinstance(kind, type) and issubclass(kind, nn.Module)
}
_DTYPES = {str(v): v for v in vars(torch).values() if isinstance(v, torch.dtype)}


class _Opaque(Exception):
    """The module holds something that a description would get wrong."""


def pack_module(module: nn.Module) -> Description | nn.Module:
    """Return a module's description or, failing that, the module on the CPU."""
    return describe_module(module) or _on_cpu(module)


def unpack_module(packed: Description | nn.Module) -> nn.Module:
    """Undo `pack_module`."""
    return packed if isinstance(packed, nn.Module) else build_module(packed)


def describe_module(module: nn.Module) -> Description | None:
    """Return the description of a module, if it has one."""
    describer = _Describer()
    try:
        describer.value(module)
    except _Opaque:
        return None
    return describer.description


class _Describer:
    def __init__(self) -> None:
        self.description: Description = {"modules": [], "tensors": []}
        self.seen: dict[int, tuple[Any, int]] = {}  # holding an object reserves its id

    def value(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, nn.Module | torch.Tensor):
            return self.reference(value)
        if kind is list:
            return [self.value(item) for item in value]
        if kind in (tuple, torch.Size):
            return "tuple", self.value(list(value))
        if kind is dict:
            return {key: self.value(item) for key, item in value.items()}
        if kind is OrderedDict:
            return "ordered", self.value(dict(value))
        if kind is torch.dtype:
            return "dtype", str(value)
        if _torch_objects(value):
            raise _Opaque
        return ("other", value) if isinstance(value, tuple) else value

    def reference(self, value: Any) -> tuple[str, int]:
        table = "modules" if isinstance(value, nn.Module) else "tensors"
        if id(value) not in self.seen:
            entry: dict[str, Any] = {}
            self.seen[id(value)] = value, len(self.description[table])
            self.description[table].append(entry)
            entry |= self.module(value) if table == "modules" else _tensor(value)
        return table, self.seen[id(value)][1]

    def module(self, module: nn.Module) -> dict[str, Any]:
        kind: Any = type(module)
        standard = _LAYERS.get(kind.__name__) is kind
        if standard and isinstance(module, LazyModuleMixin):
            # Its hooks refer to itself, so only its constructor can make another.
            given = {name: getattr(module, name) for name in _lazy_arguments(kind)}
            if "bias" in given:
                given["bias"] = given["bias"] is not None
            return {"class": kind.__name__, "arguments": self.value(given)}
        if any(
            getattr(kind, name) is not getattr(object, name)
            for name in ("__reduce__", "__reduce_ex__", "__new__")
        ):
            raise _Opaque
        try:
            state = module.__getstate__()
        except (RuntimeError, pickle.PickleError) as error:  # parametrised or scripted
            raise _Opaque from error
        if type(state) is not dict:
            raise _Opaque
        # Empty tables of hooks are left to the torch that loads the module.
        blank = {name for name, value in vars(nn.Module()).items() if not value}
        state = {k: v for k, v in state.items() if k not in blank or v}
        return {
            "class": kind.__name__ if standard else kind,
            "state": self.value(state),
        }


def _lazy_arguments(kind: type) -> list[str]:
    names = inspect.signature(kind).parameters
    return [name for name in names if name not in ("device", "dtype")]


def _tensor(tensor: torch.Tensor) -> dict[str, Any]:
    if type(tensor) not in (torch.Tensor, nn.Parameter):
        raise _Opaque
    try:
        exact = tensor.float() if tensor.dtype is torch.bfloat16 else tensor
        values = exact.numpy(force=True)
    except (TypeError, RuntimeError) as error:  # sparse, quantised or without data
        raise _Opaque from error
    return {
        "values": values,
        "dtype": str(tensor.dtype),
        "parameter": isinstance(tensor, nn.Parameter),
        "requires_grad": tensor.requires_grad,
    }


@torch.inference_mode(False)
def build_module(description: Description) -> nn.Module:
    """Return the module, on the CPU, that has this description."""
    tables: dict[str, Any] = {"dtype": _DTYPES, "modules": [], "tensors": []}

    def build(value: Any) -> Any:
        if type(value) is list:
            return [build(item) for item in value]
        if type(value) is dict:
            return {key: build(item) for key, item in value.items()}
        if type(value) is not tuple:
            return value
        tag, content = value
        if tag in tables:
            return tables[tag][content]
        if tag == "other":
            return content
        return {"tuple": tuple, "ordered": OrderedDict}[tag](build(content))

    for entry in description["tensors"]:
        tensor = torch.from_numpy(entry["values"].copy()).to(_DTYPES[entry["dtype"]])
        if entry["parameter"]:
            tensor = nn.Parameter(tensor, requires_grad=False)
        tables["tensors"].append(tensor.requires_grad_(entry["requires_grad"]))
    for entry in description["modules"]:
        kind = entry["class"]
        kind = _LAYERS[kind] if isinstance(kind, str) else kind
        if "state" in entry and issubclass(kind, nn.Module):
            module = object.__new__(kind)
        elif kind in _LAYERS.values() and issubclass(kind, LazyModuleMixin):
            given = build(entry["arguments"])
            module = kind(**{k: given[k] for k in _lazy_arguments(kind) if k in given})
        else:
            raise ValueError(f"{kind!r} is not a layer that can be built.")
        tables["modules"].append(module)
    # Children come first, since a module's __setstate__ may look at them.
    pairs = list(zip(tables["modules"], description["modules"], strict=True))
    for module, entry in reversed(pairs):
        if "state" in entry:
            module.__setstate__(vars(nn.Module()) | build(entry["state"]))
    return tables["modules"][0]


def _torch_objects(value: Any) -> list[Any]:
    """Return the modules and tensors that pickling a value would reach."""
    found = []

    class Finder(pickle.Pickler):
        def persistent_id(self, item: Any) -> int | None:
            if isinstance(item, nn.Module | torch.Tensor):
                found.append(item)
            return 0 if isinstance(item, torch.Tensor | type | FunctionType) else None

    # What cannot be pickled is for the real pickler to report, if there is one.
    with suppress(Exception):
        Finder(io.BytesIO()).dump(value)
    return found


def _on_cpu(module: nn.Module) -> nn.Module:
    """Return a module all of whose tensors, registered or not, are on the CPU."""
    tensors = [t for t in _torch_objects(module) if isinstance(t, torch.Tensor)]
    away = [t for t in tensors if t.device.type not in ("cpu", "meta")]
    if not away:
        return module
    moved = {id(t): t.detach().cpu() for t in away if not isinstance(t, nn.Parameter)}
    return deepcopy(module, moved).cpu()


def weight_shapes(module: nn.Module) -> dict[str, list[int] | None]:
    """Return the shapes of a module's weights; None where a lazy layer has none."""
    return {
        name: None if nn.parameter.is_lazy(tensor) else list(tensor.shape)
        for name, tensor in module.state_dict(keep_vars=True).items()
        if isinstance(tensor, torch.Tensor)
    }
