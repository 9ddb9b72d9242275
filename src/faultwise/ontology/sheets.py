"""The small tables that an engineer edits by hand: bindings and skeletons."""

from collections.abc import Sequence, Set

import numpy as np

from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.files import PathLike
from faultwise.logs import match_columns, write_table
from faultwise.logs.deferred import pl
from faultwise.logs.forms import Form
from faultwise.ontology.skeleton import Skeleton
from faultwise.ontology.suggestions import Suggestion

_YES, _NO = ("yes", "y", "true", "1", "1.0", "x"), ("no", "n", "false", "0", "0.0")


def read_bindings(path: PathLike) -> list[tuple[str, str]]:
    """Pairs of column and component. A row with no component leaves its column unbound."""
    pairs = Form.of(path).rows(("column", "component"))
    for column, component in pairs:
        if component and not column:
            raise FaultwiseError(f"{path}: the row of {component!r} names no column; add one")
    return [(column, component) for column, component in pairs if component]


def write_suggestions(suggestions: Sequence[Suggestion], path: PathLike) -> None:
    """Write a bindings file, with other candidates in a third column that readers pass over."""
    rows = [(one.column, one.component, " ".join(one.alternatives) or None) for one in suggestions]
    schema = dict.fromkeys(("column", "component", "alternatives"), pl.String)
    write_table(pl.DataFrame(rows, schema, orient="row"), path)


def write_skeleton(skeleton: Skeleton, path: PathLike) -> None:
    """Write one row for each edge: from, to, directed (yes or no) and dependence."""
    rows = [
        (edge.source, edge.target, "yes" if edge.directed else "no", round(edge.dependence, 6))
        for edge in skeleton.edges
    ]
    schema = {"from": pl.String, "to": pl.String, "directed": pl.String, "dependence": pl.Float64}
    write_table(pl.DataFrame(rows, schema, orient="row"), path)


def read_skeleton(path: PathLike, columns: Sequence[str], absent: Set[str]) -> Skeleton:
    """Read a corrected skeleton. Left blank, an edge is directed and has dependence 1.

    Edges at `absent` columns are dropped: the export has every bound column, and a log may not.
    """
    rows = Form.of(path).rows(("from", "to"), ("directed", "dependence"), ("dependence",))
    rows = [row for row in rows if absent.isdisjoint(row[:2])]
    found = match_columns(list(dict.fromkeys(end for row in rows for end in row[:2])), columns)
    named = set(found.values())
    at = {column: i for i, column in enumerate(column for column in columns if column in named)}
    strength = np.zeros((len(at), len(at)))
    directed = np.zeros(strength.shape, dtype=bool)
    for source, target, answer, dependence in rows:
        place = f"{path}: the edge from {source!r} to {target!r}"
        for end in (source, target):
            if end not in found:
                raise FaultwiseError(f"{place}: no column {end!r}; {suggestion(end, columns)}")
        i, j = at[found[source]], at[found[target]]
        if i == j:
            raise FaultwiseError(f"{place} joins a column to itself; delete that row")
        if answer.casefold() not in ("", *_YES, *_NO):
            raise FaultwiseError(f"{place}: directed is {answer!r}; write yes or no")
        strength[i, j] = strength[j, i] = max(_dependence(dependence, place), strength[i, j])
        directed[i, j] |= answer.casefold() not in _NO
    skeleton = Skeleton(tuple(at), strength, directed & (strength > 0))
    if cycle := skeleton.cycle():
        raise FaultwiseError(
            f"{path}: the arcs form a cycle through {listing(cycle)}; "
            "reverse one, or set its directed to no"
        )
    return skeleton


def _dependence(cell: str, place: str) -> float:
    try:
        if 0 <= (value := float(cell or 1)) < np.inf:
            return value
    except ValueError:
        pass
    raise FaultwiseError(f"{place}: the dependence is {cell!r}; write a number from 0 to 1")
