"""Which of a message's keys hold its readings, and which say whose it is and when."""

from collections.abc import Sequence
from typing import NamedTuple

from faultwise.errors import FaultwiseError, listing
from faultwise.filtering import Diagnosis
from faultwise.live.models import Watched
from faultwise.live.options import WatchOptions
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
_SPELLS = ("run", "batch", "lot", "experiment", "trial", "episode", "session", "flight", "test")
# A site holds several machines, and a unit may be one of measure.
_DOUBTFUL = ("plant", "site", "line", "station", "unit")
_REPLY_KEYS = (*Diagnosis._fields, "event", "since", "samples")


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


def find_keys(model: Watched, options: WatchOptions, keys: Sequence[str]) -> Keys:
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
    # What would part the runs of a log, such as `lot` or `pump_id`, parts those of a stream.
    parting = sorted(filter(named_like_run, free), key=lambda key: (_says(key, _DOUBTFUL), key))
    if told["run"] is None and not roles["run"]:
        roles["run"] = next((key for key in parting if _says(key, _SPELLS)), None)
    if told["asset"] is None and not roles["asset"] and _says(roles["run"] or "run", _SPELLS):
        roles["asset"] = next((key for key in parting if not _says(key, _SPELLS)), None)
    return roles


def is_quality(key: str) -> bool:
    return "".join(words(key)[-1:]) in _QUALITY_KEYS or "".join(words(key)) in _QUALITY_KEYS


def is_unit(key: str) -> bool:
    """Also of a nested key, as `attributes.unit_of_measurement` is."""
    return first_named([key.rpartition(".")[2]], _UNIT_KEYS) is not None


def _says(key: str, kinds: Sequence[str]) -> bool:
    return any(word.removesuffix("id") in kinds for word in words(key))
