"""A table's frame column: bindings with dots go in, and come out with their frames."""

from dataclasses import replace
from typing import Any, Protocol

import click
import numpy as np

from gramc.backend.arrays import Array
from gramc.io.loaded import Loaded
from gramc.io.sheets import Sheet
from gramc_compiler.errors import DataError


class Bound(Protocol):
    data: dict[str, Any]
    sources: dict[str, Loaded]


def _frames(sheet: Sheet, column: str) -> Array:
    cells = np.array(sheet.column(column), object)
    labels = dict.fromkeys(cells)
    for label in labels:
        try:
            labels[label] = float(label.replace(",", ".") if label.endswith(",0") else label)
        except ValueError:
            row = int((cells == label).argmax()) + 1
            raise DataError(f"dot {row:,} has `{label[:40]}` for its `{column}`") from None
    return np.fromiter(map(labels.__getitem__, cells), float, len(cells))


def bind_frames(bindings: Bound, dots: str, frames: str | None, in_scenes: bool) -> None:
    """Takes the frames from the dots' own table, or says that the model has no use for them."""
    sheet = bindings.sources[dots].sheet
    if sheet is None or (column := sheet.frame_column) is None or frames in bindings.data:
        return
    if frames:
        bindings.data[frames] = found = _frames(sheet, column)
        bindings.sources[frames] = Loaded(found, "table", sheet=replace(sheet, picked=(column,)))
    elif not in_scenes and column not in sheet.picked and len(set(sheet.column(column))) > 1:
        click.echo(
            f"note: this model ignores the column `{column}`, so all frames are one scene. "
            f"The model `tracks` follows dots through time, and `--by {column}` parts the frames.",
            err=True,
        )
