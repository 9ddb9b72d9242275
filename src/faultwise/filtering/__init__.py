"""Belief about a system's health, over time."""

from typing import TYPE_CHECKING

from faultwise.lazy import lazy_names

if TYPE_CHECKING:
    from faultwise.filtering.diagnosis import Diagnosis, Diagnostician, diagnose_log
    from faultwise.filtering.export import to_c
    from faultwise.filtering.monitor import Monitor
    from faultwise.filtering.snapshot import Snapshot

__all__ = ["Diagnosis", "Diagnostician", "Monitor", "Snapshot", "diagnose_log", "to_c"]

# A learned diagnoser needs only this package's kernels, and none of its networks.
__getattr__ = lazy_names(
    __name__,
    {
        "Diagnosis": "diagnosis",
        "Diagnostician": "diagnosis",
        "Monitor": "monitor",
        "Snapshot": "snapshot",
        "diagnose_log": "diagnosis",
        "to_c": "export",
    },
)
