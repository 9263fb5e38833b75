"""The steps of a tiled run: fit the params, solve the tiles, number the objects and score it all.

In come a model, data whose arrays may be lazy, and a `Workspace`. Out comes a `TiledResult`, whose
arrays are on the disk.
"""

import json
import secrets
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramc.backend import compiled
from gramc.backend.arrays import plain
from gramc.graph.lets import let_values
from gramc.graph.objects import object_lets
from gramc.measurement import Measurement
from gramc.options import check_options
from gramc.result import Result
from gramc.tiles.grid import Tile, TileGrid, tile_grid
from gramc.tiles.image import LargeImage
from gramc.tiles.locality import locality_of
from gramc.tiles.sample import estimated
from gramc.tiles.solve import TileSolver, stored_types
from gramc.tiles.staging import staged
from gramc.tiles.totals import ImageTotals, totals_of
from gramc.tiles.whole_results import with_whole_results
from gramc.tiles.workspace import Record, Workspace
from gramc_compiler.errors import DataError, NotConverged, Source
from gramc_compiler.ir.program import ENERGY

TASKS = ("map", "mean", "sample")
MOST_DISAGREEMENT = 0.01  # that passes without a note
APPROXIMATIONS = {
    "mean": ["A tile's mean is that of the tile and its overlap alone. Measures are left out."],
    "sample": ["A tile is drawn given the earlier ones, but is blind beyond its overlap."],
}


@dataclass(frozen=True)
class TiledResult:
    result: Result  # its arrays are the `let`s that are one number
    stored: dict[str, Any]  # by name, as in result.npz
    totals: ImageTotals
    image: LargeImage  # with every field given
    grid: TileGrid


@dataclass(frozen=True)
class TiledRun:
    """Making one refuses whatever cannot be tiled, before any work."""

    image: LargeImage
    task: str
    options: dict[str, Any]
    side: int
    overlap: int | None

    @staticmethod
    def of(
        source: Source,
        task: str,
        data: Mapping[str, Any],
        options: dict[str, Any],
        side: int,
        overlap: int | None = None,
    ) -> "TiledRun":
        if task not in TASKS:
            raise DataError(f"`--tile` is for {', '.join(TASKS)}; not for `{task}`")
        options = dict(item for item in options.items() if item != ("draws", 1))
        for name in sorted({"draws", "start", "record"} & set(options)):
            raise DataError(
                f"`--tile` gives one result and nothing more, so it takes no `--{name}`"
            )
        check_options(
            task, None, {n: v for n, v in options.items() if n not in ("choose", "device")}
        )
        run = TiledRun(LargeImage.of(source, data), task, options, side, overlap)
        run.grid_for(run.image)
        return run

    @property
    def array_names(self) -> list[str]:
        program = self.image.whole.program
        return [*stored_types(program, self.task), *object_lets(program)]

    def to_estimate(self, image: LargeImage) -> list[str]:
        declarations = compiled.declarations(image.source)
        marked = *declarations.to_fit_in_run(image.given), *declarations.to_choose(image.given)
        return [
            *marked,
            *(name for name in self.options.get("choose", ()) if name not in image.given),
        ]

    def grid_for(self, image: LargeImage, notes: list[str] | None = None) -> TileGrid:
        whole, declarations = image.whole, compiled.declarations(image.source)
        locality = locality_of(declarations, whole, image.free, self.to_estimate(image))
        if notes is not None:
            long = {a: reason for a, reason in locality.whole.items() if whole.sizes[a] > self.side}
            notes += [f"Tiles hold all of `{axis}`, since {why}." for axis, why in long.items()]
        return tile_grid(locality, whole.sizes, whole.program.periodic, self.side, self.overlap)

    def carry_out(self, space: Workspace) -> TiledResult:
        began, notes = time.perf_counter(), list[str]()
        # A run that resumes keeps its seed.
        seed = space.once("seed", lambda: {"seed": np.array(secrets.randbits(32))})["seed"]
        options = {"seed": int(seed)} | self.options
        image, grid, report = self._prepared(options, space, notes)
        fitted = time.perf_counter()
        options.pop("choose", None)
        if "seconds" in options:
            options["seconds"] /= len(grid.tiles)
        solver = TileSolver(image, grid, self.task, options, _arrays(image, grid, self.task, space))
        records = solver.solve_all(space)
        solved = time.perf_counter()
        fields = image.whole.program.all_fields
        image = image.with_given({name: solver.stored[name] for name in fields})
        image = with_whole_results(image, grid, (), space, notes)
        guesses = {tile: solver.guesses(tile, record) for tile, record in records.items()}
        totals = totals_of(image, grid, guesses, records.values(), space)
        if totals.broken:
            raise NotConverged(f"the tiles do not fit together: {totals.broken}")
        result = _result(self.task, image, totals, records)
        result.seed, result.standard_errors = options["seed"], report.get("standard_errors", {})
        result.notes[:0] = [*report.get("notes", ()), *notes]
        result.diagnostics |= {"tile": grid.sides, "overlap": grid.overlaps}
        result.diagnostics |= report.get("diagnostics", {})
        result.timings = {"fit": fitted - began, "solve": solved - fitted}
        result.timings["score"] = time.perf_counter() - solved
        objects = {name: image.whole.data[name] for name in object_lets(self.image.whole.program)}
        return TiledResult(result, solver.stored | objects, totals, image, grid)

    def _prepared(
        self, options: dict[str, Any], space: Workspace, notes: list[str]
    ) -> tuple[LargeImage, TileGrid, dict[str, Any]]:
        """With its params and the whole results of its data; and the report of the fit."""
        grid, report = self.grid_for(self.image), dict[str, Any]()
        image = staged(self.image, grid, space)
        if unknown := self.to_estimate(image):
            image = with_whole_results(image, grid, {*image.free, *unknown}, space, notes)
            params, report = estimated(image, grid, self.task, options, space)
            image = image.with_params({name: image.whole.data[name] for name in unknown} | params)
        grid = self.grid_for(image, notes)  # since params may change how far terms reach
        return with_whole_results(image, grid, image.free, space, notes), grid, report


def _arrays(image: LargeImage, grid: TileGrid, task: str, space: Workspace) -> dict[str, Any]:
    found = {}
    for name, (field, further, kind) in stored_types(image.whole.program, task).items():
        shape = image.whole.shape(field)
        chunks = grid.chunks_on(image.axes[field], shape)
        found[name] = space.array(name, shape + further, chunks + further, kind)
    return found


def _result(
    task: str, image: LargeImage, totals: ImageTotals, records: dict[Tile, Record]
) -> Result:
    declarations, energy = compiled.declarations(image.source), sum(totals.terms.values())
    whole, program = image.whole.with_data({ENERGY: np.array(energy)}), image.whole.program
    reports = [json.loads(str(each["the report"])) for each in records.values()]
    at_hand = {name for name, each in whole.data.items() if isinstance(each, np.ndarray)}
    numbers = {name: whole.data[name] for name in at_hand if not whole.data[name].ndim}
    for name, term in (program.lets | program.measures.observables).items():
        if not term.extent.axes and at_hand >= {read.name for read in term.formula.reads}:
            numbers[name] = let_values(whole, term, {})
    measures = () if task == "mean" else (ENERGY, *program.measures.names)
    counts = Counter(note for report in reports for note in set(report["notes"]))
    notes = [
        f"In {n:,} of {len(reports):,} tiles: " * (n < len(reports)) + note
        for note, n in counts.items()
    ]
    cut = len(reports) > 1
    for name, share in totals.disagreement.items():
        measure = "of the sites" if program.all_fields[name].symbols else "of its spread"
        notes += [
            f"Where tiles overlap, they differ on `{name}` by {share:.1%} {measure}, so the result "
            "may differ from the whole image's. Give a larger `--overlap`."
        ] * (share > MOST_DISAGREEMENT)
    return Result(
        task,
        " and ".join(dict.fromkeys(report["method"] for report in reports)),
        {name: numbers[name] for name in declarations.names("let") if name in numbers},
        program.all_fields,
        energy=energy,
        terms=totals.terms,
        approximate=(cut and task != "map") or any(report["approximate"] for report in reports),
        params={name: plain(whole.data[name]) for name in declarations.names("param")},
        measures={name: Measurement(plain(numbers[name])) for name in measures if name in numbers},
        notes=[*APPROXIMATIONS.get(task, ()), *notes],
        diagnostics={"tiles": len(reports), "disagreement": totals.disagreement},
    )
