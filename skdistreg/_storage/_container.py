"""The bytes of a model file: JSON and arrays under one checksum.

A file is a 32-byte prefix (see ``_PREFIX``), the JSON, each array's raw values, and the
SHA-256 of all that. The JSON and the arrays are padded to end at multiples of 64 bytes.
Nothing is compressed, so the arrays take no more memory than the file's size.
"""

import hashlib
import json
import math
import os
import re
import secrets
import shutil
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ._format import FORMAT, check_format

Arrays = list[NDArray[Any]]

MAX_FILE_BYTES = 16 * 2**30
MAX_JSON_BYTES = 256 * 2**20
ARRAY_DTYPE = re.compile(r"[<>|]([biufcSU][1-9]\d*|[Mm]8(\[\w+\])?)")

_MAGIC = b"\x89skdistreg\r\n"
_PREFIX = struct.Struct("<12sIQQ")  # magic, format, bytes of JSON, bytes in all
_ALIGNMENT = 64
_DIGEST_BYTES = hashlib.sha256().digest_size


def write(path: Path, content: dict[str, Any], arrays: Arrays) -> None:
    """Replace the file at ``path`` in one step, or not at all."""
    layouts = [[a.dtype.str, a.shape, "F" if a.flags.fnc else "C"] for a in arrays]
    text = json.dumps(content | {"arrays": layouts}, separators=(",", ":")).encode()
    text += b" " * _padding(_PREFIX.size + len(text))
    size = _PREFIX.size + len(text) + _DIGEST_BYTES
    size += sum(array.nbytes + _padding(array.nbytes) for array in arrays)
    _check_sizes(len(text), size, "The model")

    def pieces() -> Iterator[Any]:
        yield _PREFIX.pack(_MAGIC, FORMAT, len(text), size) + text
        for array in arrays:
            yield array.ravel("F" if array.flags.fnc else "C").view(np.uint8)
            yield bytes(_padding(array.nbytes))

    digest = hashlib.sha256()
    with _replacing(path) as file:
        for piece in pieces():
            digest.update(piece)
            file.write(piece)
        file.write(digest.digest())


def read(path: Path) -> tuple[dict[str, Any], Arrays]:
    """Return the JSON and the arrays of an intact file."""
    name = repr(str(path))
    with open(path, "rb") as file:
        prefix = file.read(_PREFIX.size)
        if not _MAGIC.startswith(prefix[: len(_MAGIC)]):
            raise ValueError(
                f"{name} was not written by skdistreg.save. Open a pickle, joblib or "
                "skops file with the library that wrote it."
            )
        if len(prefix) < _PREFIX.size:
            raise ValueError(f"{name} is truncated: it has {len(prefix)} bytes.")
        _, number, n_text, size = _PREFIX.unpack(prefix)
        check_format(number, name)
        found = os.fstat(file.fileno()).st_size
        _check_sizes(n_text, max(size, found), name)
        if found != size:
            fault = "truncated" if found < size else "damaged"
            raise ValueError(f"{name} is {fault}: it has {found:,} of {size:,} bytes.")
        file.seek(0)
        data = np.fromfile(file, np.uint8, size)
    body = data[:-_DIGEST_BYTES]
    if hashlib.sha256(body.data).digest() != data[-_DIGEST_BYTES:].tobytes():
        raise ValueError(f"{name} is damaged or was altered: its checksum is wrong.")
    start = _PREFIX.size + n_text
    with refusing(path):
        content = json.loads(body[_PREFIX.size : start].tobytes())
        return content, list(_arrays(body[start:], content.pop("arrays")))


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    """Turn whatever malformed content raises into one kind of error."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"Cannot load {str(path)!r}: {cause[:1000]}") from error


def _arrays(data: NDArray[np.uint8], layouts: list[Any]) -> Iterator[NDArray[Any]]:
    start = 0
    for dtype, shape, order in layouts:
        counts = all(type(n) is int and n >= 0 for n in shape) and len(shape) <= 64
        if not (counts and ARRAY_DTYPE.fullmatch(dtype)):
            raise ValueError("An array has an invalid type or shape.")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if start + size > len(data):
            raise ValueError("An array is larger than the file.")
        yield data[start : start + size].view(dtype).reshape(shape, order=order)
        start += size + _padding(size)


def _padding(size: int) -> int:
    return -size % _ALIGNMENT


def _check_sizes(n_text: int, size: int, name: str) -> None:
    if size > MAX_FILE_BYTES or n_text > MAX_JSON_BYTES:
        raise ValueError(
            f"{name} takes {size:,} bytes, {n_text:,} of them JSON, which is above the "
            f"limit of {MAX_FILE_BYTES:,} and {MAX_JSON_BYTES:,} for a model file."
        )


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of ``path`` once it is safely on disk."""
    path = path.resolve()  # a link keeps pointing at the model
    if path.exists() and not path.is_file():
        raise ValueError(f"{str(path)!r} exists and is not a regular file.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to save in.")
    draft = path.with_name(f".skdistreg-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
