"""What `diagnose` and `evaluate` share: either kind of model, and the report."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from faultwise.cli.log_options import given_log_options
from faultwise.cli.terminal import complain, progress_bar, say
from faultwise.errors import FaultwiseError, listing
from faultwise.files import check_output

if TYPE_CHECKING:
    from faultwise.diagnoser import Diagnosed, Evaluation
    from faultwise.diagnoser.cases.backtest import Backtest


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a fitted model, a network or a component file"
    )


def add_report(parser: ArgumentParser) -> None:
    parser.add_argument("--report", metavar="HTML", help="also write a page that opens offline")


def check_outputs(arguments: Namespace, *others: str) -> None:
    outputs = [*others, *filter(None, [arguments.report])]
    periods = (getattr(arguments, option, None) for option in ("events", "exclude"))
    inputs = [arguments.model, *arguments.logs, *periods]
    for output in outputs:
        check_output(output, inputs)
    # In `--report *.csv`, the first log would be taken for the page.
    if arguments.report and Path(arguments.report).suffix.lower() not in (".html", ".htm"):
        raise FaultwiseError(f"{arguments.report}: a report is a web page; end its name in .html")
    if len({Path(output).resolve() for output in outputs}) < len(outputs):
        raise FaultwiseError(f"{outputs[-1]}: this is also the output; name another file")


def examine(arguments: Namespace, probabilities: bool = False) -> "Diagnosed":
    from faultwise.diagnoser import examine_network, load
    from faultwise.network import SUFFIXES, read_network

    options = given_log_options(arguments) | {"probabilities": probabilities}
    found: Diagnosed
    with progress_bar() as progress:
        if Path(arguments.model).suffix.lower() in SUFFIXES:
            network = read_network(arguments.model)
            found = examine_network(network, arguments.logs, progress=progress, **options)
        else:
            model, expected = load(arguments.model, history=False), bool(arguments.report)
            found = model.examine(arguments.logs, expected=expected, progress=progress, **options)
    for remark in found.remarks:
        complain(remark)
    return found


def report(arguments: Namespace, found: "Diagnosed | Evaluation | Backtest") -> None:
    if arguments.report:
        from faultwise.report import write_report

        title = listing((Path(log).name for log in arguments.logs), 2)
        write_report(found, arguments.report, title=title)
        say(f"Wrote the report to {arguments.report}")
