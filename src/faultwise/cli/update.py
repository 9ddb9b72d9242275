"""`faultwise update`: refit a model on new logs, by the verdicts on their cases."""

from argparse import ArgumentParser, Namespace

from faultwise.cli import fleet
from faultwise.cli.fit import check_model_output
from faultwise.cli.log_options import add_log_options, given_log_options
from faultwise.cli.terminal import progress_bar, say


def add_arguments(parser: ArgumentParser) -> None:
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
    fleet.add_fleet_options(parser, fitting=None)


def run(arguments: Namespace) -> int:
    if fleet.is_fleet(arguments):
        return fleet.update(arguments)
    _run_on_files(arguments)
    return 0


def _run_on_files(arguments: Namespace) -> None:
    from faultwise.diagnoser import load

    side_files = arguments.cases, arguments.events, arguments.exclude
    check_model_output(arguments.output, [arguments.model, *arguments.logs, *side_files])
    options = given_log_options(arguments)
    with progress_bar() as progress:
        model = load(arguments.model).update(
            arguments.logs, arguments.cases, progress=progress, **options
        )
    model.save(arguments.output)
    say(model)
    say(f"Wrote {arguments.output}")
