"""Telling a long export from a wide table by its shape, whatever its headings are."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.logs.cells.encoding import distinct_cells
from faultwise.logs.cells.numbers import (
    is_status,
    may_hold_numbers,
    parse_numbers,
    probe,
    written_unit,
)
from faultwise.logs.cells.quality import QUALITY_NAMES
from faultwise.logs.cells.states import state_name
from faultwise.logs.cells.units import UNIT_NAMES, are_convertible
from faultwise.logs.deferred import pl
from faultwise.logs.limits import MOST_COLUMNS
from faultwise.logs.names import first_named, match_columns, named_like_label, words
from faultwise.logs.options import LogOptions
from faultwise.logs.timing.timeline import (
    find_epoch_time,
    find_time,
    holds_names,
    named_like_asset,
    named_like_run,
    read_times,
)
from faultwise.logs.timing.times import holds_times

DERIVED_WORDS = frozenset(
    "value time min minimum max maximum avg average mean std stdev sum range".split()  # noqa: SIM905
)
_MOST_WIDTH = 16
_MOST_FLOATS = 3
_MOST_NUMBERS = 6
_HEAD_ROWS = 2000
_LEAST_READINGS = 10
# Like machines differ in level, but seldom by this factor.
_FAR_APART = 3


def find_long_columns(
    frame: pl.DataFrame, options: LogOptions, signals: Collection[str], place: str
) -> tuple[str, str, str] | None:
    """The columns of time, tag and value.

    The tags are few, and are logged side by side. One other column has readings, whose ranges or
    clocks differ from tag to tag. A model's `signals` settle the matter wherever they are named.
    """
    if _is_plainly_wide(frame) or match_columns(list(signals), frame.columns):
        return None
    if not (time := find_long_time(frame, options, place)):
        return None
    claimed = {time, *match_columns(options.named_columns, frame.columns).values()}
    claimed |= {first_named(frame.columns, names) or "" for names in (UNIT_NAMES, QUALITY_NAMES)}
    free = [c for c in frame if not (c.name in claimed or holds_times(c))]
    readings = [c.name for c in free if not named_like_label(c.name) and _may_be_readings(c)]
    tags = [column for column in free if _may_be_names(column)] if readings else []
    if tags and not signals and (frame[time][1:] > frame[time][:-1]).all():
        # No two rows share a time, so only names that take turns from the start can be tags.
        frame = frame.head(_HEAD_ROWS)
        tags = [frame[column.name] for column in tags if _alternates(frame[column.name])]
    for tag in sorted(tags, key=lambda c: (_may_name_runs(c.name), c.dtype.is_numeric())):
        others = [frame[name] for name in readings if name != tag.name]
        if len(frame) > _HEAD_ROWS and _has_own_sensors(tag, others):
            continue
        if tag.n_unique() > MOST_COLUMNS:
            continue
        is_known = bool(signals and match_columns(list(signals), _names(tag)))
        if not (is_known or _may_be_tags(tag, frame[time])):
            continue
        value = _only_readings(tag, others, is_known)
        if value is not None and (is_known or _are_tags(frame, time, tag, value, options, place)):
            return time, tag.name, value.name
    return None


def find_long_time(frame: pl.DataFrame, options: LogOptions, place: str) -> str | None:
    """A long export's times repeat, so numbers show that they are times only by their size."""
    time = find_time(frame, options, place)
    return find_epoch_time(frame, options) if time is options.time is None else time


def _is_plainly_wide(frame: pl.DataFrame) -> bool:
    """Beside its readings, a long export has few columns of numbers: keys, limits and codes."""
    if frame.width > _MOST_WIDTH:
        return True
    own = [c for c in frame if not is_derived(c.name) and 2 * c.null_count() < len(c)]
    floats = sum(column.dtype.is_float() for column in own)
    return floats > _MOST_FLOATS or floats + sum(c.dtype.is_integer() for c in own) > _MOST_NUMBERS


def run_columns(frame: pl.DataFrame, time: str, tag: str, options: LogOptions) -> list[str]:
    """The columns that tell a long export's assets apart: by name, or as a tag's times repeat."""
    others = [name for name in frame.columns if name not in (time, tag)]
    named = [*match_columns([options.run or ""], others).values()]
    if named := named or list(filter(named_like_run, others)):
        return named
    texts = [frame[name] for name in others if frame[name].dtype == pl.String]
    texts = [c for c in texts if not (may_hold_numbers(c) or holds_times(c))]
    if options.run is not None or not texts or frame.n_unique([time, tag]) > 0.7 * len(frame):
        return []
    few = (column.name for column in texts if 3 * column.n_unique() <= len(frame))
    return [name for name in few if frame.n_unique([time, tag, name]) > 0.99 * len(frame)][:1]


def _may_be_names(column: pl.Series) -> bool:
    """Text such as `950 W` is a reading, however few values it takes."""
    if column.dtype == pl.String:
        return not may_hold_numbers(column) or (
            holds_names(column) and not written_unit(column, None)
        )
    return column.dtype.is_integer() or column.dtype in (pl.Categorical, pl.Enum)


def _may_name_runs(name: str) -> bool:
    return named_like_run(name) or named_like_label(name)


def _names(column: pl.Series) -> list[str]:
    return list(map(state_name, column.unique()))


def is_derived(name: str) -> bool:
    """Whether a heading names only a statistic of the value, such as its maximum."""
    return set(words(name)) <= DERIVED_WORDS


def _may_be_tags(column: pl.Series, times: pl.Series) -> bool:
    """A quick test that spares a wide table's column of states a reading of its times."""
    if not 2 <= column.n_unique() <= len(column) / 3:
        return False
    return _alternates(column) or not times.is_sorted() or times.n_unique() < 0.7 * len(times)


def _alternates(column: pl.Series) -> bool:
    return bool((column[1:] != column[:-1]).sum() > len(column) / 20)


def _may_be_readings(column: pl.Series) -> bool:
    return may_hold_numbers(column) and 2 * column.count() > len(column)


def _varied(tag: pl.Series, numbers: Sequence[pl.Series]) -> list[pl.Series]:
    """The columns that vary within tags, as a tag's limits do not."""
    least = 2 * tag.n_unique()
    return [c for c in numbers if pl.DataFrame([tag, c]).n_unique() > least and not _counts_rows(c)]


def _has_own_sensors(tag: pl.Series, numbers: Sequence[pl.Series]) -> bool:
    """Whether the first rows already show several readings to a row."""
    own = [column.head(_HEAD_ROWS) for column in numbers if not is_derived(column.name)]
    return len(_varied(tag.head(_HEAD_ROWS), own)) > 1


def _only_readings(
    tag: pl.Series, numbers: Sequence[pl.Series], is_known: bool
) -> pl.Series | None:
    """The one column of numbers that vary within tags. With more, the tags are assets."""
    if not (varied := _varied(tag, numbers)) and is_known:
        numbers = [column for column in numbers if not _counts_rows(column)]
        varied = [column for column in numbers if not column.dtype.is_integer()] or numbers
    own = [column for column in varied if not is_derived(column.name)]
    mean = first_named([column.name for column in varied], "value mean avg average")
    found = own or [column for column in varied if column.name == mean] or varied
    return found[0] if len(found) == 1 else None


def _counts_rows(column: pl.Series) -> bool:
    """Whether a column is a database's key, or the time again as a number."""
    whole = column.cast(pl.Int64, strict=False) if column.dtype == pl.String else column
    if not whole.dtype.is_integer() or whole.has_nulls() or len(whole) < 9:
        return False
    return bool((whole > 1e9).all()) or (whole.is_sorted() and whole.n_unique() == len(whole))


def _are_tags(
    frame: pl.DataFrame,
    time: str,
    tag: pl.Series,
    value: pl.Series,
    options: LogOptions,
    place: str,
) -> bool:
    times = read_times(frame, time, place, options.day_first, usual=True)
    seconds, runs = times.seconds, run_columns(frame, time, tag.name, options)
    codes = distinct_cells(tag).rows
    keys = pl.DataFrame({"time": seconds} | {f"run {name}": frame[name] for name in runs})
    moments, readings = keys.n_unique(), keys.with_columns(tag=codes).n_unique()
    shares_times = moments < 0.7 * len(frame)
    if readings < 0.9 * len(frame):
        return False
    if _may_name_runs(tag.name):
        is_side_by_side = times.dated and (shares_times or _are_concurrent(codes, seconds))
        return is_side_by_side and not runs and are_unlike(_by_tag(codes, value), far_apart=True)
    has_clocks = not shares_times and _have_own_clocks(codes, seconds)
    is_worded = not tag.dtype.is_numeric()
    if not (shares_times or has_clocks or (is_worded and _are_concurrent(codes, seconds))):
        return False
    parts = _by_tag(codes, value)
    # Runs that start over repeat their times too, but one after the other and in plain numbers.
    far_apart = named_like_asset(tag.name) or tag.dtype.is_numeric() or not times.dated
    # A rare state's few readings have a narrow range, which may miss the others' by chance.
    common = [] if shares_times else [part for part in parts if len(part) >= _LEAST_READINGS]
    if are_unlike(common if len(common) > 1 else parts, far_apart):
        return True
    if shares_times:
        return False
    # Like sensors that share no times cannot be runs, and must not be mixed.
    if np.count_nonzero(np.diff(codes)) < len(parts):
        return True
    return not far_apart and (has_clocks or _are_separate_series(codes, seconds, value))


def _by_tag(codes: Ints, value: pl.Series) -> list[pl.Series]:
    parts = pl.DataFrame({"tag": codes, "value": value}).partition_by("tag", include_key=False)
    return [part.to_series() for part in parts]


def _are_concurrent(codes: Ints, seconds: Floats) -> bool:
    """Whether tags take turns in time. A plant's mode lasts, or changes on a regular clock."""
    order = np.argsort(seconds, kind="stable")
    switches = np.mean(np.diff(codes[order]) != 0)
    by_chance = 1 - np.sum((np.bincount(codes) / len(codes)) ** 2)
    is_regular = _uneven_share(seconds) < 0.3
    return bool(switches > (0.98 if is_regular else by_chance / 2))


def _uneven_share(seconds: Floats) -> float:
    """The share of time steps that differ from the median step by over 10%."""
    steps = np.nan_to_num(np.diff(np.sort(seconds)))
    if len(steps) < 2:
        return 1.0
    usual = np.median(steps)
    return float(np.mean(np.abs(steps - usual) > 0.1 * usual))


def _have_own_clocks(codes: Ints, seconds: Floats) -> bool:
    """Whether each tag is sampled more regularly than the whole table, which a mode is not."""
    parts = [part.to_numpy() for part in _by_tag(codes, pl.Series(seconds))]
    own = sum(len(part) * _uneven_share(part) for part in parts) / len(codes)
    return 2 * own < _uneven_share(seconds) and _alternates(pl.Series(codes[np.argsort(seconds)]))


def _are_separate_series(codes: Ints, seconds: Floats, value: pl.Series) -> bool:
    """Whether the mean step within a tag is under a third of the mean step between tags."""
    numbers = parse_numbers(value, None).to_numpy()
    order = np.argsort(seconds, kind="stable")
    order = order[np.isfinite(numbers[order])]
    by_tag = order[np.argsort(codes[order], kind="stable")]
    is_own, is_switch = np.diff(codes[by_tag]) == 0, np.diff(codes[order]) != 0
    own, others = np.diff(numbers[by_tag])[is_own], np.diff(numbers[order])[is_switch]
    return (
        min(len(own), len(others)) >= _LEAST_READINGS
        and 3 * np.abs(own).mean() < np.abs(others).mean()
    )


def are_unlike(columns: Sequence[pl.Series], far_apart: bool) -> bool:
    """Whether some columns cannot be of one quantity: by their units, kinds or ranges.

    Ranges are unlike if their middle 80% do not meet. `far_apart` asks for a wide factor too.
    """
    units, ranges, has_words = set(), [], False
    for column in columns:
        unit = written_unit(column, None) if column.dtype == pl.String else None
        numbers = parse_numbers(column, None, unit).drop_nulls().drop_nans().to_numpy()
        units |= {unit} if unit else set()
        if len(numbers):
            ranges.append(np.quantile(numbers, (0.1, 0.9)))
        elif column.dtype == pl.String:
            has_words |= not all(is_status(cell, among_numbers=True) for cell in probe(column))
    if (has_words and ranges) or not are_convertible(units):
        return True
    if len(ranges) < 2:
        return False
    lows, highs = np.transpose(ranges)
    low, high = highs.min(), lows.max()
    near, far = sorted((abs(low), abs(high)))
    return bool(low < high and (not far_apart or low < 0 < high or far > _FAR_APART * near))
