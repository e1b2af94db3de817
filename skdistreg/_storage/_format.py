"""The stored state of an estimator: its format number, migrations and pickling.

A parameter that is added with a default needs no migration, and neither does a field
with a default in a fitted dataclass. Migrations see plain values only.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import ClassVar, Self, cast

from sklearn import config_context

from .._records import from_plain, to_plain
from .._torch import is_device, is_module, require_torch
from ._format_3 import State, from_format_3

Requests = dict[str, dict[str, object]]  # the arguments of each set_{method}_request

# To change the meaning of what estimators store, raise this and add a migration.
FORMAT = 4

_REQUEST_SETTER = re.compile(r"set_(\w+)_request")


def check_format(number: object, what: str) -> int:
    """Return a stored format number, if this release can read it."""
    if type(number) is not int or number < 1:
        raise ValueError(f"{what} has no valid format number, so it is damaged.")
    if number > FORMAT:
        raise ValueError(
            f"{what} was stored by a newer skdistreg, in format {number}. This one "
            f"reads formats up to {FORMAT}; upgrade skdistreg."
        )
    return number


def replace_fitted(estimator: object, fitted: Mapping[str, object]) -> None:
    """Swap in all fitted attributes in one step, which no interrupt can split."""
    kept = {k: v for k, v in vars(estimator).items() if not k.endswith("_")}
    estimator.__dict__ = kept | dict(fitted)


def input_attributes(part: object) -> dict[str, object]:
    """Return what a fitted estimator knows of its columns, for a wrapper to show."""
    names = "n_features_in_", "feature_names_in_"
    return {name: getattr(part, name) for name in names if hasattr(part, name)}


def pop_requests(kind: type, state: State) -> Requests:
    """Take the metadata requests out of a state, without scikit-learn's classes."""
    if (routing := state.pop("_metadata_request", None)) is None:
        return {}
    methods = [match[1] for match in map(_REQUEST_SETTER.fullmatch, dir(kind)) if match]
    return {method: getattr(routing, method).requests for method in methods}


def set_requests(estimator: object, requests: Requests) -> None:
    """Undo `pop_requests`."""
    with config_context(enable_metadata_routing=True):
        for method, aliases in requests.items():
            getattr(type(estimator), f"set_{method}_request")(estimator, **aliases)


class PickleMixin:
    """Pickle an estimator as plain values and arrays, with a format number.

    ``_stored_records`` gives the type of each attribute that holds dataclasses.
    """

    _stored_records: ClassVar[dict[str, object]] = {}

    def _stored_attributes(self) -> State:
        """Return the attributes, with the fitted ones as plain values."""
        records = self._stored_records.keys() & vars(self).keys()
        return vars(self) | {name: to_plain(vars(self)[name]) for name in records}

    def _restore_attributes(self, state: State) -> None:
        """Undo `_stored_attributes`. A parameter that is missing gets its default."""
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if name not in state and parameter.default is not parameter.empty:
                setattr(self, name, parameter.default)
        for name, value in state.items():
            kind = self._stored_records.get(name)
            vars(self)[name] = (
                from_plain(cast(type, kind), value) if kind and value else value
            )

    def __getstate__(self) -> State:
        state = stamped(self)
        if is_device(state.get("device")):  # so that loading needs no torch
            state["device"] = str(state["device"])
        if is_module(state.get("backbone")):
            from ._modules import pack_module

            state["_packed_backbone"] = pack_module(state.pop("backbone"))
        if requests := pop_requests(type(self), state):
            state["_requests"] = requests
        return state

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        requests = state.pop("_requests", {})
        stored = check_format(state.pop("_format", None), f"This {type(self).__name__}")
        for number in range(stored, FORMAT):
            state = MIGRATIONS[number](type(self), state)
        if "_packed_backbone" in state:
            require_torch("A model with a backbone")
            from ._modules import unpack_module

            state["backbone"] = unpack_module(state.pop("_packed_backbone"))
        self._restore_attributes(state)
        set_requests(self, requests)

    # Copies skip the stored form, so that a backbone stays on its device.

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(deepcopy(vars(self), memo))
        return twin


def stamped(estimator: PickleMixin) -> State:
    """Return an estimator's attributes as they are stored, with the format number."""
    state = estimator._stored_attributes()
    for name in inspect.signature(type(estimator)).parameters.keys() & state.keys():
        # A data frame's index, given as a choice of columns, is not plain data.
        if type(state[name]).__module__.startswith("pandas"):
            state[name] = state[name].tolist()
    return state | {"_format": FORMAT}


def _from_format_1(kind: type, state: State) -> State:
    """Split a network's ``_state`` into its model and the progress of its training."""
    if "_state" not in state:
        return state
    old = state["_state"]
    method, extras = dict(old["spec"]), dict(old["extras"])
    method.pop("solver", None)
    if "codes" in extras:
        tuned = "codes", "sharpness", "twin_bonus", "blur"
        method["memory"] = {name: extras.pop(name) for name in tuned}
        extras["place"] = extras.pop("number")
        method["memory"]["candidates"] = extras
    elif "seed" in extras:
        method["weight_seed"] = extras["seed"]
    else:
        method |= extras
    model = {
        "encoding": old["encoding"],
        "predictor": {"method": method, "weights": old["weights"]},
        "calibration": {k: v for k, v in old["calibration"].items() if k != "single"},
    }
    progress = {name: old[name] for name in ("seed", "fold_seed", "n_calls")}
    progress["optimizer"] = old["resume"] or None
    others = {name: value for name, value in state.items() if name != "_state"}
    return others | {"_model": model, "_progress": progress}


def _from_format_2(kind: type, state: State) -> State:
    """Set apart the steps of calibration that new fits no longer have."""
    state = dict(state)
    if "_model" in state:
        model = dict(state["_model"])
        steps, rate = dict(model.pop("calibration")), model.pop("rate", {})
        finish = {key: steps.pop(key) for key in ("tails", "smoothing") if key in steps}
        state["_model"] = model | {
            "finish": finish | {"steps": steps},
            "rate": rate or None,
        }
    if "_rule" in state:
        state["_rule"] = rule = dict(state["_rule"])
        if strength := rule.pop("sharpening", 0.0):
            state["_calibration"] = {"strength": strength}
    return state


#: ``MIGRATIONS[n]`` takes an estimator's class and attributes from format n to n + 1.
MIGRATIONS: dict[int, Callable[[type, State], State]] = {
    1: _from_format_1,
    2: _from_format_2,
    3: from_format_3,
}
