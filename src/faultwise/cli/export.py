"""`faultwise export`: write a model as a network in some format, or as C."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from faultwise.cli.terminal import say
from faultwise.errors import FaultwiseError
from faultwise.files import check_output, replacing

if TYPE_CHECKING:
    from faultwise.network import DynamicNetwork, Network


def add_export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a fitted model, a network or a component file")
    add(
        "-o",
        "--output",
        metavar="OUT",
        required=True,
        help="its suffix gives the format: .bif, .bifxml, .net, .xdsl, or .c for C99",
    )
    add("--dynamic", action="store_true", help="take X0 and Xt, or X_0 and X_1, as slices of X")
    add(
        "--method",
        choices=["exact", "factored"],
        help="the filter step in C (default: exact); factored counts shared evidence twice",
    )
    add("--name", help="what the names in the C start with (default: model)")


def run_export(arguments: argparse.Namespace) -> None:
    from faultwise.network import write_network

    output = Path(arguments.output)
    as_c = output.suffix.lower() == ".c"
    if not as_c and (arguments.method or arguments.name):
        raise FaultwiseError(
            f"{output}: --method and --name are for C; end OUT in .c, or drop them"
        )
    check_output(output, [arguments.model])
    network = _network(arguments.model, arguments.dynamic)
    if as_c:
        try:
            source = _c_source(network, arguments.name or "model", arguments.method or "exact")
        except FaultwiseError as error:
            raise FaultwiseError(f"{arguments.model}: {error}") from None
        with replacing(output) as draft:
            draft.write_text(source, encoding="utf-8")
    else:
        write_network(network, output)
    say(f"Wrote {output}")


def _network(path: str, dynamic: bool) -> Network | DynamicNetwork:
    from zipfile import is_zipfile

    from faultwise.network import SUFFIXES, read_network
    from faultwise.network.settings import within

    suffix = Path(path).suffix.lower()
    if suffix in SUFFIXES or not (suffix == ".fw" or is_zipfile(path)):
        return read_network(path, dynamic=dynamic)
    from faultwise.diagnoser import load

    model = load(path)
    with within(path):
        return model.network()


def _c_source(network: Network | DynamicNetwork, name: str, method: str) -> str:
    from faultwise.network import DynamicNetwork

    if isinstance(network, DynamicNetwork) or any(node.formula for node in network):
        from faultwise.filtering import to_c

        return to_c(network, name=name, method=method)
    if method != "exact":
        raise FaultwiseError(
            "it is static, so it has no filter step; drop --method or add --dynamic"
        )
    from faultwise.circuit import compile

    return compile(network).to_c(name)
