"""The data sets that one command stands for: the files of a glob, the scenes of `--by`, records.

In come the assignments. Out come those that all sets share, and a row of the others for each set.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np

from gramc.backend.arrays import Array
from gramc.cli.bindings import Bindings, split
from gramc.cli.values import matches, parse_file
from gramc.io import names, records
from gramc.io.zarrs import is_zarr
from gramc.model import Model
from gramc_compiler.errors import DataError


@dataclass(frozen=True)
class Assignments:
    shared: list[str]
    varying: list[list[str]]  # for each data set; none where nothing varies
    by_record: bool = False  # whether each of those rows stands for the records of its files

    def paths(self) -> list[list[Path]]:
        return [[path_of(assignment) for assignment in row] for row in self.varying]


def expand(model: Model, assignments: Sequence[str], repeats: bool = False) -> Assignments:
    """Parts the assignments into shared and varying: globs and, with `repeats`, repeated names."""
    values: dict[str, list[str]] = {}
    varying, by_record = set(), False
    for name, text in (split(model, assignment) for assignment in assignments):
        if name in values and not repeats:
            raise DataError(f"`{name}` is given twice. For many files, give a glob in quotes.")
        files = matches(text)
        own = [f"{name}={value}" for value in (map(str, files) if files else [text])]
        several = any(
            holds_records(model, each) and records.has_several(path_of(each)) for each in own
        )
        if files or name in values or several:
            varying.add(name)
        by_record |= several
        values.setdefault(name, []).extend(own)
    columns = {name: column for name, column in values.items() if name in varying}
    if len({len(column) for column in columns.values()}) > 1:
        counts = ", ".join(f"{len(column)} for `{name}`" for name, column in columns.items())
        raise DataError(f"the files cannot be paired, since there are {counts}")
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    if len(columns) > 1:
        click.echo("\n".join(f"paired {' '.join(row)}" for row in rows), err=True)
    shared = [each[0] for name, each in values.items() if name not in varying]
    return Assignments(shared, rows, by_record)


def holds_records(model: Model, assignment: str) -> bool:
    """Whether it gives a line from a FASTA or FASTQ file. On two axes, the records are rows."""
    name, _, text = assignment.partition("=")
    is_sequence = text.lower().endswith(records.SUFFIXES) and path_of(assignment).is_file()
    return is_sequence and len(model.axes_of(name)) == 1


def path_of(assignment: str) -> Path:
    return parse_file(assignment.partition("=")[2]).path


def with_whole_path(assignment: str) -> str:
    """The assignment with an absolute path, since a worker may have another working folder."""
    name, _, text = assignment.partition("=")
    value = parse_file(text)
    is_file = (bool(value.path.suffix) and value.path.is_file()) or is_zarr(value.path)
    return f"{name}={value._replace(path=value.path.absolute())}" if is_file else assignment


@dataclass(frozen=True)
class SceneRows:
    name: str
    bindings: Bindings
    rows: dict[str, Array]  # those that it takes from each table


def scenes(whole: Bindings, by: str, reserved: Sequence[str] = ()) -> list[SceneRows]:
    """A data set for each value of the column, from every table that has it."""
    groups = _groups(whole, by)
    labels = list(dict.fromkeys(label for rows in groups.values() for label in rows))
    found = []
    for label, scene_name in zip(labels, names.distinct(labels, reserved), strict=True):
        rows = {name: np.array(groups[name].get(label, []), int) for name in groups}
        bindings = whole.copy()
        for name, own in rows.items():
            table = whole.sources[name]
            sheet = table.sheet and table.sheet.only(own.tolist())
            bindings.sources[name] = replace(table, array=table.array[own], sheet=sheet)
            bindings.data[name] = whole.data[name][own]
        found.append(SceneRows(scene_name, bindings, rows))
    return found


def _groups(whole: Bindings, by: str) -> dict[str, dict[str, list[int]]]:
    sheets = {name: s.sheet for name, s in whole.sources.items() if s.sheet and s.sheet.picked}
    if not sheets:
        raise DataError("`--by` needs a table whose columns are picked, as in `file.csv:x,y`")
    column = by if any(sheet.has(by) for sheet in sheets.values()) else by.lstrip("_")
    holders = {name: sheet for name, sheet in sheets.items() if sheet.has(column)}
    groups: dict[str, dict[str, list[int]]] = {}
    # Where no table has the column, looking it up says what there is.
    for name, sheet in (holders or sheets).items():
        groups[name] = {}
        for number, label in enumerate(sheet.column(column)):
            groups[name].setdefault(label, []).append(number)
    return groups
