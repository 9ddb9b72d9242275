"""JSON lines in, JSON lines out."""

from collections.abc import Callable, Iterator
from io import BufferedIOBase

import orjson

from faultwise.cores import heed_interrupts
from faultwise.live.options import MOST_LINE_BYTES
from faultwise.live.tracking.assets import Replies
from faultwise.live.watcher import Watcher

# A network's step is slow beside a diagnoser's, and a batch must not keep its first reply waiting.
_LEARNT_CHUNK, _NETWORK_CHUNK = 2**16, 2**11


def serve_pipe(watcher: Watcher, source: BufferedIOBase, send: Callable[[bytes], object]) -> None:
    """Answer lines until `source` ends. Every reply is sent before more input is waited for."""
    heed_interrupts()
    for lines in waiting_lines(source, _LEARNT_CHUNK if watcher.is_learnt else _NETWORK_CHUNK):
        send_lines(watcher, watcher.take(lines), send)
        watcher.check_fed()
    if replies := watcher.finish():
        send_lines(watcher, replies, send)
    watcher.check_fed(has_ended=True)


def send_lines(watcher: Watcher, replies: Replies, send: Callable[[bytes], object]) -> None:
    dumps, newline = orjson.dumps, orjson.OPT_APPEND_NEWLINE
    if replies:
        send(b"".join([dumps(reply, None, newline) for _, reply in replies]))
    watcher.delivered()


def waiting_lines(source: BufferedIOBase, size: int) -> Iterator[list[bytes]]:
    """The whole lines that have come, in batches. One past the limit is cut and given at once."""
    unfinished, is_cut = b"", False
    while chunk := source.read1(size):
        if is_cut:
            _, end, chunk = chunk.partition(b"\n")
            is_cut = not end
        lines = chunk.split(b"\n")
        lines[0] = unfinished + lines[0]
        if len(lines[-1]) > MOST_LINE_BYTES:
            unfinished, is_cut = b"", True
        else:
            unfinished = lines.pop()
        if lines:
            yield lines
    if unfinished:
        yield [unfinished]
