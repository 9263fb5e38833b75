"""Runs a job on many data sets, each into a folder of its own. No failure costs the others.

In come a job and its data sets. Out come the folders, a report of them all, and an exit status.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from gramc.cli.bindings import Bindings, bind
from gramc.cli.failures import Failure
from gramc.cli.job import Job
from gramc.cli.summary import columns, one_line, pairs
from gramc.cli.workers import Workers
from gramc.io import finished
from gramc.io.atomic import check_writable, write_bytes
from gramc.io.report import FORMAT_VERSION, REPORT, as_json, clear_earlier, listing, outline_of

Report = dict[str, Any]


@dataclass(frozen=True)
class DataSet:
    name: str
    given: Bindings  # what is already in memory
    unread: Sequence[str] = ()  # assignments that are left for the worker to bind
    particulars: Sequence[object] = ()  # what tells it from another, but for its files' contents


@dataclass
class Batch:
    job: Job
    folder: Path | None
    inputs: list[Path]  # of all the data sets
    workers: Workers
    names: list[str] = field(default_factory=list)
    reports: dict[str, Report] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    unchanged: set[str] = field(default_factory=set)
    shared: Report = field(default_factory=dict)  # the params that were fitted to them all
    written: list[Path] = field(default_factory=list)  # beside the data sets' folders
    table: str | None = None  # what to print in place of a line for each data set

    def check_folders(self, names: Sequence[str]) -> None:
        """Refuses a batch in which one data set's result would replace the input of another."""
        if self.folder is not None:
            outputs = (self.job.output(self.folder / name) for name in names)
            paths = [path for output in outputs for path in output.possible_paths()]
            check_writable([self.folder / REPORT, *paths], self.inputs)

    def run(self, data_sets: Sequence[DataSet]) -> None:
        job = replace(self.job, options=self.workers.options_for_a_piece(self.job.options))
        self.workers.share(self.inputs, self.folder)
        if self.folder is not None:
            clear_earlier(self.folder, self.inputs)
        calls = {}
        for data_set in data_sets:
            name, settings = data_set.name, job.settings(data_set.particulars)
            folder = None if self.folder is None else self.folder.absolute() / name
            self.names.append(name)
            if folder is not None and finished.is_finished(folder, settings):
                self.reports[name] = json.loads((folder / REPORT).read_bytes())
                self.reports[name].pop("files", None)
                self.unchanged.add(name)
            else:
                calls[name] = partial(_run_one, job, data_set, folder, settings)
        for name, outcome in self.workers.each(calls, "set", self.job.options["progress"]):
            if isinstance(outcome, Failure):
                self.fail(name, outcome)
            else:
                self.reports[name] = outcome

    def fail(self, name: str, failure: Failure) -> None:
        self.failures[name] = failure
        click.echo(f"error: {name}: {failure.message}", err=True)

    def finish(self, print_json: bool) -> int:
        """Reports in the order of the data sets, however they ended. Gives the exit status."""
        done = {name: self.reports[name] for name in self.names if name in self.reports}
        failed = {name: self.failures[name].message for name in sorted(self.failures)}
        contents = {"format": FORMAT_VERSION, **self.shared, "results": done, "failed": failed}
        if self.folder is not None:
            clear_earlier(self.folder, [*self.inputs, *self.written])
            contents |= listing(self.folder / REPORT, self.written)
        text = as_json(contents)
        if self.folder is not None:
            write_bytes(self.folder / REPORT, text.encode())
        click.echo(text if print_json else self._summary(done), nl=False)
        for note in (*self.shared.get("fit", {}).get("notes", ()), *_notes(done)):
            click.echo(f"note: {note}", err=True)
        if failed:
            click.echo(f"error: there is no result for {', '.join(failed)}", err=True)
        return max((failure.status for failure in self.failures.values()), default=0)

    def _summary(self, done: dict[str, Report]) -> str:
        lines = {n: one_line(done[n]) + " (unchanged)" * (n in self.unchanged) for n in done}
        shared = f"shared params: {pairs(self.shared['params'])}\n" if self.shared else ""
        old, failed = len(self.unchanged), len(self.failures)
        counts = f"{len(done) - old:,} done, {old:,} unchanged, {failed:,} failed"
        rows = self.table or columns(lines)
        return f"{rows}{shared}{counts}{f', in {self.folder}' * bool(self.folder)}\n"


def _notes(reports: dict[str, Report]) -> list[str]:
    """Each distinct note once, after the names of its data sets unless it holds for them all."""
    holders: dict[str, list[str]] = {}
    for name, report in reports.items():
        for note in report.get("notes", ()):  # the first release wrote none
            holders.setdefault(note, []).append(name)
    return [
        f"{', '.join(names)}: " * (len(names) < len(reports)) + note
        for note, names in holders.items()
    ]


def _run_one(job: Job, data_set: DataSet, folder: Path | None, settings: str) -> Report:
    bindings = bind(job.model, data_set.unread, data_set.given)
    read = finished.digests(bindings.files)
    result, written = job.run(bindings, folder, Workers())
    if folder is not None:
        finished.mark_finished(folder, settings, read, written)
    return outline_of(result)
