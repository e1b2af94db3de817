"""Time functions side by side."""

from collections.abc import Callable, Mapping
from time import process_time
from typing import Any

LONG_ENOUGH = 0.1  # seconds. On Windows the CPU clock ticks only 64 times a second.


def least_seconds(
    contenders: Mapping[str, Callable[[], Any]], repeats: int
) -> tuple[dict[str, float], dict[str, Any]]:
    """Let functions take turns; return each one's least CPU time and its last result.

    A quick function is called many times in its turn, which then gives the mean time.
    """
    best, results = dict.fromkeys(contenders, float("inf")), {}
    for _ in range(repeats):
        for name, run in contenders.items():
            start, n_calls = process_time(), 0
            while (seconds := process_time() - start) < LONG_ENOUGH:
                results[name] = run()
                n_calls += 1
            best[name] = min(best[name], seconds / n_calls)
    return best, results
