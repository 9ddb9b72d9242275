"""Telling sensors from the counters, clocks and identifiers that are logged beside them.

A model that reads one of those learns when or where a fault was recorded, not what it looks like.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.logs.cells.states import is_switch
from faultwise.logs.names import words
from faultwise.logs.timing.timeline import ID_WORDS, named_like_run, steps_within

_LABEL = r"(label|fault|class|anomaly|failure|target|changepoint)(code|id|name|type|number|label)?"
_CALENDAR = r"year|month|day|hour|minute|second|week|weekday|dayofweek|dayofyear|date|time(stamp)?"
_ROW_NUMBER = (
    r"unnamed\d+|index(level\d)?|idx|rows?|level0|(sample|record|seq|step|row)(index|idx)?"
)
_COUNTING = (
    "hours hour hrs runtime uptime cumulative cum total totalizer totaliser counter count cycles"
    " cycle odometer mileage energy kwh mwh starts age elapsed time meter"
)
_MEASURING = (
    "temp temperature pressure level wear vibration vib current voltage speed thickness"
    " concentration humidity position dp fouling drift sensor"
)


def named_like_label(name: str) -> bool:
    return re.fullmatch(_LABEL, "".join(words(name))) is not None


def why_not_numeric(name: str, values: Floats, starts: Ints, waits: Floats | None) -> str | None:
    """Why a column of numbers is no sensor; None if it is one.

    `waits` holds the time since each row's predecessor, where that varies.
    """
    known = values[~np.isnan(values)] if np.isnan(values).any() else values
    if not len(known):
        return "empty"
    parts = words(name)
    spelling = "".join(parts)
    is_whole = bool((known[:50] % 1 == 0).all() and (known % 1 == 0).all())
    is_flag = is_whole and known.min() == 0 and known.max() == 1
    if is_whole and not is_flag and _named_like_identifier(name):
        return "an identifier"
    if known.min() == known.max():
        return "constant"
    if is_whole and re.fullmatch(_CALENDAR, spelling):
        return "a time"
    if is_whole and re.fullmatch(_ROW_NUMBER, spelling) and len(np.unique(known)) == len(known):
        return "a counter"
    steps = steps_within(values, starts)
    if waits is not None and (_follows_waits(values, waits) or _follows_waits(steps, waits)):
        return "a time"
    if len(known) < len(values):
        present = ~np.isnan(values)
        runs = np.searchsorted(starts, np.flatnonzero(present), side="right")
        steps = np.diff(known)[np.diff(runs) == 0]
    steps = steps[~np.isnan(steps)]
    if not steps.any():
        is_own = len(starts) > 3 and len(np.unique(known)) == len(starts) - 1
        return "an identifier" if is_whole and is_own else None
    hinted = bool(set(parts) & set(_COUNTING.split()) or re.fullmatch(_ROW_NUMBER, spelling))
    if not hinted and set(parts) & set(_MEASURING.split()):
        return None
    return "a counter" if _counts(steps, is_whole, hinted) else None


def why_not_categorical(
    name: str, codes: Floats, states: Sequence[str], starts: Ints
) -> str | None:
    """Why a column of words is no sensor; None if it is one."""
    if not states:
        return "empty"
    if _named_like_identifier(name) and not is_switch(states):
        return "an identifier"
    if len(states) == 1:
        return "constant"
    present = np.flatnonzero(~np.isnan(codes))
    changes = np.diff(codes[present]) != 0
    crosses_runs = np.diff(np.searchsorted(starts, present, side="right")) != 0
    numbered = all(re.search("[0-9]", state) for state in states)
    never_returns = changes.sum() == len(states) - 1
    if not (changes & ~crosses_runs).any():
        return "an identifier" if numbered or (never_returns and len(states) > 2) else None
    is_unique = len(states) == len(present) > 8
    return (
        "an identifier" if is_unique or (numbered and never_returns and len(states) > 2) else None
    )


def _named_like_identifier(name: str) -> bool:
    parts = words(name)
    if set(parts) & {"state", "status", "mode", "gear", "position", "phase", "stage"}:
        return False
    # Alone, NO is a gas.
    return named_like_run(name) or (bool(parts) and parts[-1] in ID_WORDS and name != "NO")


def _follows_waits(values: Floats, waits: Floats) -> bool:
    """Whether values give the time since the previous row, in any unit, even across gaps."""
    usable = (waits > 0) & (values > 0)
    if np.count_nonzero(usable) < max(8, len(values) / 2):
        return False
    first = np.flatnonzero(usable)[:99]
    ratios = values[first] / waits[first]
    if np.mean(np.abs(ratios / np.median(ratios) - 1) < 0.01) < 0.8:
        return False
    ratios, waits = (values[usable] / waits[usable]), waits[usable]
    agrees = np.abs(ratios / np.median(ratios) - 1) < 0.01
    unusual = np.abs(waits / np.median(waits) - 1) > 0.05
    return bool(unusual.any() and agrees[unusual].mean() > 0.5 and agrees.mean() > 0.9)


def _counts(steps: Floats, is_whole: bool, hinted: bool) -> bool:
    """Whether a column's steps are those of a count or a running total.

    Either may be reset, or skip ahead over a gap. A slowly rising sensor differs: it also falls
    a little, or rests between steps, or its noise makes each step undo part of the last.
    """
    if np.count_nonzero(steps == -1) > 0.9 * len(steps) and len(steps) >= 8:
        return True
    rising, falling = steps > 0, steps < 0
    if np.count_nonzero(rising) < max(2 if hinted else 8, 4 * np.count_nonzero(falling)):
        return False
    rises, falls = steps[rising], steps[falling]
    usual = np.median(rises)
    if (falls > -1.5 * usual).sum() > 0.01 * len(rises):
        return False
    is_even = np.mean(np.abs(rises - usual) <= 1e-3 * usual) >= 0.9
    if is_even and len(rises) > 0.7 * len(steps):
        return True
    if len(falls) > (0.05 if hinted else 0.005) * len(rises):
        return False
    if hinted:
        return True
    if len(rises) < max(30, 0.6 * len(steps)):
        return False
    if len(np.unique(np.round(rises / usual, 3))) <= 2:
        return True
    wobble = np.minimum(rises, np.quantile(rises, 0.98))
    wobble -= wobble.mean()
    echo = wobble[1:] @ wobble[:-1] / max(wobble @ wobble, 1e-300)
    return bool(echo > -0.25 and (is_whole or np.diff(wobble).std() > 0.02 * wobble.std()))
