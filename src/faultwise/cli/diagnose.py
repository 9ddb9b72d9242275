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
from faultwise.errors import FaultwiseError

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
    from faultwise.logs import write_table

    check_outputs(arguments, arguments.output)
    found = examine(arguments, arguments.probabilities)
    _keep_logs(arguments.output, found)
    write_table(found.table(), arguments.output)
    say("\n".join([*episode_lines(found), f"Wrote {len(found.log):,} rows to {arguments.output}"]))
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
    named = sum(bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", head)) for name in signals)
    if "alternatives" not in head and 2 * named > len(signals):
        raise FaultwiseError(f"{output}: this is a log, and would be lost; name another file")


def episode_lines(diagnosis: "Diagnosed") -> Iterator[str]:
    """The longest episodes, in order, with rows counted from 1 in their run."""
    from faultwise.diagnoser import NOT_ASSESSED

    count = len(diagnosis.episode_table)
    if not count:
        is_blind = (diagnosis.rows["diagnosis"] == NOT_ASSESSED).all()
        scope = " on the rows assessed" * diagnosis.has_unassessed
        yield "No row could be assessed" if is_blind else f"No fault found{scope}"
    for episode in diagnosis.episodes_at(sorted(diagnosis.longest(_MOST_SHOWN))):
        run = f"{episode.run}, " if len(diagnosis.log.run_names) > 1 else ""
        mode = f", {episode.mode}" if episode.mode else ""
        span = diagnosis.describe_span(episode.start, episode.stop)
        verdict = f"{episode.faults or episode.diagnosis} ({episode.probability:.2f}{mode})"
        yield f"{run}{span}: {verdict}" + (f" because {episode.because}" if episode.because else "")
    if count > _MOST_SHOWN:
        yield f"and {count - _MOST_SHOWN:,} shorter episodes"
