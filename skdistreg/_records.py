"""Convert frozen dataclasses to the plain values that are stored, and back.

Fitted state is made of dataclasses. Files and pickles hold it as dicts, lists,
numbers, strings and arrays, so that they name no private class. A field's name is
therefore part of the stored format. A field that is added later needs a default, which
older models get. A field with ``metadata={"stored_as": key}`` is stored under that key.
"""

from collections.abc import Container
from dataclasses import Field, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

Record = TypeVar("Record")

_field_types = cache(get_type_hints)


def to_plain(value: object, *, without: Container[str] = ()) -> object:
    """Return a value with its dataclasses as dicts and its tuples as lists.

    ``without`` names fields of the outermost dataclass that are stored elsewhere.
    """
    if is_dataclass(value):
        kept = [f for f in fields(value) if f.name not in without]
        return {_key(f): to_plain(getattr(value, f.name)) for f in kept}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    return value


def from_plain(kind: type[Record], plain: object, **given: object) -> Record:
    """Undo `to_plain`, by following the annotations of the dataclass ``kind``.

    In a union of several dataclasses, each has a field ``kind`` that is annotated with
    the ``Literal`` values that select it.
    ``given`` supplies the fields that were stored elsewhere.
    """
    record: Record = _convert(kind, plain, **given)
    return record


def _key(field: Field[object]) -> str:
    return field.metadata.get("stored_as", field.name)


def _convert(annotation: Any, plain: object, **given: object) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return None if plain is None else _convert(_choose(arguments, plain), plain)
    if origin in (list, tuple) and isinstance(plain, list | tuple):
        return origin(_convert(arguments[0], item) for item in plain)
    if isinstance(annotation, type) and is_dataclass(annotation):
        if not isinstance(plain, dict):
            raise ValueError(f"Its {annotation.__name__} is damaged.")
        types = _field_types(annotation)
        names = {_key(f): f.name for f in fields(annotation)}
        if unknown := sorted(plain.keys() - names.keys()):
            raise ValueError(
                f"The stored model holds {unknown}, so it needs a newer skdistreg."
            )
        named = {names[key]: value for key, value in plain.items()}
        values = {k: _convert(types[k], v) for k, v in named.items()}
        return annotation(**values, **given)
    return plain


def _choose(options: tuple[type, ...], plain: object) -> type:
    """Return the member of a union that a stored value belongs to."""
    records = [option for option in options if is_dataclass(option)]
    if not records or not isinstance(plain, dict):
        return next(o for o in options if o is not NoneType and o not in records)
    if len(records) == 1:
        return records[0]
    for record in records:
        tag = _field_types(record)["kind"]
        if get_origin(tag) is Literal and plain.get("kind") in get_args(tag):
            return record
    raise ValueError(
        f"The stored model holds a {plain.get('kind')!r}. It needs a newer skdistreg."
    )
