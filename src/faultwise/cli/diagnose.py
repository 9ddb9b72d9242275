"""`faultwise diagnose`, `evaluate` and `backtest`: run a model over logs."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from faultwise.cli.fleet import (
    add_fleet_options,
    add_worker_options,
    fleet_options,
    is_fleet,
    print_summary,
)
from faultwise.cli.options import add_log_options, given, given_log_options
from faultwise.cli.terminal import complain, progress_bar, say
from faultwise.errors import FaultwiseError, counted, listing
from faultwise.files import check_output

if TYPE_CHECKING:
    from faultwise.diagnoser import Diagnosed, Evaluation
    from faultwise.diagnoser.cases.backtest import Backtest

_MOST_SHOWN = 12
_HEAD = 1 << 16  # bytes that hold a log's header


def add_diagnose(parser: ArgumentParser) -> None:
    _add_model(parser)
    add = parser.add_argument
    add(
        "logs",
        nargs="+",
        metavar="LOG",
        help="CSV, TSV, Parquet or xlsx files, or a folder of assets",
    )
    add(
        "-o", "--output", required=True, metavar="OUT", help="the CSV, TSV or Parquet file to write"
    )
    add("--cases", metavar="CASES", help="also write a row for each problem")
    _add_report(parser)
    add("--probabilities", action="store_true", help="add a column P(name) for every fault")
    add_log_options(parser, labels=False, signals=False)
    add_fleet_options(parser, "diagnose")


def run_diagnose(arguments: Namespace) -> int:
    if is_fleet(arguments):
        return _diagnose_fleet(arguments)
    from faultwise.diagnoser.cases.verdicts import keep_verdicts
    from faultwise.logs import write_table

    _check_outputs(arguments, arguments.output, arguments.cases)
    if arguments.cases:
        keep_verdicts(arguments.cases)
    found = _examine(arguments)
    _refuse_to_overwrite_log(arguments.output, found)
    write_table(found.table(), arguments.output)
    if arguments.cases:
        write_table(found.cases, arguments.cases)
    say("\n".join([*case_lines(found), f"Wrote {len(found.log):,} rows to {arguments.output}"]))
    if arguments.cases:
        say(f"Wrote {counted(len(found.cases), 'case')} to {arguments.cases}")
    _write_report(arguments, found)
    return 0


def _diagnose_fleet(arguments: Namespace) -> int:
    from faultwise.fleet import diagnose_fleet

    if arguments.report:
        raise FaultwiseError("--report names one page; for a page per asset, use --reports")
    options = fleet_options(arguments) | given(arguments, "probabilities cases")
    with progress_bar() as progress:
        summary = diagnose_fleet(
            arguments.model, arguments.logs[0], arguments.output, progress=progress, **options
        )
    status = print_summary(summary)
    if arguments.reports:
        say(f"Wrote the report to {summary.path.with_suffix('.html')}")
    if arguments.cases:
        say(f"Wrote {counted(len(summary.cases), 'case')} to {arguments.cases}")
    return status


def _refuse_to_overwrite_log(output: str, found: "Diagnosed") -> None:
    """In `-o *.csv`, the first log would be taken for the output."""
    import polars as pl

    path, signals = Path(output), found.log.layout.names
    if not path.is_file():
        return
    with path.open("rb") as file:
        head = file.read(_HEAD).decode(errors="replace")
    if head.startswith("PAR1"):
        with suppress(pl.exceptions.PolarsError):
            head = " ".join(pl.read_parquet_schema(path))
    if re.search(r"(?i)\bcase\b.*\bverdict\b", head.partition("\n")[0]):
        raise FaultwiseError(f"{output}: this is a table of cases, and would be lost; name another")
    named = sum(bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", head)) for name in signals)
    if "alternatives" not in head and 2 * named > len(signals):
        raise FaultwiseError(f"{output}: this is a log, and would be lost; name another file")


def case_lines(found: "Diagnosed") -> Iterator[str]:
    """The most pressing cases, and a count of the alarms that amount to none."""
    from faultwise.diagnoser.cases.table import case_line

    cases, starts = found.cases, found.episode_table["start"]
    steps = "rows" if found.time_key is None else ""
    yield from (case_line(row, steps) for row in cases.head(_MOST_SHOWN).iter_rows(named=True))
    if len(cases) > _MOST_SHOWN:
        yield f"and {counted(len(cases) - _MOST_SHOWN, 'more case')}; --cases writes them all"
    for case in found.case_list:
        starts = starts.filter(~starts.is_in(case.rows))
    if len(starts):
        [latest] = found.episodes_at([found.episode_table["start"].index_of(starts[-1]) or 0])
        yield (
            f"{counted(len(starts), 'alarm')} too brief for a case; the latest was "
            f"{latest.diagnosis}, {found.describe_span(latest.start, latest.stop)}"
        )
    elif cases.is_empty():
        is_blind = not found.is_assessed.any()
        scope = " on the rows assessed" * found.has_unassessed
        yield "No row could be assessed" if is_blind else f"No fault found{scope}"


def add_evaluate(parser: ArgumentParser) -> None:
    _add_model(parser)
    parser.add_argument("logs", nargs="+", metavar="LOG", help="labelled logs that it did not see")
    _add_report(parser)
    add_log_options(parser, signals=False)


def run_evaluate(arguments: Namespace) -> None:
    _check_outputs(arguments)
    from faultwise.diagnoser import evaluate

    evaluation = evaluate(_examine(arguments))
    say(evaluation)
    _write_report(arguments, evaluation)


def add_backtest(parser: ArgumentParser) -> None:
    _add_model(parser)
    add = parser.add_argument
    add("logs", nargs="+", metavar="LOG", help="logs that it did not see, or a folder of assets")
    add("--failures", required=True, metavar="FILE", help="a table of asset, time and component")
    add("--horizon", metavar="TIME", help="the earliest warning that counts (default: 60d)")
    add("--notice", metavar="TIME", help="the latest warning that counts (default: 0)")
    add("-o", "--output", metavar="OUT", help="also write a row for each failure")
    _add_report(parser)
    costs = parser.add_argument_group("costs, in any one currency").add_argument
    costs("--failure-cost", type=float, metavar="N", help="of a failure without a warning")
    costs("--repair-cost", type=float, metavar="N", help="of one that is mended in time")
    costs("--visit-cost", type=float, metavar="N", help="of a needless case")
    add_log_options(parser, labels=False, signals=False)
    add_worker_options(parser.add_argument_group("fleets"))


def run_backtest(arguments: Namespace) -> None:
    from faultwise.fleet import backtest
    from faultwise.logs import write_table

    _check_outputs(arguments, arguments.output)
    if arguments.output:
        inputs = map(Path, (arguments.model, arguments.failures, *arguments.logs))
        check_output(arguments.output, (file for own in inputs for file in (own, *own.rglob("*"))))
    options = given(arguments, "horizon notice failure_cost repair_cost visit_cost")
    options |= fleet_options(arguments)
    logs = arguments.logs[0] if is_fleet(arguments) else arguments.logs
    with progress_bar() as progress:
        result = backtest(arguments.model, logs, arguments.failures, progress=progress, **options)
    say(result)
    if arguments.output:
        write_table(result.failures, arguments.output)
        say(f"Wrote {counted(len(result.failures), 'failure')} to {arguments.output}")
    _write_report(arguments, result)


def _add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a fitted model, a network or a component file"
    )


def _add_report(parser: ArgumentParser) -> None:
    parser.add_argument("--report", metavar="HTML", help="also write a page that opens offline")


def _check_outputs(arguments: Namespace, *others: str | None) -> None:
    outputs = [*filter(None, (*others, arguments.report))]
    inputs = [*arguments.logs, *given(arguments, "model events exclude failures").values()]
    for output in outputs:
        check_output(output, inputs)
    # In `--report *.csv`, the first log would be taken for the page.
    if arguments.report and Path(arguments.report).suffix.lower() not in (".html", ".htm"):
        raise FaultwiseError(f"{arguments.report}: a report is a web page; end its name in .html")
    if len({Path(output).resolve() for output in outputs}) < len(outputs):
        raise FaultwiseError(f"{outputs[-1]}: this is also the output; name another file")


def _examine(arguments: Namespace) -> "Diagnosed":
    from faultwise.fleet.models import examine, read_model

    options = given_log_options(arguments) | given(arguments, "probabilities")
    with progress_bar() as progress:
        model, expected = read_model(arguments.model), bool(arguments.report)
        found = examine(model, arguments.logs, expected, progress=progress, **options)
    for remark in found.remarks:
        complain(remark)
    return found


def _write_report(arguments: Namespace, found: "Diagnosed | Evaluation | Backtest") -> None:
    if arguments.report:
        from faultwise.report import write_report

        title = listing((Path(log).name for log in arguments.logs), 2)
        write_report(found, arguments.report, title=title)
        say(f"Wrote the report to {arguments.report}")
