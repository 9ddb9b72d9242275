"""Arguments that numba unpacks once, not at each call, which costs more than a small step does."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import typeof, types
from numba.experimental import structref

from faultwise.arrays import Floats
from faultwise.compiled import kernel
from faultwise.numba_internals import entry_point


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


def bound(step: Any, box: Box) -> Callable[[Floats, Floats], bool]:
    """step(box, a, b) for two contiguous vectors of floats, whose types are not checked again."""
    vector = types.float64[::1]
    return partial(entry_point(step, typeof(box), vector, vector), box)
