"""Keeping kernels' machine code on disk: numba's cache, with three faults mended.

It would run old code after an upgrade, as it looks only at a kernel's own file. It would fail on
a full disk. And it would load numba's whole compiler just to read a file.
"""

import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_ROOT = Path(__file__).parent


def keep_on_disk(compiled: Any, function: Any) -> Any:
    # With no writable folder at all, numba refuses to cache; the code is then compiled each time.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # The version is compared before anything is unpickled, so renamed classes do no harm.
        self._cache_file._version += _edition(Path(function.__code__.co_filename).parent)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@cache
def _edition(package: Path) -> str:
    """Changes with the files of a package, the kernels of any other, and each new install."""
    checksum = 0
    for path, source in _sources():
        if path.parent == package or b"from faultwise.compiled" in source:
            checksum = zlib.crc32(source, checksum)
    return f" {checksum} {int((_ROOT / 'compiled.py').stat().st_mtime)}"


@cache
def _sources() -> list[tuple[Path, bytes]]:
    return [(path, path.read_bytes()) for path in sorted(_ROOT.glob("*/**/*.py"))]
