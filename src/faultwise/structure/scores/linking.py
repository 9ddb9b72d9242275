"""Closures for kernels: a compiled function's address, followed by the bytes of its data.

numba compiles a copy of each kernel into all of its callers, level upon level. Behind an address,
scoring is compiled once for each score, and the searches once for all scores. Direct calls search
about as fast, but take two to four times as long to compile.
"""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from faultwise.arrays import Ints
from faultwise.compiled import callback, lean_kernel
from faultwise.numba_internals import array_fields, no_result, size_in_bytes

_CLOSURE_BYTES = 4096
_compiled: dict[object, Any] = {}
_compiling = Lock()


class _Closure(bytearray):
    contents: object
    """Keeps alive the arrays that the bytes point to."""


def link(function: Callable[..., int], contents: Any, kind: type) -> Ints:
    """A handle by which `call` runs function(pointer to contents, integer, integer).

    All contents of one `kind` must have the same numba type.
    """
    with _compiling:
        if (function, kind) not in _compiled:
            pointer = types.CPointer(numba.typeof(contents))
            _compiled[function, kind] = callback(function, types.int64, pointer, *[types.int64] * 2)
    closure = _Closure(_CLOSURE_BYTES)
    closure.contents = contents
    handle = np.frombuffer(closure, np.int64)
    handle[0] = _compiled[function, kind].address
    _store(handle, contents)
    return handle


def _contents(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    words = array_fields(context, builder, signature.args[0], arguments[0]).data
    return words, builder.gep(words, [ir.IntType(64)(1)])


@intrinsic
def _write(typing_context: Any, handle: Any, contents: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if size_in_bytes(context, arguments[1]) > _CLOSURE_BYTES - 8:
            raise TypeError("the contents do not fit in a closure")
        _, place = _contents(context, builder, signature, arguments)
        builder.store(arguments[1], builder.bitcast(place, arguments[1].type.as_pointer()))
        return no_result(context)

    return types.void(handle, contents), generate


@lean_kernel
def _store(handle: Ints, contents: Any) -> None:
    _write(handle, contents)


@intrinsic
def call(typing_context: Any, handle: Any, first: Any, second: Any) -> Any:
    """Run the linked function."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, place = _contents(context, builder, signature, arguments)
        integer = ir.IntType(64)
        kind = ir.FunctionType(integer, [place.type, integer, integer])
        function = builder.inttoptr(builder.load(words), kind.as_pointer())
        return builder.call(function, [place, *arguments[1:]])

    return types.int64(handle, types.int64, types.int64), generate
