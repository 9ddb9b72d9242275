"""How well a tree's verdicts agree with known labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwise.arrays import Ints
from faultwise.errors import FaultwiseError, listing
from faultwise.indicators.trees.inputs import is_blank
from faultwise.indicators.trees.verdicts import UNKNOWN
from faultwise.indicators.trees.wording import Reading
from faultwise.logs.cells.states import MISSING, StateCodes


@dataclass(frozen=True)
class Score:
    accuracy: float
    by_group: float
    """The accuracy where any fault of the true one's group counts as right."""
    false_alarms: float

    @classmethod
    def of(cls, labels: Any, said: Ints, reading: Reading) -> "Score":
        """Rows whose true label is blank do not count. Labels match however they are spelt."""
        if len(labels) != len(said):
            raise FaultwiseError(
                f"y has {len(labels):,} labels for {len(said):,} rows; give one a row"
            )
        code_of, given = StateCodes(reading.labels), labels.tolist()
        codes = {label: MISSING if is_blank(label) else code_of(label) for label in set(given)}
        truth = np.array([codes[label] for label in given])
        truth, said = truth[truth != MISSING], said[truth != MISSING]
        if not (truth >= 0).any():
            raise FaultwiseError(
                f"no row has a label that the tree knows; its labels are {listing(reading.labels)}"
            )
        right, alike = truth == said, np.zeros(len(truth), bool)
        for group in reading.groups:
            faults = [label for label in group if label != reading.nominal]
            alike |= np.isin(truth, faults) & np.isin(said, faults)
        healthy = truth == reading.nominal
        alarms = (healthy & ~right & (said != UNKNOWN)).sum() / max(1, healthy.sum())
        return cls(float(right.mean()), float((right | alike).mean()), float(alarms))

    def __str__(self) -> str:
        return (
            f"accuracy {self.accuracy:.3f}, by group {self.by_group:.3f}, "
            f"false alarms {self.false_alarms:.1%}"
        )
