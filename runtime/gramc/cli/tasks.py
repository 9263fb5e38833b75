"""`gramc run` and `gramc fit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import gramc
from gramc.cli.bindings import assignments_argument, bind, matches, params_option, split
from gramc.cli.options import api_options, run_options
from gramc.cli.summary import summary
from gramc.files.atomic import check_writable, write_bytes
from gramc.files.report import report
from gramc.files.write import Output
from gramc.model import Model
from gramc.result import Result
from gramc_compiler.check.declarations import TASKS
from gramc_compiler.errors import DataError

ARRAY_KINDS = ("field", "input", "observation")


@click.command()
@click.argument("file")
@assignments_argument
@click.option("--task", type=click.Choice(TASKS), help="In place of the file's `run` line.")
@params_option
@click.option("-o", "--output", type=Path, metavar="DIR", help="Write the results here.")
@run_options
def run(
    file: str,
    assignments: Sequence[str],
    task: str | None,
    params: Path | None,
    output: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Run a task on a model.

    FILE is a .gram file, or a name from `gramc list`. A VALUE is a number, a list, a word, a file,
    file.npz:key or file.csv:x,y,z.
    """
    model = gramc.load(file)
    task = task or model.default_task
    if task is None:
        raise DataError(f"{file} has no `run` line. Give a `--task`: {', '.join(TASKS)}.")
    bindings = bind(model, assignments, params)
    options = api_options(model, task, given, bindings)
    folder = None
    if output is not None:
        axes = {n: model.axes_of(n) for n, kind in model.names.items() if kind in ARRAY_KINDS}
        made = ("field", "observation") if task == "simulate" else ("field",)
        names = tuple(name for name, kind in model.names.items() if kind in made)
        folder = Output(output, axes, names, bindings.sources)
        check_writable(folder.possible_paths(), [Path(file), *bindings.files])
    result = model.run(task, bindings.data, **options)
    written = folder.write(result, bindings.data) if folder else []
    _print(result, written, as_json)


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
    **given: Any,
) -> None:
    """Estimate the params marked `fit` from several data sets.

    A VALUE may be a glob, and a NAME may be repeated. The files of different names are paired in
    order, and any other value holds for every data set.
    """
    model = gramc.load(file)
    sets = [bind(model, one_set, params) for one_set in _data_sets(model, assignments)]
    options = api_options(model, "fit", given, sets[0])
    written = []
    if output is not None:
        written = [output if output.suffix == ".json" else output / "result.json"]
        check_writable(written, [Path(file), *(path for one in sets for path in one.files)])
    result = model.fit([bindings.data for bindings in sets], **options)
    for path in written:
        write_bytes(path, report(result).encode())
    _print(result, written, as_json)


def _data_sets(model: Model, assignments: Sequence[str]) -> list[list[str]]:
    values: dict[str, list[str]] = {}
    varying = set()
    for name, text in (split(model, assignment) for assignment in assignments):
        files = matches(text)
        if files or name in values:
            varying.add(name)
        values.setdefault(name, []).extend(f"{name}={value}" for value in files or [text])
    columns = {name: column for name, column in values.items() if name in varying}
    if len({len(column) for column in columns.values()}) > 1:
        counts = ", ".join(f"{len(column)} for `{name}`" for name, column in columns.items())
        raise DataError(f"the files cannot be paired, since there are {counts}")
    rows = list(zip(*columns.values(), strict=True)) or [()]
    if len(columns) > 1:
        click.echo("\n".join(f"paired {' '.join(row)}" for row in rows), err=True)
    shared = [column[0] for name, column in values.items() if name not in varying]
    return [[*row, *shared] for row in rows]


def _print(result: Result, written: Sequence[Path], as_json: bool) -> None:
    click.echo(report(result) if as_json else summary(result, written), nl=False)
