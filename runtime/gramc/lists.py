"""Lists of data sets: a task and a list in, and each data set's result or error out.

Those that are lines of one model run together. The others run one by one.
"""

import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from gramc.result import Result
from gramc.solving import seed_of
from gramc_compiler.errors import DataError, GramError

DataSet = Mapping[str, Any]
Together = Callable[[Sequence[DataSet], dict[str, Any]], Iterable[Mapping[int, Result]]]
Alone = Callable[[DataSet, dict[str, Any]], Result]
DRAWING = ("sample", "simulate")


def outcomes(
    task: str,
    data_sets: Sequence[DataSet],
    options: Mapping[str, Any],
    together: Together,
    alone: Alone,
) -> Iterator[Mapping[int, Result | GramError]]:
    """Each run's outcomes by the numbers of its data sets. An error comes alone, and in order."""
    for number, data in enumerate(() if set(map(type, data_sets)) == {dict} else data_sets):
        if not isinstance(data, Mapping):
            kind = type(data).__name__
            raise DataError(
                f"data set {number}: data are a mapping from names to values, not {kind}"
            )
    seed = secrets.randbits(32) if options.get("seed") is None else options["seed"]
    options, waiting = {**options, "seed": seed}, set(range(len(data_sets)))
    for results in together(data_sets, options):
        waiting.difference_update(results)
        yield results
    # The draws of different data sets must be independent. Any other result is that of its seed.
    apart = task in DRAWING and isinstance(seed, Integral) and int(seed) >= 0
    for number in sorted(waiting):
        try:
            result = alone(
                data_sets[number], options | {"seed": seed_of(seed, number) if apart else seed}
            )
        except GramError as error:
            yield {number: error}
        else:
            result.seed = None if result.seed is None else int(seed)
            yield {number: result}


def in_order(runs: Iterable[Mapping[int, Result | GramError]]) -> list[Result]:
    """Raises the first error, with the number of its data set."""
    results: dict[int, Any] = {}
    for found in runs:
        for number, outcome in itertools.islice(found.items(), 1):
            if isinstance(outcome, GramError):
                raise outcome.within(f"data set {number}")
        results |= found
    return list(map(results.__getitem__, range(len(results))))
