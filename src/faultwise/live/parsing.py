"""The bytes of a message, as a JSON object."""

import json
from typing import Any

import orjson

from faultwise.errors import FaultwiseError
from faultwise.live.options import MOST_LINE_BYTES

Fields = dict[str, Any]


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
