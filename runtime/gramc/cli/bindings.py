"""Binds the command's NAME=VALUE arguments, reading any files that they name.

Out come `Bindings`: the mapping that a model takes, and where each array came from.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click

from gramc.backend import compiled
from gramc.cli.values import LOOKS_LIKE_PATH, WILDCARD, FileValue, parse_file, parse_literal
from gramc.io import report, words
from gramc.io.loaded import Loaded, Request
from gramc.model import Model
from gramc_compiler.check.declarations import OPTIONS, Declarations
from gramc_compiler.errors import DataError, did_you_mean

TRUTH = "--truth"  # bound like a name, so that its files pair with those of a batch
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
    truth: FileValue | None = None
    given: frozenset[str] = frozenset()  # the names that were assigned, and not merely saved
    lazy: bool = False  # whether images stay on the disk

    def copy(self) -> "Bindings":
        return replace(self, data=dict(self.data), sources=dict(self.sources), files=[*self.files])


def declarations(model: Model) -> Declarations:
    return compiled.declarations(model.source)


def bindable(model: Model) -> dict[str, str]:
    """Each name's kind. A visual grammar also takes a grouping, which its file does not declare."""
    outlines = dict.fromkeys(model.object_axes, "objects")  # which `fit` takes as labels
    return ({"next": "grouping"} if model.dots_name else {}) | model.names | outlines


def saved_params(model: Model, file: str, params: Path | None = None) -> Bindings:
    """What a command has before its assignments: the model's file, and `--params`."""
    bindings = Bindings(files=[Path(file).absolute()] if os.path.isfile(file) else [])
    if params is None:
        return bindings
    saved, files = report.read_params(params)
    bindings.data = {name: saved[name] for name in saved if model.names.get(name) == "param"}
    bindings.files += [each.absolute() for each in files]
    if saved and not bindings.data:
        raise DataError(f"{params}: the model has none of these params: {', '.join(saved)}")
    if others := [name for name in saved if name not in bindings.data]:
        click.echo(f"note: the model has no param {', '.join(others)} of {params}", err=True)
    return bindings


def bind(
    model: Model, assignments: Sequence[str], base: Bindings, with_sheets: bool = False
) -> Bindings:
    """The assignments, over those of `base`. `with_sheets` keeps the tables' other columns."""
    values: dict[str, str] = {}
    for name, text in (split(model, assignment) for assignment in assignments):
        if name in values:
            raise DataError(f"`{name}` is given twice")
        values[name] = text
    bindings = base.copy()
    if TRUTH in values:
        bindings.truth = parse_file(values.pop(TRUTH))
        bindings.files += [bindings.truth.path.absolute()] * bindings.truth.path.is_file()
    # Params come first, since one may decide an alphabet.
    for name in sorted(values, key=lambda name: model.names.get(name) != "param"):
        bindings.data[name] = value_of(model, name, values[name], bindings, with_sheets)
    bindings.given |= set(values)
    if new := {name: each for name, each in bindings.sources.items() if name in values}:
        from gramc.cli.voxels import voxels_of

        bindings.data |= voxels_of(declarations(model), new, bindings.given)
    if (dots := model.dots_name) and dots in values and dots in bindings.sources:
        from gramc.cli.frames import bind_frames

        bind_frames(bindings, dots, model.frames_name, with_sheets)
    if any(bindings.sources[n].format == "interfile" for n in values if n in bindings.sources):
        from gramc.cli.scanner import apply_headers

        apply_headers(declarations(model), bindings.data, bindings.sources)
    return bindings


def split(model: Model, assignment: str) -> tuple[str, str]:
    name, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals or not name:
        hint = "Put quotes round a list or a path with spaces in it."
        raise DataError(f"`{assignment}` is not of the form NAME=VALUE. {hint}")
    if name not in (known := bindable(model)) and name != TRUTH:
        hint = did_you_mean(name, known) or f"It has {', '.join(known) or 'no names'}."
        if name in (*OPTIONS, "task"):
            hint = f"Did you mean `--{name} {text}`?"
        raise DataError(f"the model has no `{name}` to bind. {hint}")
    if not text:
        raise DataError(f"`{name}=` is followed by no value")
    return name, text


def value_of(
    model: Model, name: str, text: str, bindings: Bindings, with_sheet: bool = False
) -> Any:
    """A number, a list, a word or a file's array. A file is noted in `bindings`."""
    symbols = model.symbols_of(name, bindings.data) or None
    if symbols and not (text[0] == "[" or LOOKS_LIKE_PATH.search(text)):
        return words.parse_words(text, symbols, f"`{name}`", gaps=True).squeeze()
    if (literal := parse_literal(text)) is not None:
        return literal
    from gramc.io import levels
    from gramc.io.read import read

    file, origin = parse_file(text), f"{name}={text}"
    if not os.path.exists(file.path):
        if text[0] == "[" and text[-1] == "]":
            raise DataError(f"`{origin}` is not a regular list of numbers, such as [1, 2.5]")
        if WILDCARD.search(text):
            raise DataError(f"`{origin}`: a glob is not supported here. Name one file.")
        if not LOOKS_LIKE_PATH.search(text):
            raise DataError(f"`{origin}` is not a number, a list or a file")
    if file.levels and not symbols:
        raise DataError(f"`{origin}`: only a field of symbols takes `:{file.levels}`")
    axes, is_dots = model.axes_of(name), name == model.dots_name
    request = Request(
        file.path, file.part, len(axes) or None, symbols, axes, is_dots, with_sheet and bool(axes)
    )
    request = replace(request, lazy=bindings.lazy and bool(axes))
    request = replace(request, colour=name in declarations(model).taking_colour)
    if symbols:
        loaded, array = levels.read_labels(request, file.levels, origin)
    else:
        array = (loaded := read(request)).array
    bindings.sources[name] = loaded
    for note in loaded.notes:
        click.echo(f"note: {note}", err=True)
    bindings.files += [path.absolute() for path in (file.path, *loaded.beside)]
    return array
