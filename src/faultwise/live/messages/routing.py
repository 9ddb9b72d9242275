"""A folder of models, as `fit` writes it for a fleet: each message goes to its asset's model."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.fleet.assets import file_stem
from faultwise.fleet.models import model_files
from faultwise.live.messages.keys import ASSET_KEYS, LEVELS
from faultwise.live.messages.parsing import Fields, leaves, parts_of
from faultwise.live.messages.reader import Message, MessageReader
from faultwise.live.models import StreamModel, open_model
from faultwise.live.options import MOST_NAME_LENGTH, WatchOptions
from faultwise.live.reporting import Reporter
from faultwise.logs import match_columns
from faultwise.logs.cells.states import state_name
from faultwise.logs.names import first_named, folded, words
from faultwise.logs.timing.timeline import named_like_asset, named_like_run

_MOST_LEVELS = 12


class FleetReader:
    """A model is opened when its asset is first heard of."""

    def __init__(self, folder: Path, options: WatchOptions, reporter: Reporter) -> None:
        self._options, self._reporter = options, reporter
        self._files = model_files(folder)
        if options.asset == "":
            raise FaultwiseError("a folder of models needs the key of the asset; drop --asset ''")
        self.names = [unquote(path.stem) for path in self._files.values()]
        self._by_folded_name = {
            folded(unquote(path.stem)): stem for stem, path in self._files.items()
        }
        self.readers: dict[str, MessageReader] = {}
        self._failures: dict[str, str] = {}
        self.fingerprint = "a folder of models"
        self._stem_in = lru_cache(2**14)(self._find_stem)

    @property
    def expected(self) -> str:
        return f"the name of an asset ({listing(self.names, 4)}) and its model's signals"

    def reader_of(self, asset: str) -> MessageReader | None:
        found = self._stem_in(asset)
        return self._open(found[0]) if found else None

    def model_of(self, asset: str) -> StreamModel | None:
        """None if it is gone or damaged, which is reported at the asset's next message."""
        try:
            reader = self.reader_of(asset)
        except FaultwiseError:
            return None
        return reader.model if reader else None

    def has_model(self, asset: str) -> bool:
        """Whether one is called by this whole name."""
        return folded(asset) in self._by_folded_name

    def takes_values(self, topic: str) -> bool:
        reader = self.reader_of(topic)
        return reader is not None and reader.takes_values(topic)

    def read(
        self, sample: Fields, origin: str | None, is_nested: bool
    ) -> Message | list[Fields] | None:
        error = ""
        for key, text, is_asset_key in self._names_in(sample, origin, is_nested):
            if found := self._stem_in(text):
                reader, name = self._open(found[0]), found[1]
                if error and not (is_asset_key or reader.takes_values(text)):
                    continue
                message = reader.read(sample, origin, is_nested)
                if isinstance(message, Message):
                    message.asset, message.is_run = name, False
                    if origin is not None or not {key, "asset"} & message.echo.keys():
                        message.echo = {"asset": name} | message.echo | {"asset": name}
                return message
            if is_asset_key and not error:
                error = f"there is no model of {text!r:.60}; {suggestion(text[:60], self.names)}"
        if is_nested and (parts := list(parts_of(sample)) or self._by_asset(sample)):
            return parts
        raise FaultwiseError(error or "names no asset; add a key `asset`, or name one with --asset")

    def _by_asset(self, sample: Fields) -> list[Fields]:
        """Each object that is called after an asset, with the values around it."""
        around = {key: cell for key, cell in sample.items() if type(cell) is not dict}
        return [
            around | cell | {self._options.asset or "asset": key}
            for key, cell in sample.items()
            if type(cell) is dict and self.has_model(key)
        ]

    def _names_in(
        self, sample: Fields, origin: str | None, is_nested: bool
    ) -> Iterator[tuple[str, str, bool]]:
        """Each key whose value may name the asset, that value, and whether it is meant to."""
        if origin is not None:
            yield "", origin, True
        cells: dict[str, Any] = sample
        if is_nested:
            found = leaves(sample)
            cells = {path[-1]: cell for path, cell in reversed(found.items())}
            cells |= {".".join(path): cell for path, cell in found.items()}
        keys = tuple(key for key in cells if len(key) <= MOST_NAME_LENGTH)
        named, is_certain = _asset_keys(keys, self._options.asset)
        for key in named:
            # A number under such as `pump_on` or `pump.speed` is a reading.
            is_name = is_certain or type(cells[key]) is str or _only_names_assets(key)
            if is_name and type(cells[key]) not in (list, dict):
                yield key, state_name(cells[key]), True
        # A tag's name may begin with its asset's.
        for key in () if is_certain else keys:
            cell = cells[key]
            is_path = type(cell) is str and len(LEVELS.findall(cell[:MOST_NAME_LENGTH])) > 1
            if is_path and not cell[0].isdigit():
                yield "", cell, False

    def _find_stem(self, name: str) -> tuple[str, str] | None:
        """The model that a name or some of its levels name, and the name up to there."""
        levels = [level.span() for level in LEVELS.finditer(name[:MOST_NAME_LENGTH])]
        levels = [] if name.replace(".", "").isdigit() else levels[:_MOST_LEVELS]
        spans = [(0, len(name)), *((a[0], b[1]) for a, b in combinations(levels, 2))]
        for start, stop in (*spans, *reversed(levels)) if len(name) <= MOST_NAME_LENGTH else ():
            stem = file_stem(part := name[start:stop]).casefold()
            if found := stem if stem in self._files else self._by_folded_name.get(folded(part)):
                return found, name[:stop]
        return None

    def _open(self, stem: str) -> MessageReader:
        if stem not in self.readers and stem not in self._failures:
            try:
                model = open_model(self._files[stem], self._options)
                self.readers[stem] = MessageReader(
                    model, self._options, self._reporter, f"{stem}: "
                )
            except (FaultwiseError, OSError) as error:
                self._failures[stem] = str(error)
        if stem in self._failures:
            raise FaultwiseError(self._failures[stem])
        return self.readers[stem]


@lru_cache(1024)
def _only_names_assets(key: str) -> bool:
    return named_like_run(key) or len(words(key)) == 1


@lru_cache(64)
def _asset_keys(keys: tuple[str, ...], told: str | None) -> tuple[list[str], bool]:
    """The keys that may hold the asset's name, and whether that is certain."""
    if told:
        return [*match_columns([told], keys).values()], True
    if usual := first_named(keys, ASSET_KEYS):
        return [usual], True
    return list(filter(named_like_asset, keys)), False
