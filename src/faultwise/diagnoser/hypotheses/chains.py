"""How often each fault comes and goes. Durations are in sampling periods of the training log."""

import numpy as np

from faultwise.arrays import Bools, Floats, Records
from faultwise.filtering.fault_sets import CHAIN, RECOVERY

_DURATION, _RECOVERY_DURATION = 5_000.0, 40.0
_LABEL_SHARE, _OTHER_SHARE = 0.05, 0.02  # of all time, for all labels and for all sensors
_DRIVER_SHARE = 0.1  # settles a tie between a signal and one that merely explains it
_RECOVERY_CHANCE = 0.5


def chains_of(initial: Floats, is_driver: Bools) -> Records:
    """For labels with these shares of the runs' first rows, `unknown`, sensors and components."""
    labels = len(initial)
    chains = np.zeros(labels + 1 + len(is_driver), CHAIN)
    chains["share"][1:labels] = _LABEL_SHARE / max(labels - 1, 1)
    chains["share"][labels] = _OTHER_SHARE / 4
    chains["share"][labels + 1 :] = (
        np.where(is_driver, _DRIVER_SHARE, 1) * _OTHER_SHARE / len(is_driver)
    )
    chains["initial"], chains["duration"] = chains["share"], _DURATION
    chains["initial"][1:labels] = np.clip(initial[1:], chains["share"][1:labels], 0.4)
    chains["recovery"][1:labels] = _RECOVERY_CHANCE
    chains["duration"][RECOVERY] = _RECOVERY_DURATION
    return chains
