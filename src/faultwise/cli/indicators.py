"""`faultwise indicators`: the relations that tell faults apart, and their tree."""

from argparse import ArgumentParser, Namespace

from faultwise.cli.options import add_log_options, log_options
from faultwise.cli.terminal import progress_bar, say
from faultwise.errors import FaultwiseError


def add_indicators(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", metavar="LOG", help="labelled logs; each file is a run")
    add("--test", nargs="+", metavar="LOG", help="other runs to score the tree on")
    add(
        "--method",
        choices=("auto", "dt4x", "dt4x+"),
        default="auto",
        help="auto (the default) learns constants and thresholds; the others are as published",
    )
    add(
        "--false-alarms",
        type=float,
        default=0.01,
        metavar="RATE",
        help="the share of healthy rows that auto may give a fault (default 0.01)",
    )
    add(
        "--epsilon",
        type=float,
        default=0.01,
        metavar="X",
        help="below this, dt4x and dt4x+ call a value zero (default 0.01)",
    )
    add("--static", action="store_true", help="read no earlier rows")
    add("--seed", type=int, default=0, metavar="N", help="the random seed (default 0)")
    add_log_options(parser)


def run_indicators(arguments: Namespace) -> None:
    from faultwise.indicators.trees.fitted import Score
    from faultwise.indicators.trees.inputs import Labelled, TreeInput, labels_as_text
    from faultwise.indicators.trees.learner import Settings, learn_tree
    from faultwise.logs import read_log, read_log_as

    if not (arguments.label or arguments.events):
        raise FaultwiseError("name the column of fault labels with --label, or give --events")
    settings = Settings(
        method=arguments.method,
        false_alarms=arguments.false_alarms,
        dynamic=False if arguments.static else None,
        epsilon=arguments.epsilon,
        seed=arguments.seed % 2**32,
    )
    options = log_options(arguments)
    log = read_log(arguments.logs, options)
    tested = read_log_as(log.layout, arguments.test, options) if arguments.test else None
    if tested is not None and (tested.labels is None or (tested.labels < 0).all()):
        raise FaultwiseError(
            f"{arguments.test[0]}: no row has a label to score the tree on; add them"
        )
    say(log.describe())
    with progress_bar() as progress:
        reading = learn_tree(Labelled.of_log(log, TreeInput.of_log(log)), settings, progress)
    say("\n" + reading.summary())
    if tested is not None:
        reading.require(tested.absent)
        rows = TreeInput.of_log(tested)
        verdicts = reading.verdicts(rows.series)
        said = rows.as_given(verdicts.labels[verdicts.places])
        score = Score.of(labels_as_text(tested), said, reading)
        say("\n".join([f"\nOn the test logs: {score}", *tested.warnings]))
