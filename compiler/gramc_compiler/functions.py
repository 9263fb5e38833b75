"""The functions of the language. Each has a sympy function and a vector function of its name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramc_compiler.errors import SourceError, did_you_mean
from gramc_compiler.operators import OPERATORS
from gramc_compiler.syntax import tree


@dataclass(frozen=True)
class Function:
    numeric: Callable[..., Any]
    folds: bool = False  # takes two or more arguments, not one
    bounded: bool = True  # is finite wherever its arguments are


FUNCTIONS = {
    "exp": Function(np.exp, bounded=False),
    "log": Function(np.log, bounded=False),
    "sqrt": Function(np.sqrt, bounded=False),
    "abs": Function(np.absolute),
    "min": Function(np.minimum, folds=True),
    "max": Function(np.maximum, folds=True),
    "sin": Function(np.sin),
    "cos": Function(np.cos),
    "tanh": Function(np.tanh),
}
_SPELLINGS = {
    "abs": "absolute",
    "min": "minimum",
    "max": "maximum",
    "logfactorial": "log_factorial",
}


def code_name(function: str) -> str:
    """What a function of the language is called in code."""
    return _SPELLINGS.get(function, function)


def function_of(call: tree.Call, others: Iterable[str] = ()) -> Function:
    """The function that a call names, once its arguments are known to suit it."""
    name = call.name.text
    if name in OPERATORS:
        raise SourceError(
            f"the operator `{name}` must stand alone on the right of a `let`", call.span
        )
    if name not in FUNCTIONS:
        hint = did_you_mean(name, [*FUNCTIONS, *OPERATORS])
        if name in others:
            hint = f"`{name}` takes square brackets."
        raise SourceError(f"there is no function `{name}`", call.name.span, hint)
    function = FUNCTIONS[name]
    if call.settings or (len(call.arguments) < 2 if function.folds else len(call.arguments) != 1):
        wanted = "two or more arguments" if function.folds else "one argument"
        raise SourceError(f"`{name}` takes {wanted}, without names", call.span)
    return function
