"""The peak memory of this process while a function runs."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

import psutil

Result = TypeVar("Result")


def megabytes() -> float:
    """Return the resident memory of this process."""
    return psutil.Process().memory_info().rss / 1e6


def with_peak(function: Callable[[], Result]) -> tuple[Result, float]:
    """Return a function's result, and the most `megabytes` seen every 10 ms of it."""
    done = Event()

    def watch() -> float:
        peak = megabytes()
        while not done.wait(0.01):
            peak = max(peak, megabytes())
        return peak

    with ThreadPoolExecutor(1) as pool:
        peak = pool.submit(watch)
        try:
            result = function()
        finally:
            done.set()
        return result, peak.result()
