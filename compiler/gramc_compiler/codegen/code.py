"""Source text, built line by line."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class CodeWriter:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._indent = ""

    def add(self, *lines: str) -> None:
        self.lines.extend(self._indent + line for line in lines)

    @contextmanager
    def inside(self, *headers: str) -> Iterator[None]:
        """Nests what is added under each header in turn."""
        outer = self._indent
        for header in headers:
            self.add(header)
            self._indent += "    "
        yield
        self._indent = outer

    def __str__(self) -> str:
        return "\n".join(self.lines) + "\n"


def plus(parts: Iterable[str]) -> str:
    return " + ".join(parts)


def scaled(code: str, factor: int) -> str:
    return code if factor == 1 else f"{code} * {factor}"
