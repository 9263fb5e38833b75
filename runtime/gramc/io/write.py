"""The folder that `-o` writes.

In come a `Result` and its data's sources. Out come the archive, a file for each field, tables of
objects and of layers, the picture and the report.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.arrays import is_text
from gramc.io import archives, curves, formats, objects
from gramc.io.atomic import write_bytes, writing
from gramc.io.lengths import sides
from gramc.io.loaded import Calibration, Loaded
from gramc.io.names import distinct
from gramc.io.report import REPORT, clear_earlier, params_archive, write_report
from gramc.pictures.backdrop import Backdrop
from gramc.pictures.png import as_png
from gramc.result import Result, first_draw

RESULT = "result"
ARCHIVE, PICTURE = f"{RESULT}.npz", f"{RESULT}.png"
OBJECTS, THICKNESS = "objects", "thickness"
MOST_CHANNELS = 16  # of an image whose mean intensities are listed
SUFFIXES = (*formats.SUFFIXES, ".tsv", ".dat", ".star", curves.CLUTTER, curves.TRACKS)


@dataclass(frozen=True)
class OutputFolder:
    folder: Path
    axes: Mapping[str, tuple[str, ...]]  # of the model's fields, inputs and observations
    names: tuple[str, ...]  # those that get a file of their own
    dots: str | None = None  # the one of them that a visual grammar draws
    objects: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the axes of such lets
    layers: Mapping[str, str] = field(default_factory=dict)  # layered fields, and across what axis
    inputs: tuple[Path, ...] = ()  # which stay, even if an earlier run wrote them
    truths: Mapping[str, Array] = field(default_factory=dict)  # of some arrays, for the picture
    frames: str | None = None  # the observation that gives each dot its time
    columns: tuple[str, ...] = ("curve", "order")  # of the result, which the table of dots gains
    dots_on_image: bool = False  # whether their coordinates are an array's indices

    def possible_paths(self) -> list[Path]:
        """All that `write` might touch, known before there is a result."""
        stems = [stem + sd for stem in self.stems.values() for sd in ("", ".sd")]
        files = [ARCHIVE, PICTURE, REPORT, *(stem + end for stem in stems for end in SUFFIXES)]
        files += [*self.object_tables.values(), *self.thickness_tables.values()]
        return [params_archive(self.folder / REPORT), *(self.folder / file for file in files)]

    def write(
        self,
        result: Result,
        data: Mapping[str, Array],
        sources: Mapping[str, Loaded],
        one_of_many: bool = False,
    ) -> list[Path]:
        """Writes the folder. result.json is removed first and written last, to mark it finished.

        `one_of_many` leaves out the picture, and the large params that were given.
        """
        clear_earlier(self.folder, self.inputs)
        written = [self.folder / ARCHIVE]
        with writing(written[0]) as stream:
            archives.write_npz(stream, _all_arrays(result))
        for name in self.names:
            if name == self.dots:
                known = {**data, **result}
                dots = first_draw(np.asarray(known[name]), 2)
                grouping = (first_draw(result[key]) for key in self.columns)
                written += self.write_curves(sources.get(name), dots, *grouping, data=known)
            elif name in result:
                written += self._write_field(name, result, sources)
        for name in (name for name in self.objects if name in result):
            written += self._write_objects(name, result, data, sources)
        for name in (name for name in self.layers if name in result):
            written.append(self._write_thicknesses(name, result, sources))
        spacing = self._spacing(sources)
        backdrop = Backdrop(data, self.axes, self.dots, self.objects, spacing, self.truths)
        if not one_of_many and (picture := as_png(backdrop, result)):
            write_bytes(self.folder / PICTURE, picture)
            written.append(self.folder / PICTURE)
        not_saved = data if one_of_many else ()
        return written + write_report(self.folder / REPORT, result, not_saved, written)

    def write_curves(
        self, source: Loaded | None, dots: Array, *grouping: Array, data: Mapping[str, Array] = {}
    ) -> list[Path]:
        assert self.dots is not None
        arrays = dict(zip(self.columns, grouping, strict=False))
        if self.frames and self.frames in data:
            arrays["frames"] = first_draw(np.asarray(data[self.frames], np.int64))
        if data.keys() >= {*curves.ON_AXIS}:
            arrays |= {name: data[name] for name in curves.ON_AXIS}
        sheet = source.sheet if source else None
        texts = curves.tables_of_curves(sheet, dots, on_image=self.dots_on_image, **arrays)
        paths = [self.folder / (self.stems[self.dots] + end) for end in texts]
        for path, text in zip(paths, texts.values(), strict=True):
            write_bytes(path, text.encode())
        return paths

    @property
    def stems(self) -> dict[str, str]:
        names = [*self.names, *self.objects]
        return dict(zip(names, distinct(names, [RESULT]), strict=True))

    @property
    def object_tables(self) -> dict[str, str]:
        return self._table_files(OBJECTS, self.objects)

    @property
    def thickness_tables(self) -> dict[str, str]:
        return self._table_files(THICKNESS, self.layers)

    def _table_files(self, kind: str, names: Collection[str]) -> dict[str, str]:
        """KIND.csv for the only one, unless a field might take that; or else NAME.KIND.csv."""
        free = kind not in map(str.casefold, self.names)
        return {
            name: f"{self.stems[name]}." * (not free or (len(names) > 1 and name != kind))
            + f"{kind}.csv"
            for name in names
        }

    def _write_objects(
        self, name: str, result: Result, data: Mapping[str, Array], sources: Mapping[str, Loaded]
    ) -> Iterator[Path]:
        axes, numbers, source = self.objects[name], result[name], self.source_like(name, sources)
        if len(axes) == 1 or (source and source.format == "table"):  # whose own file is the table's
            source = Loaded(numbers, "numpy")
        yield from formats.write_array(
            self.folder / self.stems[name], numbers, len(axes), (), source
        )
        shape, tables = numbers.shape[-len(axes) :], []
        images = {n: np.asarray(data[n]) for n in self.intensities(name, result, data)}
        for draw in numbers.reshape(-1, *shape):
            sums = objects.object_sums(draw, images)
            tables.append(objects.object_columns(sums, axes, self.calibration(name, sources)))
        write_bytes(path := self.folder / self.object_tables[name], objects.as_csv(tables))
        yield path

    def intensities(self, name: str, result: Result, data: Mapping[str, Array]) -> list[str]:
        """The images whose mean over each object is listed."""
        axes = self.objects[name]
        return [
            other
            for other, array in data.items()
            if other not in result.fields and self.axes.get(other, ())[: len(axes)] == axes
            if not is_text(array) and is_image_of(np.shape(array), result[name].shape[-len(axes) :])
        ]

    def _write_thicknesses(self, name: str, result: Result, sources: Mapping[str, Loaded]) -> Path:
        axes, symbols, labels = self.axes[name], result.fields[name].symbols, result[name]
        along, calibration = axes.index(self.layers[name]), self.calibration(name, sources)
        draws = labels.reshape(-1, *labels.shape[-len(axes) :])
        counts = (objects.thicknesses(draw, along, symbols) for draw in draws)
        tables = [objects.thickness_columns(c, axes, along, symbols, calibration) for c in counts]
        write_bytes(path := self.folder / self.thickness_tables[name], objects.as_csv(tables))
        return path

    def calibration(self, name: str, sources: Mapping[str, Loaded]) -> Calibration | None:
        return source.calibration if (source := self.source_like(name, sources)) else None

    def _spacing(self, sources: Mapping[str, Loaded]) -> dict[str, float]:
        """The step along each axis of space, from the first file that gives it."""
        found: dict[str, float] = {}
        for name, source in reversed(list(sources.items())):
            found |= sides(source.calibration, self.axes.get(name, ()))
        return found

    def _write_field(
        self, name: str, result: Result, sources: Mapping[str, Loaded]
    ) -> Iterator[Path]:
        stem, rank = self.folder / self.stems[name], len(self.axes[name])
        symbols = result.fields[name].symbols if name in result.fields else ()
        source = self.source_like(name, sources)
        yield from formats.write_array(stem, result[name], rank, symbols, source)
        if name in result.sd:
            yield from formats.write_array(Path(f"{stem}.sd"), result.sd[name], rank, (), source)

    def source_like(self, name: str, sources: Mapping[str, Loaded]) -> Loaded | None:
        """The first file on the same axes; failing that, the first with further axes after them.
        One that has units comes before all that have none, such as scribbles."""
        axes = self.objects.get(name) or self.axes[name]
        alike = [other for other in sources if self.axes.get(other, ())[: len(axes)] == axes]

        def rank(other: str) -> tuple[bool, int]:
            own = sources[other].calibration
            return not (own and any(own.units)), len(self.axes[other])

        return sources[min(alike, key=rank)] if alike else None


def is_image_of(shape: tuple[int, ...], grid: tuple[int, ...]) -> bool:
    """Whether an array has a value at each site of a grid, or one for each of a few channels."""
    return (
        shape[: len(grid)] == grid
        and shape[len(grid) :] <= (MOST_CHANNELS,)
        and len(shape) < len(grid) + 2
    )


def _all_arrays(result: Result) -> dict[str, Array]:
    """The archive's arrays by key. A dot is in no name of the language, so keys cannot clash."""
    parts = {
        "probabilities": result.probabilities,
        "sd": result.sd,
        "trace": result.trace,
        "gradient": result.gradient,
        "likelihood_gradient": result.likelihood_gradient,
    }
    more = {f"{name}.{part}": np.asarray(a) for part in parts for name, a in parts[part].items()}
    for name, found in result.measures.items():
        # Single numbers are in the report, and so is the energy of each draw.
        if result.task == "mean" or name != "energy":
            own = {part: value for part, value in vars(found).items() if np.ndim(value)}
            more |= {f"measures.{name}.{part}": value for part, value in own.items()}
    return {**result, **more}
