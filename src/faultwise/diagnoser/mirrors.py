"""Columns that merely repeat the labels, which a model would learn instead of the plant."""

from collections.abc import Collection

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.logs import Log
from faultwise.logs.log import LeftOut
from faultwise.logs.names import words

_AGREEMENT = 0.99
_WORDS = {"fault", "faulty", "failure", "truth", "label", "anomaly", "class", "target"}


def without_mirrors(log: Log, kept: Collection[str]) -> Log:
    """The log without them, but for those that the user named."""
    if log.labels is None or not np.any(log.labels > 0):
        return log
    signals = log.layout.signals
    mirrors = [
        at
        for at, signal in enumerate(signals)
        if signal.name not in kept
        and _mirrors(log.values[:, at], log.labels, bool(_WORDS.intersection(words(signal.name))))
    ]
    if not 0 < len(mirrors) < len(signals):
        return log
    reason = "a copy of the labels (--categorical keeps one that is not)"
    return log.without([LeftOut(signals[at].name, reason) for at in mirrors])


def _mirrors(values: Floats, labels: Ints, is_named: bool) -> bool:
    """Whether each label has one value, or none, and the faults' are not that of health.

    A real signal may show some faults perfectly, so unless it shows several and all, its name must
    tell as well.
    """
    usual = []
    for label in np.unique(labels[labels >= 0]):
        own = values[(labels == label) & ~np.isnan(values)]
        usual.append(np.median(own) if len(own) else np.inf)
        if np.count_nonzero(own == usual[-1]) < _AGREEMENT * len(own):
            return False
    shown = np.not_equal(usual[1:], usual[0])
    return bool(shown.any() if is_named else shown.all() and len(shown) > 1)
