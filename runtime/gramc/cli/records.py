"""The records of FASTA and FASTQ files as data sets, which run together as a list.

In come the assignments. Out comes a data set for each record, or their results in a `Batch`.
"""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gramc.cli.batch import Batch, Report
from gramc.cli.bindings import Bindings, bind
from gramc.cli.data_sets import Assignments, holds_records, path_of
from gramc.cli.failures import Failure, attempt, failure_of
from gramc.cli.job import Job
from gramc.graph.spelling import run_together
from gramc.io import names, words
from gramc.io.atomic import check_writable, write_bytes
from gramc.io.records import SequenceRecord, read_records
from gramc.io.report import REPORT, outline_of
from gramc.lists import DRAWING
from gramc.model import Model
from gramc.result import Result
from gramc.solving import seed_of
from gramc_compiler.errors import DataError

RECORDS_A_PIECE = 256  # they fill the lanes many times over, and a file's pieces fill the workers


class RecordSet(NamedTuple):
    record: SequenceRecord
    data: dict[str, Any]


def record_sets(
    model: Model, row: Sequence[str], shared: Bindings
) -> tuple[list[RecordSet], Bindings]:
    """A data set for each record, of which several files give one each; and what they all have."""
    files = {each.partition("=")[0]: path_of(each) for each in row if holds_records(model, each)}
    common = bind(model, [each for each in row if not holds_records(model, each)], shared)
    common.files += [path.absolute() for path in files.values()]
    columns = {}
    for name, path in files.items():
        if not (symbols := model.symbols_of(name, common.data)):
            raise DataError(f"{path}: {words.NEEDS_SYMBOLS}")
        columns[name] = read_records(path, spaced=not run_together(symbols))
    (leader, first), *others = columns.items()
    identifiers = [each.identifier for each in first]
    for name, records in others:
        if len(records) != len(first):
            counts = f"{len(first):,} for `{leader}` and {len(records):,} for `{name}`"
            raise DataError(f"the records cannot be paired, since there are {counts}")
        named = {each.identifier: each for each in records}
        if len(named) == len(first) and named.keys() == set(identifiers):
            columns[name] = [named[each] for each in identifiers]
    rows = zip(*columns.values(), strict=True)
    sets = [
        RecordSet(
            own[0], common.data | {n: each.sequence for n, each in zip(columns, own, strict=True)}
        )
        for own in rows
    ]
    return sets, common


def run_records(batch: Batch, sets: Assignments, shared: Bindings) -> None:
    """Each record has a folder. Beside those, a FASTA file for each field has all their words."""
    job, folder = batch.job, batch.folder and batch.folder.absolute()
    stems = names.of_paths([paths[0].absolute() for paths in sets.paths()])
    wholes = {name: f"{stem}.fasta" for name, stem in job.output(Path()).stems.items()}
    reserved = [REPORT, *wholes.values()]
    named: dict[str, RecordSet] = {}
    for stem, row in zip(names.distinct(stems, reserved), sets.varying, strict=True):
        if len(stems) == 1:
            found, prefix = record_sets(job.model, row, shared), ""
        elif isinstance(tried := attempt(partial(record_sets, job.model, row, shared)), Failure):
            batch.fail(stem, tried)
            continue
        else:
            found, prefix = tried, f"{stem}/"
        own = names.distinct([each.record.identifier for each in found[0]], reserved)
        named |= {prefix + name: each for name, each in zip(own, found[0], strict=True)}
    batch.names += named
    if folder:
        check_writable([folder / each for each in reserved], batch.inputs)
        batch.check_folders([name for name in named if (folder / name).exists()])
    seed = secrets.randbits(32) if job.options.get("seed") is None else job.options["seed"]
    job = replace(job, options=batch.workers.options_for_a_piece(job.options) | {"seed": seed})
    items = list(named.items())
    pieces = {
        str(n): dict(items[n : n + RECORDS_A_PIECE]) for n in range(0, len(items), RECORDS_A_PIECE)
    }
    calls = {n: partial(_run_piece, job, int(n), piece, folder) for n, piece in pieces.items()}
    spelt: dict[str, dict[str, bytes]] = {}
    for number, piece in batch.workers.each(calls, "piece", batch.job.options["progress"]):
        outcomes = dict.fromkeys(pieces[number], piece) if isinstance(piece, Failure) else piece
        for name, outcome in outcomes.items():
            if isinstance(outcome, Failure):
                batch.fail(name, outcome)
            else:
                batch.reports[name], spelt[name] = outcome
    for field, file in wholes.items():
        if folder and (parts := [spelt[n][field] for n in named if field in spelt.get(n, ())]):
            write_bytes(folder / file, b"".join(parts))
            batch.written.append(folder / file)


def _run_piece(
    job: Job, first: int, piece: dict[str, RecordSet], folder: Path | None
) -> dict[str, tuple[Report, dict[str, bytes]] | Failure]:
    seed, items = job.options["seed"], list(piece.items())
    options = job.options | {"seed": seed_of(seed, first) if job.task in DRAWING else seed}
    found: dict[str, tuple[Report, dict[str, bytes]] | Failure] = {}
    for number, result in job.model.outcomes(job.task, [each.data for _, each in items], **options):
        name, (record, data) = items[number]
        if not isinstance(result, Result):
            found[name] = failure_of(result)
            continue
        result.seed = None if result.seed is None else seed
        if folder:
            job.output(folder / name).write(result, data, {}, one_of_many=True)
        found[name] = outline_of(result), _as_fasta(result, record.title) if folder else {}
    return found


def _as_fasta(result: Result, title: str) -> dict[str, bytes]:
    """Each line of symbols under the record's own title, once for each draw."""
    lines = {
        n: f for n, f in result.fields.items() if f.symbols and len(f.axes) == 1 and n in result
    }
    return {
        name: words.as_records(result[name], each.symbols, title) for name, each in lines.items()
    }
