"""Between a model and JSON, with its arrays kept aside.

None, booleans, integers, finite floats, strings and lists stand for themselves.
Anything else is a JSON object of one entry, ``{tag: content}``.
"""

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._torch import is_device, is_module, require_torch
from . import _known
from ._container import ARRAY_DTYPE, Arrays
from ._format import PickleMixin, pop_requests, set_requests, stamped

if TYPE_CHECKING:
    from torch import nn

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_STEPPED = {"range": range, "slice": slice}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Encoder:
    """Turn values into JSON, and collect their arrays."""

    def __init__(self) -> None:
        self.arrays: Arrays = []
        self._names = _known.names()
        self._own_backbone: tuple[str, Any] | None = None

    def encode(self, value: Any, where: str) -> Any:
        """Return a value's JSON; ``where`` names the value in an error."""
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return [self.encode(item, where) for item in value]
        tag, content = self._tagged(value, where)
        return {tag: content}

    def _tagged(self, value: Any, where: str) -> tuple[str, Any]:
        kind, names = type(value), self._names
        if kind is dict:
            return "dict", self.encode([list(pair) for pair in value.items()], where)
        if kind in _COLLECTIONS.values():
            return kind.__name__, self.encode(list(value), where)
        if kind in _STEPPED.values():
            ends = [value.start, value.stop, value.step]
            return kind.__name__, self.encode(ends, where)
        if isinstance(value, np.generic):
            return "scalar", self.encode(np.asarray(value), where)
        if kind in (np.ndarray, np.memmap):
            return self._array(value, where)
        if kind.__module__.split(".")[0] == "pandas" and hasattr(value, "ndim"):
            return self._array(np.asarray(value), where)  # such as a choice of columns
        if isinstance(value, np.dtype) and _is_plain(value.str):
            return "dtype", value.str
        if kind is np.random.RandomState:
            return "random_state", self._random(value.get_state(legacy=False), where)
        if kind is np.random.Generator:
            return "generator", self._random(value.bit_generator.state, where)
        if is_device(value):
            return "device", str(value)
        if is_module(value):
            return self._backbone(value, where)
        if id(value) in names:
            return "constant", names[id(value)]
        if _known.class_of(names.get(id(kind), "")):
            return "object", self._object(value)
        raise _unstorable(getattr(value, "__name__", kind.__name__), where)

    def _array(self, array: Any, where: str) -> tuple[str, Any]:
        if array.dtype == object:
            return "objects", [array.shape, self.encode(array.ravel().tolist(), where)]
        if not ARRAY_DTYPE.fullmatch(array.dtype.str):
            raise _unstorable(f"an array of {array.dtype}", where)
        self.arrays.append(array)
        return "array", len(self.arrays) - 1

    def _random(self, state: Any, where: str) -> Any:
        if state["bit_generator"] not in _BIT_GENERATORS:
            raise _unstorable(state["bit_generator"], where)
        return self.encode(state, where)

    def _object(self, value: Any) -> dict[str, Any]:
        ours = isinstance(value, PickleMixin)
        state = stamped(value) if ours else dict(value.__getstate__() or {})
        if isinstance(value, Pipeline):
            state["memory"] = None
        owner, requests = type(value).__name__, pop_requests(type(value), state)
        return {
            "class": self._names[id(type(value))],
            "state": {k: self.encode(v, f"{owner}.{k}") for k, v in state.items()},
            "requests": requests,
        }

    def _backbone(self, module: "nn.Module", where: str) -> tuple[str, Any]:
        from ._modules import describe_module, weight_shapes

        if (description := describe_module(module)) is not None:
            try:
                Encoder().encode(description, where)  # a trial, to keep no stray arrays
            except ValueError:
                pass
            else:
                return "layers", self.encode(description, where)
        shapes = weight_shapes(module)
        self._own_backbone = self._own_backbone or (repr(module), shapes)
        if self._own_backbone != (repr(module), shapes):
            raise _unstorable("two different backbones of your own classes", where)
        return "own_backbone", {"name": type(module).__name__, "shapes": shapes}


class Decoder:
    """Undo `Encoder`. ``backbone`` stands in for one that is not in the file."""

    def __init__(self, arrays: Arrays, backbone: "nn.Module | None") -> None:
        self.arrays, self.backbone = dict(enumerate(arrays)), backbone

    def decode(self, value: Any) -> Any:
        """Return the value that has this JSON."""
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag == "object":
            return self._object(content["class"], content["state"], content["requests"])
        if tag == "own_backbone":
            return self._own_backbone(content["name"], content["shapes"])
        content = self.decode(content)
        match tag:
            case "float":
                return float(content)
            case "dict":
                return dict(map(_listed, _listed(content)))
            case "tuple" | "set" | "frozenset":
                return _COLLECTIONS[tag](_listed(content))
            case "range" | "slice":
                return _STEPPED[tag](*_listed(content))
            case "array":
                return self.arrays.pop(content)  # once, so that copies stay bounded
            case "scalar":
                return content[()]
            case "objects":
                shape, items = content
                return np.fromiter(_listed(items), object).reshape(shape)
            case "dtype" if _is_plain(content):
                return np.dtype(content)
            case "random_state" | "generator":
                return _random(content, legacy=tag == "random_state")
            case "device":  # whose name serves as well, and needs no import
                return getattr(sys.modules.get("torch"), "device", str)(content)
            case "layers":
                require_torch("A model with a backbone")
                from ._modules import build_module

                return build_module(content)
            case "constant" if (constant := _known.constant(content)) is not None:
                return constant
        raise _unknown(f"{tag} {content!r:.100}")

    def _object(self, name: str, stored: dict[str, Any], requests: Any) -> Any:
        if (kind := _known.class_of(name)) is None:
            raise _unknown(f"class {name!r}")
        for key in stored:
            if key.startswith("__") or callable(getattr(kind, key, None)):
                raise ValueError(f"It tries to replace {name}.{key}.")
        state = {key: self.decode(value) for key, value in stored.items()}
        if kind is Pipeline:
            state["memory"] = None  # a cache is a folder of pickles
        instance = object.__new__(kind)
        if hasattr(kind, "__setstate__"):
            instance.__setstate__(state)
        else:
            vars(instance).update(state)
        set_requests(instance, requests)
        return instance

    def _own_backbone(self, name: str, stored: dict[str, Any]) -> "nn.Module":
        if self.backbone is None:
            raise ValueError(
                f"Its backbone, a {name}, has code of its own, which the file does not "
                "hold. Build it again and call load(path, backbone=module); the "
                "trained weights are in the file."
            )
        from ._modules import weight_shapes

        given = weight_shapes(self.backbone)
        for key in sorted(stored.keys() | given.keys()):
            pair = stored.get(key, "missing"), given.get(key, "missing")
            if "missing" in pair or (None not in pair and pair[0] != pair[1]):
                raise ValueError(
                    f"backbone differs from the {name} that was stored: {key!r} was "
                    f"{pair[0]} and is {pair[1]}."
                )
        return self.backbone


def _listed(content: Any) -> list[Any]:
    """Refuse a range in a list's place: a few bytes of it could fill the memory."""
    if not isinstance(content, list):
        raise ValueError(f"A list was expected, not a {type(content).__name__}.")
    return content


def _is_plain(dtype: str) -> bool:
    return dtype == "|O" or ARRAY_DTYPE.fullmatch(dtype) is not None


def _random(state: dict[str, Any], *, legacy: bool) -> Any:
    name = state["bit_generator"]
    if name not in _BIT_GENERATORS:
        raise _unknown(f"generator {name!r}")
    # NumPy would read outside its buffers from such a position.
    positions = (state["state"].get("pos", 0), 624), (state.get("buffer_pos", 0), 4)
    if not all(0 <= position <= size for position, size in positions):
        raise ValueError("A random generator's position is out of range.")
    bits = getattr(np.random, name)()
    if legacy:
        random_state = np.random.RandomState(bits)
        random_state.set_state(state)
        return random_state
    bits.state = state
    return np.random.Generator(bits)


def _unstorable(what: str, where: str) -> ValueError:
    return ValueError(
        f"skdistreg.save cannot store {what} (in {where}): its files hold only plain "
        "data and known classes. Use pickle, joblib or skops for this model. Of a "
        "search, you can save best_estimator_."
    )


def _unknown(what: str) -> ValueError:
    return ValueError(
        f"It holds an unknown {what}, so it was altered or needs a newer skdistreg."
    )
