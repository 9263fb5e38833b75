"""An Interfile header: lines of `key := value`, in which case, spaces and `!` do not matter.

In comes a `Request` for the file. Out come its values by key, or an error that names the key.
"""

import re
from collections.abc import Mapping
from typing import TypeVar

from gramc.io.loaded import Request, read_text

Choice = TypeVar("Choice")


def plain(text: str) -> str:
    return re.sub(r"[\s!_%]", "", text).lower().replace("center", "centre")


class InterfileHeader:
    def __init__(self, request: Request) -> None:
        self.request = request
        joined = re.sub(r"\\\r?\n", "", read_text(request.path))  # a line may go on after a \
        lines = (line.partition(";")[0] for line in joined.split("\n"))
        pairs = (line.split(":=", 1) for line in lines if ":=" in line)
        self._values = {plain(key): value.strip() for key, value in pairs}
        if "interfile" not in self._values:
            raise request.fault("this is not an Interfile header, which begins `!INTERFILE :=`")

    @property
    def patient(self) -> tuple[str, str]:
        return self.text("patient orientation", "unknown"), self.text("patient rotation", "unknown")

    def given(self, *keys: str) -> str:
        """The first of these keys that has a value, or an empty string."""
        return next((key for key in keys if self._values.get(plain(key))), "")

    def text(self, key: str, default: str | None = None) -> str:
        if (value := self._values.get(plain(key)) or default) is None:
            raise self.request.fault(f"the header gives no `{key}`")
        return value

    def numbers(self, key: str, default: float | None = None) -> list[float]:
        text = self.text(key, None if default is None else repr(default))
        try:
            listed = text[1:-1].split(",") if text[0] + text[-1] == "{}" else [text]
            return [float(item) for item in listed]
        except ValueError:
            raise self.request.fault(f"`{key} := {text}` is not a number") from None

    def number(self, key: str, default: float | None = None) -> float:
        return self.numbers(key, default)[0]

    def counts(self, key: str, default: int | None = None, least: int = 1) -> list[int]:
        found = self.numbers(key, default)
        if not all(number.is_integer() and number >= least for number in found):
            raise self.request.fault(f"`{key}` must be a whole number from {least}")
        return [int(number) for number in found]

    def count(self, key: str, default: int | None = None, least: int = 1) -> int:
        return self.counts(key, default, least)[0]

    def choice(self, key: str, choices: Mapping[str, Choice], default: str | None = None) -> Choice:
        if (value := plain(self.text(key, default))) not in choices:
            raise self.unsupported(key)
        return choices[value]

    def require(self, allowed: Mapping[str, tuple[str, ...]]) -> None:
        """Refuses any of these keys that has another value."""
        for key, values in allowed.items():
            self.choice(key, dict.fromkeys(values), values[0])

    def unsupported(self, key: str) -> Exception:
        return self.request.fault(f"`{key} := {self.text(key)}` is not supported")
