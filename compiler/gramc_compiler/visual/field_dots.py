"""Dots that lie on the sites of a file's own arrays: `scramble(dot, on=edge[i, j + 0.5])`.

In come the declarations of such a file. Out come the statements of its two parts, the fields and
the dots, each of which is a model by itself; and where the dots of the second lie in the first.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gramc_compiler.check.declarations import ON, Declarations, names_in
from gramc_compiler.errors import SourceError, did_you_mean
from gramc_compiler.syntax import tree

_SIZES_OF_A_SCENE = ("box", "frames")  # params that a visual grammar reads without naming them
_CONSTANT = (tree.Param, tree.Axis, tree.Alphabet, tree.Let)


class PlacedArray(NamedTuple):
    """An array, and how far from its indices its sites lie."""

    name: str
    offsets: tuple[float, ...]


class DotPlaces(NamedTuple):
    dots: str
    axes: tuple[str, ...]  # of the arrays; with `frames`, the first is time
    on: tuple[PlacedArray, ...]
    frames: str | None
    directions: str | None
    components: tuple[PlacedArray, ...]  # of each dot's direction


def statements_of(whole: Declarations, part: str) -> tuple[tree.Statement, ...]:
    """Constants go where they are used. Those that neither part uses stay with the fields."""
    observe = whole.scrambled
    assert observe
    of_dots = [*whole.all(tree.VisualGrammar), *whole.all(tree.Attached)]
    of_dots.append(replace(observe, distribution=replace(observe.distribution, settings=())))
    of_dots += [whole.declared[name] for name in _SIZES_OF_A_SCENE if name in whole.declared]
    of_dots += _constants_under(whole, of_dots)
    taken = {each.span.start for each in of_dots}
    of_fields = [each for each in whole.statements if each.span.start not in taken]
    of_fields += _constants_under(whole, [*of_fields, *observe.distribution.settings])
    chosen = {each.span.start: each for each in (of_dots if part == "dots" else of_fields)}
    return tuple(chosen[start] for start in sorted(chosen))


def _constants_under(whole: Declarations, nodes: Sequence[tree.Node]) -> list[tree.Statement]:
    found: dict[str, tree.Statement] = {}
    pending = list(nodes)
    while pending:
        node = pending.pop()
        own = _own_names(node)
        for name in set(names_in(node)) - own - set(found):
            if isinstance(declared := whole.declared.get(name), _CONSTANT):
                found[name] = declared
                pending.append(declared)
    return list(found.values())


def _own_names(node: tree.Node) -> set[str]:
    """A visual grammar's variables, which may be spelt as the axes of fields are."""
    groups = node.variables if isinstance(node, tree.VisualGrammar) else ()
    return {name.text for group in groups for name in group.names}


def dot_places(whole: Declarations) -> DotPlaces:
    observe = whole.scrambled
    assert observe
    attached = {each.word == "at": each for each in whole.all(tree.Attached)}
    frames, directions = (attached[k].name.text if k in attached else None for k in (True, False))
    known = [ON, *[directions] * bool(directions)]
    settings: dict[str, tree.Expr] = {}
    for each in observe.distribution.settings:
        if (name := each.name.text) not in known or name in settings:
            hint = did_you_mean(name, map(str, known)) if name not in known else None
            hint = hint or "It takes `on` once, and so the name of the dots' directions."
            raise SourceError(f"`scramble` cannot take `{name}` here", each.name.span, hint)
        settings[name] = each.value
    reads = {name: _reads(whole, value) for name, value in settings.items()}
    first = reads[ON][0]
    axes = whole.axes_of(first.name.text)
    for read in (read for each in reads.values() for read in each):
        if whole.axes_of(read.name.text) != axes:
            raise SourceError(f"this needs the axes of `{first.name.text}`", read.span)
    dimensions = len(axes) - bool(frames)
    if dimensions not in (2, 3):
        hint = "With `at`, the first axis is time."
        raise SourceError(f"dots have 2 or 3 coordinates, not {dimensions}", first.span, hint)
    sites = {name: tuple(_sites(whole, read) for read in each) for name, each in reads.items()}
    if frames and any(each.offsets[0] for each in sites[ON]):
        raise SourceError("a dot cannot lie between two frames", settings[ON].span)
    components = sites.get(directions or "", ())
    if directions and (len(components) != dimensions or len(attached[False].axes) != 2):
        hint = f"Write `scramble(dot, on=…, {directions}=[…])` and `{directions}[n, dim]`."
        message = f"`{directions}` needs an array for each of {dimensions} coordinates"
        raise SourceError(message, attached[False].span, hint)
    return DotPlaces(observe.name.text, axes, sites[ON], frames, directions, components)


def _reads(whole: Declarations, value: tree.Expr) -> list[tree.Index]:
    reads = []
    for item in value.items if isinstance(value, tree.List) else (value,):
        if not isinstance(item, tree.Index):
            hint = "Name any other expression with a `let`."
            raise SourceError("this must be an array, such as `edge[i, j]`", item.span, hint)
        if whole.kinds.get(item.name.text) not in ("field", "let", "input"):
            raise whole.not_a(item.name, "field")
        reads.append(item)
    return reads


def _sites(whole: Declarations, read: tree.Index) -> PlacedArray:
    axes, offsets = whole.axes_of(read.name.text), []
    if len(read.slots) != len(axes):
        raise SourceError(f"`{read.name.text}` has {len(axes)} axes", read.span)
    for axis, slot in zip(axes, read.slots, strict=True):
        match slot:
            case tree.Name(text=name) if name == axis:
                offsets.append(0.0)
            case tree.Sum(
                operators=("+", sign), operands=(tree.Name(text=name), tree.Number(value=length))
            ) if name == axis:
                offsets.append(length if sign == "+" else -length)
            case _:
                raise SourceError(f"write `{axis}` here, or such as `{axis} + 0.5`", slot.span)
    return PlacedArray(read.name.text, tuple(offsets))
