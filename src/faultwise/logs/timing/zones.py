"""Typed times that keep their wall clock. polars has named zones, but no bare offsets."""

from __future__ import annotations

import zoneinfo
from contextlib import suppress
from functools import cache

import numpy as np

from faultwise.arrays import Floats
from faultwise.logs.deferred import pl


def zone_offsets(times: pl.Series) -> Floats:
    """How many seconds each wall-clock time is ahead of UTC; 0 for a gap."""
    wall = times.dt.replace_time_zone(None).dt.epoch("us")
    return ((wall - times.dt.epoch("us")).fill_null(0) / 1e6).to_numpy()


def in_zone(instants: pl.Series, offsets: Floats) -> pl.Series | None:
    """Times in UTC, moved to a zone that has those offsets at those times; None if none has."""
    known = instants.is_not_null().to_numpy()
    times, offsets = instants.drop_nulls(), offsets[known]
    if not offsets.any():
        return instants
    changes = np.flatnonzero(np.diff(offsets))[:8]
    rows = np.concatenate([[0, len(offsets) - 1], changes, changes + 1])
    sample = times.gather(rows)
    is_fixed = not len(changes) and offsets[0] % 3600 == 0
    # POSIX counts hours westwards, so Etc/GMT-2 is +02:00.
    for zone in [f"Etc/GMT{-offsets[0] / 3600:+.0f}"] if is_fixed else _zones():
        with suppress(pl.exceptions.ComputeError):
            if _fits(sample, zone, offsets[rows]) and _fits(times, zone, offsets):
                return instants.dt.convert_time_zone(zone)
    return None


def with_offsets(instants: pl.Series, offsets: Floats) -> pl.Series:
    """As `in_zone` or, failing a zone, as ISO 8601 text."""
    if (zoned := in_zone(instants, offsets)) is not None:
        return zoned
    minutes = pl.Series(np.rint(offsets / 60)).cast(pl.Int64)
    spelt = {m: f"{'-+'[m >= 0]}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes.unique()}
    wall = instants.dt.replace_time_zone(None) + (60_000_000 * minutes).cast(pl.Duration("us"))
    return wall.dt.to_string("%Y-%m-%d %H:%M:%S%.f") + minutes.replace_strict(spelt)


def _fits(times: pl.Series, zone: str, offsets: Floats) -> bool:
    return np.array_equal(zone_offsets(times.dt.convert_time_zone(zone)), offsets)


@cache
def _zones() -> list[str]:
    return sorted(name for name in zoneinfo.available_timezones() if "/" in name)
