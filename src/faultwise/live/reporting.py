"""Telling the user which messages were skipped, without a flood when a stream is replayed."""

from collections.abc import Callable, Sequence

from faultwise.errors import listing

_LATE_TOLD = 10
_MOST_SUBJECTS = 200
_MOST_TAGS, _LONGEST_TAG = 20_000, 200


class Reporter:
    def __init__(self, complain: Callable[[str], object]) -> None:
        self.start(complain)

    def start(self, complain: Callable[[str], object]) -> None:
        """Count from nothing."""
        self.complain = complain
        self.lines = 0
        self.origin: str | None = None
        """The asset that the transport named for the present message."""
        self.skipped = {"malformed": 0, "late": 0}
        self._stretch, self._stretch_end = 0, 0
        self._told: set[str] = set()
        self.first_refusal = ""
        """Why the first message that fed no signal did not."""
        self.refusals = 0
        """How many such messages have come since one was of a tag not met before."""
        self._other_tags: set[str] = set()

    def malformed(self, reason: str) -> None:
        self.end_stretch()
        self.skipped["malformed"] += 1
        self.first_refusal, self.refusals = self.first_refusal or reason, self.refusals + 1
        self.remark(f"{reason}; skipped")

    def other_tag(self, tag: str, signals: Sequence[str]) -> None:
        """A plant sends more tags than a model needs, so only the first of them is told."""
        self.refusals += 1
        if tag[:_LONGEST_TAG] not in self._other_tags and len(self._other_tags) < _MOST_TAGS:
            self._other_tags.add(tag[:_LONGEST_TAG])
            self.refusals = 1
            reason = f"is of {tag!r:.60}, none of the model's signals ({listing(signals, 4)})"
            self.first_refusal = self.first_refusal or reason
            self.once("tag", f"{reason}; such tags are ignored")

    def unreadable(self, subject: str, reason: str) -> None:
        self.first_refusal = self.first_refusal or reason
        self.once(subject, f"{reason}; such values are taken as missing")

    def late(self, reason: str) -> None:
        """Of many in a row, the first few are told and the rest are counted."""
        if self.lines > self._stretch_end + 1:
            self.end_stretch()
        self.skipped["late"] += 1
        self._stretch, self._stretch_end = self._stretch + 1, self.lines
        if self._stretch <= _LATE_TOLD:
            self.remark(f"{reason}; skipped")
        elif self._stretch.bit_count() == 1 and self._stretch >= 128:
            self._tell_stretch()

    def end_stretch(self) -> None:
        if self._stretch > _LATE_TOLD:
            self._tell_stretch()
        self._stretch = 0

    def _tell_stretch(self) -> None:
        self.complain(
            f"{self._stretch:,} lines in a row, up to line {self._stretch_end:,}, "
            "were repeated or late; skipped"
        )

    def once(self, subject: str, remark: str) -> None:
        if subject not in self._told and len(self._told) < _MOST_SUBJECTS:
            self._told.add(subject)
            self.remark(remark)

    def remark(self, remark: str) -> None:
        origin = self.origin
        place = f"line {self.lines:,}" if origin is None else f"a message from {origin!r:.60}"
        self.complain(f"{place}: {remark}")
