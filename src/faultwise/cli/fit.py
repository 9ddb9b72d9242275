"""`faultwise fit`: learn a diagnoser from logs."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path

from faultwise.cli import fleet
from faultwise.cli.knowledge_options import add_knowledge_options, given_knowledge, knowledge_files
from faultwise.cli.log_options import add_log_options, given_log_options
from faultwise.cli.ontology_options import add_ontology_options, description_from
from faultwise.cli.terminal import progress_bar, say
from faultwise.errors import FaultwiseError
from faultwise.files import check_output

_TABLES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "logs",
        nargs="+",
        metavar="LOG",
        help="CSV, TSV, Parquet or xlsx files, or a folder of assets",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="MODEL",
        help="the file to write, or a fleet's folder",
    )
    parser.add_argument(
        "--false-alarms",
        type=_share,
        default=0.01,
        metavar="RATE",
        help="the share of healthy rows that may raise an alarm, as 0.01 or 1%% (the default)",
    )
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="of the search (default 0)"
    )
    parser.add_argument(
        "--draft-signals", metavar="FILE", help="also write a signals sheet to correct"
    )
    parser.add_argument(
        "--like", metavar="MODEL", help="start from this model of sister assets, and its knowledge"
    )
    parser.add_argument(
        "--keep-all",
        action="store_true",
        help="also learn from stretches that the rest of the log contradicts",
    )
    parser.add_argument(
        "--network", metavar="FILE", help="an engineered model to feed, fit and diagnose with"
    )
    add_knowledge_options(parser)
    add_log_options(parser)
    add_ontology_options(parser)
    fleet.add_fleet_options(parser, fitting=True)


def check_model_output(output: str, inputs: Sequence[str | None]) -> None:
    check_output(output, inputs)
    # In `-o *.csv`, the first log would be taken for the model.
    if Path(output).suffix.lower() in _TABLES:
        raise FaultwiseError(f"{output}: a model is not a table; end its name in .fw")


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ArgumentTypeError(f"write a share such as 0.01 or 1%, not {text!r}") from None


def run(arguments: Namespace) -> int:
    if fleet.is_fleet(arguments):
        if arguments.draft_signals:
            raise FaultwiseError("--draft-signals writes one sheet; give it one asset's logs")
        if arguments.network:
            raise FaultwiseError("--network fits one model; give it files, and not a fleet")
        return fleet.fit(arguments)
    _run_on_files(arguments)
    return 0


def _run_on_files(arguments: Namespace) -> None:
    from faultwise.diagnoser import Diagnoser
    from faultwise.logs import write_table

    side_files = [arguments.events, arguments.exclude, arguments.bind, *(arguments.ontology or ())]
    inputs = [*arguments.logs, *side_files, arguments.like, *knowledge_files(arguments)]
    inputs += [arguments.network]
    check_model_output(arguments.output, inputs)
    if sheet := arguments.draft_signals:
        check_output(sheet, inputs)
        if Path(sheet).exists() or Path(sheet).resolve() == Path(arguments.output).resolve():
            raise FaultwiseError(f"{sheet}: is in use, and would be lost; name a new file")
    model = Diagnoser(false_alarms=arguments.false_alarms, seed=arguments.seed)
    ontology, options = description_from(arguments), given_log_options(arguments)
    options |= given_knowledge(arguments) | {"like": arguments.like, "keep_all": arguments.keep_all}
    options["network"] = arguments.network
    with progress_bar() as progress:
        model.fit(arguments.logs, ontology=ontology, progress=progress, **options)
    model.save(arguments.output)
    say(model)
    say(f"Wrote {arguments.output}")
    if sheet:
        write_table(model.signals(), sheet)
        say(f"Wrote {sheet}; correct it, and fit again with --signals")
