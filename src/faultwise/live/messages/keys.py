"""Which of a message's keys hold its readings, its asset and time, or a tag and its value."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from faultwise.errors import FaultwiseError, listing
from faultwise.filtering import Diagnosis
from faultwise.live.messages.values import in_unit
from faultwise.live.models import StreamModel
from faultwise.live.options import MOST_NAME_LENGTH, WatchOptions
from faultwise.logs import Layout, match_columns
from faultwise.logs.cells.quality import QUALITY_NAMES
from faultwise.logs.cells.units import UNIT_NAMES
from faultwise.logs.exports.historian import VALUE_NAMES
from faultwise.logs.names import first_named, words
from faultwise.logs.timing.timeline import TIME_NAMES, named_like_run

ASSET_KEYS = "asset assetid assetname"
_USUAL_NAMES = {
    "asset": ASSET_KEYS,
    "run": "run runid batch batchid",
    "time": f"{TIME_NAMES} ts",
    "sequence": "seq sequence seqno sequencenumber",
}
TAG_TIMES = f"{_USUAL_NAMES['time']} sourcetimestamp t lastchanged lastupdated"
"""Beside a tag and its value, these can only be times."""
VALUE_KEYS = f"{VALUE_NAMES} v state"
_QUALITY_KEYS = (*QUALITY_NAMES.split(), "statuscode", "q")
_UNIT_KEYS = f"{UNIT_NAMES} u"
_CLOCK_NAMES = "time zeit uhrzeit timeofday"
_RUN_WORDS = ("run", "batch", "lot", "experiment", "trial", "episode", "session", "flight", "test")
# A site holds several machines, and a unit may be one of measure.
_DOUBTFUL = ("plant", "site", "line", "station", "unit")
_REPLY_KEYS = (*Diagnosis._fields, "event", "since", "samples")
LEVELS = re.compile(r"[^./\\:]+")
_LONGEST = MOST_NAME_LENGTH + 1


class Keys(NamedTuple):
    """Messages with the same keys share one of these."""

    asset: str | None
    run: str | None
    time: str | None
    sequence: str | None
    date: str | None
    """Where the time key has only the time of day."""
    reset: str | None
    readings: dict[str, str]
    """The key that feeds each signal, where one does."""
    unused: list[str]

    @property
    def echoes(self) -> dict[str, str]:
        """The keys that a reply repeats, by their names in it."""
        repeated = filter(None, (self.asset, self.run, self.date, self.time, self.sequence))
        return {f"{key} (log)" if key in _REPLY_KEYS else key: key for key in repeated}


def find_keys(model: StreamModel, options: WatchOptions, keys: Sequence[str]) -> Keys:
    readings = model.fed_by(keys)
    claimed = set(readings.values())
    free = [key for key in keys if key not in claimed]
    roles = find_roles(options, model.layout, keys, free)
    date, halves = None, (first_named(free, "date datum"), first_named(free, _CLOCK_NAMES))
    if all(halves) and roles["time"] in halves:
        date, roles["time"] = halves
    # A plant may have a signal called "reset", but does not send it alone.
    reset = first_named(claimed if len(claimed) == 1 else (), "reset") or first_named(free, "reset")
    # A mistyped option would merge assets or count a replay twice. A reset needs only its asset.
    for role in roles if claimed - {reset} else ["asset"] * bool(reset):
        if (told := getattr(options, role)) and not roles[role]:
            raise FaultwiseError(f"has no key {told!r} for --{role}, but {listing(keys):.200}")
    unused = [key for key in free if key not in (*roles.values(), date, reset)]
    return Keys(**roles, date=date, reset=reset, readings=readings, unused=unused)


def find_roles(
    options: WatchOptions, learnt: Layout, keys: Sequence[str], free: list[str]
) -> dict[str, str | None]:
    """The key that the user named, or that training had, or that has a usual name."""
    told = {role: getattr(options, role) for role in _USUAL_NAMES}
    roles: dict[str, str | None] = {}
    for role, name in told.items():
        name = getattr(learnt, role, None) if name is None else name
        roles[role] = match_columns([name], keys).get(name) if name else None
    free = [key for key in free if key not in roles.values()]
    for role, usual in _USUAL_NAMES.items():
        if told[role] is None:
            roles[role] = roles[role] or first_named(free, usual)
    # A column that would split a log into runs, such as `lot` or `pump_id`, splits a stream.
    candidates = sorted(filter(named_like_run, free), key=lambda key: (_says(key, _DOUBTFUL), key))
    if told["run"] is None and not roles["run"]:
        roles["run"] = next((key for key in candidates if _says(key, _RUN_WORDS)), None)
    if told["asset"] is None and not roles["asset"] and _says(roles["run"] or "run", _RUN_WORDS):
        roles["asset"] = next((key for key in candidates if not _says(key, _RUN_WORDS)), None)
    return roles


def is_quality(key: str) -> bool:
    return "".join(words(key)[-1:]) in _QUALITY_KEYS or "".join(words(key)) in _QUALITY_KEYS


def is_unit(key: str) -> bool:
    """Also of a nested key, as `attributes.unit_of_measurement` is."""
    return first_named([key.rpartition(".")[2]], _UNIT_KEYS) is not None


def _says(key: str, kinds: Sequence[str]) -> bool:
    return any(word.removesuffix("id") in kinds for word in words(key))


class TagKeys(NamedTuple):
    """What each key is in the messages of one schema, if they are of a tag."""

    names: tuple[str, ...]
    """Those that may name the tag."""
    values: tuple[str, ...]
    """A database has a key for each type of value, and fills one."""
    quality: str | None
    unit: str | None
    kept: dict[str, str]
    """Those that say whose the reading is and when, by their names in the sample."""


def find_tag_keys(keys: Keys, options: WatchOptions) -> TagKeys:
    kept = {key: key for key in keys.echoes.values()}
    if keys.asset and words(keys.asset) == ["unit"] and not options.asset:
        del kept[keys.asset]
    unit = next(filter(is_unit, [*keys.unused, *{*keys.echoes.values()} - kept.keys()]), None)
    free = [key for key in keys.unused if key != unit]
    if not keys.time and options.time is None and (time := first_named(free, TAG_TIMES)):
        kept["time"] = time
        free.remove(time)
    quality = next(filter(is_quality, free), None)
    free = [key for key in free if key != quality]
    last_words = {key: "".join(words(key)[-1:]) for key in free}
    values = [key for key, word in last_words.items() if word in VALUE_KEYS.split()]
    values.sort(key=lambda key: (len(words(key)), VALUE_KEYS.split().index(last_words[key])))
    if values and len(words(values[0])) == 1:
        del values[1:]
    names = tuple(key for key in free if key not in values)
    return TagKeys(names, tuple(values), quality, unit, kept)


class TagReader:
    def __init__(self, model: StreamModel) -> None:
        self._model = model
        self.signal_in = lru_cache(2**14)(self._signal_in)

    def _signal_in(self, name: str) -> tuple[str, str] | None:
        """The signal that a tag or topic ends or begins with, and its other levels."""
        starts = [level.start() for level in LEVELS.finditer(name)]
        splits = [(name[at:], name[: max(at - 1, 0)]) for at in starts]
        splits += [(name[: at - 1], name[at:]) for at in reversed(starts[1:])]
        for text, rest in splits:
            for between in (None, ".", " "):
                spelt = between.join(LEVELS.findall(text)) if between else text
                if fed := self._model.fed_by([spelt]):
                    signal = next(iter(self._model.named(fed)))
                    return signal, "" if first_named([rest], VALUE_KEYS) else rest
        # p1/flow/value and p1/flow/state are p1/flow.
        if starts[1:] and first_named([name[starts[-1] :]], VALUE_KEYS):
            return self._signal_in(name[: starts[-1] - 1]) if len(name) <= _LONGEST else None
        return None

    def read(
        self, sample: dict[str, Any], keys: TagKeys, topic: str | None
    ) -> tuple[str, Any, str | None, str] | None:
        """The signal, its value, and what the topic and the tag's name leave to name the asset."""
        found, others = None, keys.names
        for key in keys.names:
            if type(cell := sample[key]) in (str, int) and (
                found := self.signal_in(str(cell)[:_LONGEST])
            ):
                others = tuple(other for other in keys.names if other != key)
                break
        if found:
            signal, prefix = found
        elif topic and (found := self.signal_in(topic)):
            (signal, topic), prefix = found, ""
        else:
            return None
        if not (values := keys.values or (others if len(others) == 1 else ())):
            return None
        value = next((sample[key] for key in values if sample[key] is not None), None)
        if keys.unit:
            value = in_unit(value, sample[keys.unit], self._model.units.get(signal))
        return signal, value, topic or None, prefix
