"""Solves the tiles in rounds, each with its finished neighbours held as they are.

In come the image and a task. The fields go to arrays on the disk, and out come the tiles' records.
"""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph import arrays
from gramc.graph.angles import refuse_aperiodic
from gramc.graph.evaluate import Box
from gramc.graph.factor_graph import factor_graph
from gramc.graph.fused import tables
from gramc.graph.problem import Fields, Problem
from gramc.options import check_options
from gramc.solvers.labels import best_labels
from gramc.solvers.tasks import solved
from gramc.solving import Answer, Options, seed_of
from gramc.tiles import windows
from gramc.tiles.grid import Tile, TileGrid
from gramc.tiles.image import LargeImage
from gramc.tiles.totals import Guesses, core_scores, settled_terms
from gramc.tiles.workspace import Record, Workspace
from gramc_compiler.errors import GramError, Infeasible, NotConverged
from gramc_compiler.ir.formula import INFINITY
from gramc_compiler.ir.program import Program

PROBABILITIES, SD = "{}.probabilities", "{}.sd"  # as in result.npz


def has_hard_rules(program: Program) -> bool:
    written = (term.formula for term in program.terms if term.kind != "observe")
    forbids = any(INFINITY in formula.nodes() for formula in written)
    return forbids or any(not rule.penalty for rule in program.rules)


def stored_types(program: Program, task: str) -> dict[str, tuple[str, tuple[int, ...], Any]]:
    """For each array that is written: its field, the sizes of any further axes, and its type."""
    found: dict[str, tuple[str, tuple[int, ...], Any]] = {}
    for name, field in program.all_fields.items():
        kind = arrays.held_values(field.symbols).dtype if field.symbols else np.float64
        found[name] = name, (), kind
        if task == "mean" and field.symbols:
            found[PROBABILITIES.format(name)] = name, (len(field.symbols),), np.float32
        elif task == "mean":
            found[SD.format(name)] = name, (), np.float64
    return found


@dataclass(frozen=True)
class TileSolver:
    image: LargeImage
    grid: TileGrid
    task: str
    options: dict[str, Any]  # with a seed
    stored: dict[str, Any]  # the arrays of `stored_types`

    @cached_property
    def rounds(self) -> Array:
        hard = has_hard_rules(self.image.whole.program)
        if self.task == "mean" and not hard:  # no tile has anything to learn from another's labels
            return np.zeros(self.grid.counts, int)
        return self.grid.rounds(as_a_front=hard or self.task == "sample")

    def solve_all(self, space: Workspace) -> dict[Tile, Record]:
        records: dict[Tile, Record] = {}
        for turn in range(self.rounds.max() + 1):
            tiles = [tile for tile in self.grid.tiles if self.rounds[tile] == turn]
            records |= space.each("tile", self._solve, tiles)
        return dict(sorted(records.items()))

    def guesses(self, tile: Tile, record: Record) -> Guesses:
        names, boxes = self.image.whole.program.all_fields, enumerate(self._outlooks(tile))
        return [(box, {name: record[f"{name} {side}"] for name in names}) for side, box in boxes]

    def _outlooks(self, tile: Tile) -> list[Box]:
        """Layers halfway into the overlap, on the sides where the tile had to guess. If it is right
        about these, which have half the context of its core, the overlap is wide enough."""
        core, grid, found = self.grid.core(tile), self.grid, []
        for axis, sites in core.items() if self.task == "map" else ():
            depth, size = grid.overlaps[axis] // 2, grid.sizes[axis]
            for at in (sites.start - 1 - depth, sites.stop + depth):
                corner = {name: each.start for name, each in core.items()} | {axis: at % size}
                later = self.rounds[grid.holder(corner)] > self.rounds[tile]
                if later and depth and (0 <= at < size or axis in grid.periodic):
                    found.append(core | {axis: range(at, at + 1)})
        return found

    def _solve(self, tile: Tile) -> Record:
        image, core = self.image, self.grid.core(tile)
        window = windows.widened(image.whole, core, self.grid.overlaps)
        problem = image.instance(window)
        if problem.program.fields:
            tables.compile_now()
        refuse_aperiodic(problem)
        number = int(np.ravel_multi_index(tile, self.grid.counts)) if tile else 0
        seed = seed_of(self.options["seed"], number)
        options = check_options(self.task, problem, self.options | {"seed": seed})
        try:
            answer = self._answer(problem, self._held(problem, tile, window), options)
        except GramError as error:
            raise error.within(windows.described(window)) if window else error from None
        found, settled = _arrays(problem, answer), settled_terms(image, self.grid)
        record = core_scores(problem, answer.fields, settled, window, core)
        for name, (field, _, _) in stored_types(problem.program, self.task).items():
            axes = image.axes[field]
            own = found[name][windows.index_of(axes, windows.within(window, core))]
            self.stored[name][windows.index_of(axes, core)] = own
        for side, box in enumerate(self._outlooks(tile)):
            for name in problem.program.all_fields:
                record[f"{name} {side}"] = image.part(
                    name, found[name], windows.within(window, box)
                )
        report = {"method": answer.method, "approximate": answer.approximate, "notes": answer.notes}
        return record | {"the report": np.array(json.dumps(report))}

    def _held(self, problem: Problem, tile: Tile, window: Box) -> Problem:
        """With the sites of earlier rounds pinned."""
        if not self.rounds[tile]:
            return problem
        pinned, reals = dict(problem.pinned), dict(problem.pinned_reals)
        for name in (*problem.free, *problem.free_reals):
            field = problem.program.all_fields[name]
            earlier = self.image.part(name, self.stored[name], window)
            mask = self.grid.on_sites(self.rounds < self.rounds[tile], window, field.axes)
            if field.symbols:
                positions = arrays.positions_of(earlier, field.symbols).astype(np.int16)
                pinned[name] = np.where(mask, positions, pinned.get(name, np.int16(-1)))
            else:
                reals[name] = np.where(mask, earlier, reals.get(name, np.nan))
        return replace(problem, pinned=pinned, pinned_reals=reals)

    def _answer(self, problem: Problem, held: Problem, options: Options) -> Answer:
        """Under `mean`, the neighbours' labels bind only the labels: they are not certain."""
        answer = solved(self.task, problem, options) if self.task == "mean" else None
        try:
            if answer is None:
                answer = solved(self.task, held, options)
            elif held is not problem and not problem.free_reals:
                answer.fields = _labels(held, options, answer.probabilities)
        except Infeasible as error:
            if held is problem:
                raise
            solved("map", problem, options)  # which raises if the data are at fault
            raise NotConverged(
                f"nothing legal fits the tiles that were solved before it ({error}). "
                "Give a larger `--overlap` or `--tile`."
            ) from None
        if self.task == "sample":
            answer.fields = {name: draws[0] for name, draws in answer.fields.items()}
        return answer


def _labels(held: Problem, options: Options, probabilities: Fields) -> Fields:
    agreed = dict(probabilities)
    for name, pins in held.pinned.items():
        certain = np.eye(held.symbols(name), dtype=np.float32)[pins]
        agreed[name] = np.where(pins[..., None] < 0, probabilities[name], certain)
    return best_labels(factor_graph(held), options, agreed)


def _arrays(problem: Problem, answer: Answer) -> dict[str, Array]:
    """As a result holds them."""
    found = {}
    for name, field in problem.program.fields.items():
        positions = (problem.known | answer.fields)[name]
        found[name] = arrays.values(field, positions)
        if name in answer.probabilities:
            found[PROBABILITIES.format(name)] = answer.probabilities[name]
        elif name in problem.known:
            found[PROBABILITIES.format(name)] = positions[..., None] == range(len(field.symbols))
    for name in problem.program.reals:
        found[name] = (problem.data | answer.fields)[name]
        found[SD.format(name)] = answer.sd.get(name, np.broadcast_to(0.0, found[name].shape))
    return found
