"""Messages that name their signal in a value or in their topic, and the qualities beside it."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from faultwise.live.keys import TAG_TIMES, VALUE_KEYS, Keys, is_quality, is_unit
from faultwise.live.models import Watched
from faultwise.live.options import MOST_NAME_LENGTH, WatchOptions
from faultwise.live.parsing import Fields
from faultwise.logs.cells.numbers import parse_number
from faultwise.logs.cells.quality import good_readings
from faultwise.logs.deferred import pl
from faultwise.logs.names import first_named, words

LEVELS = re.compile(r"[^./\\:]+")
_MOST_QUALITIES = 64
_LONGEST = MOST_NAME_LENGTH + 1


class TagKeys(NamedTuple):
    """What each key is in the messages of one form, if they are of a tag."""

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
    def __init__(self, model: Watched) -> None:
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
        self, sample: Fields, keys: TagKeys, topic: str | None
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


def in_unit(value: Any, given: Any, wanted: str | None) -> Any:
    """A reading in another unit than training's is read as a cell with that written after it."""
    if value is None or not (wanted and given and type(given) is str) or given == wanted:
        return value
    factor = parse_number(f"1 {given[:_LONGEST]}", ".", wanted)
    is_number = type(value) in (int, float) and not math.isnan(factor)
    return value * factor if is_number else f"{value} {given}"


class Qualities:
    """Judges a quality as its column in a log is judged: among those that have come so far."""

    def __init__(self) -> None:
        self._verdicts: dict[str, dict[str, bool]] = {}

    def is_bad(self, key: str, cell: Any) -> bool:
        if cell is None or type(cell) is bool:
            return cell is False
        name = "".join(words(key)[-1:])
        verdicts, text = self._verdicts.setdefault(name, {}), str(cell)[:MOST_NAME_LENGTH]
        if text not in verdicts:
            cells = [*[*verdicts][:_MOST_QUALITIES], text]
            verdicts = self._verdicts[name] = dict(zip(cells, _are_bad(name, cells), strict=True))
        return verdicts[text]


def _are_bad(name: str, cells: Sequence[str]) -> list[bool]:
    good = good_readings(pl.Series(range(len(cells))), pl.Series(name, cells))
    return [False] * len(cells) if good is None else good.is_null().to_list()
