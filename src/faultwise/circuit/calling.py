"""Running a machine from inside a numba kernel."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from faultwise.numba_internals import array_fields, no_result


@intrinsic
def _run(typing_context: Any, address: Any, code: Any, values: Any) -> Any:
    """run(machine.address, machine.code, workspace)

    The address is a plain integer, so a kernel that calls it can still be cached on disk.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [
            array_fields(context, builder, kind, array).data
            for kind, array in zip(signature.args[1:], arguments[1:], strict=True)
        ]
        function = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(arguments[0], function.as_pointer()), pointers)
        return no_result(context)

    return types.void(types.intp, code, values), generate


run: Any = _run
