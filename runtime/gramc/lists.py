"""Lists of data sets: a task and a list in, and each data set's result or error out.

Those that are lines of one model run together. The others run one by one.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from gramc.result import Result
from gramc.solving import seed_of
from gramc_compiler.errors import DataError, GramError

DataSet = Mapping[str, Any]
Together = Callable[[Sequence[DataSet], dict[str, Any]], Iterable[tuple[int, Result]]]
Alone = Callable[[DataSet, dict[str, Any]], Result]
DRAWING = ("sample", "simulate")


def outcomes(
    task: str,
    data_sets: Sequence[DataSet],
    options: Mapping[str, Any],
    together: Together,
    alone: Alone,
) -> Iterator[tuple[int, Result | GramError]]:
    """Each data set's number and outcome. Errors come in the order of the list."""
    for number, data in enumerate(data_sets):
        if type(data) is not dict and not isinstance(data, Mapping):
            kind = type(data).__name__
            raise DataError(
                f"data set {number}: data are a mapping from names to values, not {kind}"
            )
    seed = secrets.randbits(32) if options.get("seed") is None else options["seed"]
    options, waiting = {**options, "seed": seed}, dict(enumerate(data_sets))
    for number, result in together(data_sets, options):
        del waiting[number]
        yield number, result
    # The draws of different data sets must be independent. Any other result is that of its seed.
    apart = task in DRAWING and isinstance(seed, Integral) and int(seed) >= 0
    for number, data in waiting.items():
        try:
            result = alone(data, options | {"seed": seed_of(seed, number) if apart else seed})
        except GramError as error:
            yield number, error
        else:
            result.seed = None if result.seed is None else int(seed)
            yield number, result


def in_order(found: Iterable[tuple[int, Result | GramError]]) -> list[Result]:
    """Raises the first error, with the number of its data set."""
    results = {}
    for number, outcome in found:
        if isinstance(outcome, GramError):
            raise outcome.within(f"data set {number}")
        results[number] = outcome
    return [results[number] for number in range(len(results))]
