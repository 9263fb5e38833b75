"""What a user is told of an error, and the exit status that goes with it.

In comes an exception. Out comes a `Failure`, which can be sent between processes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from gramc.backend.address_space import address_limit, is_exhausted
from gramc_compiler.errors import GramError

BROKE_DOWN = 1  # the exit status where the fault is neither the data's nor the model's
Done = TypeVar("Done")


@dataclass(frozen=True)
class Failure:
    message: str
    status: int

    def as_error(self, place: str | None) -> GramError:
        error = GramError(self.message)
        error.exit_status = self.status
        return error.within(place) if place else error


def is_expected(error: BaseException) -> bool:
    """Whether it is no fault in gramc itself."""
    return isinstance(error, GramError | MemoryError | OSError) or _lacks_memory()


def _lacks_memory() -> bool:
    return address_limit() < math.inf and is_exhausted()


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, GramError):
        return Failure(str(error), error.exit_status)
    if isinstance(error, MemoryError) or _lacks_memory():
        cause = str(error).strip().rpartition("\n")[2]
        return Failure(f"there is not enough memory. {cause}".strip(), GramError.exit_status)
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
