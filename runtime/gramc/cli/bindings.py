"""NAME=VALUE arguments to the mapping that a model takes."""

import glob
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import numpy as np

from gramc.files import report, words
from gramc.files.loaded import Loaded, Request
from gramc.files.read import read
from gramc.model import Model
from gramc_compiler.errors import DataError, did_you_mean

NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)", re.IGNORECASE)
LOOKS_LIKE_PATH = re.compile(r"[*./\\]")
WILDCARD = re.compile(r"[*?[]")
OPTIONS = ("draws", "seed", "method", "sweeps", "threads", "temperature", "task")

assignments_argument = click.argument("assignments", nargs=-1, metavar="[NAME=VALUE]...")
params_option = click.option(
    "--params",
    type=click.Path(path_type=Path),
    metavar="JSON",
    help="Take params from an earlier result.json.",
)


@dataclass
class Bindings:
    data: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, Loaded] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)


def bind(model: Model, assignments: Sequence[str], params: Path | None = None) -> Bindings:
    values: dict[str, str] = {}
    for name, text in (split(model, assignment) for assignment in assignments):
        if name in values:
            raise DataError(f"`{name}` is given twice")
        values[name] = text
    bindings = Bindings()
    if params is not None:
        bindings.data |= _saved_params(model, params)
        bindings.files.append(params)
    # Fields come last, since a param may decide their alphabets.
    for name in sorted(values, key=lambda name: model.names[name] == "field"):
        bindings.data[name] = value_of(model, name, values[name], bindings)
    return bindings


def split(model: Model, assignment: str) -> tuple[str, str]:
    name, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals or not name:
        hint = "Put quotes round a list or a path with spaces in it."
        raise DataError(f"`{assignment}` is not of the form NAME=VALUE. {hint}")
    if name not in model.names:
        hint = did_you_mean(name, model.names) or f"It has {', '.join(model.names) or 'no names'}."
        if name in OPTIONS:
            hint = f"Did you mean `--{name} {text}`?"
        raise DataError(f"the model has no `{name}` to bind. {hint}")
    if not text:
        raise DataError(f"`{name}=` is followed by no value")
    return name, text


def value_of(model: Model, name: str, text: str, bindings: Bindings) -> Any:
    """A number, a list, a word or a file's array. A file is noted in `bindings`."""
    kind = model.names[name]
    symbols = model.symbols_of(name, bindings.data) if kind == "field" else None
    path, part = _path_and_part(text)
    if symbols and not (text[0] == "[" or LOOKS_LIKE_PATH.search(text)):
        return words.parse_words(text, symbols, f"`{name}`", gaps=True).squeeze()
    if (literal := parse_literal(text)) is not None:
        return literal
    if not os.path.exists(path):
        if text[0] == "[" and text[-1] == "]":
            raise DataError(f"`{name}={text}` is not a regular list of numbers, such as [1, 2.5]")
        if WILDCARD.search(text):
            raise DataError(f"`{name}={text}`: a glob is not supported here. Name one file.")
        if not LOOKS_LIKE_PATH.search(text):
            raise DataError(f"`{name}={text}` is not a number, a list or a file")
    axes = None if kind in ("param", "axis") else len(model.axes_of(name))
    loaded = bindings.sources[name] = read(Request(path, part, axes, symbols))
    bindings.files.append(path)
    return loaded.array


def parse_literal(text: str) -> Any:
    """A number, or a list of them with or without its outer brackets; None for anything else."""
    text = text.replace("−", "-")
    if NUMBER.sub("", text).strip("[], \t"):
        return None
    try:
        items = json.loads(f"[{NUMBER.sub(lambda match: _as_json(match[0]), text)}]")
        np.asarray(items, dtype=float)
    except (ValueError, OverflowError, RecursionError):
        return None
    return items[0] if len(items) == 1 else items


def _as_json(number: str) -> str:
    return json.dumps(int(number) if number.lstrip("+-").isdigit() else float(number))


def matches(text: str) -> list[str] | None:
    """The values that a glob stands for, in order. None for a value that is no glob."""
    path, part = _path_and_part(text)
    is_glob = WILDCARD.search(text) and LOOKS_LIKE_PATH.search(text)
    if not is_glob or parse_literal(text) is not None or os.path.exists(path):
        return None
    found = sorted(glob.glob(str(path), recursive=True), key=_natural_order)
    if not found:
        raise DataError(f"no file matches `{path}`")
    return [file + (f":{part}" if part else "") for file in found]


def _natural_order(path: str) -> tuple[list[tuple[str, int]], str]:
    """Plain order would put 1.png before 10.png, but 10_mask.png before 1_mask.png."""
    pieces = re.findall(r"([^\W\d_]+)|(\d+)", path)
    return [(letters, int(digits or 0)) for letters, digits in pieces], path


def _path_and_part(text: str) -> tuple[Path, str | None]:
    """Shells leave a `~` after `=` alone, so it is expanded here."""
    text = os.path.expanduser(text)
    path, colon, part = text.rpartition(":")
    if colon and Path(path).suffix and not os.path.exists(text):
        return Path(path), part or None
    return Path(text), None


def _saved_params(model: Model, path: Path) -> dict[str, Any]:
    saved = report.read_params(path)
    known = {name: value for name, value in saved.items() if model.names.get(name) == "param"}
    if saved and not known:
        raise DataError(f"{path}: the model has none of these params: {', '.join(saved)}")
    if others := [name for name in saved if name not in known]:
        click.echo(f"note: the model has no param {', '.join(others)} of {path}", err=True)
    return known
