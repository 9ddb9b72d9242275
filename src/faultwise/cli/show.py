"""`faultwise show`: what a fitted model knows, and what it can see."""

from argparse import ArgumentParser, Namespace

from faultwise.cli.terminal import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that `fit` wrote")


def run(arguments: Namespace) -> None:
    from faultwise.diagnoser import load

    say(load(arguments.model, history=False).show())
