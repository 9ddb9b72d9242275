"""The verdicts that a user has written into a table of cases."""

from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from faultwise.errors import FaultwiseError, counted, listing
from faultwise.files import PathLike
from faultwise.logs import Table
from faultwise.logs.cells.states import state_key
from faultwise.logs.forms import Form
from faultwise.logs.options import DEFAULTS, LogOptions

HARMLESS, NORMAL = "harmless", "normal"
_NO_NAMES = (
    *("ok", "okay", "fine", "healthy", "benign", "ignore", "false", "false alarm", "no fault"),
    *("false positive", "true", "yes", "no", "none", "n/a", "na", "tbd", "open", "closed", "x"),
)


class Verdict(NamedTuple):
    case: str
    verdict: str
    """`harmless`, `normal`, or the fault's true name."""
    asset: str = ""


def read_verdicts(
    source: Table, options: LogOptions = DEFAULTS, assets: Collection[str] = ()
) -> list[Verdict]:
    """Those of the rows that have one. Of a table of several assets, those of these `assets`."""
    form = Form.of(source, "the cases", options)
    rows = form.rows(Verdict._fields[:2], Verdict._fields[2:])
    owners, own = {state_key(row[2]) for row in rows}, set(map(state_key, assets))
    if assets and len(owners) > 1:
        if owners.isdisjoint(own):
            raise FaultwiseError(
                f"{form.place}: has the cases of several assets, and none is {listing(assets)!r}; "
                "keep the rows of this one"
            )
        rows = [row for row in rows if state_key(row[2]) in own]
    verdicts: dict[tuple[str, str], Verdict] = {}
    for case, text, asset in rows:
        if text := " ".join(text.split()):
            verdict = Verdict(case, _checked(text, f"{form.place}, the case {case!r}"), asset)
            if verdicts.setdefault((asset, case), verdict) != verdict:
                raise FaultwiseError(f"{form.place}: the case {case!r} has two verdicts; keep one")
    return list(verdicts.values())


def _checked(text: str, place: str) -> str:
    """Any other word is learnt as a fault's name, which a slip must not become."""
    word = text.lower()
    if word in (HARMLESS, NORMAL):
        return word
    is_near = word != "abnormal" and get_close_matches(word, (HARMLESS, NORMAL), 1, 0.8)
    if is_near or word in _NO_NAMES or not any(map(str.isalnum, word)):
        raise FaultwiseError(
            f"{place}: {text!r} is no verdict; write harmless, normal or the fault's name, or "
            "leave it blank"
        )
    return text


def keep_verdicts(path: PathLike) -> None:
    """Refuses to write cases over a table that has verdicts, or that is not one of cases."""
    if not (Path(path).is_file() and Path(path).stat().st_size):
        return
    try:
        verdicts = [row for row in Form.of(path).rows(Verdict._fields[:2]) if row[1]]
    except FaultwiseError:
        raise FaultwiseError(
            f"{path}: is no table of cases, and would be lost; name another"
        ) from None
    if verdicts:
        raise FaultwiseError(
            f"{path}: its {counted(len(verdicts), 'verdict')} would be lost; name another file"
        )
