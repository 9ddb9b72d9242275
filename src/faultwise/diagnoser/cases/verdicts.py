"""The verdicts that a user has written into a table of cases."""

from pathlib import Path
from typing import NamedTuple

from faultwise.errors import FaultwiseError, counted
from faultwise.files import PathLike
from faultwise.logs import Table
from faultwise.logs.forms import place_of, read_form

HARMLESS, NORMAL = "harmless", "normal"


class Verdict(NamedTuple):
    case: str
    verdict: str
    """`harmless`, `normal`, or the fault's true name."""
    asset: str = ""


def read_verdicts(source: Table) -> list[Verdict]:
    """Those of the rows that have one."""
    place = place_of(source, "the cases")
    verdicts: dict[tuple[str, str], Verdict] = {}
    for case, text, asset in read_form(source, place, Verdict._fields[:2], Verdict._fields[2:]):
        if text := " ".join(text.split()):
            own = Verdict(case, text.lower() if text.lower() in (HARMLESS, NORMAL) else text, asset)
            if verdicts.setdefault((asset, case), own) != own:
                raise FaultwiseError(f"{place}: the case {case!r} has two verdicts; keep one")
    return list(verdicts.values())


def keep_verdicts(path: PathLike) -> None:
    """Refuses to write cases over a table that has verdicts, or that is not one of cases."""
    if not (Path(path).is_file() and Path(path).stat().st_size):
        return
    try:
        verdicts = read_verdicts(path)
    except FaultwiseError:
        raise FaultwiseError(
            f"{path}: is no table of cases, and would be lost; name another"
        ) from None
    if verdicts:
        raise FaultwiseError(
            f"{path}: its {counted(len(verdicts), 'verdict')} would be lost; name another file"
        )
