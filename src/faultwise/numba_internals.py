"""Every use of numba that its manual does not promise.

Check them, and the experimental `structref` in `filtering`, before allowing a newer numba.
"""

import gc
import hashlib
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys

# Compiling


def jit(function: Any, *, allocates: bool, from_python: bool, **options: Any) -> Any:
    """`numba.njit`, without reference counting and wrappers where they are not needed."""
    options |= {"_nrt": allocates, "no_cpython_wrapper": not from_python, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(pipeline_class=_Pipeline, **options)(function)
    # Otherwise it is compiled again for each constant that another kernel passes to it.
    resolve, general = dispatcher.get_call_template, numba.types.unliteral
    dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(general, kinds)), named)
    return dispatcher


class _Pipeline(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state = self.state
        library = _SubkernelCode if state.flags.no_cpython_wrapper else _KernelCode
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()

    def compile_extra(self, function: Any) -> Any:
        """Little of what it makes is garbage before it ends, so collecting meanwhile is wasted."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class _KernelCode(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """Its copies of subkernels are private, so LLVM may drop the arguments that they ignore."""
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and "faultwise" in function.name:
                function.linkage = "internal"
        super()._optimize_final_module()


class _SubkernelCode(JITCodeLibrary):  # type: ignore[misc]
    """Optimised only as part of a kernel. numba would do it again at each level of calls."""

    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Callers link its code. The JIT gets only the variables that numba will fill in."""
        code = self._shared_module = self._final_module
        for function in code.functions:
            if not function.is_declaration:
                function.linkage = "linkonce_odr"
        names = (own.name for own in code.global_variables if own.linkage.name == "common")
        variables = "\n".join(f'@"{name}" = common global ptr null' for name in names)
        self._final_module = binding.parse_assembly(variables)


def uncompiled_cfunc(function: Any, result: Any, arguments: Any, **options: Any) -> Any:
    """`numba.cfunc` without reference counting. It waits for `compile()`, so it can get a cache."""
    return CFunc(function, (arguments, result), {}, {**options, "_nrt": False})


def around_compiling(before: Callable[[], None], after: Callable[[], None]) -> None:
    """Call these whenever numba takes and releases its compiler lock, as it also does to load."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            before()

        def on_end(self, _: Any) -> None:
            after()

    event.register("numba:compiler_lock", Listener())


# The disk cache


def cached_on_disk(compiled: Any, function: Any) -> Any:
    """As `cache=True`, but code that was saved before any of our files changed is not loaded.

    numba looks only at a kernel's own file, so it would run old code after a change to a callee.
    """
    # With no writable folder at all, numba refuses to cache; the code is then compiled each time.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


def cache_folder(kernel: Any) -> str | None:
    return kernel.stats.cache_path


def awaits_compiling(kernel: Any) -> bool:
    """Whether it has no code yet, and a cache through which another process could supply it."""
    return bool(cache_folder(kernel)) and not (kernel.overloads or kernel._cache._cache_file.any())


def before_loading(kernel: Any, wait: Callable[[], None] | None) -> None:
    kernel._cache.wait = wait


class _Cache(FunctionCache):  # type: ignore[misc]
    wait: Callable[[], None] | None = None

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _Files(self.cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba's own method imports the whole compiler, which reading a file does not need."""
        if self.wait:
            self.wait()
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """A full disk only means compiling again next time."""
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _Files(IndexDataCacheFile):  # type: ignore[misc]
    """A file for each signature, named by all that its code depends on.

    numba keeps an index, which it writes first. If the code is then not written, an older is run.
    """

    def __init__(self, folder: str, kernel: str) -> None:
        super().__init__(folder, kernel, None)
        self._folder, self._stem = Path(folder), f"{kernel}.{_sources_checksum()}"

    def _name(self, key: Any) -> str:
        digest = hashlib.sha256(repr((numba.__version__, key)).encode()).hexdigest()
        return f"{self._stem}.{digest[:16]}.nbc"

    def any(self) -> bool:
        return any(self._folder.glob(f"{self._stem}.*.nbc"))

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return self._load_data(self._name(key))

    def save(self, key: Any, code: Any) -> None:
        self._save_data(self._name(key), code)
        for path in self._folder.glob("*.nb[ci]"):
            if _sources_checksum() not in path.name:
                path.unlink(missing_ok=True)


@cache
def _sources_checksum() -> str:
    checksum = 0
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        checksum = zlib.crc32(path.read_bytes(), checksum)
    return f"{checksum:08x}"


# Writing intrinsics

for_range, for_range_slice = cgutils.for_range, cgutils.for_range_slice
stack_variable, unpack_tuple = cgutils.alloca_once_value, cgutils.unpack_tuple


def array_fields(context: Any, builder: Any, kind: Any, array: Any = None) -> Any:
    """The `data`, `nitems`, `itemsize`, `shape` and `strides` of an array, or of a blank one."""
    return context.make_array(kind)(context, builder, array)


def no_result(context: Any) -> Any:
    return context.get_dummy_value()


def size_in_bytes(context: Any, value: Any) -> int:
    return context.get_abi_sizeof(value.type)


# Calling a kernel without its dispatcher


def entry_point(kernel: Any, *kinds: Any) -> Callable[..., Any]:
    """The kernel for arguments of these numba types, which its calls do not check."""
    return kernel.compile(kinds)


def write_call(
    builder: Any, kernel: Any, arguments: tuple[Any, ...], address_of: Callable[[Any], Any]
) -> None:
    """Emit kernel(*arguments), for nested tuples of arrays whose data lie at address_of(array)."""
    kinds = tuple(map(numba.typeof, arguments))
    kernel.compile(kinds)
    compiled = kernel.overloads[kinds]
    context, result = compiled.target_context, compiled.signature.return_type

    def value(part: Any, kind: Any) -> Any:
        if isinstance(part, tuple):
            return context.make_tuple(builder, kind, list(map(value, part, kind)))
        # `array_fields` would load the whole compiler, which takes 0.4 s.
        array = cgutils.create_struct_proxy(kind)(context, builder)
        array.data = builder.inttoptr(address_of(part), array.data.type)
        array.nitems = array.nitems.type(part.size)
        array.itemsize = array.itemsize.type(part.itemsize)
        array.shape = array.shape.type(list(part.shape))
        array.strides = array.strides.type(list(part.strides))
        return array._getvalue()

    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    function_type = context.call_conv.get_function_type(result, kinds)
    # numba's calling convention wants a declared function, so the address is given a name.
    function = ir.Function(builder.module, function_type, f"kernel_at_{address:x}")
    binding.add_symbol(function.name, address)
    values = list(map(value, arguments, kinds))
    context.call_conv.call_function(builder, function, result, kinds, values)
