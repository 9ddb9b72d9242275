"""Kernels' machine code on disk, and when it goes out of date.

numba looks only at a kernel's own file, so it would run old code after a change to what it calls.
"""

import zlib
from functools import cache
from pathlib import Path
from typing import Any

from faultwise.numba_internals import set_cache

_ROOT = Path(__file__).parent


def cached_on_disk(compiled: Any, function: Any) -> Any:
    set_cache(compiled, function, _version(Path(function.__code__.co_filename).parent))
    return compiled


@cache
def _version(package: Path) -> str:
    """Changes with the files of a package, the kernels of any other, and each new install."""
    checksum = zlib.crc32((_ROOT / "numba_internals.py").read_bytes())
    for path, source in _sources():
        if path.parent == package or b"from faultwise.compiled" in source:
            checksum = zlib.crc32(source, checksum)
    return f" {checksum} {int((_ROOT / 'compiled.py').stat().st_mtime)}"


@cache
def _sources() -> list[tuple[Path, bytes]]:
    return [(path, path.read_bytes()) for path in sorted(_ROOT.glob("*/**/*.py"))]
