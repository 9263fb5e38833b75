"""A sample of large images: bound data sets go in, and some tiles of them come out."""

import itertools
import math
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import Box
from gramc.graph.problem import Problem
from gramc_compiler.check.declarations import Declarations

MOST_SITES = 2**20  # that are fitted whole
# Half a million sites fix a class's mean to about 0.002 of its spread. Tiles of this size have a
# fiftieth of their sites on a border.
TILES, SITES_A_TILE = 16, 2**15
GLANCE = 4  # every so many sites along each axis tell what a tile holds


def sites_of(problem: Problem) -> int:
    return max((math.prod(problem.shape(name)) for name in problem.program.all_fields), default=0)


def _cuttable(declarations: Declarations, problem: Problem) -> list[str]:
    """The axes along which a part of the data is a smaller instance of the same model."""
    program = problem.program
    fields = [each.axes for each in program.fields.values()]
    if problem.free_reals or max(map(len, fields), default=0) < 2:
        return []
    whole = {rule.axis for rule in program.rules if rule.local is None}
    whole |= {
        axis for each in program.operations.values() if each.reduces for axis in each.summed_axes
    }
    for slot in program.open_slots:
        whole.update(declarations.axes_of(slot.name)[slot.slot :][:1])
    for term in (*problem.all_terms, *program.lets.values()):
        whole |= {slot.axis for slot in term.extent.slots if slot.anchor != "site"}
        for read in term.formula.reads:
            if read.kind == "index" or declarations.kinds.get(read.name) == "param":
                whole |= {slot.axis for slot in read.placed}
    return [axis for axis in fields[0] if axis not in whole and all(axis in f for f in fields)]


def tiling(problem: Problem, axes: list[str]) -> list[Box]:
    """Into tiles that are as near to cubes as the sizes allow."""
    room, cuts = SITES_A_TILE * math.prod(problem.shape_on(tuple(axes))) / sites_of(problem), {}
    for done, axis in enumerate(sorted(axes, key=problem.sizes.__getitem__)):
        size = problem.sizes[axis]
        parts = max(1, round(size / max(room ** (1 / (len(axes) - done)), 2 * GLANCE)))
        ends = np.linspace(0, size, parts + 1).astype(int).tolist()
        cuts[axis], room = list(map(range, ends, ends[1:])), room * parts / size
    return [dict(zip(cuts, each, strict=True)) for each in itertools.product(*cuts.values())]


def _part(array: Array, axes: tuple[str, ...], tile: Box, step: int = 1) -> Array:
    own = (slice(tile[a].start, tile[a].stop, step) if a in tile else slice(None) for a in axes)
    return array[tuple(own)] if axes else array


def _cut(declarations: Declarations, problem: Problem, tile: Box) -> Problem:
    operations = problem.program.operations

    def parts(arrays: dict[str, Array]) -> dict[str, Array]:
        axes = {
            n: operations[n].axes if n in operations else declarations.axes_of(n) for n in arrays
        }
        return {name: _part(array, axes[name], tile) for name, array in arrays.items()}

    sizes = problem.sizes | {axis: len(sites) for axis, sites in tile.items()}
    opened = {axis for axis in tile if sizes[axis] < problem.sizes[axis]}
    known, pinned = (
        {name: np.ascontiguousarray(each) for name, each in parts(fields).items()}
        for fields in (problem.known, problem.pinned)
    )
    program = replace(problem.program, periodic=problem.program.periodic - opened)
    data = parts(problem.data)
    return replace(problem, program=program, sizes=sizes, data=data, known=known, pinned=pinned)


def level(declarations: Declarations, problem: Problem, tile: Box) -> float | None:
    """The mean of its data, or else of its labels. None if it has none of the scribbles."""
    pins = (_part(each, declarations.axes_of(name), tile) for name, each in problem.pinned.items())
    if problem.pinned and all(each.max() < 0 for each in pins):
        return None
    observed = {each.name: problem.data[each.name] for each in problem.program.observations}
    for name, array in (observed | problem.known | problem.pinned).items():
        values = _part(array, declarations.axes_of(name), tile, GLANCE)
        if (values := values[~np.isnan(values)]).size:
            return float(values.mean(dtype=np.float64))
    return None


def sampled(declarations: Declarations, problems: list[Problem]) -> list[Problem]:
    """The same problems, unless they are large images. Tiles are ranked by their level and taken
    at even steps from the lowest to the highest, so that sparse objects are among them."""
    total = sum(map(sites_of, problems))
    if total <= MOST_SITES or not (axes := _cuttable(declarations, problems[0])):
        return problems
    tiles = [(problem, tile) for problem in problems for tile in tiling(problem, axes)]
    levels = {n: v for n, each in enumerate(tiles) if (v := level(declarations, *each)) is not None}
    return [_cut(declarations, *tiles[n]) for n in spread(levels, len(tiles) / total)] or problems


def spread(levels: dict[int, float], tiles_a_site: float) -> list[int]:
    """The numbers of the tiles that make the sample."""
    count = min(len(levels), math.ceil(TILES * SITES_A_TILE * tiles_a_site))
    ranked = sorted(levels, key=levels.__getitem__)
    return [ranked[n] for n in np.linspace(0, len(ranked) - 1, count).round().astype(int)]


def few_of(sample: list[Problem]) -> slice:
    """Its darkest tile, its brightest, and some between; or all, if scribbles tell them apart."""
    last = 0 if any(each.pinned for each in sample) else len(sample) - 1
    return slice(None, None, max(n for n in range(1, max(last // 3, 1) + 1) if last % n == 0))
