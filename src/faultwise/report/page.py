"""A template, its script and its data, as one file that asks for nothing else."""

import base64
import gzip
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from faultwise.errors import counted
from faultwise.files import PathLike, replacing

MOST_BYTES = 9_500_000
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+)\.js";\n', re.MULTILINE)


def render(kind: str, data: object, **content: object) -> bytes:
    """`kind` names a template and a script in `assets`."""
    return _template(kind).render(content, data=_pack(data)).encode(errors="replace")


def save(page: bytes, path: PathLike) -> None:
    with replacing(path) as draft:
        draft.write_bytes(page)


@cache
def _template(kind: str) -> Template:
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = counted
    script = "\n".join(_modules(kind, set()))
    checksum = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(
        f"{kind}.html", globals={"script": script, "checksum": checksum}
    )


def _modules(name: str, seen: set[str]) -> Iterator[str]:
    """A script after those that it imports, since a page that is a file cannot import."""
    if name not in seen:
        seen.add(name)
        code = (files(__package__) / "assets" / "scripts" / f"{name}.js").read_text("utf-8")
        for needed in _IMPORT.findall(code):
            yield from _modules(needed, seen)
        yield _IMPORT.sub("", code)


def _pack(values: object) -> str:
    """For `data.js`: a line of JSON, then the arrays that it names. Named tuples become objects."""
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
        # A byte shuffle and delta coding, which make the numbers compress well.
        planes = numbers.view(np.uint8).reshape(-1, width).T.ravel()
        blocks.append(np.diff(planes, prepend=np.uint8(0)).tobytes())
        size += len(planes)
        return {"$array": [size - len(planes), len(value), width]}

    data = b"".join([orjson.dumps(values, plain), b"\n", *blocks])
    return base64.b64encode(gzip.compress(data, compresslevel=4, mtime=0)).decode()
