"""The package's layers import in one direction, and its types are stated."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import skdistreg

ROOT = Path(skdistreg.__file__).parent
# Each layer may import only from the lines above it.
LAYERS = [
    ["_version", "_warning", "_records", "_checks", "_threads"],
    ["_censoring", "_torch", "losses"],
    ["distributions"],
    ["_table"],
    ["_additive"],
    ["_encoding"],
    ["_forecast"],
    ["nn"],
    ["_fit"],
    ["_calibration"],
    ["_model"],
    ["_storage"],
    ["_estimators"],
    ["_meta"],
    ["metrics", "datasets"],
    ["plots"],
]
SOURCES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path.read_text(
        "utf-8"
    )
    for path in ROOT.rglob("*.py")
}


def imports(module):
    """Yield the package's modules that one imports, if only for types."""
    for node in ast.walk(ast.parse(SOURCES[module])):
        if isinstance(node, ast.Import):
            options = [[alias.name] for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            name = "." * node.level + (node.module or "")
            base = resolve_name(name, module.rpartition(".")[0])
            options = [[f"{base}.{alias.name}", base] for alias in node.names]
        else:
            continue
        for names in options:
            found = [n + end for n in names for end in ("", ".__init__")]
            yield from [name for name in found if name in SOURCES][:1]


GRAPH = {module: set(imports(module)) for module in SOURCES}


def test_no_imports_form_a_circle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(SOURCES)


def test_each_layer_imports_only_from_those_above():
    rank = {
        name: i for i, names in enumerate([*LAYERS, ["__init__"]]) for name in names
    }
    upward = [
        (module, other)
        for module, others in GRAPH.items()
        for other in others
        for own, theirs in [(module.split(".")[1], other.split(".")[1])]
        if own != theirs and rank[theirs] >= rank[own]
    ]
    assert not upward


def test_other_layers_use_only_the_declared_interface_of_distributions():
    allowed = {"skdistreg.distributions.__init__", "skdistreg.distributions._internal"}
    used = {
        other
        for module, others in GRAPH.items()
        for other in others
        if ".distributions." in other and ".distributions." not in module
    }
    assert used == allowed
    kind = skdistreg.distributions.Distribution
    private = {n for n in dir(kind) if re.fullmatch("_[a-z]\\w*", n)} | {
        "_source",
        "_rows",
    }
    touched = [
        (module, node.attr)
        for module, source in SOURCES.items()
        for node in ast.walk(ast.parse(source))
        if ".distributions." not in module
        and isinstance(node, ast.Attribute)
        and node.attr in private
        and getattr(node.value, "id", None) not in ("self", "cls")
    ]
    assert not touched


def test_few_lines_leave_a_type_open():
    lines = [line for source in SOURCES.values() for line in source.splitlines()]
    assert sum(bool(re.search(r"\bAny\b", line)) for line in lines) <= 0.013 * len(
        lines
    )
