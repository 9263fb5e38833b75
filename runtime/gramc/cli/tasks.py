"""`gramc run` and `gramc fit`: the commands that run a task on a model.

In come a model, assignments and options. Out come a summary or a report, any notes, and files.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import gramc
from gramc.cli.bindings import (
    Bindings,
    assignments_argument,
    bind,
    declarations,
    params_option,
    saved_params,
)
from gramc.cli.data_sets import expand, scenes, with_whole_path
from gramc.cli.draws import piece_sizes
from gramc.cli.failures import BROKE_DOWN
from gramc.cli.job import Job
from gramc.cli.options import api_options, run_options
from gramc.cli.summary import summary
from gramc.cli.workers import Workers
from gramc.io.atomic import check_writable
from gramc.io.report import REPORT, params_archive, report, write_report
from gramc.model import Model
from gramc.result import Result
from gramc_compiler.check.declarations import TASKS
from gramc_compiler.errors import DataError


@click.command()
@click.argument("file")
@assignments_argument
@click.option("--task", type=click.Choice(TASKS), help="In place of the file's `run` line.")
@params_option
@click.option("-o", "--output", type=Path, metavar="DIR", help="Write the results here.")
@run_options
@click.option(
    "--scan", multiple=True, metavar="NAME=LIST", help="Run each value, and plot the measures."
)
@click.option("--tile", type=click.IntRange(min=1), help="Solve in tiles of about this side.")
@click.option("--overlap", type=click.IntRange(min=0), help="How far a tile looks past its sides.")
@click.option("--workers", "count", type=click.IntRange(min=1), help="Start this many processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Use the workers of this dask scheduler.")
def run(
    file: str,
    assignments: Sequence[str],
    task: str | None,
    params: Path | None,
    output: Path | None,
    as_json: bool,
    by: str | None,
    scan: Sequence[str],
    tile: int | None,
    overlap: int | None,
    count: int | None,
    scheduler: str | None,
    **given: Any,
) -> None:
    """Run a task on a model.

    FILE is a .gram file, or a name from `gramc list`. A VALUE is a number, a list, a word, a file,
    file.npz:key, file.csv:x,y,z or mask.png:0,255. A glob, --by or a FASTA file runs each of many
    data sets into DIR/NAME.
    """
    model = gramc.load(file)
    task = task or model.default_task
    if task is None:
        raise DataError(f"{file} has no `run` line. Give a `--task`: {', '.join(TASKS)}.")
    sets, base = expand(model, assignments), saved_params(model, file, params)
    if overlap is not None and not tile:
        raise DataError("`--overlap` goes with `--tile`")
    if tile and (sets.varying or by is not None or scan):
        raise DataError("`--tile` takes one image, and no glob, `--by` or `--scan`")
    base.lazy = bool(tile)
    shared = bind(model, sets.shared, base, with_sheets=by is not None)
    job = Job(model, task, api_options(model, task, given, shared))
    with Workers(count, scheduler) as workers:
        if tile:
            from gramc.cli.tiled import TiledJob

            given_as = [base.data, *map(with_whole_path, sets.shared)]
            TiledJob(job, tile, overlap).run(shared, given_as, output, workers, as_json)
            status = 0
        elif scan:
            from gramc.cli.batch import Batch
            from gramc.cli.scan import run_scan, scanned_values

            if sets.varying or by is not None:
                raise DataError("`--scan` takes one data set, and no glob or `--by`")
            batch = Batch(job, output, shared.files, workers)
            run_scan(batch, scanned_values(model, scan, sets.shared), sets.shared, base)
            status = batch.finish(as_json)
        elif sets.varying or by is not None:
            from gramc.cli.batch import Batch
            from gramc.cli.many import run_many

            inputs = [*shared.files, *(path for row in sets.paths() for path in row)]
            batch = Batch(job, output, inputs, workers)
            run_many(batch, sets, base, shared, by)
            status = batch.finish(as_json)
        else:
            _note_doubts(job, shared, workers)
            _print(model, *job.run(shared, output, workers), as_json)
            status = 0
    for death in workers.deaths:
        click.echo(f"error: {death}", err=True)
    raise click.exceptions.Exit(max(status, BROKE_DOWN * bool(workers.deaths)))


def _note_doubts(job: Job, bindings: Bindings, workers: Workers) -> None:
    for source in bindings.sources.values():
        if source.sheet and (column := source.sheet.image_column()):
            click.echo(f"note: without `--by {column}`, all rows are one scene", err=True)
    if (
        workers.are_elsewhere
        and len(piece_sizes(job.model, job.task, bindings.data, job.options)) < 2
    ):
        click.echo("note: this is one piece of work, so it runs here and not on workers", err=True)


@click.command()
@click.argument("file")
@assignments_argument
@params_option
@click.option("-o", "--output", type=Path, metavar="DIR", help="Write result.json here.")
@run_options
def fit(
    file: str,
    assignments: Sequence[str],
    params: Path | None,
    output: Path | None,
    as_json: bool,
    by: str | None,
    **given: Any,
) -> None:
    """Estimate the params marked `fit` from several data sets.

    A VALUE may be a glob, and a NAME may be repeated. The files of different names are paired in
    order, and any other value holds for every data set.
    """
    model = gramc.load(file)
    sets, base = expand(model, assignments, repeats=True), saved_params(model, file, params)
    if sets.by_record:
        from gramc.cli.records import record_sets

        found = (record_sets(model, row, bind(model, sets.shared, base)) for row in sets.varying)
        every = [replace(common, data=each.data) for own, common in found for each in own]
    else:
        rows = sets.varying or [[]]
        every = [bind(model, sets.shared + row, base, by is not None) for row in rows]
    if by is not None:
        every = [scene.bindings for whole in every for scene in scenes(whole, by)]
    options = api_options(model, "fit", given, every[0])
    written = []
    if output is not None:
        written = [output if output.suffix == ".json" else output / REPORT]
        inputs = {path for bindings in every for path in bindings.files}
        check_writable([*written, params_archive(written[0])], inputs)
    titles = [", ".join(map(str, dict.fromkeys(bindings.files))) for bindings in every]
    result = model.fit([bindings.data for bindings in every], titles=titles, **options)
    _print(model, result, written and write_report(written[0], result), as_json)


def _print(model: Model, result: Result, written: Sequence[Path], as_json: bool) -> None:
    if as_json:
        click.echo(written[-1].read_text("utf-8") if written else report(result), nl=False)
    else:
        scalars = [name for name in declarations(model).names("let") if not model.axes_of(name)]
        click.echo(summary(result, written, scalars, model.object_axes), nl=False)
    for note in result.notes:
        click.echo(f"note: {note}", err=True)
