"""Read times by the clock of their own zone, which daily and weekly cycles follow."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np

from .._checks import Floats

_STEP = 900.0  # seconds. Clocks are changed at whole quarters of an hour.
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_EARLIEST, _LATEST = -6e10, 2.5e11  # within the years that Python's dates can hold


def zone_name(zone: object) -> str | None:
    """Return the name of a dtype's time zone, unless it is just a fixed offset."""
    name = (
        zone
        if isinstance(zone, str)
        else getattr(zone, "key", getattr(zone, "zone", None))
    )
    return name if isinstance(name, str) and "/" in name else None


def on_local_clock(seconds: Floats, zone: str) -> Floats:
    """Return what a zone's clocks show at times that are seconds since 1970 in UTC."""
    steps = np.nan_to_num(seconds).clip(_EARLIEST, _LATEST) // _STEP
    moments, place = np.unique(steps * _STEP, return_inverse=True)
    local = (
        (_EPOCH + dt.timedelta(seconds=s)).astimezone(ZoneInfo(zone)) for s in moments
    )
    offsets = [(time.utcoffset() or dt.timedelta()).total_seconds() for time in local]
    return seconds + np.array(offsets)[place]
