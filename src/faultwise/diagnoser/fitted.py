"""A fitted model: its arrays, and the names that go with them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from faultwise.arrays import Ints, arrays_in
from faultwise.diagnoser.episodes import NOT_ASSESSED, Headroom
from faultwise.diagnoser.healthy.inputs import Inputs
from faultwise.diagnoser.hypotheses.faults import AmbiguityGroup, Component, blamed_by
from faultwise.diagnoser.knowledge.background import Background
from faultwise.diagnoser.knowledge.laws import Law
from faultwise.diagnoser.model import Model
from faultwise.diagnoser.training import History
from faultwise.indicators.expressions.derivation import Derivation
from faultwise.logs import Layout

if TYPE_CHECKING:
    from faultwise.network import DynamicNetwork

UNKNOWN = "unknown"
MOST_FALSE_ALARMS = 0.5


@dataclass(frozen=True, eq=False)
class Fitted:
    background: Background
    derivation: Derivation
    laws: tuple[Law, ...]
    """The rules, as they were fitted."""
    inputs: Inputs
    components: tuple[Component, ...]
    labels: tuple[str, ...]
    """The healthy label, then the faults that were learnt."""
    model: Model
    false_alarms: float
    """The rate that was asked for."""
    seed: int
    summary: tuple[str, ...]
    """What was read and learnt."""
    caveats: tuple[str, ...]
    """What it cannot detect or tell apart."""
    headrooms: Mapping[str, Headroom] = field(default_factory=dict)
    """For each signal with a limit."""
    history: History | None = None
    """The rows that an update learns from again."""
    ancestors: tuple[str, ...] = ()
    """The fingerprints of the models that this one is an update of."""
    changes: tuple[str, ...] = ()
    """Just after an update, which alarms vanished and appeared."""
    earlier_fingerprint: str = ""
    """That of the model of an earlier format which this one was made from."""
    network: "DynamicNetwork | None" = None
    """An engineer's, as it was fitted. It then makes the diagnoses."""

    @property
    def layout(self) -> Layout:
        """Of the log. That of `inputs` has the signals that are modelled."""
        return self.derivation.layout

    @cached_property
    def blamed(self) -> tuple[AmbiguityGroup, ...]:
        return blamed_by(self.laws)

    @cached_property
    def fingerprint(self) -> bytes:
        """What a saved state carries, so that it is only resumed with its own model."""
        if self.earlier_fingerprint:
            return bytes.fromhex(self.earlier_fingerprint)
        digest = hashlib.sha256(json.dumps([self.layout.names, self.candidates]).encode())
        for _, array in arrays_in(self.model, ""):
            digest.update(array.tobytes())
        return digest.digest()[:16]

    @cached_property
    def channels(self) -> Ints:
        """The input that each relation explains."""
        return self.model.healthy.steady.equations["channel"][: self.inputs.plain_count]

    @cached_property
    def candidates(self) -> tuple[str, ...]:
        """The names of health and of each fault. The states of one signal share its name."""
        sensors = (self.inputs.signal(channel).name for channel in self.channels)
        suspects = [
            *sensors,
            *(fault.name for fault in self.components),
            *(f.name for f in self.blamed),
        ]
        # The failure of a column called "normal" must not read as health.
        taken = (self.labels[0], UNKNOWN, NOT_ASSESSED)
        names = (f"{name} (failed)" if name in taken else name for name in suspects)
        return (*self.labels, UNKNOWN, *names)

    @cached_property
    def subjects(self) -> tuple[str, ...]:
        """The signal, or the state of one, that each relation explains."""
        return tuple(map(self.inputs.name, self.channels))
