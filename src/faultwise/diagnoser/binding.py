"""A kernel with its arguments bound once, so that a call from Python converts none of them.

numba unpacks every array of every argument at each call, which for `follow` costs more than the
work on one row. The few instructions written here pass the same values straight from memory.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from faultwise.arrays import arrays_in
from faultwise.circuit.llvm import INDEX, FunctionWriter, Value
from faultwise.numba_internals import write_call


def in_one_block(group: Any) -> tuple[NDArray[np.uint8], Any]:
    """A block of bytes, and a copy of nested named tuples whose arrays are views of it."""
    sizes = [-(-array.nbytes // 8) * 8 for _, array in arrays_in(group, "")]
    block, offsets = np.zeros(sum(sizes), np.uint8), iter(np.cumsum([0, *sizes]).tolist())

    def moved(part: Any) -> Any:
        if not isinstance(part, np.ndarray):
            return type(part)(*map(moved, part))
        view: NDArray[Any] = np.ndarray(part.shape, part.dtype, block, next(offsets))
        view[...] = part
        return view

    return block, moved(group)


def span_of(array: NDArray[Any], block: NDArray[np.uint8]) -> slice:
    """The bytes of `block` that one of its views covers."""
    start = array.ctypes.data - block.ctypes.data
    return slice(start, start + array.nbytes)


class BoundKernel:
    """call(address) runs kernel(*arguments), with the copy of `block` at `address` in its place.

    The kernel must be lean, and so return and raise nothing. The call keeps the interpreter lock,
    so threads may share any work space among the arguments.
    """

    def __init__(self, kernel: Any, arguments: tuple[Any, ...], block: NDArray[np.uint8]) -> None:
        self._arguments = arguments  # The code holds only their addresses.
        writer = FunctionWriter("bound", ir.VoidType(), [INDEX])

        def address_of(array: NDArray[Any]) -> Value:
            if array.base is block:
                return writer.add(writer.function.args[0], INDEX(span_of(array, block).start))
            return INDEX(array.ctypes.data)

        write_call(writer, kernel, arguments, address_of)
        writer.ret_void()
        self._native = writer.finish()
        self.call: Callable[[ctypes.c_void_p], None] = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(
            self._native.address
        )
