"""An asset's cases, sample by sample, by the rules that `cases.bursts` applies to a whole log."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from faultwise.diagnoser import NOT_ASSESSED
from faultwise.diagnoser.cases.bursts import FORGOTTEN, LAPSE, LEAST_EVIDENCE, evidence_of, patience
from faultwise.diagnoser.fitted import UNKNOWN
from faultwise.filtering.protocol import split_faults
from faultwise.live.models import Reply, StreamModel


@dataclass(slots=True)
class Stretch:
    """Some of a fault's alarms. Ticks count the samples that could have named it."""

    since: Any
    """The time or number of the first, as it was sent."""
    first: int
    last: int
    samples: int = 0
    longest_lapse: int = 0

    def add(self, tick: int) -> None:
        if tick - self.last > self.longest_lapse:
            self.longest_lapse = tick - self.last
        self.last, self.samples = tick, self.samples + 1


@dataclass(slots=True)
class Track:
    """One fault's latest burst, and its case if it has had one."""

    reply: Reply
    burst: Stretch
    evidence: float = 0.0
    """The burst's, until it is enough."""
    case: Stretch | None = None
    confirmed: int = 0
    """The last tick of the case's latest burst that had enough evidence."""
    patience: float = 0.0
    last: int = 0
    """The tick of the last alarm that counts for the case."""

    def event(self, kind: str, fault: str, echo: Reply) -> Reply:
        case = self.case or self.burst
        span = {"diagnosis": fault, "since": case.since, "samples": case.samples}
        return {"event": kind, **self.reply, **echo, **span}


@dataclass(slots=True)
class Cases:
    assessed: int = 0
    clear: int = 0
    """The samples that were assessed, less those called `unknown`."""
    tracks: dict[str, Track] = field(default_factory=dict)
    open: list[str] = field(default_factory=list)

    def step(self, reply: Reply, model: StreamModel, when: Any, echo: Reply) -> list[Reply]:
        """The events of the cases that this sample ends or starts."""
        diagnosis, events = reply["diagnosis"], list[Reply]()
        if diagnosis == NOT_ASSESSED:
            return events
        self.assessed += 1
        self.clear += diagnosis != UNKNOWN
        if diagnosis != model.normal:
            names = reply["faults"] or diagnosis
            for fault in split_faults(names, model.faults) if "+" in names else (names,):
                events += self._alarm(fault, reply, model, when, echo)
        for fault in self.open[:]:
            if self._now(fault) - (track := self.tracks[fault]).last > track.patience:
                events.insert(0, self._end(fault, echo))
        return events

    def reset(self, echo: Reply) -> list[Reply]:
        events = [self._end(fault, echo) for fault in self.open[:]]
        self.tracks.clear()
        return events

    def _now(self, fault: str) -> int:
        return self.assessed if fault == UNKNOWN else self.clear

    def _end(self, fault: str, echo: Reply) -> Reply:
        self.open.remove(fault)
        return self.tracks[fault].event("end", fault, echo)

    def _alarm(
        self, fault: str, reply: Reply, model: StreamModel, when: Any, echo: Reply
    ) -> Iterator[Reply]:
        now = self._now(fault)
        if (track := self.tracks.get(fault)) is None:
            track = self.tracks[fault] = Track(reply, Stretch(when, now, now))
        elif now - track.burst.last > LAPSE:
            track.burst, track.evidence = Stretch(when, now, now), 0.0
        burst = track.burst
        burst.add(now)
        if track.evidence < LEAST_EVIDENCE:
            track.evidence += float(evidence_of(reply["probability"], model.is_network))
        if track.case and burst.first - track.confirmed <= FORGOTTEN:
            track.case.add(now)
        elif track.evidence >= LEAST_EVIDENCE:
            if fault in self.open:
                yield self._end(fault, echo)
            track.case = replace(burst)
        else:
            return
        if track.evidence >= LEAST_EVIDENCE:
            track.confirmed, track.patience = now, patience(track.case.longest_lapse)
        if now - track.confirmed <= FORGOTTEN:
            track.last, track.reply = now, reply
            if fault not in self.open:
                self.open.append(fault)
                yield track.event("start", fault, echo)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Cases":
        tracks = {
            fault: Track(**own | {k: own[k] and Stretch(**own[k]) for k in ("burst", "case")})
            for fault, own in stored["tracks"].items()
        }
        return cls(stored["assessed"], stored["clear"], tracks, stored["open"])

    @classmethod
    def of_episode(cls, reply: Reply, since: Any, samples: int) -> "Cases":
        """Version 0.1 saved only an episode, whose start it had sent and whose end it had not."""
        burst = Stretch(since, 0, 0, samples)
        track = Track(
            {**reply, "size": None}, burst, LEAST_EVIDENCE, replace(burst), patience=patience(0)
        )
        return cls(tracks={reply["diagnosis"]: track}, open=[reply["diagnosis"]])
