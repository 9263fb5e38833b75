"""The folder that a tiled run writes.

In comes a `TiledResult`. Out come `NAME.zarr` for each of its arrays, the tables and the report.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gramc.io import objects, zarrs
from gramc.io.atomic import check_writable, write_bytes
from gramc.io.loaded import Loaded
from gramc.io.report import REPORT, clear_earlier, params_archive, write_report
from gramc.io.write import OutputFolder
from gramc.tiles import tables
from gramc.tiles.run import TiledResult
from gramc.tiles.workspace import Workspace
from gramc_compiler.errors import DataError


@dataclass(frozen=True)
class TiledOutput:
    plain: OutputFolder  # of the same run without tiles, whose names it keeps
    sources: Mapping[str, Loaded]
    inputs: Sequence[Path]

    def path_of(self, array: str) -> Path:
        """An array's name may be a field's, with more after a dot."""
        owner, dot, part = array.partition(".")
        return self.plain.folder / f"{self.plain.stems[owner]}{dot}{part}{zarrs.SUFFIX}"

    def check(self, arrays: Iterable[str]) -> None:
        plain, report = self.plain, self.plain.folder / REPORT
        files = [*plain.object_tables.values(), *plain.thickness_tables.values()]
        paths = [report, params_archive(report), *(plain.folder / file for file in files)]
        check_writable(paths, self.inputs)
        for path in map(self.path_of, arrays):
            if any(each.resolve().is_relative_to(path.resolve()) for each in self.inputs):
                raise DataError(f"{path} is an input, and would be overwritten. Choose another -o.")
            if path.exists() and not zarrs.is_zarr(path):
                raise DataError(f"{path} cannot be written, since it is there and is no Zarr")

    def write(self, tiled: TiledResult, space: Workspace) -> tuple[list[Path], dict[str, int]]:
        """The files, and how many objects each `components` has."""
        folder = self.plain.folder
        # Of the arrays, the report and the tables' headers need only the shapes.
        tiled = replace(
            tiled, result=replace(tiled.result, arrays={**tiled.result, **tiled.stored})
        )
        texts, counts = self._tables(tiled, space)
        clear_earlier(folder, self.inputs)
        # Once its arrays begin to leave it, the workspace is no longer one to resume from.
        space = replace(space, folder=space.folder.rename(space.folder.with_suffix(".finished")))
        written = [self._publish(name, tiled, space) for name in tiled.stored]
        for file, text in texts.items():
            write_bytes(folder / file, text)
            written.append(folder / file)
        return written + write_report(folder / REPORT, tiled.result, beside=written), counts

    def _tables(
        self, tiled: TiledResult, space: Workspace
    ) -> tuple[dict[str, bytes], dict[str, int]]:
        plain, image, grid, texts, counts = self.plain, tiled.image, tiled.grid, {}, {}
        for name, file in plain.object_tables.items():
            images = plain.intensities(name, tiled.result, image.given)
            sums = tables.summed_objects(image, grid, name, images, space)
            calibration = plain.calibration(name, self.sources)
            texts[file] = objects.objects_table(sums, image.axes[name], calibration)
            counts[name] = len(sums.totals) - 1
        for name, file in plain.thickness_tables.items():
            field, across = tiled.result.fields[name], plain.layers[name]
            texts[file] = objects.thickness_table(
                tables.summed_layers(image, grid, name, across, space),
                field.axes,
                field.axes.index(across),
                field.symbols,
                plain.calibration(name, self.sources),
            )
        return texts, counts

    def _publish(self, name: str, tiled: TiledResult, space: Workspace) -> Path:
        owner, path = name.partition(".")[0], self.path_of(name)
        axes, field = tiled.image.axes[owner], tiled.result.fields.get(owner)
        described: dict[str, Any] = {"axes": axes}
        described |= {"symbols": field.symbols} if field and field.symbols else {}
        source = self.plain.source_like(owner, self.sources)
        zarrs.publish(space.path_of(name), path, described, source, len(axes))
        return path
