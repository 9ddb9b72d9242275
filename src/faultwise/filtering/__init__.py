"""Belief about a system's health, over time."""

from typing import TYPE_CHECKING

from faultwise.lazy import lazy_names

if TYPE_CHECKING:
    from faultwise.filtering.answers.diagnosis import Diagnosis, Diagnostician
    from faultwise.filtering.answers.log_diagnosis import diagnose_log
    from faultwise.filtering.export.step import to_c
    from faultwise.filtering.monitor import Monitor
    from faultwise.filtering.snapshot import Snapshot

__all__ = ["Diagnosis", "Diagnostician", "Monitor", "Snapshot", "diagnose_log", "to_c"]

# A learned diagnoser needs only this package's kernels, and none of its networks.
__getattr__ = lazy_names(
    __name__,
    {
        "Diagnosis": "answers.diagnosis",
        "Diagnostician": "answers.diagnosis",
        "Monitor": "monitor",
        "Snapshot": "snapshot",
        "diagnose_log": "answers.log_diagnosis",
        "to_c": "export.step",
    },
)
