"""Warn about doubtful input, once and at the line of the user's own code."""

import inspect
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

from sklearn.utils.parallel import Parallel, delayed

Result = TypeVar("Result")

# The packages whose frames can lie between a user's call and a warning.
_PASSED_THROUGH = {"skdistreg", "sklearn", "joblib", "torch", "tqdm", "contextlib"}


def warn_user(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the call into this package."""
    frame, level = inspect.currentframe(), 1
    while (
        frame and frame.f_globals.get("__name__", "").split(".")[0] in _PASSED_THROUGH
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def each_warning_once() -> Iterator[None]:
    """Drop the repeats of a warning, while models that share nothing read one table."""
    caught: list[Warning] = []
    try:
        with _recorded(caught):
            yield
    finally:
        _issue(caught)


def run_in_workers(
    jobs: Iterable[Callable[[], Result]], n_jobs: int | None
) -> Iterator[Result]:
    """Yield the results of some jobs, and issue their warnings in this process."""
    tasks = (delayed(_run_job)(job, os.getpid()) for job in jobs)
    for result, caught in Parallel(n_jobs, return_as="generator")(tasks):
        _issue(caught)
        yield result


def _run_job(job: Callable[[], Result], caller: int) -> tuple[Result, list[Warning]]:
    caught: list[Warning] = []
    if os.getpid() == caller:
        return job(), caught
    with _recorded(caught):
        return job(), caught


@contextmanager
def _recorded(caught: list[Warning]) -> Iterator[None]:
    """Collect warnings in a list. Python can do that safely in one thread only."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with warnings.catch_warnings(record=True) as records:
        try:
            yield
        finally:
            caught += [cast(Warning, record.message) for record in records]


def _issue(caught: list[Warning]) -> None:
    for warning in {(str(w), type(w)): w for w in caught}.values():
        warn_user(warning)
