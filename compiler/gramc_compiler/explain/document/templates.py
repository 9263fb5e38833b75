"""A short notation for the mathematics that never changes: `typeset("Σ_ij χ_ij = #", value)`.

`_` and `^` take one token or a group in braces, a script is read letter by letter, "quoted" words
are upright, and each `#` takes the next argument. Users' text goes in through `#` alone.
"""

import re
from collections import deque

from gramc_compiler.explain.document import maths
from gramc_compiler.explain.document.maths import Math

_TOKEN = re.compile(r'"[^"]*"|\d+(?:\.\d+)?|[A-Za-z]+|.')
_CLOSING = {"(": ")", "[": "]", "⟨": "⟩"}
_LARGE = {"Σ": maths.SUM, "∫": maths.INTEGRAL}
_SPACE = Math(" ", " ", "")


def typeset(template: str, *arguments: Math) -> Math:
    return _Reader(template, arguments).until("", lettered=False)


class _Reader:
    def __init__(self, template: str, arguments: tuple[Math, ...]) -> None:
        self.tokens = deque([*_TOKEN.findall(template), ""])
        self.arguments = deque(arguments)

    def until(self, closing: str, lettered: bool) -> Math:
        parts: list[Math] = []
        previous = ""
        while self.tokens[0] != closing:
            token = self.tokens[0]
            if token == " ":
                self.tokens.popleft()
                apart = _is_operand(previous) and _is_operand(self.tokens[0])
                parts.append(maths.GAP if apart else _SPACE)
            else:
                parts.append(self._scripted(lettered))
            previous = token
        self.tokens.popleft()
        return maths.row(*parts)

    def _scripted(self, lettered: bool) -> Math:
        base, scripts = self._single(lettered), {}
        while (mark := self.tokens[0]) in ("_", "^"):
            self.tokens.popleft()
            scripts[mark] = self._single(lettered=True)
        return maths.script(base, scripts.get("_"), scripts.get("^")) if scripts else base

    def _single(self, lettered: bool) -> Math:
        token = self.tokens.popleft()
        if token == "#":
            return self.arguments.popleft()
        if token == "{":
            return self.until("}", lettered)
        if token in _CLOSING:
            return maths.fenced(self.until(_CLOSING[token], lettered), token + _CLOSING[token])
        if token in _LARGE:
            return _LARGE[token]
        if token[0] == '"':
            return maths.words(token[1:-1])
        if token[0].isdigit():
            return maths.number(token)
        if token.isalpha() or token == "∞":
            return maths.row(*map(maths.name, token)) if lettered else maths.name(token)
        return maths.sign(token)


def _is_operand(token: str) -> bool:
    return bool(token) and (token[0].isalnum() or token[0] in '#"([⟨{!')
