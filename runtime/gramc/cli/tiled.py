"""`gramc run --tile`: runs one image in tiles, or resumes such a run.

In come a job and bindings with lazy arrays. Out come a folder of results and a summary.
"""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import filelock

from gramc.backend.cache import digest
from gramc.cli.bindings import TRUTH, Bindings
from gramc.cli.failures import BROKE_DOWN, Failure
from gramc.cli.job import Job
from gramc.cli.summary import MOST_SHARES, one_line, summary
from gramc.cli.workers import Workers
from gramc.io import finished
from gramc.io.lazy import require_libraries
from gramc.io.report import REPORT
from gramc.tiles.output import TiledOutput
from gramc.tiles.run import TiledResult, TiledRun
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
        if bindings.truth:
            raise DataError(f"`--tile` takes no `{TRUTH}`. Score a part that fits in memory.")
        require_libraries()
        options = workers.options_for_a_piece(job.options)
        run = TiledRun.of(
            job.model.source, job.task, bindings.data, options, self.side, self.overlap
        )
        if folder is None:
            raise DataError("`--tile` needs `-o DIR`, since it writes each tile as it goes")
        output = TiledOutput(job.output(folder), bindings.sources, bindings.files)
        output.check(run.array_names)
        workers.share(bindings.files, folder)
        settings = job.settings([texts, self.side, self.overlap])
        read = finished.digests(bindings.files)
        if finished.is_finished(folder, settings):
            report = json.loads((folder / REPORT).read_bytes())
            text, notes = f"{one_line(report)} (unchanged)\n", report["notes"]
        else:
            with _workspace(folder, digest(settings, read)) as path:
                space = Workspace(path, partial(_spread, workers, job.options["progress"]))
                tiled = run.carry_out(space)
                _check_unchanged(read, bindings.files, space)
                written, counts = output.write(tiled, space)
                finished.mark_finished(folder, settings, read, written)
            text, notes = _summary(tiled, written, counts), tiled.result.notes
        click.echo((folder / REPORT).read_text("utf-8") if as_json else text, nl=False)
        for note in notes:
            click.echo(f"note: {note}", err=True)


def _check_unchanged(read: Mapping[str, str], files: list[Path], space: Workspace) -> None:
    """Tiles are read over a long time, in which a microscope may still be writing."""
    for path, now in finished.digests(files).items():
        if now != read[path]:
            shutil.rmtree(space.folder)
            raise DataError(f"{path} changed while its tiles were read. Run the command again.")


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


def _summary(tiled: TiledResult, written: list[Path], objects: Mapping[str, int]) -> str:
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
    for name, count in objects.items():
        lines.append(f"{name}[{', '.join(tiled.image.axes[name])}]: numbered objects: {count:,}")
    return "\n".join([*lines, rest])
