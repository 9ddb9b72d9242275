"""The options that several commands share: on logs and on ontologies."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, _ArgumentGroup
from collections.abc import Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from faultwise.errors import FaultwiseError

if TYPE_CHECKING:
    from faultwise.logs import LogOptions
    from faultwise.ontology import Description, Ontology, Relation

_PRIOR_OPTIONS = ("threshold", "scenario", "skeleton", "start_parents")


def given(arguments: Namespace, names: str | Iterable[str]) -> dict[str, Any]:
    """Those of some options that were given. A string holds names with spaces between."""
    names = names.split() if isinstance(names, str) else names
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def add_log_options(
    parser: ArgumentParser, *, labels: bool = True, signals: bool = True, files: bool = True
) -> None:
    """The options on times and numbers, and those on labels, signals and files if asked for."""
    group = parser.add_argument_group("reading logs")

    def add(flag: str, metavar: str, summary: str, **more: Any) -> None:
        group.add_argument(flag, metavar=metavar, help=summary, **more)

    if labels:
        add("--label", "COL", "the column of fault labels")
        add("--normal", "VALUE", "the label of healthy rows ('' if they are blank)")
        add("--events", "FILE", "a table of start, end and fault that labels the rows")
        add("--exclude", "FILE", "a table of start and end of periods to leave out")
    add("--time", "COL", "the time column (default: the obvious one; '' for none)")
    add("--run", "COL", "the column that tells runs apart (the same default)")
    if signals:
        add("--ignore", "COL", "not a signal; may be repeated", action="append")
        add("--categorical", "COL", "a signal with states; may be repeated", action="append")
        add("--numeric", "COL", "a numeric signal; may be repeated", action="append")
    order = group.add_mutually_exclusive_group()
    for flag, day_first, month in (
        ("--day-first", True, "March"),
        ("--month-first", False, "February"),
    ):
        summary = f"02/03/2026 is in {month}"
        order.add_argument(
            flag, dest="day_first", action="store_const", const=day_first, help=summary
        )
    add("--decimal", "MARK", "the decimal mark, . or , where a file leaves it open")
    if files:
        add("--encoding", "NAME", "the encoding of text files (default: utf-8)")
        add("--sheet", "NAME", "the sheet of a workbook that has several")


def given_log_options(arguments: Namespace) -> dict[str, Any]:
    from faultwise.logs import LogOptions

    return given(arguments, (field.name for field in fields(LogOptions)))


def log_options(arguments: Namespace) -> LogOptions:
    from faultwise.logs import LogOptions

    return LogOptions(**given_log_options(arguments))


def add_ontology_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("ontology")
    group.add_argument(
        "--ontology",
        action="append",
        metavar="FILE",
        help="how the plant is put together: Turtle, RDF/XML, N-Triples or JSON-LD; repeatable",
    )
    add_skeleton_options(group)
    group.add_argument(
        "--scenario",
        choices=("prior", "start", "enforce", "1", "2"),
        help="favour the skeleton's edges (prior, the default), start the search from them "
        "(start, or 1), or also keep its arcs (enforce, or 2)",
    )
    group.add_argument(
        "--skeleton", metavar="FILE", help="a corrected file from `faultwise ontology skeleton`"
    )
    group.add_argument(
        "--start-parents",
        type=int,
        metavar="N",
        help="the most parents of a column in the start graph (default 3)",
    )
    add_relation_options(group)


def add_skeleton_options(parser: ArgumentParser | _ArgumentGroup, required: bool = False) -> None:
    parser.add_argument(
        "--bind", required=required, metavar="FILE", help="a table of column,component"
    )
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="K",
        help="the least dependence that makes an edge of the skeleton (default 0.2)",
    )


def add_relation_options(parser: ArgumentParser | _ArgumentGroup) -> None:
    parser.add_argument(
        "--relation",
        action="append",
        metavar="NAME=WEIGHT[,DIRECTION]",
        help="use or change a relation; a lower weight is stronger, and `off` drops it; the "
        "direction is has-part, part-of, feeds, fed-by or undirected; repeatable",
    )
    parser.add_argument(
        "--only-relations",
        action="store_true",
        help="use those of --relation alone, without the SEAS, SAREF and Brick ones",
    )


def ontology_from(arguments: Namespace) -> Ontology:
    from faultwise.ontology import read_ontology

    relations = dict(map(_relation, arguments.relation or ()))
    if arguments.only_relations and not relations:
        raise FaultwiseError("--only-relations leaves no relation; name some with --relation")
    return read_ontology(
        arguments.ontology, relations=relations, standard=not arguments.only_relations
    )


def description_from(arguments: Namespace) -> Description | None:
    """The ontology, bindings and prior that the options give, or None without --ontology."""
    if not arguments.ontology:
        for name in given(arguments, ("bind", "relation", *_PRIOR_OPTIONS)):
            raise FaultwiseError(f"--{name.replace('_', '-')} needs --ontology FILE as well")
        return None
    if not arguments.bind:
        raise FaultwiseError(
            "--ontology needs --bind FILE, a table of column,component; "
            "`faultwise ontology suggest` drafts one"
        )
    from faultwise.ontology import Description, PriorOptions

    options = PriorOptions(**given(arguments, _PRIOR_OPTIONS))
    return Description(ontology_from(arguments), arguments.bind, options)


def _relation(text: str) -> tuple[str, Relation | float]:
    from faultwise.ontology import Relation

    name, _, meaning = text.rpartition("=")
    number, _, direction = (part.strip() for part in meaning.partition(","))
    try:
        weight = float("inf" if number == "off" else number)
    except ValueError:
        name = ""
    if not name:
        raise FaultwiseError(
            f"--relation {text}: write NAME=WEIGHT[,DIRECTION], such as ex:drives=1.4,feeds"
        )
    return name, Relation(weight, direction) if direction else weight
