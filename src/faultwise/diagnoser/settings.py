"""Spans, costs and limits that shape a decision. Each model stores its own; see docs/model.md.

Spans are in sampling periods of the training log, and evidence is in nats.
"""

from collections.abc import Mapping

import numpy as np

from faultwise.arrays import Records

DEFAULTS = {
    # The healthy model
    "outlier": 4.0,  # standard deviations
    "baseline_span": 200.0,  # after which a run's baseline is fixed
    "baseline_settling": 0.85,  # the least share of its variance that a row leaves
    "extrapolation_error": 0.5,  # the share of an excess by which a relation may be off
    # Smoothing
    "quick_span": 4.0,
    "level_span": 8.0,
    "middle_span": 12.0,
    "long_span": 24.0,
    "gap_span": 64.0,  # over which a smoothed value fades while nothing is read
    # Sensors
    "slope_error": 0.25,
    "dead_band_variance": 3.0,  # that a historian's dead band adds, in squared scales
    # Coverage
    "least_readings": 1.0,
    "least_beyond": 3.0,  # load signals outside their range, at an operating point never seen
    "range_margin": 0.15,  # the shares of their ranges by which they do, in all
    "input_margin": 0.05,  # the share of its range by which one input may
    # Labels
    "freedom": 8.0,  # of the Student-t errors
    "confidence": 1.0,  # the log-odds beyond which a member's count by their logarithm
    "label_ceiling": 2.0,
    # Sets of faults
    "misfit_weight": 6.0,
    "misfit_knee": 0.75,
    "label_beside": 0.3,  # a label beside a sensor costs as much as this many faults
    "least_unknown": 1.5,
    "unknown_growth": 1.0,
    "unknown_faults": 3.5,  # `unknown` costs at most as much as this many faults
    "blame_discount": 0.2,  # the share of a fault's cost that one which rules blame is spared
    "silent_rule": 0.4,  # what each rule costs that such a fault can break, and that holds
    "recovery_cost": 0.3,
    "most_evidence": 4.0,  # that one row may bring, so that no single row starts an episode
    # Decisions
    "hysteresis": 4.0,  # the odds by which a rival must lead to take over
    "most_probability": 0.98,
}
_SETTINGS = np.dtype([(name, "f8") for name in DEFAULTS])


def settings_of(values: Mapping[str, float]) -> Records:
    """One record, in an array so that kernels can take it."""
    return np.array([tuple(values[name] for name in DEFAULTS)], _SETTINGS)


def settings_for(is_labelled: bool, **changes: float) -> Records:
    """A plant with labels has process faults, so it prefers `unknown` to several sensors."""
    broad = {"unknown_faults": DEFAULTS["least_unknown"]} if is_labelled else {}
    return settings_of(DEFAULTS | broad | changes)
