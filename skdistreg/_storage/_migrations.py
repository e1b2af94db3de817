"""Bring the attributes of a stored estimator from each format to the next.

A parameter that is added with a default needs no migration, and neither does a field
with a default in a fitted dataclass. These functions see plain values only.
"""

from collections.abc import Callable

from ._format_3 import State, from_format_3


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
