"""A logbook of failures as people keep it, and which names of a model its components concern."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from faultwise.errors import FaultwiseError, listing
from faultwise.logs import LogOptions, Table
from faultwise.logs.cells.states import state_key, state_name
from faultwise.logs.formats.sheet import without_empty_rows
from faultwise.logs.formats.tables import open_sheet
from faultwise.logs.forms import place_of
from faultwise.logs.names import first_named, words
from faultwise.logs.timing.timeline import named_like_asset, named_like_run, read_times
from faultwise.logs.timing.times import Times, holds_dates

_RUN_COLUMNS = "run batch lot experiment trial episode session flight"
_TIMES = "time timestamp datetime date failuretime failuredate failed failedat failedon when start "
_TIMES += "cycle row"
_COMPONENTS = (
    "component part subsystem assembly system fault failure failuremode problem cause description"
)
_SHORTEST_STEM = 3


class Logbook(NamedTuple):
    place: str
    assets: list[str]
    """Blank where it names none."""
    times: Times
    components: list[str]


def read_logbook(source: Table, known: Collection[str], options: LogOptions) -> Logbook:
    """`known` are the assets, as `state_key` spells them."""
    place = place_of(source, "the failures")
    reading = LogOptions(decimal=options.decimal, encoding=options.encoding)
    sheet = open_sheet(source, reading, place)
    frame = without_empty_rows(sheet.frame)
    if frame.is_empty():
        raise FaultwiseError(f"{place}: holds no failure; give a row of asset, time and component")
    dated = [column.name for column in frame if holds_dates(column)]
    time = first_named(frame.columns, _TIMES) or (dated[0] if len(dated) == 1 else None)
    if time is None:
        raise FaultwiseError(
            f"{place}: its headings are {listing(frame.columns)}; call that of the failures' "
            "times 'time'"
        )
    times = read_times(frame, time, place, options.day_first, decimal=sheet.decimal)
    if (blank := np.isnan(times.seconds)).any():
        raise FaultwiseError(f"{place}, data row {blank.argmax() + 1}: {time!r} is no time")
    component = first_named(frame.columns, _COMPONENTS)
    others = [name for name in frame.columns if name not in (time, component)]
    asset = (others and asset_column(frame.select(others), known)) or next(
        filter(named_like_asset, others), first_named(others, "tag tagname equipment")
    )
    component = component or next((name for name in others if "component" in words(name)), None)
    assets, components = (
        list(map(state_name, frame[name])) if name else [""] * len(frame)
        for name in (asset, component)
    )
    return Logbook(place, assets, times, components)


def asset_column(frame: pl.DataFrame, known: Collection[str]) -> str | None:
    """By its heading, or else by how many of the `known` assets it names."""

    def matches(column: str) -> int:
        # Assets called 1 and 2 must not be found in a column of runs or of priorities.
        is_for_assets = named_like_run(column) and words(column)[0] not in _RUN_COLUMNS.split()
        keys = set(map(state_key, frame[column].unique())).intersection(known)
        return sum(is_for_assets or not key.isdecimal() for key in keys if key)

    best = max(frame.columns, key=matches)
    return first_named(frame.columns, "asset assetid assetname") or (
        best if matches(best) else None
    )


def spellings(name: str) -> set[str]:
    """What a logbook may call a run such as `T01.csv`, or `rig.csv test1`."""
    file = re.fullmatch(r"((.+?)\.[A-Za-z]+(?:\.gz)?)(?: \(\d+\)| (.+))?", name)
    return {state_key(text) for text in (name, *(file.groups() if file else ())) if text}


def concerned(component: str, names: Iterable[str], parts: Mapping[str, Sequence[str]]) -> set[str]:
    """The faults and signals that share most words with a component; none if that cannot be told.

    Where one of the `parts` does, it stands for its signals, and overrules their names.
    """
    shared = {name: _shared_words(component, name) for name in (*names, *parts)}
    most = max(shared.values(), default=0)
    best = {name for name, count in shared.items() if count == most > 0}
    if best.isdisjoint(parts):
        return best
    placed = {signal for signals in parts.values() for signal in signals}
    return (best - placed).union(*(parts[name] for name in best if name in parts))


def _shared_words(component: str, name: str) -> int:
    """`Gen` stands for `generator`. A number counts after a shared word: bearing 1 is not 3."""
    ours, theirs = (list(pairwise([*words(text), ""])) for text in (component, name))
    count = 0
    for word, number in ours:
        numbers = [after for other, after in theirs if _is_alike(word, other)]
        if number.isdecimal() and int(number) in (int(n) for n in numbers if n.isdecimal()):
            count += 2
        else:
            count += any(not (number.isdecimal() and n.isdecimal()) for n in numbers)
    return count or 2 * (bool(ours) and ours == theirs)


def _is_alike(word: str, other: str) -> bool:
    short, long = sorted((word, other), key=len)
    is_stem = len(short) >= _SHORTEST_STEM and long.startswith(short)
    return not word.isdecimal() and (is_stem or short == long)
