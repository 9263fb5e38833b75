"""All that gramc uses of numba's internals. A new release of numba is checked against this file.

In come Python functions and numba types. Out come compiled kernels, their machine code as bytes,
and the few means of code generation that `numba.extending` does not offer.
"""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numba
from numba import types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils, serialize
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global

compiler_lock = global_compiler_lock
fingerprint: Callable[[Any], bytes] = compute_fingerprint  # of types, far quicker than `typeof`
intp_t = cgutils.intp_t
declared_function, unpack_tuple = cgutils.get_or_insert_function, cgutils.unpack_tuple


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """numba would also build a pipeline of passes for each function that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration and not _is_wrapper(function):
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


def _is_wrapper(function: Any) -> bool:
    """Whether it unpacks Python's arguments. That code is long, and runs only once a call."""
    return bool(function.name.startswith("_ZN7cpython"))


class _KernelLibrary(_Library):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.blocks and _is_wrapper(function):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


class _KernelCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _HelperLibrary(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):  # type: ignore[misc]
    """numba would optimise and assemble each helper, though only the kernel around it ever runs."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        context = self.state.targetctx  # a copy, for this compile alone
        self.state.library = _HelperLibrary(context.codegen(), function.__qualname__)
        # numba files a helper under its entry point, which must be a new built-in function.
        context.get_executable = lambda *_: object().__reduce__
        return super().compile_extra(function)


# Kernels allocate nothing, so reference counts would only be contention between threads.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
HELPER_OPTIONS = {**OPTIONS, "no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}
_KERNEL_OPTIONS = {**OPTIONS, "nogil": True, "pipeline_class": _KernelCompiler}


class MachineCode:
    """A kernel, compiled for one list of types. `run` calls it."""

    def __init__(self, result: CompileResult) -> None:
        self._result = result
        self.run: Callable[..., Any] = result.entry_point

    @staticmethod
    def compiled(function: Callable[..., Any], arguments: Sequence[Any]) -> "MachineCode":
        signature = tuple(map(numba.typeof, arguments))
        return MachineCode(numba.njit(signature, **_KERNEL_OPTIONS)(function).overloads[signature])

    @staticmethod
    def from_bytes(stored: bytes) -> "MachineCode":
        return MachineCode(CompileResult._rebuild(cpu_target.target_context, *pickle.loads(stored)))

    def to_bytes(self) -> bytes:
        return bytes(serialize.dumps(self._result._reduce()))

    def address(self) -> int:
        result = self._result
        return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))

    def assembly(self) -> str:
        return str(self._result.library.get_asm_str())


def cpu_features(context: Any) -> list[str]:
    """Those that code is being generated for, such as "+avx2"."""
    return str(context.codegen().magic_tuple()[2]).split(",")


def definition_of(primitive: Any) -> Callable[..., Any]:
    """The function that an intrinsic was made from."""
    definition: Callable[..., Any] = primitive._defn
    return definition


def type_operator(function: Callable[..., Any], first: type, result: Callable[..., Any]) -> None:
    """Types `function` where its first operand's type is a `first`. `result` gives what it returns.

    Unlike `type_callable`, this needs no fixed number of operands.
    """

    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, keywords: Any) -> Any:
            return result(*arguments)(*arguments) if isinstance(arguments[0], first) else None

    infer_global(function)(Template)


def array_over(context: Any, builder: Any, kind: Any, address: Any, length: int) -> Any:
    """Code that makes an array of one axis, which does not own the memory at `address`."""
    array = context.make_array(kind)(context, builder)
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(
        array,
        data=data,
        shape=[intp_t(length)],
        strides=[intp_t(size)],
        itemsize=size,
        meminfo=None,
    )
    return array._getvalue()


def array_parts(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """Code that opens an array: `data` points to its first entry, and `nitems` is its size."""
    return context.make_array(kind)(context, builder, array)


def call_at(context: Any, builder: Any, address: Any, kinds: Sequence[Any], values: Any) -> None:
    """Code that calls the kernel at an address, by numba's own calling convention."""
    shape = context.call_conv.get_function_type(types.none, kinds)
    function = builder.inttoptr(address, shape.as_pointer())
    context.call_conv.call_function(builder, function, types.none, kinds, values)
