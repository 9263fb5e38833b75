"""`gramc run --tile`: runs one image in tiles, and writes its folder.

In come a job and bindings with lazy arrays. Out come `NAME.zarr` for each field, and the report.
"""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import filelock

from gramc.backend.cache import digest
from gramc.cli.bindings import Bindings
from gramc.cli.failures import BROKE_DOWN, Failure
from gramc.cli.job import Job
from gramc.cli.summary import MOST_SHARES, one_line, summary
from gramc.cli.workers import Workers
from gramc.io import finished, zarrs
from gramc.io.atomic import check_writable
from gramc.io.lazy import require_libraries
from gramc.io.names import distinct
from gramc.io.report import REPORT, params_archive, write_report
from gramc.tiles import TiledResult, TiledRun
from gramc.tiles.workspace import Workspace
from gramc_compiler.errors import DataError

UNFINISHED = ".tiles"  # begins the name of a workspace


@dataclass(frozen=True)
class TiledJob:
    job: Job
    side: int
    overlap: int | None

    def run(
        self,
        bindings: Bindings,
        texts: object,
        folder: Path | None,
        workers: Workers,
        as_json: bool,
    ) -> None:
        """`texts` are the assignments, which with the files' contents decide the data."""
        job = self.job
        if job.model.dots_name:
            raise DataError("`--tile` cuts fields, and this model draws dots")
        require_libraries()
        options = workers.options_for_a_piece(job.options)
        run = TiledRun.of(
            job.model.source, job.task, bindings.data, options, self.side, self.overlap
        )
        if folder is None:
            raise DataError("`--tile` needs `-o DIR`, since it writes each tile as it goes")
        _check(run, bindings, folder)
        workers.share(bindings.files, folder)
        settings, read = (
            job.settings([texts, self.side, self.overlap]),
            finished.digests(bindings.files),
        )
        if finished.is_finished(folder, settings):
            report = json.loads((folder / REPORT).read_bytes())
            text, notes = f"{one_line(report)} (unchanged)\n", report["notes"]
        else:
            with _workspace(folder, digest(settings, read)) as path:
                spread = partial(_spread, workers, job.options["progress"])
                tiled = run.carry_out(space := Workspace(path, spread))
                written = _write(tiled, bindings, space, folder)
                finished.mark_finished(folder, settings, read, written)
            text, notes = _summary(tiled, written), tiled.result.notes
        click.echo((folder / REPORT).read_text("utf-8") if as_json else text, nl=False)
        for note in notes:
            click.echo(f"note: {note}", err=True)


def _paths(names: list[str], folder: Path) -> dict[str, Path]:
    """By an array's name, which may be a field's with more after a dot."""
    owners = list(dict.fromkeys(name.partition(".")[0] for name in names))
    stems = dict(zip(owners, distinct(owners, []), strict=True))
    parts = {name: name.partition(".") for name in names}
    return {n: folder / f"{stems[a]}{dot}{b}{zarrs.SUFFIX}" for n, (a, dot, b) in parts.items()}


def _check(run: TiledRun, bindings: Bindings, folder: Path) -> None:
    report = folder / REPORT
    check_writable([report, params_archive(report)], bindings.files)
    for path in _paths(run.array_names, folder).values():
        if any(each.resolve().is_relative_to(path.resolve()) for each in bindings.files):
            raise DataError(f"{path} is an input, and would be overwritten. Choose another -o.")
        if path.exists() and not zarrs.is_zarr(path):
            raise DataError(f"{path} cannot be written, since it is there and is no Zarr")


def _write(tiled: TiledResult, bindings: Bindings, space: Workspace, folder: Path) -> list[Path]:
    (folder / REPORT).unlink(missing_ok=True)
    image, result, paths = tiled.image, tiled.result, _paths(list(tiled.stored), folder)
    # Once its arrays begin to leave it, the workspace is no longer one to resume from.
    leaving = space.folder.rename(space.folder.with_suffix(".finished"))
    for name, path in paths.items():
        owner = name.partition(".")[0]
        axes, field = image.axes[owner], result.fields.get(owner)
        described: dict[str, Any] = {"axes": axes}
        described |= {"symbols": field.symbols} if field and field.symbols else {}
        alike = (
            s for n, s in bindings.sources.items() if image.axes.get(n, ())[: len(axes)] == axes
        )
        source = next((each for each in alike if each.calibration), None)
        zarrs.publish(leaving / space.path_of(name).name, path, described, source, len(axes))
    # The report needs only the arrays' shapes.
    shaped = replace(result, arrays={**result.arrays, **tiled.stored})
    return [*paths.values(), *write_report(folder / REPORT, shaped)]


@contextmanager
def _workspace(folder: Path, key: str) -> Iterator[Path]:
    """The tiles of any other run go first. Its own go only once the run has finished."""
    own = folder.absolute() / f"{UNFINISHED}-{key}"

    def remove(kept: Path | None) -> None:
        for path in {*own.parent.glob(f"{UNFINISHED}-*")} - {kept}:
            shutil.rmtree(path)

    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(lock := folder / f"{UNFINISHED}.lock", timeout=0):
            remove(own)
            if own.exists():
                click.echo("note: this resumes a run that did not finish", err=True)
            yield own
            remove(None)
    except filelock.Timeout:
        raise DataError(f"another run is writing its tiles to {folder}") from None
    lock.unlink(missing_ok=True)


def _spread(workers: Workers, progress: bool, calls: Mapping[str, Callable[[], None]]) -> None:
    for name, outcome in workers.each(calls, "tile", progress):
        if isinstance(outcome, Failure):
            raise outcome.as_error(name if outcome.status == BROKE_DOWN else None)


def _summary(tiled: TiledResult, written: list[Path]) -> str:
    result, totals = tiled.result, tiled.totals
    heading, rest = summary(result, written, list(result)).split("\n", 1)
    lines = [heading]
    for name, field in result.fields.items():
        if field.symbols:
            shares = zip(field.symbols, totals.shares[name], strict=True)
            held = ", ".join(f"{each}: {share:.1%}" for each, share in list(shares)[:MOST_SHARES])
        else:
            held = "from {:.4g} to {:.4g}, mean {:.4g}".format(*totals.ranges[name])
        shape = " × ".join(map(str, tiled.stored[name].shape))
        lines.append(f"{name}[{', '.join(field.axes)}]: {shape}; {held}")
    return "\n".join([*lines, rest])
