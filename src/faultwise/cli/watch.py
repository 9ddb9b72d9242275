"""`faultwise watch`: diagnose a live stream of samples."""

import logging
import os
import re
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faultwise.cli.options import add_log_options, given
from faultwise.cli.terminal import complain
from faultwise.errors import FaultwiseError, require_extra
from faultwise.files import check_output

if TYPE_CHECKING:
    from faultwise.live import Watcher

Serve = Callable[["Watcher"], None]
# By the transports that take them.
_OPTIONS = {
    ("mqtt",): (
        ("--subscribe", "FILTER", "whose wildcards name the asset (default: faultwise/samples/+)"),
        ("--publish", "TOPIC", "for replies (default: faultwise/diagnoses/{asset})"),
    ),
    ("opcua",): (
        ("--nodes", "FILE", "a table of signal, node and maybe asset (default: find by name)"),
        ("--security", "MODE", "encrypt, sign or none (default: encrypt, which also signs)"),
    ),
    ("mqtt", "opcua"): (
        ("--password-file", "FILE", "in place of $FAULTWISE_MQTT_PASSWORD or ..._OPCUA_PASSWORD"),
        ("--ca", "FILE", "the authority of the other side's certificate"),
        ("--certificate", "FILE", "this client's certificate"),
        ("--key", "FILE", "its private key"),
    ),
}
_TITLES = {"mqtt": "MQTT", "opcua": "OPC UA"}
_PEERS = {"mqtt": "a broker", "opcua": "a server"}


def add_watch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model, a folder of models, a network or a component file")
    add("--episodes", action="store_true", help="reply only where a case starts or ends")
    add("--probabilities", action="store_true", help="add a key P(name) for every fault")
    add("--json", action="store_true", help="write JSON lines on a terminal too")
    add("--state", metavar="FILE", help="keep the beliefs here, and go on from them")
    add("--asset", metavar="KEY", help="the key that names a sample's asset (default: asset)")
    add("--sequence", metavar="KEY", help="the key of its sequence number (default: seq)")
    add("--period", metavar="TIME", type=float, help="one step (default: the usual interval)")
    add("--most-assets", metavar="N", type=int, help="the limit on assets (default: up to 10000)")
    add("--prometheus", metavar="[HOST:]PORT", help="serve metrics (default host: 127.0.0.1)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--mqtt", metavar="URL", help="mqtts://[USER@]HOST[:PORT], or mqtt://... for no TLS")
    add("--opcua", metavar="URL", help="opc.tcp://[USER@]HOST[:PORT][/PATH]")
    for transports, options in _OPTIONS.items():
        group = parser.add_argument_group(" and ".join(_TITLES[name] for name in transports))
        for flag, metavar, summary in options:
            group.add_argument(flag, metavar=metavar, help=summary)
    add_log_options(parser, labels=False, signals=False, files=False)


def run_watch(arguments: Namespace) -> None:
    from faultwise.live import Watcher, WatchOptions

    options = WatchOptions(**given(arguments, (field.name for field in fields(WatchOptions))))
    if arguments.state:
        check_output(arguments.state, [arguments.model])
    if arguments.prometheus:
        require_extra("prometheus", "prometheus_client", "--prometheus")
    has_view = sys.stdout.isatty() and not arguments.json
    serve = _transport(arguments, has_view)
    with ExitStack() as stack:
        # A service manager's request to stop is no failure.
        usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        stack.callback(signal.signal, signal.SIGTERM, usual)
        watcher = stack.enter_context(Watcher(arguments.model, options, arguments.state, complain))
        if arguments.prometheus:
            from faultwise.live.prometheus import serving_metrics

            address = stack.enter_context(serving_metrics(watcher, arguments.prometheus))
            complain(f"serving metrics at {address}")
        if has_view:
            from faultwise.cli.watch_view import live_view

            stack.enter_context(live_view(watcher, Path(arguments.model).name))
        serve(watcher)


def _transport(arguments: Namespace, has_view: bool) -> Serve:
    from faultwise.live import serve_pipe

    for transports, options in _OPTIONS.items():
        flags = [flag for flag, _, _ in options if getattr(arguments, flag[2:].replace("-", "_"))]
        if flags and not any(getattr(arguments, name) for name in transports):
            peers = " or ".join(_PEERS[name] for name in transports)
            raise FaultwiseError(
                f"{flags[0]} needs {peers}; name one with --{' or --'.join(transports)}"
            )
    if arguments.mqtt:
        return _mqtt(arguments)
    sink, is_terminal = sys.stdout.buffer, sys.stdout.isatty()

    def send(lines: bytes) -> None:
        if not has_view:
            sink.write(_escaped(lines) if is_terminal else lines)
            sink.flush()

    if arguments.opcua:
        return _opcua(arguments, send)
    source: Any = sys.stdin.buffer
    return lambda watcher: serve_pipe(watcher, source, send)


def _escaped(lines: bytes) -> bytes:
    """JSON leaves DEL and the C1 control characters unescaped, and terminals obey them."""
    return re.sub(r"[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", lines.decode()).encode()


def _mqtt(arguments: Namespace) -> Serve:
    require_extra("mqtt", "paho", "--mqtt")
    from faultwise.live.mqtt import Broker, serve_mqtt
    from faultwise.live.topics import Topics

    broker = Broker.at(arguments.mqtt, *_credentials(arguments, "FAULTWISE_MQTT_PASSWORD"))
    if arguments.password_file and not broker.user:
        raise FaultwiseError("a password needs a user; write the broker as mqtts://USER@HOST")
    topics = Topics(arguments.subscribe or Topics.samples, arguments.publish or Topics.replies)
    return lambda watcher: serve_mqtt(watcher, broker, topics)


def _opcua(arguments: Namespace, send: Callable[[bytes], None]) -> Serve:
    require_extra("opcua", "asyncua", "--opcua")
    from faultwise.live.opcua import Server, read_nodes, serve_opcua

    # It would log a traceback for each failure that we report in a line.
    logging.getLogger("asyncua").addHandler(logging.NullHandler())
    credentials = _credentials(arguments, "FAULTWISE_OPCUA_PASSWORD")
    server = Server.at(arguments.opcua, *credentials, arguments.security or Server.security)
    if arguments.password_file and not server.user:
        raise FaultwiseError("a password needs a user; write the server as opc.tcp://USER@HOST")
    nodes = read_nodes(arguments.nodes) if arguments.nodes else None
    return lambda watcher: serve_opcua(watcher, server, send, nodes)


def _credentials(arguments: Namespace, variable: str) -> tuple[str | None, str, str, str]:
    """The password, and the files of the authority, the certificate and the key."""
    password = os.environ.get(variable)
    if arguments.password_file:
        password = Path(arguments.password_file).read_text("utf-8-sig", "replace").rstrip("\r\n")
    return password, arguments.ca, arguments.certificate, arguments.key
