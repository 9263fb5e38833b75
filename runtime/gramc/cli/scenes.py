"""`run --by`: the scenes of a table share their fitted params, and give one table back.

In come tables and a column. Out come a folder for each scene, the shared fit, and each whole table
with its curves.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gramc.cli.batch import Batch, DataSet, Report
from gramc.cli.bindings import Bindings, declarations
from gramc.cli.data_sets import SceneRows, scenes
from gramc.cli.failures import Failure, attempt
from gramc.io import curves, finished
from gramc.io.atomic import check_writable, write_bytes
from gramc.io.report import as_json, contents_of
from gramc.io.write import ARCHIVE
from gramc.result import first_draw
from gramc_compiler.errors import DataError

FIT = "fit.json"
OPTIONS_OF_FIT = ("seed", "threads", "device", "progress")


def run_scenes(
    batch: Batch, tables: Mapping[str, Bindings], by: str, particulars: Sequence[object]
) -> None:
    """Cuts tables into scenes, and runs them. `tables` go by folder, and a lone one by "."."""
    reserved = [FIT, *(path.name for path in batch.job.output(Path()).possible_paths())]
    of_table: dict[str, list[SceneRows]] = {}
    for table, whole in tables.items():
        cut = partial(scenes, whole, by, reserved)
        found = cut() if table == "." else attempt(cut)
        if isinstance(found, Failure):
            batch.fail(table, found)
        else:
            of_table[table] = [replace(s, name=(Path(table) / s.name).as_posix()) for s in found]
    every = [scene for found in of_table.values() for scene in found]
    batch.check_folders([*of_table, *(scene.name for scene in every)])
    fitted = _shared_params(batch, every, particulars)
    for scene in every:
        scene.bindings.data.update(fitted)
    sound = [scene for scene in every if scene.name not in batch.failures]
    batch.run([DataSet(s.name, s.bindings, (), [*particulars, fitted, s.name]) for s in sound])
    for table, found in of_table.items():
        _write_whole_table(batch, table, tables[table], found)


def _shared_params(
    batch: Batch, every: Sequence[SceneRows], particulars: Sequence[object]
) -> dict[str, Any]:
    job, folder = batch.job, batch.folder
    names = every and declarations(job.model).to_fit_in_run(every[0].bindings.data)
    if not names or job.task in ("score", "simulate"):
        return {}
    job = replace(
        job, task="fit", options={k: job.options[k] for k in OPTIONS_OF_FIT if k in job.options}
    )
    files = list(dict.fromkeys(path for scene in every for path in scene.bindings.files))
    settings = job.settings([*particulars, [scene.name for scene in every]])
    if folder is not None and finished.is_finished(folder, settings):
        report = json.loads((folder / FIT).read_bytes())
    else:
        if folder is not None:
            check_writable([folder / FIT], batch.inputs)
        read, report = finished.digests(files), _fit(batch, every, job.options)
        if folder is not None:
            write_bytes(folder / FIT, as_json(report).encode())
            finished.mark_finished(folder, settings, read, [folder / FIT])
    batch.shared = {"params": report["params"], "fit": report}
    return {name: report["params"][name] for name in names}


def _fit(batch: Batch, every: Sequence[SceneRows], options: Mapping[str, Any]) -> Report:
    """Fits the params to all scenes, leaving out any whose data are refused."""

    def fit(some: Sequence[SceneRows]) -> Report:
        return contents_of(batch.job.model.fit([s.bindings.data for s in some], **options))

    try:
        return fit(every)
    except DataError:
        alone = {scene.name: attempt(partial(fit, [scene])) for scene in every}
        refused = {name: found for name, found in alone.items() if isinstance(found, Failure)}
        if len(refused) in (0, len(every)):
            raise
    for name, failure in refused.items():
        batch.fail(name, failure)
    return fit([scene for scene in every if scene.name not in refused])


def _write_whole_table(
    batch: Batch, table: str, whole: Bindings, found: Sequence[SceneRows]
) -> None:
    if batch.folder is None:
        return
    output = batch.job.output(batch.folder / table)
    if output.dots not in found[0].rows:
        return
    groupings, on_axes = [], dict[str, list[Any]]()
    for scene in (scene for scene in found if scene.name in batch.reports):
        with np.load(batch.folder / scene.name / ARCHIVE) as arrays:
            own = [first_draw(arrays[key]) for key in output.columns]
            for key in (key for key in curves.ON_AXIS if key in arrays):
                on_axes.setdefault(key, []).append((scene.rows[output.dots], arrays[key]))
        groupings.append((scene.rows[output.dots], *own))
    source = whole.sources[output.dots]
    joined = curves.joined(len(source.array), groupings, len(output.columns))
    known = whole.data | {key: curves.placed(len(source.array), on_axes[key]) for key in on_axes}
    written = output.write_curves(source, source.array, *joined, data=known)
    batch.written += [path for path in written if path.parent == batch.folder]
