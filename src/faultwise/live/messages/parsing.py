"""A message's bytes as JSON, its nested objects as flat keys, and its lists as more messages."""

import json
from collections.abc import Container, Iterator, Sequence
from typing import Any

import orjson

from faultwise.errors import FaultwiseError, listing
from faultwise.live.messages.keys import TAG_TIMES, VALUE_KEYS, find_roles, is_quality, is_unit
from faultwise.live.models import Path, StreamModel, match_paths
from faultwise.live.options import MOST_KEYS, MOST_LINE_BYTES, MOST_NAME_LENGTH, WatchOptions
from faultwise.logs import match_columns
from faultwise.logs.names import first_named, words
from faultwise.logs.timing.timeline import named_like_run

Fields = dict[str, Any]
_DEEPEST = 16
# Within an object, these more often describe a reading than name an asset or a run.
_DESCRIPTIVE = ("unit", "run", "test", "serial")


def parse(line: bytes) -> Fields | None:
    """None for a blank line. A list of objects is given under an empty key."""
    if len(line) > MOST_LINE_BYTES:
        raise FaultwiseError(f"is over the limit of {MOST_LINE_BYTES:,} bytes")
    try:
        sample = orjson.loads(line)
    except orjson.JSONDecodeError:
        if not line.strip():
            return None
        sample = _parse_leniently(line)
    if type(sample) is dict:
        return sample
    if is_list_of_objects(sample):
        return {"": sample}
    raise FaultwiseError('not a JSON object; send one per line, such as {"flow": 1.5}')


def is_list_of_objects(cell: Any) -> bool:
    return type(cell) is list and bool(cell) and all(type(item) is dict for item in cell)


def parse_value(line: bytes) -> Fields | None:
    """A payload that is only a value, such as 2.5 or OPEN. None for one that is meant for more."""
    if len(line) > MOST_LINE_BYTES or (text := line.decode(errors="replace").strip())[:1] in "{[":
        return None
    try:
        return {"value": orjson.loads(text)}
    except orjson.JSONDecodeError:
        return {"value": text}


def _parse_leniently(line: bytes) -> Any:
    """A line that strict JSON refuses. NaN, as Python and numpy write it, is a missing reading."""
    try:
        return orjson.loads(orjson.dumps(json.loads(line)))
    except json.JSONDecodeError as error:
        reason = f"{error.msg.lower().removesuffix(' at')} at character {error.pos + 1}"
    except (ValueError, TypeError, RecursionError):
        reason = "it is not UTF-8, is nested too deeply or has too long a number"
    raise FaultwiseError(f"not JSON: {reason}")


def leaves(sample: Fields, whole: Container[str] = ()) -> dict[Path, Any]:
    """The values by their paths. The objects under the keys in `whole` are values themselves."""

    def walk(fields: Fields, above: Path) -> None:
        for key, cell in fields.items():
            is_open = type(cell) is dict and cell and len(above) < _DEEPEST and key not in whole
            if is_open and len(key) <= MOST_NAME_LENGTH:
                walk(cell, (*above, key))
            else:
                found[(*above, key)] = cell

    found: dict[Path, Any] = {}
    walk(sample, ())
    if len(found) > MOST_KEYS:
        raise FaultwiseError(f"is over the limit of {MOST_KEYS:,} keys")
    return found


def flat_names(
    model: StreamModel, options: WatchOptions, paths: Sequence[Path]
) -> tuple[list[str | None], str]:
    """The key that each path has in the flat message, if any, and a remark on doubtful ones."""
    names: list[str | None] = [".".join(path) for path in paths]
    # {"flow": {"value": 2, "quality": "Good"}} is a reading of flow.
    stems = [
        path[:-1] if path[1:] and first_named(path[-1:], VALUE_KEYS) else path for path in paths
    ]
    settled = {at for at, path in enumerate(paths) if len(path) == 1}
    fed = match_paths(model, paths)
    fed = match_paths(model, stems) | {s: found for s, found in fed.items() if len(found) == 1}
    remark = ""
    for signal, (at, *rivals) in fed.items():
        if rivals:
            shown = listing((".".join(paths[rival]) for rival in (at, *rivals)), 3)
            remark = f"{shown} could each be {signal!r}, so none is; give it its full name"
        elif len(paths[at]) > 1:
            names[at] = signal
            settled.add(at)
            for other, path in enumerate(paths if stems[at] != paths[at] else ()):
                if path[:-1] == stems[at] and (is_quality(path[-1]) or is_unit(path[-1])):
                    names[other] = signal + (".unit" if is_unit(path[-1]) else " quality")
                    settled.add(other)
    nested = sorted(set(range(len(paths))) - settled, key=lambda at: (len(paths[at]), at))
    _lift_roles(model, options, paths, names, nested)
    return names, remark


def _lift_roles(
    model: StreamModel,
    options: WatchOptions,
    paths: Sequence[Path],
    names: list[str | None],
    nested: list[int],
) -> None:
    """Name the nested keys that give an asset, run, time or number which the top level lacks."""
    top = [str(names[at]) for at in sorted(set(range(len(names))) - set(nested))]
    claimed = model.fed_by(top).values()
    known = find_roles(options, model.layout, top, [key for key in top if key not in claimed])
    by_user = options.asset, options.run, options.time, options.sequence
    told = [*filter(None, (*by_user, model.layout.run, model.layout.time))]
    offers: dict[str, int] = {}
    for at in nested:
        full, leaf = str(names[at]), paths[at][-1]
        is_told = match_columns(told, [full]) or match_columns(told, [leaf])
        if is_told or not set(words(leaf)[-1:]) & set(_DESCRIPTIVE):
            is_full = match_columns(told, [full]) or (not is_told and _needs_parent(full, leaf))
            offers.setdefault(full if is_full else leaf, at)
        if named_like_run(full):
            names[at] = None
    free = [key for key in offers if key not in top and not model.fed_by([key])]
    for role, key in find_roles(options, model.layout, free, free).items():
        if key and not known[role]:
            names[offers[key]] = key


def _needs_parent(full: str, leaf: str) -> bool:
    """As `device.id` does."""
    return named_like_run(full) and not named_like_run(leaf)


def parts_of(sample: Fields) -> Iterator[Fields]:
    """Each object in the message's lists, with the keys around it."""
    found = leaves(sample)
    lists = {path: cell for path, cell in found.items() if is_list_of_objects(cell)}
    around = _without(sample, lists, ()) if lists else {}
    # An object's own time outranks that of the message.
    timeless = {key: cell for key, cell in around.items() if not first_named([key], TAG_TIMES)}
    for objects in lists.values():
        for part in objects:
            yield (timeless if first_named(part, TAG_TIMES) else around) | part


def _without(fields: Fields, paths: dict[Path, Any], above: Path) -> Fields:
    holders = {path[len(above)] for path in paths if path[: len(above)] == above}
    return {
        key: _without(cell, paths, (*above, key)) if key in holders else cell
        for key, cell in fields.items()
        if (*above, key) not in paths
    }
