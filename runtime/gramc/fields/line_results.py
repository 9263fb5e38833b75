"""The results of lines that ran as one problem: what they share goes in, and a result each out."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from gramc.result import Result

Parts = Mapping[str, Callable[[int], Any]]  # for some attributes, how to make those of a line


class LineResult(Result):
    """A result whose attributes are made when they are first read. For a short line, making them
    all would take longer than solving it."""

    common: Result  # which has the attributes that are not among the `parts`
    parts: Parts
    line: int

    def __reduce__(self) -> tuple[Any, ...]:
        """It is sent without the other lines."""
        return Result, tuple(getattr(self, each.name) for each in fields(Result))


class _OnFirstUse:
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, result: LineResult | None, owner: type) -> Any:
        if result is None:
            return self
        make = result.parts.get(self.name)
        value = make(result.line) if make else copy.copy(getattr(result.common, self.name))
        setattr(result, self.name, value)
        return value


for _field in fields(Result):
    setattr(LineResult, _field.name, _OnFirstUse(_field.name))


def line_results(common: Result, parts: Parts, count: int) -> list[Result]:
    results: list[Result] = []
    for line in range(count):
        result = object.__new__(LineResult)
        result.common, result.parts, result.line = common, parts, line
        results.append(result)
    return results
