"""The options with which `fit` takes what engineers know."""

from argparse import ArgumentParser, Namespace
from typing import Any

_OPTIONS = {
    "signals": ("FILE", "a table of column, role, component, unit, wraps, low and high"),
    "when": ("EXPRESSION", 'judge only rows on which this holds, such as "power > 50"'),
    "settle": ("TIME", "how long to wait once --when holds, such as 30min (default: learnt)"),
    "rules": ("FILE", "laws and the faults that break them, in TOML"),
    "arcs": ("FILE", "a table of from,to: which signals cause which"),
}


def add_knowledge_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("what engineers know")
    for name, (kind, summary) in _OPTIONS.items():
        group.add_argument(f"--{name}", metavar=kind, help=summary)


def given_knowledge(arguments: Namespace) -> dict[str, Any]:
    return {name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None}


def knowledge_files(arguments: Namespace) -> list[str]:
    return [value for name, value in given_knowledge(arguments).items() if "FILE" in _OPTIONS[name]]
