"""How numba is asked to compile kernels, and the helpers that they take in."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


class _KernelCode(JITCodeLibrary):  # type: ignore[misc]
    def add_ir_module(self, module: Any) -> None:
        """The wrapper that unpacks Python's arguments is long, and runs only once a call."""
        for function in module.functions:
            if function.blocks and function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


class _KernelCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _KernelCode(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _HelperCode(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):  # type: ignore[misc]
    """numba would optimise and assemble each helper, though only the kernel around it ever runs."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        context = self.state.targetctx  # a copy, for this compile alone
        self.state.library = _HelperCode(context.codegen(), function.__qualname__)
        # numba files a helper under its entry point, which must be a new built-in function.
        context.get_executable = lambda *_: object().__reduce__
        return super().compile_extra(function)


# Kernels allocate nothing, so reference counts would only be contention between threads.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
KERNEL_OPTIONS = {**_OPTIONS, "nogil": True, "pipeline_class": _KernelCompiler}
_HELPER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}
INLINE_OPTIONS = {**_HELPER_OPTIONS, "forceinline": True}


def inlined(function: Function) -> Function:
    """A jitted helper that dissolves into the kernel that calls it."""
    jitted: Function = numba.njit(**INLINE_OPTIONS)(function)
    return jitted


def pasted(function: Function) -> Function:
    """A large helper with one caller, which compiling apart would only do twice."""
    jitted: Function = numba.njit(inline="always", **_OPTIONS)(function)
    return jitted


def subroutine(function: Function) -> Function:
    """A large helper with several callers, which inlining would only make slow to compile."""
    jitted: Function = numba.njit(**_HELPER_OPTIONS)(function)
    return jitted


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A numba intrinsic: `definition` maps argument types to a signature and a code generator."""
    operation: Callable[..., Any] = intrinsic(prefer_literal=True)(definition)
    return operation
