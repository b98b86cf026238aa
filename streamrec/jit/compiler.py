"""The decorators that turn a function into a numba kernel. Each releases the GIL and checks no bounds.

Left to itself, numba optimises each function and makes machine code of it, and then does both again inside
each of its callers. Here a kernel that another one calls is only translated to LLVM's code. The kernel that
Python calls gathers those translations, and is optimised once. That needs numba's internals, and is worth it:
with plain `numba.njit`, the kernels of a first fit and list take 55 s to compile in place of 24 s.

The figures in this package are processor times on the first 300,000 events of the grocery log.
"""

import gc
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import numba
from numba.core import codegen, compiler, registry, typed_passes, types, untyped_passes

from streamrec.jit.cache import KernelCache
from streamrec.jit.lowering import ShortLowering

Function = TypeVar("Function", bound=Callable[..., Any])
# numba converts between the widths of numbers, so to a type checker a kernel takes and gives any.
Kernel = Callable[..., Any]

_LINKED_AT_ONCE = 16  # translations. The linker reads through all that it has for each piece that it is given
# They rewrite comprehensions and arithmetic on whole arrays, both of which allocate.
_PASSES_FOR_ALLOCATING = (untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites)


class _Translation(codegen.JITCodeLibrary):
    """The code of a kernel that others call. It is never optimised, and never becomes machine code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return self  # for `set_env`: there is no machine code to give an environment to

    def set_env(self, name: str, environment: Any) -> None:
        pass


def _callees(caller: Any, found: dict[Any, None]) -> dict[Any, None]:
    """The libraries that a caller needs, each after all that it calls."""
    for library in caller._linking_libraries:
        if library not in found:
            if isinstance(library, _Translation):
                _callees(library, found)
            found[library] = None
    return found


class _Program(codegen.JITCodeLibrary):
    """The code of a kernel that Python calls, with the translations of all that it calls."""

    def finalize(self) -> None:
        # The linker takes only functions that are already called, so callers must come first.
        needed = list(reversed(_callees(self, {})))
        own = [library for library in needed if isinstance(library, _Translation)]
        groups = [self._joined(own[at : at + _LINKED_AT_ONCE]) for at in range(0, len(own), _LINKED_AT_ONCE)]
        self._linking_libraries = groups + [library for library in needed if library not in own]
        super().finalize()

    def _joined(self, translations: list[Any]) -> Any:
        group: Any = _Translation(self._codegen, self.name)
        for translation in translations:
            group._final_module.link_in(translation._final_module, preserve=True)
        return group

    def _optimize_final_module(self) -> None:
        # One pass, where numba runs two. The other adds 6% to the time of compiling, and speeds nothing up.
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)


def _compiling_into(library: type) -> type:
    """A numba compiler that puts its code into this kind of library."""

    class LibraryCompiler(compiler.Compiler):
        def compile_extra(self, function: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

        def define_pipelines(self) -> list[Any]:
            (pipeline,) = super().define_pipelines()
            pipeline.passes = [
                (ShortLowering if step is typed_passes.NativeLowering else step, description)
                for step, description in pipeline.passes
                if self.state.flags.nrt or step not in _PASSES_FOR_ALLOCATING
            ]
            pipeline.finalize()
            return [pipeline]

    return LibraryCompiler


class _CalleeDispatcher(registry.CPUDispatcher):
    """A kernel, as other kernels call it."""

    def get_call_template(self, kinds: Any, named: Any) -> Any:
        # numba would translate the kernel anew for each constant that a caller passes: a fifth more time.
        return super().get_call_template(tuple(map(types.unliteral, kinds)), named)


class _KernelDispatcher(registry.CPUDispatcher):
    """A kernel, as Python calls it."""

    _cache: KernelCache

    @cached_property
    def _callee(self) -> Any:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return _CalleeDispatcher(self.py_func, {}, options, _compiling_into(_Translation))

    @property
    def _numba_type_(self) -> Any:
        """What a kernel that names this one gets in its place."""
        return self._callee._numba_type_

    def _compile_for_args(self, *arguments: Any) -> Any:
        was_collecting = gc.isenabled()
        gc.disable()  # numba makes millions of objects, and sweeps over them would add a tenth to its time
        try:
            with self._cache.locked():
                return super()._compile_for_args(*arguments)  # type: ignore[misc]
        finally:
            if was_collecting:
                gc.enable()


def _compiled(function: Kernel, allocates: bool, inlined: bool = False) -> Kernel:
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    options = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "forceinline": inlined,
        "_nrt": allocates,
    }
    dispatcher: Any = _KernelDispatcher(function, {}, options, _compiling_into(_Program))
    dispatcher._cache = KernelCache(function)
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile a function on its first use. It may allocate arrays."""
    return cast(Function, _compiled(function, allocates=True))


def no_alloc_kernel(function: Kernel) -> Kernel:
    """Compile a function that allocates no array, and so counts no references.

    With reference counts, scoring takes 1.9 times as long.
    """
    return _compiled(function, allocates=False)


def inline(function: Kernel) -> Kernel:
    """A `no_alloc_kernel` that is copied into each kernel that calls it."""
    return _compiled(function, allocates=False, inlined=True)


def is_being_compiled(function: Any) -> bool:
    """Whether a call of a kernel would wait for someone else to compile it."""
    return isinstance(function, _KernelDispatcher) and not function.overloads and function._cache.is_locked()
