"""Checks a call of a function: its name, and the number of its arguments."""

from collections.abc import Iterable

from gramc_compiler.errors import SourceError, did_you_mean
from gramc_compiler.ir.functions import FUNCTIONS, Function
from gramc_compiler.operators import OPERATORS
from gramc_compiler.syntax import tree

FILLS = {"zeros": 0.0, "ones": 1.0}  # the calls that make an array, for a param


def function_of(call: tree.Call, others: Iterable[str] = ()) -> Function:
    """The function that a call names, once its arguments are known to suit it."""
    name = call.name.text
    if name in OPERATORS:
        raise SourceError(
            f"the operator `{name}` must stand alone on the right of a `let`", call.span
        )
    if name in FILLS:
        raise SourceError(f"`{name}` can only be the value of a param", call.span)
    if name not in FUNCTIONS:
        hint = did_you_mean(name, [*FUNCTIONS, *OPERATORS, *FILLS])
        if name in others:
            hint = f"`{name}` takes square brackets."
        raise SourceError(f"there is no function `{name}`", call.name.span, hint)
    function = FUNCTIONS[name]
    if call.settings or (len(call.arguments) < 2 if function.folds else len(call.arguments) != 1):
        wanted = "two or more arguments" if function.folds else "one argument"
        raise SourceError(f"`{name}` takes {wanted}, without names", call.span)
    return function
