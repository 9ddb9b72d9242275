"""A page's data as one compressed text, which `assets/data.js` unpacks."""

import base64
import gzip
from typing import Any

import numpy as np
import orjson


def pack(values: object) -> str:
    """A line of JSON, then the arrays that it names. Named tuples become objects."""
    blocks: list[bytes] = []
    size = 0

    def plain(value: Any) -> object:
        nonlocal size
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            return value._asdict()
        width = 8 if value.dtype.kind == "f" else 4
        numbers = np.ascontiguousarray(value, "<f8" if width == 8 else "<i4")
        # All first bytes, then all second bytes and so on, each less the one before, compress best.
        planes = numbers.view(np.uint8).reshape(-1, width).T.ravel()
        blocks.append(np.diff(planes, prepend=np.uint8(0)).tobytes())
        size += len(planes)
        return {"$array": [size - len(planes), len(value), width]}

    data = b"".join([orjson.dumps(values, plain), b"\n", *blocks])
    return base64.b64encode(gzip.compress(data, compresslevel=4, mtime=0)).decode()
