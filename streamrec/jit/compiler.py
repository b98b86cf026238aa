"""The decorators that turn a function into a numba kernel. Each releases the GIL and checks no bounds.

numba optimises a function and makes machine code of it, and does both again within each of its callers.
Here a kernel that another one calls is only translated. The kernel that Python calls gathers those
translations, and is optimised once.
"""

import gc
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding, ir
from numba.core import codegen, compiler, registry, types

from streamrec.jit.cache import Cache

Function = TypeVar("Function", bound=Callable[..., Any])
# numba converts between the widths of numbers, so to a type checker a kernel takes and gives any.
Kernel = Callable[..., Any]


class _Translation(codegen.JITCodeLibrary):
    """The code of a kernel that others call."""

    inlining = ""  # an attribute for LLVM

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions if self.inlining else ():
            if not function.is_declaration:
                function.attributes.add(self.inlining)
        super().add_ir_module(module)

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
    """The code of a kernel that Python calls, with all that it calls."""

    passes = 1

    _optimize_functions = _Translation._optimize_functions

    def finalize(self) -> None:
        # The linker takes only functions that are already called, so callers must come first.
        self._linking_libraries = list(_callees(self, {}))[::-1]
        self._own = {one.name for one in self._final_module.functions if not one.is_declaration}
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in self._own:
                function.linkage = binding.Linkage.internal
        for _ in range(self.passes):
            manager, builder = self._codegen._module_pass_manager()
            manager.run(self._final_module, builder)


def _pipeline(library: type, **attributes: Any) -> type:
    class Pipeline(compiler.Compiler):
        def compile_extra(self, function: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            vars(self.state.library).update(attributes)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

    return Pipeline


class _Callee(registry.CPUDispatcher):
    def get_call_template(self, kinds: Any, named: Any) -> Any:
        # Or numba would translate the kernel anew for each constant that a caller passes.
        return super().get_call_template(tuple(map(types.unliteral, kinds)), named)


class _Kernel(registry.CPUDispatcher):
    inlining = ""
    _cache: Cache

    @cached_property
    def _callee(self) -> Any:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return _Callee(self.py_func, {}, options, _pipeline(_Translation, inlining=self.inlining))

    def _compile_for_args(self, *arguments: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()  # numba makes millions of objects, and sweeps over them took a tenth of its time
        try:
            with self._cache.turn():
                return super()._compile_for_args(*arguments)  # type: ignore[misc]
        finally:
            if collecting:
                gc.enable()

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_


def _decorator(allocates: bool, inlining: str = "") -> Callable[[Kernel], Kernel]:
    options = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "_nrt": allocates,
    }
    # Reference counts are pruned at the end of a pass, and only then can loops become vector code.
    pipeline = _pipeline(_Program, passes=1 + allocates)

    def decorate(function: Kernel) -> Kernel:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return function
        dispatcher: Any = _Kernel(function, {}, options, pipeline)
        dispatcher.inlining, dispatcher._cache = inlining, Cache(function)
        return dispatcher

    return decorate


def is_being_compiled(function: Any) -> bool:
    """Whether a call of a kernel would wait for someone else to compile it."""
    return isinstance(function, _Kernel) and not function.overloads and function._cache.is_taken()


def kernel(function: Function) -> Function:
    """Compile `function` on first use."""
    return cast(Function, _decorator(allocates=True)(function))


# A kernel that allocates no array needs no reference counts, which cost more than most kernels' work.
no_alloc_kernel = _decorator(allocates=False)
# The same, for a small kernel that is copied into each of its callers.
inline = _decorator(allocates=False, inlining="alwaysinline")
# The same, for a large one that stays a function of its own, which compiles faster and shows in a profile.
noinline = _decorator(allocates=False, inlining="noinline")
