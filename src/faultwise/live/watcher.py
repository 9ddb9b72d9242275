"""A stream's messages in batches, each counted once, across restarts too."""

import os
import secrets
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from faultwise.errors import FaultwiseError, counted, listing
from faultwise.files import PathLike
from faultwise.live.messages.parsing import Fields, parse, parse_value
from faultwise.live.messages.reader import Message, MessageReader
from faultwise.live.messages.routing import FleetReader
from faultwise.live.models import Model, StreamModel, open_model
from faultwise.live.options import WatchOptions
from faultwise.live.reporting import Reporter
from faultwise.live.statefile import Batch, StateFile
from faultwise.live.tracking.assets import Asset, Late, Replies, Tracker

RECEIPTS_KEPT = 2_000
_MOST_REFUSALS = 1_000
_DEEPEST_LIST = 3
_SECONDS_BETWEEN_SAVES = 5.0
_DEFAULTS = WatchOptions()


class Watcher:
    """Diagnoses lines of JSON. With a `state` file, it goes on where the last one stopped.

    A transport hands each batch to `take`, sends the replies, and then calls `delivered`. If its
    stream ends, it sends those of `finish` too.
    """

    def __init__(
        self,
        model: Model,
        options: WatchOptions = _DEFAULTS,
        state: PathLike | None = None,
        complain: Callable[[str], object] = warnings.warn,
    ) -> None:
        self.is_durable, self.reporter = state is not None, Reporter(lambda _: None)
        self.options = options
        self.model: StreamModel | None = None
        """Of all assets, unless each has its own in a folder."""
        self.reader: MessageReader | FleetReader
        if isinstance(model, str | os.PathLike) and Path(model).is_dir():
            self.reader = FleetReader(Path(model), options, self.reporter)
        else:
            self.model = open_model(model, options)
            self.reader = MessageReader(self.model, options, self.reporter)
        self.is_learnt = self.model is None or self.model.is_learnt
        self._tracker = Tracker(self.model, options, self.reporter)
        self.assets = self._tracker.assets
        self.identity = secrets.token_hex(7)
        """Names the session with a broker. It is kept in the state file."""
        self._receipts: dict[int, None] = {}
        self._undelivered: dict[tuple[str | None, bytes], Replies] = {}
        self._undelivered_rows: Replies = []
        self._absent: set[str] = set()
        """The saved assets whose models are not in the folder now."""
        self._refitted: list[str] = []
        self._is_fed = False
        self._file = None if state is None else self._resume(state, options)
        self._saved = time.monotonic()
        # The journal's messages were reported before the restart.
        self.reporter.start(complain)
        for reader in self.reader.readers.values():
            reader.forget_schemas()
        self._is_fed, self._is_restart = False, bool(self.assets)
        if self._refitted:
            complain(f"beliefs start over under the new models of {listing(self._refitted)}")

    def take(
        self,
        lines: Sequence[bytes],
        assets: Sequence[str | None] = (),
        receipts: Sequence[tuple[int, bool]] = (),
    ) -> Replies:
        """Answer a `Batch`. A malformed, repeated or late message is reported and skipped."""
        if not lines:
            return []
        replies, self._undelivered_rows, now = self._undelivered_rows, [], time.time()
        for batch in [Batch(())] * self._is_restart + [Batch(lines, assets, receipts)]:
            if self._file:
                self._file.append(batch, now)
            self._answer(batch, now, replies)
        self._is_restart = False
        self._tracker.close_rows(replies)
        return replies

    def finish(self) -> Replies:
        """End the stream. Rows that lack a tag are answered, unless a state file keeps them."""
        replies, self._undelivered_rows = self._undelivered_rows, []
        self._tracker.close_rows(replies, everything=not self.is_durable)
        return replies

    def check_fed(self, has_ended: bool = False) -> None:
        """Refuse a stream that has fed no signal: at its end, or after many messages."""
        reporter = self.reporter
        if has_ended:
            is_unfed = reporter.first_refusal and not (self._is_fed and self._tracker.has_read)
        else:
            is_unfed = reporter.refusals >= _MOST_REFUSALS and not (self._is_fed or self.assets)
        if is_unfed:
            raise FaultwiseError(
                f"no signal was fed by {counted(reporter.lines, 'message')}; expected "
                f"{self.reader.expected}. The first: {reporter.first_refusal}"
            )

    def had_session(self) -> bool:
        """Whether an earlier run left a session with a broker. Records that this one does."""
        if not self._file:
            return False
        with self._file.guarded():
            had_one = self._file.has_fact("session") or bool(self.assets)
        self._file.note("session", True)
        return had_one

    def delivered(self) -> None:
        """Say that the last replies have gone out."""
        if self._file:
            self._file.mark_delivered()
            if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
                self._save(self._file)

    def __enter__(self) -> "Watcher":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.reporter.end_stretch()
        if file := self._file:
            self._file = None
            try:
                # After an interruption a batch may be half done, so only the journal is trusted.
                if error is None:
                    self._save(file)
            finally:
                file.close()

    def _answer(self, batch: Batch, now: float, replies: Replies) -> None:
        lines, assets, receipts = batch
        reporter, answer = self.reporter, self._answer_one
        if not lines:  # a restart
            for asset in self.assets.values():
                asset.clock.is_resumed = True
                self._tracker.changed.add(asset)
        for position, line in enumerate(lines):
            reporter.lines += 1
            origin = reporter.origin = assets[position] if assets else None
            try:
                if receipts and self._was_received(*receipts[position]):
                    raise Late("was delivered before")
                try:
                    sample = parse(line)
                except FaultwiseError:
                    is_bare = origin and self.reader.takes_values(origin)
                    if not (is_bare and (sample := parse_value(line))):
                        raise
                if sample is not None:
                    answer(sample, origin, line.rfind(b"{") > 0, now, replies)
            except Late as late:
                if undelivered := self._undelivered.pop((origin, line), None):
                    replies += undelivered
                else:
                    reporter.late(str(late))
            except FaultwiseError as error:
                reporter.malformed(str(error))

    def _answer_one(
        self, sample: Fields, origin: str | None, nests: int, now: float, replies: Replies
    ) -> None:
        """`nests` is 0 for a flat message, and otherwise 1 more than the lists around it."""
        found = self.reader.read(sample, origin, nests > 0)
        if type(found) is Message:
            self._is_fed |= bool(found.readings or self.assets)
            self._tracker.answer(found, now, replies)
        elif isinstance(found, list):
            if nests > _DEEPEST_LIST:
                raise FaultwiseError("its lists are nested too deeply")
            late = []
            for part in found:
                try:
                    self._answer_one(part, origin, nests + 1, now, replies)
                except Late as error:
                    late.append(error)
                except FaultwiseError as error:
                    self.reporter.malformed(str(error))
            if len(late) == len(found):
                raise late[0]
            for repeat in late:
                self.reporter.late(str(repeat))

    def _was_received(self, receipt: int, is_resent: bool) -> bool:
        is_known = receipt in self._receipts
        self._receipts.pop(receipt, None)
        self._receipts[receipt] = None
        if len(self._receipts) > RECEIPTS_KEPT:
            del self._receipts[next(iter(self._receipts))]
        return is_known and is_resent

    def _resume(self, path: PathLike, options: WatchOptions) -> StateFile:
        # The journal and the clocks mean the same only under the same keys.
        reading = replace(options, episodes=False, probabilities=False, most_assets=None)
        earlier = [f"{own} {reading}" for own in self.model.ancestors] if self.model else []
        file = StateFile(path, f"{self.reader.fingerprint} {reading}", earlier)
        try:
            with file.guarded():
                self._read(file)
        except BaseException:
            file.close()
            raise
        return file

    def _read(self, file: StateFile) -> None:
        tracker, kept = self._tracker, []
        self.identity = file.fact("identity")
        for saved in file.assets():
            if (model := self.reader.model_of(name := Asset.name_in(saved))) is None:
                self._absent.add(name)
                continue
            kept.append(asset := Asset.from_bytes(saved, model))
            self._refitted += [name] * asset.is_refitted
        for asset in sorted(kept, key=lambda asset: asset.seen):
            tracker.add(asset)
        tracker.changed.update(asset for asset in kept if asset.is_refitted)
        receipts, waits, *locales = file.fact("stream") or ((), ())
        # Version 0.1 had one model, and so one decimal mark and one order of day and month.
        shown = locales[0] if len(locales) == 1 else {"": locales}
        for name, reader in self.reader.readers.items():
            if shown.get(name):
                reader.locale.decimal, reader.locale.day_first = shown[name]
        self._receipts = dict.fromkeys(receipts)
        for wait in waits:
            tracker.period.learn(wait)
        for batch, now, is_delivered in file.journal():
            if is_delivered or not batch.lines:
                self._answer(batch, now, [])
                tracker.close_rows([])
            else:
                self._answer_again(batch, now)

    def _answer_again(self, batch: Batch, now: float) -> None:
        """These replies may have been lost, so each goes out if its message comes again."""
        lines, assets, receipts = batch
        for at, line in enumerate(lines):
            replies: Replies = []
            self._answer(Batch([line], assets[at : at + 1], receipts[at : at + 1]), now, replies)
            self._undelivered.setdefault((assets[at] if assets else None, line), replies)
        # No one message stands for a row, so these go out with the next batch.
        self._tracker.close_rows(self._undelivered_rows)

    def _save(self, file: StateFile) -> None:
        tracker = self._tracker
        shown = {
            name: (reader.locale.decimal, reader.locale.day_first)
            for name, reader in self.reader.readers.items()
        }
        changed = ((asset.name, asset.to_bytes()) for asset in tracker.changed)
        stream = [*self._receipts], tracker.period.waits, shown
        file.save(changed, self.assets.keys() | self._absent, stream)
        tracker.changed.clear()
        self._saved = time.monotonic()
