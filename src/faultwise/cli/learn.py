"""`faultwise learn`: a network from a table."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from faultwise.cli.options import (
    add_log_options,
    add_ontology_options,
    description_from,
    log_options,
)
from faultwise.cli.terminal import progress_bar, say
from faultwise.errors import FaultwiseError, listing
from faultwise.files import check_output

if TYPE_CHECKING:
    from faultwise.structure import Knowledge


def add_learn(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="+", metavar="DATA", help="a table, or one file for each run")
    add("-o", "--output", required=True, metavar="NET", help="a .bif, .xdsl, .net or .xmlbif file")
    add("--dynamic", action="store_true", help="learn two slices of time from successive rows")
    add("--bins", type=int, default=4, metavar="N", help="states of a measurement (default 4)")
    add("--smoothing", type=float, default=1.0, metavar="ROWS", help="of the tables (default 1)")
    add("--bootstrap", type=int, metavar="N", help="print each arc's strength over N resamples")

    add = parser.add_argument_group("search").add_argument
    add("--method", choices=("immune", "hill-climb", "published"), default="immune")
    add("--vaccines", choices=("both", "local", "root", "none"), help="of the published method")
    add("--score", choices=("bic", "bdeu", "k2"), default="bic")
    add("--imagined-rows", type=float, default=1.0, metavar="N", help="of BDeu (default 1)")
    add("--effort", type=float, default=1.0, metavar="X", help="search more or less (default 1)")
    add("--seconds", type=float, metavar="S", help="stop by then with the best graph so far")
    add("--seed", type=int, default=0, metavar="N")

    add = parser.add_argument_group("knowledge (X[t-1] is X in the slice before)").add_argument
    add("--start", metavar="NET", help="a network whose arcs the search starts from")
    for flag in ("--require", "--forbid"):
        add(flag, nargs=2, action="append", metavar=("PARENT", "CHILD"), help="repeatable")
    add("--tier", nargs="+", action="append", metavar="COL", help="repeatable, causes first")
    add("--max-parents", type=int, metavar="N")
    add_ontology_options(parser)
    add_log_options(parser)


def run_learn(arguments: argparse.Namespace) -> None:
    from faultwise.learning.networks import informed, network_of
    from faultwise.learning.parameters import check_smoothing
    from faultwise.network import write_network
    from faultwise.structure import PublishedSettings
    from faultwise.structure.bootstrap import strengths_of
    from faultwise.structure.dataset import read_dataset
    from faultwise.structure.learner import Settings, structure_of
    from faultwise.structure.searches import INTERRUPTED

    _check_output(arguments)
    if arguments.bootstrap is not None and arguments.bootstrap < 1:
        raise FaultwiseError(f"--bootstrap must be 1 or more, not {arguments.bootstrap}")
    check_smoothing(arguments.smoothing)
    if arguments.vaccines and arguments.method != "published":
        raise FaultwiseError("--vaccines needs --method published")
    knowledge, description = _knowledge(arguments), description_from(arguments)
    with progress_bar() as progress:
        settings = Settings(
            method=PublishedSettings(arguments.vaccines)
            if arguments.vaccines
            else arguments.method,
            score=arguments.score,
            knowledge=knowledge,
            seed=arguments.seed,
            effort=arguments.effort,
            seconds=arguments.seconds,
            imagined_rows=arguments.imagined_rows,
            progress=progress,
        )
        progress("reading the table", 0)
        options = log_options(arguments)
        data = read_dataset(arguments.data, options, bins=arguments.bins, dynamic=arguments.dynamic)
        if description:
            data, settings = informed(data, settings, description.equipment(data.names))
        progress("starting the search; the first one after an install compiles its code", 0)
        structure = structure_of(data, settings)
        network = network_of(data, structure, settings, arguments.smoothing)
    write_network(network, arguments.output)
    say(structure)
    say(f"Wrote {arguments.output}")
    if arguments.bootstrap is not None and structure.stopped != INTERRUPTED:
        with progress_bar() as progress:
            strengths = strengths_of(
                data, replace(settings, progress=progress), arguments.bootstrap
            )
        say("strength  direction  arc")
        for arc in strengths:
            say(f"{arc.strength:8.2f}  {arc.direction:9.2f}  {arc.parent} -> {arc.child}")


def _check_output(arguments: argparse.Namespace) -> None:
    """Refuse now what would otherwise fail only after the search."""
    from faultwise.network import SUFFIXES

    output = arguments.output
    path, suffixes = Path(output), [suffix for suffix in SUFFIXES if suffix != ".toml"]
    if path.suffix.lower() not in suffixes:
        raise FaultwiseError(f"{output}: end the name in one of {listing(suffixes)}")
    check_output(output, [*arguments.data, arguments.start, *(arguments.ontology or ())])


def _knowledge(arguments: argparse.Namespace) -> "Knowledge":
    from faultwise.network import DynamicNetwork, read_network
    from faultwise.structure import Knowledge
    from faultwise.structure.learner import earlier

    start = []
    if arguments.start:
        network = read_network(arguments.start)
        nodes = network.later if isinstance(network, DynamicNetwork) else network
        start = nodes.arcs + [
            (earlier(name), node.name) for node in nodes for name in node.previous
        ]
    return Knowledge(
        start=start,
        required=[(parent, child) for parent, child in arguments.require or ()],
        forbidden=[(parent, child) for parent, child in arguments.forbid or ()],
        tiers=arguments.tier or (),
        max_parents=arguments.max_parents,
    )
