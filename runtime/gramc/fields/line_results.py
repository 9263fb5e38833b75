"""The results of lines that ran as one problem: what they share goes in, and a result each out."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cached_property
from typing import Any

from gramc.result import Result

Parts = Mapping[str, Callable[[int], Any]]  # for some attributes, how to make those of a line
_DEFAULTED = [each.name for each in fields(Result) if each.default is not MISSING]


class LineResult(Result):
    """A result whose mappings and lists are made when they are first read. For a short line, making
    them all would take longer than solving it."""

    _common: Result
    _parts: Parts
    _line: int

    def __getattr__(self, name: str) -> Any:
        if name not in Result.__dataclass_fields__:
            raise AttributeError(f"a result has no attribute `{name}`")
        make = self._parts.get(name)
        value = make(self._line) if make else copy.copy(getattr(self._common, name))
        setattr(self, name, value)
        return value

    @cached_property
    def draw(self) -> Any:  # type: ignore[override]
        return self._parts["draw"](self._line)

    def __reduce__(self) -> tuple[Any, ...]:
        """It is sent without the other lines."""
        return Result, tuple(getattr(self, each.name) for each in fields(Result))


def line_results(
    common: Result, parts: Parts, columns: Mapping[str, Sequence[Any]]
) -> list[Result]:
    """`columns` has each line's numbers. What is neither there nor in `parts` is as in `common`."""
    shared = {
        n: value for n in _DEFAULTED if (value := getattr(common, n)) is not getattr(Result, n)
    }
    shared |= {"_common": common, "_parts": parts}
    count = len(next(iter(columns.values())))
    results: list[Result] = [object.__new__(LineResult) for _ in range(count)]
    for line, result in enumerate(results):
        result.__dict__ = dict(shared, _line=line)
    for name, column in columns.items():
        for result, value in zip(results, column, strict=True):
            result.__dict__[name] = value
    return results
