"""`faultwise diagnose`: say, row by row, which fault is present."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from faultwise.cli import fleet
from faultwise.cli.examining import add_model, add_report, check_outputs, examine, report
from faultwise.cli.log_options import add_log_options
from faultwise.cli.terminal import say
from faultwise.errors import FaultwiseError, counted

if TYPE_CHECKING:
    from faultwise.diagnoser import Diagnosed

_MOST_SHOWN = 12
_HEAD = 1 << 16  # bytes that hold a log's header


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "logs",
        nargs="+",
        metavar="LOG",
        help="CSV, TSV, Parquet or xlsx files, or a folder of assets",
    )
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="the CSV, TSV or Parquet file to write"
    )
    parser.add_argument("--cases", metavar="CASES", help="also write a row for each problem")
    add_report(parser)
    parser.add_argument(
        "--probabilities", action="store_true", help="add a column P(name) for every fault"
    )
    add_log_options(parser, labels=False, signals=False)
    fleet.add_fleet_options(parser, fitting=False)


def run(arguments: Namespace) -> int:
    if fleet.is_fleet(arguments):
        return fleet.diagnose(arguments)
    _run_on_files(arguments)
    return 0


def _run_on_files(arguments: Namespace) -> None:
    from faultwise.diagnoser.cases.verdicts import keep_verdicts
    from faultwise.logs import write_table

    check_outputs(arguments, *filter(None, (arguments.output, arguments.cases)))
    if arguments.cases:
        keep_verdicts(arguments.cases)
    found = examine(arguments, arguments.probabilities)
    _keep_logs(arguments.output, found)
    write_table(found.table(), arguments.output)
    if arguments.cases:
        write_table(found.cases, arguments.cases)
    say("\n".join([*case_lines(found), f"Wrote {len(found.log):,} rows to {arguments.output}"]))
    if arguments.cases:
        say(f"Wrote {counted(len(found.cases), 'case')} to {arguments.cases}")
    report(arguments, found)


def _keep_logs(output: str, found: "Diagnosed") -> None:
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
    from faultwise.diagnoser import NOT_ASSESSED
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
        is_blind = (found.rows["diagnosis"] == NOT_ASSESSED).all()
        scope = " on the rows assessed" * found.has_unassessed
        yield "No row could be assessed" if is_blind else f"No fault found{scope}"
