"""Finds the params of a whole image once, from a sample of it.

In comes the image. Out come the values of its params marked `fit` or `choose`, with a report.
"""

import json
import math
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gramc import fields
from gramc.backend import compiled
from gramc.graph.evaluate import Box
from gramc.io.report import as_json
from gramc.learn import tiles
from gramc.learn.fitting import estimate
from gramc.options import check_options
from gramc.result import Result
from gramc.tiles import windows
from gramc.tiles.grid import TileGrid
from gramc.tiles.image import LargeImage
from gramc.tiles.workspace import Record, Workspace


def estimated(
    image: LargeImage, grid: TileGrid, task: str, options: dict[str, Any], space: Workspace
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The params; and the `notes`, `diagnostics` and `standard_errors` that go with them."""
    record = space.once("params", partial(_estimate, image, grid, task, options, space))
    report = json.loads(str(record.pop("the report")))
    return dict(record), report


def _estimate(
    image: LargeImage, grid: TileGrid, task: str, given: dict[str, Any], space: Workspace
) -> Record:
    declarations, patches = compiled.declarations(image.source), _patches(image, grid, space)
    chosen = [*declarations.to_choose(image.given), *given.get("choose", ())]
    report: dict[str, Any] = {"notes": [], "diagnostics": {}, "standard_errors": {}}
    params = {}
    if chosen:
        window = _grown(image, patches[len(patches) * 3 // 4])
        part = {name: image.part(name, each, window) for name, each in image.given.items()}
        sizes = {axis: len(sites) for axis, sites in window.items()}
        trial = fields.run(task, declarations, part | sizes, given)
        params = {name: np.asarray(trial.params[name]) for name in chosen}
        report["diagnostics"]["choose"] = trial.diagnostics["choose"]
        image = image.with_params(params)
    if names := declarations.to_fit_in_run(image.given):
        problems = [image.instance(patch) for patch in patches]
        if problems := [each for each in problems if each.has_evidence]:
            own: dict[str, Any] = {
                key: given[key] for key in ("seed", "threads", "loss", "progress") if key in given
            }
            fit = estimate(declarations, problems, names, check_options(task, None, own))
            params |= fit.params
            used, total = sum(map(tiles.sites_of, problems)), tiles.sites_of(image.whole)
            sampled = f"The params were fitted to {used:,} of the {total:,} sites."
            told = fit.reported(Result(task, fit.method, {}, {}))
            report["notes"] = [sampled] * (used < total) + told.notes
            report["diagnostics"]["fit"] = fit.diagnostics
            report["standard_errors"] = told.standard_errors
    return {**params, "the report": np.array(as_json(report))}


def _patches(image: LargeImage, grid: TileGrid, space: Workspace) -> list[Box]:
    """The sample that a run on the whole image would fit to, from the lowest level up."""
    whole, total = image.whole, tiles.sites_of(image.whole)
    if total <= tiles.MOST_SITES or not grid.sides:
        return [{}]
    every, held = tiles.tiling(whole, list(grid.sides)), defaultdict(list)
    for number, patch in enumerate(every):
        held[grid.holder({axis: sites.start for axis, sites in patch.items()})].append(number)
    bare = image.keeping([])
    calls = {tile: partial(_levels, bare, [every[n] for n in held[tile]]) for tile in held}
    levels = np.full(len(every), np.nan)
    for tile, record in space.run("levels", calls).items():
        levels[held[tile]] = record["levels"]
    known = {n: level for n, level in enumerate(levels.tolist()) if not math.isnan(level)}
    return [every[n] for n in tiles.spread(known, len(every) / total)] or every[:1]


def _levels(image: LargeImage, patches: list[Box]) -> Record:
    window = {
        axis: range(min(p[axis].start for p in patches), max(p[axis].stop for p in patches))
        for axis in patches[0]
    }
    problem, declarations = image.bound(window), compiled.declarations(image.source)
    if any(name in image.given for name in problem.free):  # scribbles, of which it may have none
        blank = {n: np.broadcast_to(np.int16(-1), problem.shape(n)) for n in problem.free}
        problem = replace(problem, pinned=blank | problem.pinned)
    found = (tiles.level(declarations, problem, windows.within(window, p)) for p in patches)
    return {"levels": np.array([np.nan if each is None else each for each in found])}


def _grown(image: LargeImage, patch: Box) -> Box:
    """To as many sites as a whole sample has."""
    factor = tiles.TILES ** (1 / max(1, len(patch)))
    margins = {axis: round(len(sites) * (factor - 1) / 2) for axis, sites in patch.items()}
    return windows.widened(image.whole, patch, margins)
