"""Reading one message: its asset, its stamp and its readings."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import itemgetter
from typing import Any

import orjson

from faultwise.errors import FaultwiseError, listing
from faultwise.live.messages.keys import Keys, TagKeys, TagReader, find_keys, find_tag_keys
from faultwise.live.messages.parsing import Fields, flat_names, leaves, parts_of
from faultwise.live.messages.values import Locale, Qualities, in_unit
from faultwise.live.models import Path, Reply, StreamModel
from faultwise.live.options import (
    MOST_KEYS,
    MOST_NAME_LENGTH,
    MOST_TEXT_LENGTH,
    WatchOptions,
)
from faultwise.live.reporting import Reporter
from faultwise.logs import match_columns
from faultwise.logs.cells.states import is_switch, state_name
from faultwise.logs.names import folded
from faultwise.logs.timing.times import DAY, looks_like_clock

Stamp = tuple[float | None, float | None]
"""A message's time and sequence number."""
# The schemas that are kept for reuse may have keys of this many bytes in all.
_KEPT_BYTES, _BYTES_A_SCHEMA, _BYTES_A_KEY = 2**21, 2**10, 2**5


@dataclass(slots=True)
class Message:
    model: StreamModel
    asset: str
    is_run: bool
    """Whether the asset's name is that of a run."""
    run: str
    stamp: Stamp
    is_time_of_day: bool
    is_reset: bool
    readings: dict[str, Any]
    checksum: int
    """Of the readings. It tells a repeated sample from another with the same time."""
    echo: Reply
    """The keys that its reply repeats."""
    when: Any
    """Its time or number, as it was sent."""
    signal: str | None = None
    """Its only signal, if it may be part of a row."""
    is_tag: bool = False
    """Whether it certainly is, as its tag or topic named the signal."""


class _Schema:
    """What is worked out once for all messages with the same keys."""

    def __init__(
        self, keys: Keys, model: StreamModel, has_other_keys: bool, tags: TagKeys | None
    ) -> None:
        self.keys, self.echoes = keys._replace(unused=[]), tuple(keys.echoes.items())
        sources = model.named(keys.readings)
        self.names, self.cells = tuple(sources), _getter([*sources.values()])
        self.numbers = _getter([key for name, key in sources.items() if name in model.units])
        self.checksum = zlib.crc32(orjson.dumps(self.names))
        is_renamed = self.names != tuple(sources.values())
        self.is_plain = model.is_learnt and bool(sources) and not (has_other_keys or is_renamed)
        """Whether the sample itself can stand for its readings."""
        self.tag_keys = tags
        self.signal = self.names[0] if len(self.names) == 1 and len(model.signals) > 1 else None
        self.qualities = _beside(sources, keys.unused, "quality")
        self.units = _beside(sources, keys.unused, ".unit")


def _beside(sources: dict[str, str], unused: list[str], word: str) -> list[tuple[str, str]]:
    """Each signal that has a key such as `Flow Quality`, and that key."""
    stems = {
        key[: -len(word)].rstrip(" ._-/:"): key for key in unused if key.lower().endswith(word)
    }
    by_key = {key: name for name, key in sources.items()}
    return [(by_key[key], stems[stem]) for stem, key in match_columns([*stems], [*by_key]).items()]


def _getter(keys: list[str]) -> Callable[[dict[str, Any]], Sequence[Any]]:
    return itemgetter(*keys) if len(keys) > 1 else lambda sample: [sample[key] for key in keys]


class MessageReader:
    """Reads the messages for one model. `prefix` keeps its remarks apart from other models'."""

    def __init__(
        self, model: StreamModel, options: WatchOptions, reporter: Reporter, prefix: str = ""
    ) -> None:
        self.model, self._options, self._reporter, self._prefix = model, options, reporter, prefix
        self.fingerprint, self.readers = model.fingerprint, {"": self}
        self.locale = Locale(model, options, reporter)
        self._tags, self._qualities = TagReader(model), Qualities()
        self._has_tag_topics = False
        # A network takes an object as soft evidence.
        self._whole = () if model.is_learnt else frozenset(model.signals)
        self.forget_schemas()

    @property
    def expected(self) -> str:
        names = listing(self.model.signals, 4)
        return f"the model's signals ({names}) as keys, tags or topics, in JSON objects of one line"

    def model_of(self, asset: str) -> StreamModel:
        return self.model

    def has_model(self, asset: str) -> bool:
        return True

    def takes_values(self, topic: str) -> bool:
        """Whether a payload on this topic may be a bare value."""
        return self._has_tag_topics or self._tags.signal_in(topic) is not None

    def forget_schemas(self) -> None:
        self._schemas: dict[tuple[Any, ...], _Schema] = {}
        self._flat_names: dict[tuple[Any, ...], list[str | None]] = {}
        self._paths: dict[str, Path] = {}
        """The first that fed each signal."""
        self._kept_bytes = 0

    def read(
        self, sample: Fields, origin: str | None, is_nested: bool
    ) -> Message | list[Fields] | None:
        """`origin` is the asset or topic, if the transport names one.

        A message that lists several gives those, and one of a tag that is no signal gives None.
        """
        flat = self._flattened(sample) if is_nested else sample
        shape = (origin is None, *flat)
        schema = self._schemas.get(shape) or self._new_schema(shape)
        if schema.tag_keys:
            if is_nested and (parts := list(parts_of(sample))):
                return parts
            return self._read_tag(flat, origin, schema.tag_keys)
        if origin and schema.signal:
            signal, asset = self._tags.signal_in(origin) or ("", "")
            if signal == schema.signal:
                return self._as_tag(flat, asset or None)
        return self._read_flat(flat, origin, schema)

    def _flattened(self, sample: Fields) -> Fields:
        found = leaves(sample, self._whole)
        if (names := self._flat_names.get(paths := tuple(found))) is None:
            names, remark = flat_names(self.model, self._options, paths)
            if remark:
                self._reporter.once(f"{self._prefix}.", remark)
            self._report_second_paths(names, paths)
            self._make_room([key for path in paths for key in path])
            self._flat_names[paths] = names
        cells = zip(names, found.values(), strict=True)
        return {name: cell for name, cell in cells if name is not None}

    def _report_second_paths(self, names: list[str | None], paths: Sequence[Path]) -> None:
        """Objects named after two devices would be taken for one asset."""
        signals = set(self.model.signals)
        for name, path in zip(names, paths, strict=True):
            if name in signals and (first := self._paths.setdefault(name, path)) != path:
                self._reporter.once(
                    f"{self._prefix}..",
                    f"{'.'.join(path):.60} feeds {name!r}, as {'.'.join(first):.60} did; "
                    "if they are of two assets, each message needs a key that names its own",
                )

    def _read_tag(self, sample: Fields, origin: str | None, keys: TagKeys) -> Message | None:
        if (found := self._tags.read(sample, keys, origin)) is None:
            names = [sample[key] for key in keys.names if type(sample[key]) is str]
            if not (keys.values and (names or origin)):
                raise FaultwiseError(self._why_empty(sample, None))
            self._reporter.other_tag(names[0] if names else str(origin), self.model.signals)
            return None
        signal, value, topic, prefix = found
        self._has_tag_topics |= topic != origin
        if keys.quality and self._qualities.is_bad(keys.quality, sample[keys.quality]):
            value = None
        flat = {own: sample[key] for own, key in keys.kept.items()} | {signal: value}
        message = self._as_tag(flat, topic)
        if prefix and not message.asset and self._options.asset is None:
            message.asset, message.echo = prefix, {"asset": prefix} | message.echo
        return message

    def _as_tag(self, sample: Fields, origin: str | None) -> Message:
        shape = (origin is None, *sample)
        schema = self._schemas.get(shape) or self._new_schema(shape, is_tag=True)
        message = self._read_flat(sample, origin, schema)
        if schema.signal:
            message.signal, message.is_tag = schema.signal, True
        return message

    def _read_flat(self, sample: Fields, origin: str | None, schema: _Schema) -> Message:
        asset_key, run_key, time_key, sequence_key, date_key, reset_key, _, _ = schema.keys

        echo = {} if origin is None else {"asset": origin}
        for own, key in schema.echoes:
            cell = echo[own] = sample[key]
            if type(cell) in (list, dict) or (type(cell) is str and len(cell) > MOST_NAME_LENGTH):
                raise _too_long(repr(key))
        run = _run_name(sample[run_key]) if run_key else ""
        if origin is None:
            asset = sample[asset_key] if asset_key else run and sample[run_key or ""]
        elif len(origin) > MOST_NAME_LENGTH:
            raise _too_long("the asset")
        else:
            asset = origin

        time = number = when = None
        if sequence_key and type(number := (when := sample[sequence_key])) is not int:
            number = _sequence_number(number, sequence_key)
        if time_key:
            when = sample[time_key]
            if date_key and type(when) is str and looks_like_clock(when):
                when = f"{sample[date_key] or ''} {when}"
            time = self.locale.seconds(when, time_key)

        is_reset = reset_key is not None and sample[reset_key] is True
        if not (schema.names or is_reset):
            raise FaultwiseError(self._why_empty(sample, reset_key))
        readings, checksum = self._readings(sample, schema)
        return Message(
            self.model,
            asset if type(asset) is str else state_name(asset),
            origin is None and not asset_key and bool(run),
            run,
            (time, number),
            type(when) is str and time is not None and time < DAY and looks_like_clock(when),
            is_reset,
            {} if is_reset and reset_key in schema.keys.readings.values() else readings,
            checksum,
            echo,
            when,
            schema.signal if self.model.is_learnt else None,
        )

    def _readings(self, sample: dict[str, Any], schema: _Schema) -> tuple[dict[str, Any], int]:
        cells = schema.cells(sample)
        try:
            written = orjson.dumps(cells)
        except orjson.JSONEncodeError:
            raise FaultwiseError("a reading is nested too deeply") from None
        readings = sample if schema.is_plain else dict(zip(schema.names, cells, strict=True))
        if len(written) > MOST_TEXT_LENGTH and (b'"' in written or written.rfind(b"[")):
            readings = {name: _cut(cell) for name, cell in readings.items()}
        for name, key in schema.units:
            readings[name] = _cut(in_unit(readings[name], sample[key], self.model.units.get(name)))
        if b'"' in written and str in map(type, schema.numbers(sample)):
            readings = self.locale.with_numbers(readings)
        for name, key in schema.qualities:
            if self._qualities.is_bad(key, sample[key]):
                readings[name] = None
        return readings, zlib.crc32(written, schema.checksum)

    def _new_schema(self, shape: tuple[Any, ...], is_tag: bool = False) -> _Schema:
        names_itself, *names = shape
        if len(names) > MOST_KEYS:
            raise FaultwiseError(f"is over the limit of {MOST_KEYS:,} keys")
        model, options = self.model, self._options
        names = [name for name in names if len(name) <= MOST_NAME_LENGTH or name in model.signals]
        keys = find_keys(model, options if names_itself else replace(options, asset=""), names)
        # What a row of single readings lacks is known only once it is assembled.
        is_whole = len(keys.readings) > (is_tag or model.is_learnt) and not keys.reset
        if is_whole and (lacking := model.lacking(keys.readings, keys.unused)):
            self._reporter.once(self._prefix, f"has no {listing(lacking)}; taken as missing")
        self._make_room(shape[1:])
        has_other_keys = bool(keys.unused) or len(names) < len(shape) - 1
        tags = None if keys.readings or keys.reset else find_tag_keys(keys, options)
        schema = self._schemas[shape] = _Schema(keys, model, has_other_keys, tags)
        return schema

    def _make_room(self, keys: Sequence[str]) -> None:
        if self._kept_bytes > _KEPT_BYTES:
            self.forget_schemas()
        self._kept_bytes += _BYTES_A_SCHEMA + _BYTES_A_KEY * len(keys) + sum(map(len, keys))

    def _why_empty(self, sample: dict[str, Any], reset_key: str | None) -> str:
        if reset_key:
            return 'a reset is written "reset": true'
        instead = f", but {listing(sample, 4):.200}" if sample else ""
        return f"has none of the model's signals ({listing(self.model.signals, 4)}){instead}"


def _too_long(what: str) -> FaultwiseError:
    return FaultwiseError(
        f"{what} must be a number, or text of at most {MOST_NAME_LENGTH} characters"
    )


def _cut(cell: Any) -> Any:
    """Shorten a long text, since the readers of states cache every text that they meet."""
    if type(cell) in (list, dict) and len(text := str(cell)) > MOST_TEXT_LENGTH:
        cell = text
    is_long = type(cell) is str and len(cell) > MOST_TEXT_LENGTH
    return f"{cell[:MOST_NAME_LENGTH]}..." if is_long else cell


@lru_cache(1024, typed=True)
def _run_name(cell: Any) -> str:
    """One spelling for "A", "a " and for 7, "7". A flag such as `"run": "on"` names no run."""
    name = folded(state_name(cell))
    return "" if not name.isdecimal() and is_switch([name, name]) else name


def _sequence_number(cell: Any, key: str) -> float | None:
    """From a cell that is no integer."""
    if cell is None or type(cell) is float:
        return cell
    if isinstance(cell, str) and cell.strip().isdecimal() and len(cell) < 20:
        return int(cell)
    raise FaultwiseError(f"{key!r} must be a sequence number, not {cell!r:.40}")
