"""Cells that name a state or a label."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from faultwise.logs.names import folded

MISSING = -1
UNSEEN = -2
_SWITCHED = "0 1 on off run stop running stopped idle yes no"
_TRUE = frozenset({"1", "yes", "on", "present", "t", "y"})
_FALSE = frozenset({"0", "no", "off", "absent", "f", "n"})
# Spreadsheets write a boolean in their user's language.
_BOOLEANS = dict.fromkeys(("true", "wahr", "vrai", "verdadero"), "1") | dict.fromkeys(
    ("false", "falsch", "faux", "falso"), "0"
)


def state_name(value: object) -> str:
    """A cell as text: 1.0 is "1", and a gap is ""."""
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        if not math.isfinite(value):
            return ""
        return str(int(value)) if value == int(value) else str(value)
    return " ".join(str(value).split())


def state_key(value: object) -> str:
    """One spelling for "Open" and " OPEN", and one for 1, "1.0", "1,0" and True."""
    name = state_name(value)
    try:
        number = float(name.replace(",", ".").replace("_", "?"))
    except ValueError:
        key = folded(name).rstrip(".") or name
        return _BOOLEANS.get(key, key)
    # Long identifiers have more digits than a float keeps.
    return state_name(number) if abs(number) < 2**53 else folded(name)


class StateCodes:
    """Finds a cell's position among known states: exactly or, failing that, by `state_key`.

    Where two states are a yes and a no, any other word for those will do. Each of `aliases` is
    a further word and the state that it means.
    """

    edges: tuple[float, ...] = ()
    """Thresholds, where a number is a reading and not the name of a state."""
    bands: tuple[int, ...] = ()
    """The state below each threshold, and the one above the last."""

    def __init__(self, states: Sequence[str], aliases: Iterable[tuple[str, str]] = ()) -> None:
        self.states = states
        self._exact = {state: code for code, state in enumerate(states)}
        self._loose: dict[str, int] = {}
        for state, code in self._exact.items():
            key = state_key(state)
            # Where states differ only in spelling, such as m and M, only the exact one will do.
            self._loose[key] = UNSEEN if key in self._loose else code
        yes, no = _TRUE & self._loose.keys(), _FALSE & self._loose.keys()
        if len(states) == 2 and yes and no:
            self._loose |= dict.fromkeys(_TRUE, self._loose[min(yes)])
            self._loose |= dict.fromkeys(_FALSE, self._loose[min(no)])
        self._loose |= {state_key(word): self._exact[state] for word, state in aliases}

    @cached_property
    def numbers(self) -> dict[float, int]:
        """The numbers that mean a state, and its position."""
        if self.edges:
            return {}
        meant = ((_as_number(key), code) for key, code in self._loose.items() if code >= 0)
        return {number: code for number, code in meant if math.isfinite(number)}

    def __call__(self, value: object) -> int:
        if isinstance(value, str) and value in self._exact:
            return self._exact[value]
        name = state_name(value)
        if name in self._exact:
            return self._exact[name]
        return self._loose.get(state_key(name), UNSEEN) if name else MISSING


def is_switch(states: Sequence[str]) -> bool:
    """Whether states are such as on and off, which no one would call runs or assets."""
    return len(states) == 2 and all(state_key(state) in _SWITCHED.split() for state in states)


def state_order(key: str) -> tuple[float, str]:
    """Sorts the keys of states: numbers in order, then words."""
    return _as_number(key), key


def _as_number(key: str) -> float:
    """Infinity for a word."""
    try:
        return min(math.inf, float(key.replace("_", "?")))
    except ValueError:
        return math.inf
