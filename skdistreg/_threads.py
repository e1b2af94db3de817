"""Keep the numerical libraries on one thread for the length of a call.

Our arrays are too small to gain from the pools of NumPy, SciPy and torch, whose idle
threads spin. Beside one busy process that makes a fit many times slower. More cores
are used through ``n_jobs``, on whole parts, members or chunks of rows.

The size of a BLAS pool belongs to the process, so the first call to enter lowers it and
the last to leave puts it back. The size of an OpenMP pool belongs to each thread.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, ThreadpoolController

Sizes = list[tuple[LibController, int]]


class _ThisThread(threading.local):
    """The sizes that a thread's OpenMP pools had, while it is inside a call."""

    callers_sizes: Sizes | None = None


_this_thread = _ThisThread()
_lock = threading.Lock()
_threads_inside: set[int] = set()
_callers_blas_sizes: Sizes = []


@cache
def _libraries(api: str, has_torch: bool) -> ThreadpoolController:
    """Find the loaded libraries, which takes as long as several forecasts of a row."""
    return ThreadpoolController().select(user_api=api)


def _resize(api: str, sizes: Sizes | None = None) -> Sizes:
    """Give the pools these sizes, or one thread each, and return those they had."""
    # torch may have been imported since the last call, with a pool of its own.
    if ask_torch := getattr(sys.modules.get("torch"), "get_num_threads", None):
        ask_torch()  # which sizes a thread's pool when it is first asked
    pools = _libraries(api, ask_torch is not None).lib_controllers
    before = [(pool, pool.num_threads) for pool in pools]
    for pool, size in [(pool, 1) for pool in pools] if sizes is None else sizes:
        pool.set_num_threads(size)
    # threadpoolctl lets no other thread resize a BLAS pool until a limit has ended.
    with _libraries("none", False).limit():
        return before


def _enter() -> None:
    _this_thread.callers_sizes = _resize("openmp")
    with _lock:
        if not _threads_inside:
            _callers_blas_sizes[:] = _resize("blas")
        _threads_inside.add(threading.get_ident())


def _leave() -> None:
    with _lock:
        _threads_inside.discard(threading.get_ident())
        if not _threads_inside:
            _resize("blas", _callers_blas_sizes)
    _resize("openmp", _this_thread.callers_sizes)
    _this_thread.callers_sizes = None


@contextmanager
def one_thread() -> Iterator[None]:
    """Compute on the calling thread alone. Calls may be nested, and may overlap."""
    if _this_thread.callers_sizes is not None:
        yield
        return
    _enter()
    try:
        yield
    finally:
        _leave()


@contextmanager
def callers_threads() -> Iterator[None]:
    """Suspend `one_thread`, so that a user's module or model has the user's threads."""
    if _this_thread.callers_sizes is None:
        yield
        return
    _leave()
    try:
        yield
    finally:
        _enter()
