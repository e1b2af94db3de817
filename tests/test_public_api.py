"""What has been public stays public, and calls that worked keep working.

``python tests/test_public_api.py`` adds new names and parameters to the snapshot. It
refuses to record a break; before a release, deleting the snapshot starts afresh.
"""

import inspect
import json
import sys
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

import skdistreg

SNAPSHOT = Path(__file__).with_name("public_api.json")
SPECIAL = "__call__", "__getitem__", "__iter__", "__len__"
P = inspect.Parameter
MARKS = {
    P.POSITIONAL_ONLY: "/",
    P.POSITIONAL_OR_KEYWORD: "",
    P.VAR_POSITIONAL: "*",
    P.KEYWORD_ONLY: ":",
    P.VAR_KEYWORD: "**",
}


def signature(function):
    """Return "a b= :c=" for (a, b=1, *, c=2): a mark of the kind, "=" if optional."""
    parameters = inspect.signature(function).parameters.values()
    return " ".join(
        MARKS[p.kind] + p.name + "=" * (p.default is not P.empty)
        for p in parameters
        if p.name != "self"
    )


def members(kind):
    """Yield the public members that the package defines, and not its dependencies."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("skdistreg")]
    names = {name for base in ours for name in vars(base)}
    if issubclass(kind, BaseEstimator):
        names |= {"score", "get_params", "set_params"}
    for name in sorted(names - inspect.signature(kind).parameters.keys()):
        generated = name.startswith("set_") and name.endswith("_request")
        if name in SPECIAL or not (name.startswith("_") or generated):
            yield name, getattr(kind, name)


def surface(value=skdistreg, path="skdistreg"):
    """Return every public name with its signature, or None if it has none."""
    called = inspect.isroutine(value) or inspect.isclass(value)
    found = {path: signature(value) if called else None}
    inside = members(value) if inspect.isclass(value) else []
    if inspect.ismodule(value):
        inside = [(name, getattr(value, name)) for name in value.__all__]
    for name, member in inside:
        found |= surface(member, f"{path}.{name}")
    return found


def accepts(new, old):
    """Tell whether every call that the old signature took fits the new one."""
    if new is None or old is None:
        return new == old
    old, new = old.split(), new.split()
    if any(p not in new and f"{p}=" not in new for p in old):
        return False
    if any(p not in old and not p.endswith("=") and p[0] != "*" for p in new):
        return False
    before, after = (
        [p.rstrip("=") for p in given if not p.startswith((":", "**"))]
        for given in (old, new)
    )
    return after[: len(before)] == before


def breaks(new, old):
    return [
        f"{name}({old[name]}) is now {new.get(name, 'gone')}"
        for name in old
        if name not in new or not accepts(new[name], old[name])
    ]


def test_no_public_name_or_parameter_was_lost():
    assert not breaks(surface(), json.loads(SNAPSHOT.read_text()))


@pytest.mark.parametrize(
    ("changed", "allowed"),
    [
        (lambda a, b=1, d=0, *, e=0, c=2, **more: 0, True),
        (lambda a=0, b=5, *, c=2: 0, True),
        (lambda a, b=1: 0, False),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, d=0, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_additions_pass_and_breaks_do_not(changed, allowed):
    old = {"f": signature(lambda a, b=1, *, c=2: 0)}
    assert (not breaks({"f": signature(changed), "g": None}, old)) == allowed
    assert breaks({"g": None}, old)


if __name__ == "__main__":
    pinned = json.loads(SNAPSHOT.read_text()) if SNAPSHOT.exists() else {}
    if broken := breaks(surface(), pinned):
        sys.exit("\n".join(broken))
    SNAPSHOT.write_text(json.dumps(surface(), indent=0, sort_keys=True) + "\n")
