"""`faultwise fit`, `update` and `diagnose`, when they are given a folder of assets."""

from argparse import ArgumentParser, Namespace, _ArgumentGroup
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faultwise.cli.knowledge_options import given_knowledge
from faultwise.cli.log_options import given_log_options
from faultwise.cli.ontology_options import description_from
from faultwise.cli.terminal import complain, progress_bar, say
from faultwise.errors import FaultwiseError, counted

if TYPE_CHECKING:
    from faultwise.fleet import Summary

_OPTIONS = ("workers", "scheduler", "redo", "shared", "reports", "format")
_MOST_SHOWN = 20
_SOME_FAILED = 3


def add_fleet_options(parser: ArgumentParser, *, fitting: bool | None) -> None:
    """`fitting` is None for an update, which neither shares a fit nor writes tables."""
    group = parser.add_argument_group(
        "fleets",
        "Give a folder as LOG, with a file or a subfolder of runs for each asset, and a folder "
        "as -o." + " MODEL is the folder that `fit` wrote, or one for all." * (not fitting),
    )

    def switch(flag: str, summary: str) -> None:
        group.add_argument(flag, action="store_true", default=None, help=summary)

    if fitting:
        switch("--shared", "fit one model to all assets (implied where -o ends in .fw)")
    elif fitting is not None:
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
    if not folders and (given := _given(arguments)):
        raise FaultwiseError(f"--{min(given)} needs a folder of assets, not {arguments.logs[0]}")
    return bool(folders)


def given_options(arguments: Namespace) -> dict[str, Any]:
    if arguments.scheduler:
        import logging

        # Dask logs tracebacks for troubles that also reach us as errors.
        logging.disable(logging.ERROR)
    return _given(arguments) | given_log_options(arguments)


def fit(arguments: Namespace) -> int:
    from faultwise.fleet import fit_fleet

    options = given_options(arguments)
    options |= {"false_alarms": arguments.false_alarms, "seed": arguments.seed}
    options |= given_knowledge(arguments) | {"like": arguments.like, "keep_all": arguments.keep_all}
    ontology = description_from(arguments)
    with progress_bar() as progress:
        summary = fit_fleet(
            arguments.logs[0], arguments.output, ontology=ontology, progress=progress, **options
        )
    return _tell(summary)


def update(arguments: Namespace) -> int:
    from faultwise.fleet import update_fleet

    options = given_options(arguments) | {"cases": arguments.cases}
    with progress_bar() as progress:
        summary = update_fleet(
            arguments.model, arguments.logs[0], arguments.output, progress=progress, **options
        )
    return _tell(summary)


def diagnose(arguments: Namespace) -> int:
    from faultwise.fleet import diagnose_fleet

    if getattr(arguments, "report", None):
        raise FaultwiseError("--report names one page; for a page per asset, use --reports")
    options = given_options(arguments)
    options |= {"probabilities": arguments.probabilities, "cases": arguments.cases}
    with progress_bar() as progress:
        summary = diagnose_fleet(
            arguments.model, arguments.logs[0], arguments.output, progress=progress, **options
        )
    status = _tell(summary)
    if options.get("reports"):
        say(f"Wrote the report to {summary.path.with_suffix('.html')}")
    if arguments.cases:
        say(f"Wrote {counted(len(summary.cases), 'case')} to {arguments.cases}")
    return status


def _given(arguments: Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name, None) for name in _OPTIONS}
    return {name: value for name, value in given.items() if value is not None}


def _tell(summary: "Summary") -> int:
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
