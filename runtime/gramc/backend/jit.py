"""Decorators for the helpers that kernels call: inlined, pasted, called, or written in LLVM IR.

In comes a Python function. Out comes one that only compiled code can call.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import intrinsic

from gramc.backend.numba_internals import HELPER_OPTIONS, OPTIONS

Function = TypeVar("Function", bound=Callable[..., Any])

INLINE_OPTIONS = {**HELPER_OPTIONS, "forceinline": True}


def inlined(function: Function) -> Function:
    """A jitted helper that dissolves into the kernel that calls it."""
    jitted: Function = numba.njit(**INLINE_OPTIONS)(function)
    return jitted


def pasted(function: Function) -> Function:
    """A large helper with one caller, which compiling apart would only do twice."""
    jitted: Function = numba.njit(inline="always", **OPTIONS)(function)
    return jitted


def subroutine(function: Function) -> Function:
    """A large helper with several callers, which inlining would only make slow to compile."""
    jitted: Function = numba.njit(**HELPER_OPTIONS)(function)
    return jitted


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A numba intrinsic: `definition` maps argument types to a signature and a code generator."""
    operation: Callable[..., Any] = intrinsic(prefer_literal=True)(definition)
    return operation
