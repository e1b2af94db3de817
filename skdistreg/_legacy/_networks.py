"""Bring the stored networks of format 3 to format 4."""

from typing import Any


def from_format_3(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """Convert the attributes of any estimator; one without a network is left alone."""
    return state
