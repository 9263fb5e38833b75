"""Puts a model's views together as one document. Each kind of model supplies its own views."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gramc_compiler.errors import DataError, did_you_mean
from gramc_compiler.explain.document import FORMS, VIEWS
from gramc_compiler.explain.document.blocks import Block, Document, Section, said

GRAMMAR_VIEWS = ("automaton", "matrix", "chain")
WITH_KERNELS = ("html", "json")  # in the other forms, source would bury the equations
MOST_VALUES = 12
_LACKING = {
    **dict.fromkeys(GRAMMAR_VIEWS, "This file has no regular grammar."),
    "gradient": "Only an unknown field that is real or binary has a gradient, and this has none.",
    "meanfield": "Mean field is for unknown discrete fields, and this has none.",
}

Views = Mapping[str, Callable[[], Iterable[Block]]]


def check_request(show: str | None, form: str) -> None:
    for kind, given, known in (("view", show or "energy", VIEWS), ("form", form, FORMS)):
        if not isinstance(given, str) or given not in known:
            hint = did_you_mean(str(given), known) or f"There are {', '.join(known)}."
            raise DataError(f"there is no {kind} `{given}`. {hint}")


def document(title: str, views: Views, show: str | None, form: str) -> Document:
    """Without `show`, all the views that have something to show."""
    names = [show] if show else [n for n in views if n != "kernel" or form in WITH_KERNELS]
    made = {name: tuple(views[name]()) if name in views else () for name in names}
    if show and not made[show]:
        made[show] = (said(_LACKING.get(show, "There is nothing to show.")),)
    return Document(title, tuple(Section(n, VIEWS[n], made[n]) for n in names if made[n]))


def param_rows(params: Mapping[str, Any], fitted: Iterable[str]) -> list[tuple[str, str]]:
    starts = set(fitted)
    return [
        (f"`{name}`", f"param = {_value(np.asarray(value))}" + ", to be fitted" * (name in starts))
        for name, value in params.items()
    ]


def _value(array: Any) -> str:
    if array.size > MOST_VALUES:
        return f"an array of {' × '.join(map(str, array.shape))}"
    return f"[{', '.join(map(_value, array))}]" if array.ndim else f"{float(array):.6g}"
