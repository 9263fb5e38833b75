"""What a file does for each call of the API, if its dots lie on its own arrays.

The fields are solved first, as a model of their own. Their sites then become the dots of the visual
grammar, and the two results are joined.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gramc import fields, links
from gramc.backend import compiled
from gramc.backend.arrays import Array
from gramc.graph.bind import bind_params
from gramc.links.scene import NEXT
from gramc.result import Result, first_draw
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError
from gramc_compiler.syntax import tree
from gramc_compiler.visual.field_dots import DotPlaces, PlacedArray, dot_places

if TYPE_CHECKING:
    from gramc.explain import Views
    from gramc_compiler.explain.document.blocks import Block

Data = Mapping[str, Any]
OPTIONS_OF_DOTS = ("seed", "threads", "progress", "seconds")  # all others are for the fields alone


def _parts(whole: Declarations) -> tuple[Declarations, Declarations]:
    of_fields, of_dots = (replace(whole.source, part=part) for part in ("fields", "dots"))
    return compiled.declarations(of_fields), compiled.declarations(of_dots)


def _shares(whole: Declarations, data: Data) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the fields take of the data, and what the dots do."""
    of_fields, of_dots = _parts(whole)
    if isinstance(data, Mapping):
        bind_params(whole, {name: data[name] for name in data if name != NEXT})
    else:
        bind_params(whole, data)  # which says what is wrong
    theirs = {name: data[name] for name in data if name in of_dots.kinds or name == NEXT}
    return {n: data[n] for n in data if n in of_fields.kinds or n not in theirs}, theirs


def check(whole: Declarations) -> None:
    dot_places(whole)
    of_fields, of_dots = _parts(whole)
    fields.check(of_fields)
    links.check(of_dots)


def energy(whole: Declarations) -> dict[str, Any]:
    of_fields, of_dots = _parts(whole)
    return fields.energy(of_fields) | links.energy(of_dots)


def explain(whole: Declarations, data: Data) -> "Views":
    parts = zip((fields, links), _parts(whole), _shares(whole, data), strict=True)
    views = [kind.explain(part, own) for kind, part, own in parts]

    def in_turn(name: str) -> Iterator["Block"]:
        return (block for each in views if name in each for block in each[name]())

    return {name: partial(in_turn, name) for each in views for name in each}


def run(task: str, whole: Declarations, data: Data, given: dict[str, Any]) -> Result:
    (of_fields, of_dots), (own, theirs) = _parts(whole), _shares(whole, data)
    if dot_places(whole).dots in data:
        return links.run(task, of_dots, theirs, given)
    if task not in ("sample", "map", "mean", "score"):
        result = fields.run(task, of_fields, own, given)
        result.notes.append(f"`{task}` is of the fields alone, since the dots follow from them.")
        return result
    if given.get("draws", 1) != 1:
        raise DataError("each draw of the fields has other dots, so ask for one draw at a time")
    solved, scene = _solved(task, whole, own, given)
    theirs |= {name: value for name, value in solved.params.items() if name in of_dots.kinds}
    grouped = links.run(task, of_dots, theirs | scene, _for_dots(given, solved))
    drawn = {name: each[None] for name, each in scene.items()} if task == "sample" else scene
    return _joined(solved, replace(grouped, arrays={**drawn, **grouped}))


def fit(
    whole: Declarations, data_sets: Sequence[Data], names: list[str], given: dict[str, Any]
) -> Result:
    """The params of the fields, and then those of the dots that the lowest fields give."""
    of_fields, of_dots = _parts(whole)
    owns, theirs = zip(*(_shares(whole, data) for data in data_sets), strict=True)
    first = [name for name in names if name in of_fields.kinds]
    fitted = fields.fit(of_fields, owns, first, given) if first else None
    if fitted and first == names:
        return fitted
    known = {name: fitted.params[name] for name in first} if fitted else {}
    options, scenes = _for_dots(given, fitted), []
    for own, scene in zip(owns, theirs, strict=True):
        if dot_places(whole).dots not in scene:
            scene |= _solved("map", whole, own | known, options)[1]
        scenes.append(scene | {name: known[name] for name in known if name in of_dots.kinds})
    rest = links.fit(of_dots, scenes, [name for name in names if name not in first], options)
    return _joined(fitted, rest) if fitted else rest


def _for_dots(given: dict[str, Any], earlier: Result | None) -> dict[str, Any]:
    options = {name: given[name] for name in OPTIONS_OF_DOTS if name in given}
    return options | ({"seed": earlier.seed} if earlier and earlier.seed is not None else {})


def _solved(
    task: str, whole: Declarations, data: Data, given: dict[str, Any]
) -> tuple[Result, dict[str, Array]]:
    """The fields, and the dots on them."""
    of_fields, places = _parts(whole)[0], dot_places(whole)
    if of_fields.names("field"):
        solved = fields.run(task, of_fields, data, given)
    else:
        solved = replace(fields.run("score", of_fields, data, {}), task=task)

    def values(name: str) -> Array:
        if name not in solved and name not in data:
            raise DataError(f"the dots lie on `{name}`, so the run must give it")
        found = solved[name] if name in solved else np.asarray(data[name], np.float64)
        return first_draw(found, len(places.axes))

    return solved, _scene(whole, places, values)


def _scene(
    whole: Declarations, places: DotPlaces, values: Callable[[str], Array]
) -> dict[str, Array]:
    points = np.concatenate(
        [_points(whole, each, values(each.name), bool(places.frames)) for each in places.on]
    )
    scene = {}
    if places.directions:
        ways = np.column_stack([_at(points, each, values(each.name)) for each in places.components])
        seen = np.isfinite(ways).all(axis=1) & ways.any(axis=1)
        points, scene[places.directions] = points[seen], ways[seen]
    if places.frames:
        scene[places.frames], points = np.rint(points[:, 0]).astype(np.int64), points[:, 1:]
    return {places.dots: points} | scene


def _points(whole: Declarations, sites: PlacedArray, array: Array, in_frames: bool) -> Array:
    """The sites that are neither 0 nor missing; or the centre of each object, in each frame."""
    points = np.argwhere((array != 0) & ~np.isnan(array)).astype(np.float64)
    match whole.declared[sites.name]:
        case tree.Let(body=tree.Call(name=tree.Name(text="components"))):
            if in_frames:  # an object that lasts may be two in one frame
                array = _apart_in_frames(array)
            numbers = array[array > 0].astype(np.intp) - 1
            sums = [np.bincount(numbers, coordinate) for coordinate in points.T]
            points = np.column_stack(sums) / np.bincount(numbers)[:, None]
    return points + sites.offsets


def _apart_in_frames(objects: Array) -> Array:
    """Numbers from 1 for the connected parts of each object, at each index of the first axis."""
    from scipy import ndimage

    joins = ndimage.generate_binary_structure(objects.ndim, 1)
    joins[[0, 2]] = False
    inside = objects > 0
    parts = ndimage.label(inside, joins)[0].astype(np.int64)
    keys = parts[inside] * (int(objects.max(initial=0)) + 1) + objects[inside].astype(np.int64)
    parts[inside] = 1 + np.unique(keys, return_inverse=True)[1]
    return np.asarray(parts)


def _at(points: Array, sites: PlacedArray, array: Array) -> Array:
    """Interpolated linearly. A site with no value, as a `let` has at the border, counts as the
    nearest that has one."""
    from scipy import ndimage

    if (missing := np.isnan(array)).any():
        nearest = ndimage.distance_transform_edt(
            missing, return_distances=False, return_indices=True
        )
        array = array[tuple(nearest)]
    at = (points - sites.offsets).T
    return np.asarray(ndimage.map_coordinates(array, at, np.float64, order=1, mode="nearest"))


def _joined(first: Result, then: Result) -> Result:
    """The energy is the sum of the two, and no bound holds for it."""
    likelihoods = (first.log_likelihood, then.log_likelihood)
    return replace(
        first,
        method=f"{first.method}, then {then.method}" if first.fields else then.method,
        arrays={**first, **then},
        energy=None if first.energy is None else first.energy + then.energy,
        terms={**first.terms, **then.terms},
        bound=None,
        log_likelihood=None if None in likelihoods else sum(filter(None, likelihoods)),
        broken=first.broken or then.broken,
        approximate=first.approximate or then.approximate,
        params=first.params | then.params,
        standard_errors=first.standard_errors | then.standard_errors,
        diagnostics=first.diagnostics | {"dots": then.diagnostics},
        notes=first.notes + then.notes,
        timings={
            k: first.timings.get(k, 0) + then.timings.get(k, 0)
            for k in first.timings | then.timings
        },
    )
