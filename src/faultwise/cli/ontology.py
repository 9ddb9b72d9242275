"""`faultwise ontology`: look into an ontology, draft bindings and export the skeleton."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from faultwise.cli.options import (
    add_log_options,
    add_relation_options,
    add_skeleton_options,
    log_options,
    ontology_from,
)
from faultwise.cli.terminal import complain, say
from faultwise.errors import FaultwiseError, listing
from faultwise.files import check_output

if TYPE_CHECKING:
    from faultwise.ontology import Ontology

_ISLANDS_SHOWN = 10


def add_ontology(parser: ArgumentParser) -> None:
    tasks = parser.add_subparsers(required=True, metavar="TASK")

    def add(name: str, task: Callable[[Namespace], None], summary: str) -> ArgumentParser:
        options = tasks.add_parser(name, help=summary, description=summary)
        options.add_argument("ontology", nargs="+", metavar="ONTOLOGY", help="ontology files")
        options.set_defaults(task=task)
        add_relation_options(options)
        return options

    inspect = add("inspect", _inspect, "show the relations, and what is left disconnected")
    inspect.add_argument("--bind", metavar="FILE", help="check these bindings, and show the parts")
    inspect.add_argument("--component", metavar="NAME", help="list this component's links")
    inspect.add_argument(
        "--between", nargs=2, metavar="NAME", help="give the dependence of two, and its path"
    )
    suggest = add("suggest", _suggest, "draft bindings from a log's column names, for you to check")
    suggest.add_argument("--log", required=True, metavar="FILE", help="a log with those columns")
    add_log_options(suggest)
    skeleton = add("skeleton", _skeleton, "export the skeleton, for you to correct")
    add_skeleton_options(skeleton, required=True)
    for options in (suggest, skeleton):
        options.add_argument("-o", "--output", metavar="FILE", help="a new file to write")


def run_ontology(arguments: Namespace) -> None:
    output = getattr(arguments, "output", None)
    if output:
        check_output(output)
    # These files are corrected by hand, and that work cannot be made again.
    if output and Path(output).is_file() and Path(output).stat().st_size:
        raise FaultwiseError(f"{output}: it may hold your corrections; delete it, or name another")
    arguments.task(arguments)


def _inspect(arguments: Namespace) -> None:
    from faultwise.ontology import read_equipment

    ontology = ontology_from(arguments)
    notes = ontology.notes
    if arguments.between:
        say(f"dependence {ontology.dependence(*arguments.between):.2f}")
        say(" - ".join(ontology.path(*arguments.between)) or "no path joins them")
    if arguments.component:
        _show_links(ontology, arguments.component)
    if arguments.bind:
        equipment = read_equipment(ontology, arguments.bind)
        rows = [(name, listing(columns)) for name, columns in equipment.members.items()]
        _show(("component", "its columns and those of its parts"), rows)
        notes = equipment.notes
    if not (arguments.between or arguments.component or arguments.bind):
        _show_summary(ontology)
    if ontology.unused:
        say("\nNot used; add any with --relation NAME=WEIGHT\n")
        _show(("relation", "stated"), ontology.unused.items())
    for note in notes:
        complain(note)


def _show_summary(ontology: Ontology) -> None:
    say(f"{len(ontology.components):,} components, {len(ontology.links):,} links\n")
    counts = Counter((link.property, link.weight, link.inherited) for link in ontology.links)
    rows = [
        (ontology.names.short(iri), weight, counts[iri, weight, False], counts[iri, weight, True])
        for iri, weight in sorted({key[:2] for key in counts})
    ]
    _show(("relation", "weight", "stated", "inherited"), rows)
    apart = ontology.islands()[1:]
    for island in apart[:_ISLANDS_SHOWN]:
        say(f"\nDisconnected from the rest: {listing(island, 4)}")
        if twin := ontology.misspelling(island[0]):
            say(f"  {island[0]} may be a misspelling of {twin}")
    if len(apart) > _ISLANDS_SHOWN:
        say(f"\n{len(apart) - _ISLANDS_SHOWN:,} smaller groups are disconnected too.")


def _show_links(ontology: Ontology, component: str) -> None:
    iri, short = ontology.names.find(component), ontology.names.short
    rows = [
        (
            short(link.source),
            link.direction,
            short(link.target),
            link.weight,
            short(link.property) + " (inherited)" * link.inherited,
        )
        for link in ontology.links
        if iri in (link.source, link.target)
    ]
    _show(("from", "link", "to", "weight", "relation"), rows)


def _suggest(arguments: Namespace) -> None:
    from faultwise.logs import read_log
    from faultwise.ontology import suggest_bindings, write_suggestions

    columns = read_log(arguments.log, log_options(arguments)).layout.names
    suggestions = suggest_bindings(ontology_from(arguments), columns)
    rows = [(one.column, one.component or "", " ".join(one.alternatives)) for one in suggestions]
    _show(("column", "component", "alternatives"), rows)
    if arguments.output:
        write_suggestions(suggestions, arguments.output)
        say(f"\nThese are guesses from names. Check {arguments.output}, then give it to --bind.")


def _skeleton(arguments: Namespace) -> None:
    from faultwise.ontology import PriorOptions, read_equipment, write_skeleton

    options = None if arguments.threshold is None else PriorOptions(arguments.threshold)
    equipment = read_equipment(ontology_from(arguments), arguments.bind, options=options)
    for note in equipment.notes:
        complain(note)
    if arguments.output:
        write_skeleton(equipment.skeleton, arguments.output)
        say(f"Wrote {arguments.output}. Correct it, then give it to --skeleton.")
        return
    rows = [
        (edge.source, "->" if edge.directed else "--", edge.target, f"{edge.dependence:.2f}")
        for edge in equipment.skeleton.edges
    ]
    _show(("from", "", "to", "dependence"), rows)


def _show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(map(str.ljust, line, widths)).rstrip())
