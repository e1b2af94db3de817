"""Read times by the clock of their own zone, which daily and weekly cycles follow."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np

from .._checks import Floats
from ._reading import Column, Labels, Table

_STEP = 900.0  # seconds. Clocks are changed at whole quarters of an hour.
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_EARLIEST, _LATEST = -6e10, 2.5e11  # within the years that Python's dates can hold


def find_zone(column: Column, table: Table, j: int) -> str | None:
    """Return the name of the time zone of column j, if its dates name just one."""
    zones = [table.time_zone(j)]
    if isinstance(column, Labels):
        zones = [getattr(moment, "tzinfo", None) for moment in column.levels]
    names = {*map(_zone_name, zones)} - {None}
    return names.pop() if len(names) == 1 else None


def _zone_name(zone: object) -> str | None:
    """Return the name of a zone, unless it is UTC or just a fixed offset."""
    # zoneinfo, pytz and dateutil each keep the name elsewhere.
    names = zone, *(getattr(zone, key, None) for key in ("key", "zone", "_filename"))
    name = next((n for n in names if isinstance(n, str)), "").split("zoneinfo/")[-1]
    return name if name[:1].isalpha() and name != "UTC" else None


def on_local_clock(seconds: Floats, zone: str) -> Floats:
    """Return what a zone's clocks show at times that are seconds since 1970 in UTC."""
    steps = np.nan_to_num(seconds).clip(_EARLIEST, _LATEST) // _STEP
    moments, place = np.unique(steps * _STEP, return_inverse=True)
    local = (
        (_EPOCH + dt.timedelta(seconds=s)).astimezone(ZoneInfo(zone)) for s in moments
    )
    offsets = [(time.utcoffset() or dt.timedelta()).total_seconds() for time in local]
    return seconds + np.array(offsets)[place]
