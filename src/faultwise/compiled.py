"""The ways that a function becomes machine code."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast

from faultwise.cores import heed_interrupts, in_process, usable_cores
from faultwise.numba_internals import (
    awaits_compiling,
    before_loading,
    cached_on_disk,
    jit,
    uncompiled_cfunc,
)

Function = TypeVar("Function", bound=Callable[..., Any])
_INTERRUPTED = (-signal.SIGINT, 0xC000013A)  # exit statuses after Ctrl-C; the second on Windows


class Compiler:
    """Decorators that share one kind of arithmetic."""

    def __init__(self, fastmath: set[str] | bool) -> None:
        self._options: dict[str, Any] = {"fastmath": fastmath, "error_model": "numpy"}

    def kernel(self, function: Function) -> Function:
        """Compile on first call, release the interpreter lock, and keep the code on disk."""
        return cached_on_disk(self._compile(function, allocates=True, from_python=True), function)

    def lean_kernel(self, function: Function) -> Function:
        """A kernel that makes no array, and so counts no references: quicker to build and call."""
        return cached_on_disk(self._compile(function, allocates=False, from_python=True), function)

    def subkernel(self, function: Function) -> Function:
        """A lean kernel that only kernels may call. It is compiled as a part of each."""
        return self._compile(function, allocates=False, from_python=False)

    def inlined(self, function: Function) -> Function:
        """A subkernel for an inner loop, where handing it its arrays would cost the most."""
        return self._compile(function, allocates=False, from_python=False, forceinline=True)

    def _compile(self, function: Function, **options: bool) -> Function:
        return cast(Function, jit(function, nogil=True, **options, **self._options))


@contextmanager
def compiling_ahead(kernel: Any, calls_it: Callable[[], None]) -> Iterator[None]:
    """If a kernel is not on disk, let another process put it there, as numba uses only one core.

    The kernel's first call waits for that process, and compiles it after all if that has failed.
    """
    with ExitStack() as afterwards:
        if usable_cores() > 1 and awaits_compiling(kernel):
            with suppress(OSError):
                process = afterwards.enter_context(in_process(calls_it))
                afterwards.callback(process.kill)
                afterwards.callback(before_loading, kernel, None)
                before_loading(kernel, partial(_wait_for, process))
        yield


def _wait_for(process: Any) -> None:
    heed_interrupts()
    process.stdout.read()  # or else a full pipe would block it
    if process.wait() in _INTERRUPTED:
        raise KeyboardInterrupt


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
"""For results that must repeat to the last bit, in whichever kernel a subkernel is optimised."""
