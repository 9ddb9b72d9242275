"""Columns that merely repeat the labels, which a model would learn instead of the plant."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.logs import Log
from faultwise.logs.log import LeftOut
from faultwise.logs.names import words

_AGREEMENT = 0.99
_WORDS = {"fault", "faulty", "failure", "truth", "label", "anomaly", "class", "target"}


def without_mirrors(log: Log, kept: Collection[str]) -> Log:
    """A real signal may show one fault perfectly, so with just one its name must tell as well."""
    if log.labels is None or not np.any(log.labels > 0):
        return log
    signals, several = log.layout.signals, len(np.unique(log.labels[log.labels > 0])) > 1
    mirrors = [
        at
        for at, signal in enumerate(signals)
        if signal.name not in kept
        and (several or _WORDS.intersection(words(signal.name)))
        and _mirrors(log.values[:, at], log.labels)
    ]
    if not 0 < len(mirrors) < len(signals):
        return log
    reason = "a copy of the labels (--categorical keeps one that is not)"
    return replace(
        log,
        layout=replace(
            log.layout, signals=tuple(s for at, s in enumerate(signals) if at not in mirrors)
        ),
        values=np.delete(log.values, mirrors, axis=1),
        left_out=(*log.left_out, *(LeftOut(signals[at].name, reason) for at in mirrors)),
    )


def _mirrors(values: Floats, labels: Ints) -> bool:
    """Whether each label has one value, and no fault has that of health."""
    usual = []
    for label in np.unique(labels[labels >= 0]):
        own = values[labels == label]
        usual.append(np.median(own[:: 1 + len(own) // 100]))
        if not np.mean(own == usual[-1]) >= _AGREEMENT:
            return False
    return usual[0] not in usual[1:]
