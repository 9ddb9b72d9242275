"""What commands share when they are given a folder of assets: options, and the ranking."""

from argparse import ArgumentParser, Namespace, _ArgumentGroup
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faultwise.cli.options import given, given_log_options
from faultwise.cli.terminal import complain, say
from faultwise.errors import FaultwiseError

if TYPE_CHECKING:
    from faultwise.fleet import Summary

_OPTIONS = "workers scheduler redo shared reports format"
_MOST_SHOWN = 20
_SOME_FAILED = 3


def add_fleet_options(parser: ArgumentParser, command: str) -> None:
    group = parser.add_argument_group(
        "fleets",
        "Give a folder as LOG, with a file or a subfolder of runs for each asset, and a folder "
        "as -o." + " MODEL is the folder that `fit` wrote, or one for all." * (command != "fit"),
    )

    def switch(flag: str, summary: str) -> None:
        group.add_argument(flag, action="store_true", default=None, help=summary)

    if command == "fit":
        switch("--shared", "fit one model to all assets (implied where -o ends in .fw)")
    elif command == "diagnose":
        switch("--reports", "also write summary.html, and a page for each asset")
        group.add_argument("--format", help="of each asset's table: csv, tsv, parquet or jsonl")
    add_worker_options(group)
    switch("--redo", "also redo the assets that are finished and unchanged")


def add_worker_options(group: _ArgumentGroup) -> None:
    group.add_argument(
        "--workers", type=int, metavar="N", help="assets at a time (default: one per core)"
    )
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on a Dask cluster, such as tcp://host:8786"
    )


def is_fleet(arguments: Namespace) -> bool:
    folders = [log for log in arguments.logs if Path(log).expanduser().is_dir()]
    if folders and len(arguments.logs) > 1:
        raise FaultwiseError(f"{folders[0]}: give one folder of assets, or only files of one asset")
    if not folders and (options := given(arguments, _OPTIONS)):
        raise FaultwiseError(f"--{min(options)} needs a folder of assets, not {arguments.logs[0]}")
    return bool(folders)


def fleet_options(arguments: Namespace) -> dict[str, Any]:
    if arguments.scheduler:
        import logging

        # Dask logs tracebacks for troubles that also reach us as errors.
        logging.disable(logging.ERROR)
    return given(arguments, _OPTIONS) | given_log_options(arguments)


def print_summary(summary: "Summary") -> int:
    """Print the ranking, and give the exit status."""
    failed = summary.failed
    done = [outcome for outcome in summary.outcomes if outcome.files]
    shown = [outcome for outcome in done if outcome.why][:_MOST_SHOWN]
    names = [outcome.asset.replace("\n", r"\n") for outcome in shown]
    width = min(max(map(len, names), default=0), 32)
    for name, outcome in zip(names, shown, strict=True):
        say(f"{outcome.status:8} {name:{width}}  {' '.join(outcome.why.splitlines())}")
    if done and not shown:
        say("\n".join(done[0].notes))
    elif len(done) > len(shown):
        say(f"and {len(done) - len(shown):,} more")
    for note in summary.notes:
        complain(note)
    for outcome in failed[:_MOST_SHOWN]:
        complain(f"{outcome.asset}: {outcome.why}")
    noted = sum(bool(outcome.notes) for outcome in done) if shown else 0
    say(summary.tally())
    if done:
        say(f"Wrote {summary.path}" + (f", with notes on {noted:,} of them" if noted else ""))
    return 0 if not failed else _SOME_FAILED if done else 1
