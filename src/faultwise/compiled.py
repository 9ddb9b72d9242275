"""The ways that a function becomes machine code."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from faultwise.kernel_cache import cached_on_disk
from faultwise.numba_internals import jit_options, uncompiled_cfunc

Function = TypeVar("Function", bound=Callable[..., Any])


class Compiler:
    """Decorators that share one kind of arithmetic."""

    def __init__(self, fastmath: set[str] | bool) -> None:
        self._options = {"fastmath": fastmath, "error_model": "numpy"}

    def kernel(self, function: Function) -> Function:
        """Compile on first call, release the interpreter lock, and keep the code on disk."""
        options = jit_options(allocates=True, from_python=True)
        return cached_on_disk(self._compile(function, nogil=True, **options), function)

    def lean_kernel(self, function: Function) -> Function:
        """A kernel that makes no array, and so counts no references: quicker to build and call."""
        options = jit_options(allocates=False, from_python=True)
        return cached_on_disk(self._compile(function, nogil=True, **options), function)

    def subkernel(self, function: Function) -> Function:
        """A lean kernel that only kernels may call, which spares compiling a way in from Python."""
        return self._compile(function, **jit_options(allocates=False, from_python=False))

    def inlined(self, function: Function) -> Function:
        """A subkernel for an inner loop, where handing it its arrays would cost the most."""
        options = jit_options(allocates=False, from_python=False)
        return self._compile(function, forceinline=True, **options)

    def _compile(self, function: Function, **options: bool) -> Function:
        return cast(Function, numba.njit(**options, **self._options)(function))


def callback(function: Callable[..., Any], result: Any, *arguments: Any) -> Any:
    """A lean function with C's calling convention, compiled now. Its `address` calls it."""
    compiled = uncompiled_cfunc(function, result, arguments, error_model="numpy")
    cached_on_disk(compiled, function).compile()
    return compiled


# Sums may be reordered into vector lanes, but NaN (a missing reading) and infinity keep their
# meaning.
_fast = Compiler({"reassoc", "contract", "nsz", "arcp"})
kernel, lean_kernel, subkernel = _fast.kernel, _fast.lean_kernel, _fast.subkernel

strict = Compiler(False)
"""For results that must repeat to the last bit.

Each caller optimises its own copy of a subkernel, and which copy runs depends on what the process
loaded first. Under reordering, the copies round differently.
"""
