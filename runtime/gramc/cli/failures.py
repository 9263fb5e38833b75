"""What a user is told of an error, and the exit status that goes with it.

In comes an exception. Out comes a `Failure`, which can be sent between processes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from gramc_compiler.errors import GramError

EXPECTED = (GramError, MemoryError, OSError)
BROKE_DOWN = 1  # the exit status where the fault is neither the data's nor the model's
Done = TypeVar("Done")


@dataclass(frozen=True)
class Failure:
    message: str
    status: int


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, GramError):
        return Failure(str(error), error.exit_status)
    if isinstance(error, MemoryError):
        return Failure(f"there is not enough memory. {error}".strip(), GramError.exit_status)
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return Failure(f"{place}{error.strerror or error}", GramError.exit_status)
    return Failure(f"{type(error).__name__}: {error}", BROKE_DOWN)


def attempt(call: Callable[[], Done]) -> Done | Failure:
    """The call's value, or its `Failure`, so that one piece's fault costs no other."""
    try:
        return call()
    except Exception as error:
        return failure_of(error)
