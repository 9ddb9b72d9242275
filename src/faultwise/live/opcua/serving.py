"""A server's samples in, JSON lines out, across breaks and restarts of the server."""

import asyncio
import math
from collections.abc import Callable
from contextlib import aclosing

import orjson

from faultwise.errors import FaultwiseError, counted
from faultwise.live.opcua.changes import Changes
from faultwise.live.opcua.nodes import NodeTable
from faultwise.live.opcua.security import Server
from faultwise.live.opcua.session import Ended, Session
from faultwise.live.pipe import send_lines
from faultwise.live.watcher import Watcher

_FIRST_RETRY, _LONGEST_RETRY = 0.5, 10.0


def serve_opcua(
    watcher: Watcher,
    server: Server,
    send: Callable[[bytes], object],
    nodes: NodeTable | None = None,
) -> None:
    """Answer samples until interrupted. Only the first session may fail for good."""
    for role in ("asset", "run", "sequence"):
        if getattr(watcher.options, role):
            raise FaultwiseError(f"--{role} names a key of a message, and OPC UA has none; drop it")
    asyncio.run(_serve(watcher, server, send, nodes or {}))


async def _serve(
    watcher: Watcher, server: Server, send: Callable[[bytes], object], nodes: NodeTable
) -> None:
    def complain(remark: str) -> None:
        watcher.reporter.complain(f"{server}: {remark}")

    delay, told = 0.0, None
    while True:
        async with aclosing(Session(server, complain)) as session:
            try:
                await session.open(watcher, nodes)
            except Ended as refusal:
                if not delay:
                    raise FaultwiseError(f"{server}: {refusal}") from None
                if str(refusal) != told:
                    complain(told := str(refusal))
                delay = min(2 * delay, _LONGEST_RETRY)
            else:
                count = sum(len(source.nodes) for source in session.sources.values())
                complain(f"listening to {counted(count, 'variable')}")
                cause = await _follow(watcher, session, send)
                complain(f"{cause}; any changes meanwhile are lost; subscribing again")
                delay, told = _FIRST_RETRY, None
        await asyncio.sleep(delay)


async def _follow(watcher: Watcher, session: Session, send: Callable[[bytes], object]) -> Ended:
    assets = {
        asset: Changes(
            model,
            nodes,
            watcher.options.time or model.layout.time or "time",
            session.meanings[asset],
        )
        for asset, (model, nodes) in session.sources.items()
    }
    end = None
    while end is None:
        try:
            for asset, changes in (await session.receive()).items():
                assets[asset].add(changes, session.waited)
        except Ended as error:
            end = error
        lines, names = list[bytes](), list[str | None]()
        for asset, rows in assets.items():
            samples, late = rows.take(math.inf if end else session.waited)
            lines += map(orjson.dumps, samples)
            names += [asset or None] * len(samples)
            for reading in late:
                watcher.reporter.late(f"{reading.tag!r} at {reading.header} is repeated or late")
        if lines:
            send_lines(watcher, watcher.take(lines, names), send)
    return end
