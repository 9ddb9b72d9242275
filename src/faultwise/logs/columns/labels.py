"""Each row's label, from a column or from work orders."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from faultwise.arrays import Ints
from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.logs.cells.encoding import encode_states, find_states
from faultwise.logs.cells.states import StateCodes, state_key, state_name
from faultwise.logs.columns.periods import Cover
from faultwise.logs.deferred import pl
from faultwise.logs.layout import Layout
from faultwise.logs.limits import MOST_LABELS, check_names

_HEALTHY = (
    "normal ok okay healthy good nominal 0 none no nofault nofailure faultfree no-fault fault-free"
    " normaloperation"
)
_UNLABELLED = ("nan", "n/a", "#n/a", "na", "<na>", "null", "?")


@dataclass(frozen=True)
class Labels:
    codes: Ints
    names: tuple[str, ...]
    blank_is_normal: bool


def read_labels(
    column: pl.Series | None,
    events: Cover | None,
    normal: str | float | None,
    known: Layout | None,
    place: str,
) -> Labels | None:
    """Codes with the normal label first. Events overrule the column where they apply."""
    if column is None and events is None:
        return None
    found: tuple[str, ...] = ()
    if column is not None:
        place = f"{place}, column {column.name!r}"
        if (count := column.n_unique()) > MOST_LABELS:
            raise FaultwiseError(
                f"{place}: {count:,} labels are over the limit of {MOST_LABELS:,}; check --label"
            )
        found = find_states(column)
    wanted = None if normal is None else state_name(normal)
    found = tuple(name for name in found if name.casefold() not in _UNLABELLED or name == wanted)
    faults = pl.Series(events.faults if events else [], dtype=pl.String)
    blank_is_normal = wanted == "" or (wanted is None and bool(known and known.blank_is_normal))
    if known:
        names = known.label_names
        healthy = wanted or _healthy_in(found, names)
    else:
        healthy = "normal" if blank_is_normal else _choose_normal(found, wanted, events, place)
        names = (healthy,)
    taken = {state_key(name) for name in (*names, healthy)}
    new = {state_key(name): name for name in (*find_states(faults), *found)}
    names += tuple(name for key, name in new.items() if key not in taken)
    check_names(place, "label", names)
    faulty = encode_states(faults, names).astype(np.int64)
    if column is not None:
        code_of = StateCodes(names, aliases=[(healthy, names[0])])
        codes = encode_states(column, code_of).astype(np.int64)
        codes[codes < 0] = 0 if blank_is_normal else -1
    if events:
        during = np.append(np.maximum(faulty, 0), 0)[events.periods]
        codes = during if column is None else np.where(events.periods < 0, codes, during)
    return Labels(codes, names, blank_is_normal)


def plainly_healthy(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if state_key(name) in _HEALTHY.split()]


def _healthy_in(found: tuple[str, ...], known: tuple[str, ...]) -> str:
    """A later log may say "ok" where the model says "normal"."""
    keys = set(map(state_key, known))
    plain = [name for name in plainly_healthy(found) if state_key(name) not in keys]
    return (
        plain[0]
        if len(plain) == 1 and state_key(known[0]) not in map(state_key, found)
        else known[0]
    )


def _choose_normal(
    found: tuple[str, ...], wanted: str | None, events: Cover | None, place: str
) -> str:
    if events and not found:
        return wanted or "normal"
    if not found:
        raise FaultwiseError(f"{place}: no row has a label; check --label")
    if wanted is not None:
        for name in found:
            if state_key(name) == state_key(wanted):
                return name
        raise FaultwiseError(
            f"{place}: no row has the label {wanted!r} of --normal; {suggestion(wanted, found)}"
        )
    if len(plain := plainly_healthy(found)) == 1:
        return plain[0]
    raise FaultwiseError(
        f"{place}: which of {listing(found)} means healthy? Name it with --normal "
        "(or give --normal '' if healthy rows are blank)"
    )
