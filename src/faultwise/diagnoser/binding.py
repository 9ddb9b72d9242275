"""A kernel with its arguments bound once, so that a call from Python converts none of them.

numba unpacks every array of every argument at each call, which for `follow` costs more than the
work on one row. The few instructions written here pass the same values straight from memory.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from faultwise.arrays import arrays_in
from faultwise.circuit.llvm import INDEX, FunctionWriter, Value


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
        kinds = tuple(map(numba.typeof, arguments))
        kernel.compile(kinds)
        compiled = kernel.overloads[kinds]
        self._arguments, self._block, self._context = arguments, block, compiled.target_context

        writer = FunctionWriter("bound", ir.VoidType(), [INDEX])
        convention = self._context.call_conv
        result = compiled.signature.return_type
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        function_type = convention.get_function_type(result, kinds)
        # numba's calling convention wants a declared function, so the address is given a name.
        function = ir.Function(writer.module, function_type, f"kernel_at_{address:x}")
        llvm.add_symbol(function.name, address)
        values = [self._write(writer, *pair) for pair in zip(arguments, kinds, strict=True)]
        convention.call_function(writer, function, result, kinds, values)
        writer.ret_void()
        self._native = writer.finish()
        self.call: Callable[[ctypes.c_void_p], None] = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(
            self._native.address
        )

    def _write(self, writer: FunctionWriter, part: Any, kind: Any) -> Value:
        if not isinstance(part, np.ndarray):
            members = [self._write(writer, *pair) for pair in zip(part, kind, strict=True)]
            return self._context.make_tuple(writer, kind, members)
        address = INDEX(part.ctypes.data)
        if part.base is self._block:
            address = writer.add(writer.function.args[0], INDEX(span_of(part, self._block).start))
        array = cgutils.create_struct_proxy(kind)(self._context, writer)
        array.data = writer.inttoptr(address, array.data.type)
        array.nitems, array.itemsize = INDEX(part.size), INDEX(part.itemsize)
        array.shape = array.shape.type(list(part.shape))
        array.strides = array.strides.type(list(part.strides))
        return array._getvalue()
