"""The `faultwise` command: arguments in, text out.

A command has the functions `add_NAME(parser)` and `run_NAME(arguments)`, in the module of its name
or that in `_MODULES`. Numeric libraries are imported inside functions, so `--help` answers at once.
"""

import argparse
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from faultwise.cli.terminal import complain
from faultwise.errors import FaultwiseError

_COMMANDS = {
    "demo": "simulate a plant, fit a model and diagnose a new run",
    "fit": "learn a diagnoser from sensor logs",
    "show": "tell what explains each signal, and what a model can and cannot see",
    "diagnose": "say, row by row, which fault is present, how surely and why",
    "update": "refit a model on new logs, by your verdicts on their cases",
    "evaluate": "compare a model's diagnoses with the true labels",
    "backtest": "set a model's cases against a logbook of failures",
    "watch": "diagnose a live stream of samples",
    "query": "ask a network for posteriors, explanations and the next test",
    "export": "write a network or a fitted model in a network format, or as C",
    "learn": "learn a Bayesian network from a table",
    "indicators": "find readable fault indicators in a labelled log",
    "ontology": "inspect an ontology, suggest bindings and export its skeleton",
}
_MODULES = {"show": "fit", "update": "fit", "evaluate": "diagnose", "backtest": "diagnose"}
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_INTERRUPTED = 130


def run() -> int:
    """`main`, as a whole process. Most of its objects are modules, which are never garbage."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = _until_interrupted()
    try:
        sys.stdout.flush()
    except OSError:  # `main` has dealt with it, and Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.freeze()
    return status


def _until_interrupted() -> int:
    """Python discards a Ctrl-C that comes in a callback of the compiler, which then fails."""
    discarded: list[type] = []
    sys.unraisablehook = lambda unraisable: discarded.append(unraisable.exc_type)
    try:
        return main()
    except Exception:
        if KeyboardInterrupt in discarded:
            return _INTERRUPTED
        raise


def main(words: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status."""
    words = sys.argv[1:] if words is None else words
    parser = argparse.ArgumentParser(prog="faultwise", description="Explainable fault diagnosis.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        options = commands.add_parser(name, help=summary, description=summary)
        if words and words[0] == name:
            module = import_module(f"faultwise.cli.{_MODULES.get(name, name)}")
            getattr(module, f"add_{name}")(options)
            options.set_defaults(perform=getattr(module, f"run_{name}"))
    arguments = parser.parse_args(words or ["--help"])
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column's name may hold letters that this terminal or pipe cannot show.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain(str(message))
            status = arguments.perform(arguments) or 0
            sys.stdout.flush()
            return status
    except FaultwiseError as error:
        complain(str(error))
    except BrokenPipeError:
        return 141
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        complain("there is not enough memory; give fewer rows or columns")
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 1
