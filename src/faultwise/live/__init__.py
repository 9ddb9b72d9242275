"""Diagnosing live streams of samples, for one asset or many.

A transport (`pipe`, `mqtt` or `opcua`) hands lines to a `Watcher`. That journals them in the
`statefile`, reads them in `messages`, and diagnoses them in `tracking`.
"""

from faultwise.live.options import WatchOptions
from faultwise.live.pipe import serve_pipe
from faultwise.live.watcher import Watcher

__all__ = ["WatchOptions", "Watcher", "serve_pipe"]
