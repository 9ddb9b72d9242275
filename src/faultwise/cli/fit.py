"""`faultwise fit`, `update` and `show`: learn a diagnoser, refit it and describe it."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from faultwise.cli.fleet import add_fleet_options, fleet_options, is_fleet, print_summary
from faultwise.cli.options import (
    add_log_options,
    add_ontology_options,
    description_from,
    given,
    given_log_options,
)
from faultwise.cli.terminal import progress_bar, say
from faultwise.errors import FaultwiseError
from faultwise.files import check_output

_TABLES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx", ".xlsm")


def add_fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "logs",
        nargs="+",
        metavar="LOG",
        help="CSV, TSV, Parquet or xlsx files, or a folder of assets",
    )
    add(
        "-o",
        "--output",
        required=True,
        metavar="MODEL",
        help="the file to write, or a fleet's folder",
    )
    add(
        "--false-alarms",
        type=_share,
        default=0.01,
        metavar="RATE",
        help="the share of healthy rows that may raise an alarm, as 0.01 or 1%% (the default)",
    )
    add("--seed", type=int, default=0, metavar="N", help="of the search (default 0)")
    add("--draft-signals", metavar="FILE", help="also write a signals sheet to correct")
    add("--like", metavar="MODEL", help="start from this model of sister assets, and its knowledge")
    add(
        "--keep-all",
        action="store_true",
        help="also learn from stretches that the rest of the log contradicts",
    )
    add("--network", metavar="FILE", help="an engineered model to feed, fit and diagnose with")
    add = parser.add_argument_group("what engineers know").add_argument
    add(
        "--signals",
        metavar="FILE",
        help="a table of column, role, component, unit, wraps, low and high",
    )
    add(
        "--when",
        metavar="EXPRESSION",
        help='judge only rows on which this holds, such as "power > 50"',
    )
    add(
        "--settle",
        metavar="TIME",
        help="how long to wait once --when holds, such as 30min (default: learnt)",
    )
    add("--rules", metavar="FILE", help="laws and the faults that break them, in TOML")
    add("--arcs", metavar="FILE", help="a table of from,to: which signals cause which")
    add_log_options(parser)
    add_ontology_options(parser)
    add_fleet_options(parser, "fit")


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ArgumentTypeError(f"write a share such as 0.01 or 1%, not {text!r}") from None


def run_fit(arguments: Namespace) -> int:
    if is_fleet(arguments):
        return _fit_fleet(arguments)
    from faultwise.diagnoser import Diagnoser
    from faultwise.logs import write_table

    files = given(arguments, "events exclude bind skeleton like network signals rules arcs")
    inputs = [*arguments.logs, *files.values(), *(arguments.ontology or ())]
    _check_model_output(arguments.output, inputs)
    if sheet := arguments.draft_signals:
        check_output(sheet, inputs)
        if Path(sheet).exists() or Path(sheet).resolve() == Path(arguments.output).resolve():
            raise FaultwiseError(f"{sheet}: is in use, and would be lost; name a new file")
    model = Diagnoser(false_alarms=arguments.false_alarms, seed=arguments.seed)
    options = _fit_options(arguments) | given_log_options(arguments)
    with progress_bar() as progress:
        model.fit(arguments.logs, network=arguments.network, progress=progress, **options)
    model.save(arguments.output)
    say(f"{model}\nWrote {arguments.output}")
    if sheet:
        write_table(model.signals(), sheet)
        say(f"Wrote {sheet}; correct it, and fit again with --signals")
    return 0


def _fit_fleet(arguments: Namespace) -> int:
    from faultwise.fleet import fit_fleet

    if arguments.draft_signals:
        raise FaultwiseError("--draft-signals writes one sheet; give it one asset's logs")
    if arguments.network:
        raise FaultwiseError("--network fits one model; give it files, and not a fleet")
    options = (
        fleet_options(arguments) | _fit_options(arguments) | given(arguments, "false_alarms seed")
    )
    with progress_bar() as progress:
        summary = fit_fleet(arguments.logs[0], arguments.output, progress=progress, **options)
    return print_summary(summary)


def _fit_options(arguments: Namespace) -> dict[str, Any]:
    options = given(arguments, "signals when settle rules arcs like keep_all")
    return options | {"ontology": description_from(arguments)}


def add_update(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that `fit` or `update` wrote")
    parser.add_argument(
        "logs", nargs="+", metavar="LOG", help="the new logs, or a folder of assets"
    )
    parser.add_argument(
        "--cases", metavar="CASES", help="the table from `diagnose --cases`, with your verdicts"
    )
    parser.add_argument(
        "-o", "--output", required=True, metavar="NEW", help="the model or folder to write"
    )
    add_log_options(parser, signals=False)
    add_fleet_options(parser, "update")


def run_update(arguments: Namespace) -> int:
    model, logs, output, cases = arguments.model, arguments.logs, arguments.output, arguments.cases
    if is_fleet(arguments):
        from faultwise.fleet import update_fleet

        options = fleet_options(arguments)
        with progress_bar() as progress:
            summary = update_fleet(
                model, logs[0], output, cases=cases, progress=progress, **options
            )
        return print_summary(summary)
    from faultwise.diagnoser import load

    _check_model_output(output, [model, *logs, cases, arguments.events, arguments.exclude])
    with progress_bar() as progress:
        updated = load(model).update(logs, cases, progress=progress, **given_log_options(arguments))
    updated.save(output)
    say(f"{updated}\nWrote {output}")
    return 0


def add_show(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that `fit` wrote")


def run_show(arguments: Namespace) -> None:
    from faultwise.diagnoser import load

    say(load(arguments.model, history=False).show())


def _check_model_output(output: str, inputs: Sequence[str | None]) -> None:
    """In `-o *.csv`, the first log would be taken for the model. A log may have any suffix."""
    from zipfile import is_zipfile

    check_output(output, inputs)
    path = Path(output)
    if path.suffix.lower() in _TABLES:
        raise FaultwiseError(f"{output}: a model is not a table; end its name in .fw")
    is_taken = path.suffix.lower() != ".fw" and path.is_file() and path.stat().st_size
    if is_taken and not is_zipfile(path):
        raise FaultwiseError(f"{output}: this is no model, and would be lost; end its name in .fw")
