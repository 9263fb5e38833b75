"""`--scan`: lists of values in; a data set for each combination, a table and a plot out."""

import csv
import io
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gramc.cli.batch import Batch, DataSet
from gramc.cli.bindings import Bindings, split
from gramc.cli.data_sets import with_whole_path
from gramc.cli.summary import table
from gramc.cli.values import parse_literal
from gramc.io import names
from gramc.io.atomic import check_writable, write_bytes
from gramc.io.report import REPORT
from gramc.model import Model
from gramc_compiler.errors import DataError

TABLE, PLOT = "scan.csv", "scan.png"
MOST_POINTS = 100_000


@dataclass(frozen=True)
class ScanPoint:
    values: dict[str, float]  # of the scanned names
    measures: dict[str, tuple[float, float]]  # each single number, and its error


def scanned_values(
    model: Model, scans: Sequence[str], shared: Sequence[str]
) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    taken = {split(model, assignment)[0] for assignment in shared}
    for name, text in (split(model, each) for each in scans):
        if name in found or name in taken:
            raise DataError(f"`{name}` is given twice")
        values = parse_literal(text)
        if values is None or np.ndim(values) > 1 or not np.size(values):
            raise DataError(f"`--scan {name}={text}` needs a list of numbers, such as {name}=1,2,3")
        found[name] = list(dict.fromkeys(values if np.ndim(values) else [values]))
    if np.prod([len(each) for each in found.values()], dtype=float) > MOST_POINTS:
        raise DataError(f"this scan passes the limit of {MOST_POINTS:,} runs")
    return found


def run_scan(
    batch: Batch, scans: dict[str, list[Any]], shared: Sequence[str], base: Bindings
) -> None:
    """Runs every combination, the first name changing fastest. The batch then shows the table."""
    combinations = itertools.product(*reversed(scans.values()))
    points = [dict(zip(scans, each[::-1], strict=True)) for each in combinations]
    rows = [[f"{name}={value}" for name, value in point.items()] for point in points]
    labels = names.distinct([",".join(row) for row in rows], [REPORT, TABLE, PLOT])
    common = list(map(with_whole_path, shared))
    batch.check_folders(labels)
    if batch.folder is not None:
        check_writable([batch.folder / TABLE, batch.folder / PLOT], batch.inputs)
    sets = zip(labels, rows, strict=True)
    batch.run(
        [DataSet(label, base, common + row, [base.data, *common, *row]) for label, row in sets]
    )
    done = [
        ScanPoint(point, _numbers(batch.reports[label]))
        for label, point in zip(labels, points, strict=True)
        if label in batch.reports
    ]
    if done:
        batch.table = table(_printed(done))
        if batch.folder is not None:
            batch.written += _write(batch.folder, done)


def _numbers(report: Mapping[str, Any]) -> dict[str, tuple[float, float]]:
    """What a run found that is one number. JSON holds NaN as null, and infinities as text."""
    found = {name: each for name, each in report["measures"].items() if "value" in each}
    if "value" in report:
        found[report["task"]] = {"error": 0} | dict(report)
    return {n: tuple(np.array([m["value"], m["error"]], float).tolist()) for n, m in found.items()}


def _printed(points: list[ScanPoint]) -> list[list[str]]:
    rows = [
        [
            *map(str, point.values.values()),
            *(f"{v:.6g} ± {e:.2g}" for v, e in point.measures.values()),
        ]
        for point in points
    ]
    return [[*points[0].values, *points[0].measures], *rows]


def _write(folder: Path, points: list[ScanPoint]) -> list[Path]:
    from gramc.pictures.plots import scan_picture

    measures, text = list(points[0].measures), io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*points[0].values, *(n + end for n in measures for end in ("", ".error"))])
    writer.writerows([*p.values.values(), *itertools.chain(*p.measures.values())] for p in points)
    write_bytes(folder / TABLE, text.getvalue().encode())
    across, *others = points[0].values
    curves: dict[str, dict[str, list[tuple[float, float, float]]]] = {n: {} for n in measures}
    for point in points:
        label = ", ".join(f"{name} = {point.values[name]}" for name in others)
        for name, (value, error) in point.measures.items():
            curves[name].setdefault(label, []).append((point.values[across], value, error))
    if measures:
        scan_picture(across, curves).save(picture := io.BytesIO(), "PNG")
        write_bytes(folder / PLOT, picture.getvalue())
    return [folder / TABLE, *[folder / PLOT] * bool(measures)]
