"""All that is kept about one asset: its belief, its clock, its latest diagnosis and its cases."""

from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson

from faultwise.filtering.protocol import State
from faultwise.live.assembly import Assembly
from faultwise.live.cases import Cases
from faultwise.live.clocks import Clock
from faultwise.live.models import Belief, Reply, Watched

_PLAIN = ("name", "is_run", "reply", "samples", "onset", "since", "seen")
_NOT_ASSESSED = "not assessed"


@dataclass(slots=True, eq=False)
class Asset:
    name: str
    model: Watched
    belief: Belief
    is_run: bool = False
    """Whether its name came from the run key. Runs end, so these may be forgotten."""
    clock: Clock = field(default_factory=Clock)
    reply: Reply | None = None
    """To the last sample, unless the belief has started over since."""
    samples: int = 0
    onset: int = 0
    """How many samples came before the present diagnosis."""
    since: Any = None
    """The time or number, as it was sent, of the first sample with this diagnosis."""
    seen: float = 0.0
    """When the last message came, by this computer's clock."""
    assembly: Assembly | None = None
    """Of its rows, where its readings come one at a time."""
    earlier: State | None = None
    """The belief before the last sample, if that was the first or followed a gap: a stray may."""
    is_refitted: bool = False
    """Whether it was saved under another model, of which this one is no update."""
    cases: Cases = field(default_factory=Cases)

    @property
    def is_in_alarm(self) -> bool:
        reply = self.reply
        return reply is not None and reply["diagnosis"] not in (self.model.normal, _NOT_ASSESSED)

    def to_bytes(self) -> bytes:
        """A line of JSON, and the bytes of the beliefs' arrays."""
        header = {name: getattr(self, name) for name in (*_PLAIN, "clock", "cases")}
        header["model"] = self.model.fingerprint
        header["assembly"] = self.assembly and self.assembly.to_json()
        states = {"arrays": self.belief.state(), "earlier": self.earlier or {}}
        for key, state in states.items():
            header[key] = [(name, a.dtype.str, a.shape, a.nbytes) for name, a in state.items()]
        arrays = (a.tobytes() for state in states.values() for a in state.values())
        line = orjson.dumps(header, default=lambda records: b64encode(records).decode())
        return b"".join([line, b"\n", *arrays])

    @staticmethod
    def name_in(saved: bytes) -> str:
        return orjson.loads(saved.partition(b"\n")[0])["name"]

    @classmethod
    def from_bytes(cls, saved: bytes, model: Watched) -> "Asset":
        """Under a model that was updated or fitted again, the clock and the cases go on."""
        line, _, rest = saved.partition(b"\n")
        header = orjson.loads(line)
        plain = {name: header[name] for name in _PLAIN}
        asset = cls(
            model=model, belief=model.start(), clock=Clock.from_json(header["clock"]), **plain
        )
        if "cases" in header:
            asset.cases = Cases.from_json(header["cases"])
        elif asset.reply and asset.is_in_alarm:
            asset.cases = Cases.of_episode(asset.reply, asset.since, asset.samples - asset.onset)
        if (owner := header.get("model", model.fingerprint)) != model.fingerprint:
            asset.reply, asset.is_refitted = None, owner not in model.ancestors
        if asset.is_refitted:
            return asset
        states: dict[str, dict[str, Any]] = {"arrays": {}, "earlier": {}}
        for key, state in states.items():
            for name, kind, shape, size in header.get(key, ()):
                state[name], rest = np.frombuffer(rest[:size], kind).reshape(shape), rest[size:]
        asset.belief.restore(states["arrays"])
        asset.earlier = states["earlier"] or None
        if assembly := header.get("assembly"):
            asset.assembly = Assembly.from_json(assembly)
        return asset
