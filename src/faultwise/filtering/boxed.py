"""Arguments that numba unpacks once, not at each call, which costs more than a small step does."""

from typing import Any

from numba import types
from numba.experimental import structref

from faultwise.compiled import kernel


@structref.register
class _BoxType(types.StructRef):  # type: ignore[misc]
    pass


class Box(structref.StructRefProxy):  # type: ignore[misc]
    """A kernel reads what it holds as `box.contents`."""

    contents: Any


structref.define_proxy(Box, _BoxType, ["contents"])


@kernel
def boxed(contents: tuple[Any, ...]) -> Box:
    return Box(contents)
