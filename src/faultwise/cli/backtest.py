"""`faultwise backtest`: set a model's cases against a logbook of failures."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from faultwise.cli import fleet
from faultwise.cli.examining import add_model, add_report, check_outputs, report
from faultwise.cli.log_options import add_log_options
from faultwise.cli.terminal import progress_bar, say
from faultwise.errors import counted
from faultwise.files import check_output

_TERMS = ("horizon", "notice", "failure_cost", "repair_cost", "visit_cost")


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add("logs", nargs="+", metavar="LOG", help="logs that it did not see, or a folder of assets")
    add("--failures", required=True, metavar="FILE", help="a table of asset, time and component")
    add("--horizon", metavar="TIME", help="the earliest warning that counts (default: 60d)")
    add("--notice", metavar="TIME", help="the latest warning that counts (default: 0)")
    add("-o", "--output", metavar="OUT", help="also write a row for each failure")
    add_report(parser)
    costs = parser.add_argument_group("costs, in any one currency").add_argument
    costs("--failure-cost", type=float, metavar="N", help="of a failure without a warning")
    costs("--repair-cost", type=float, metavar="N", help="of one that is mended in time")
    costs("--visit-cost", type=float, metavar="N", help="of a needless case")
    add_log_options(parser, labels=False, signals=False)
    fleet.add_worker_options(parser.add_argument_group("fleets"))


def run(arguments: Namespace) -> None:
    from faultwise.fleet import backtest
    from faultwise.logs import write_table

    check_outputs(arguments, *filter(None, [arguments.output]))
    if arguments.output:
        given = map(Path, (arguments.model, arguments.failures, *arguments.logs))
        check_output(arguments.output, (file for own in given for file in (own, *own.rglob("*"))))
    options = {name: value for name in _TERMS if (value := getattr(arguments, name)) is not None}
    options |= fleet.given_options(arguments)
    logs = arguments.logs[0] if fleet.is_fleet(arguments) else arguments.logs
    with progress_bar() as progress:
        result = backtest(arguments.model, logs, arguments.failures, progress=progress, **options)
    say(result)
    if arguments.output:
        write_table(result.failures, arguments.output)
        say(f"Wrote {counted(len(result.failures), 'failure')} to {arguments.output}")
    report(arguments, result)
