"""The folder that `-o` writes.

In come a `Result` and its data's sources. Out come the archive, a file for each field, the picture
and the report.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gramc.backend.arrays import Array
from gramc.io import archives, curves, formats
from gramc.io.atomic import write_bytes, writing
from gramc.io.loaded import Loaded
from gramc.io.names import distinct
from gramc.io.report import REPORT, params_archive, write_report
from gramc.pictures.backdrop import Backdrop
from gramc.result import Result, first_draw

RESULT = "result"
ARCHIVE, PICTURE = f"{RESULT}.npz", f"{RESULT}.png"
SUFFIXES = (*formats.SUFFIXES, ".tsv", ".dat", ".star", curves.CLUTTER)


@dataclass(frozen=True)
class OutputFolder:
    folder: Path
    axes: Mapping[str, tuple[str, ...]]  # of the model's fields, inputs and observations
    names: tuple[str, ...]  # those that get a file of their own
    dots: str | None = None  # the one of them that a visual grammar draws

    def possible_paths(self) -> list[Path]:
        """All that `write` might touch, known before there is a result."""
        stems = [stem + sd for stem in self.stems.values() for sd in ("", ".sd")]
        files = [ARCHIVE, PICTURE, REPORT, *(stem + end for stem in stems for end in SUFFIXES)]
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
        (self.folder / REPORT).unlink(missing_ok=True)
        written = [self.folder / ARCHIVE]
        with writing(written[0]) as stream:
            archives.write_npz(stream, _all_arrays(result))
        for name in self.names:
            if name == self.dots:
                dots = first_draw(np.asarray(result[name] if name in result else data[name]), 2)
                grouping = (first_draw(result[key]) for key in ("curve", "order"))
                written += self.write_curves(sources.get(name), dots, *grouping)
            elif name in result:
                written += self._write_field(name, result, sources)
        if not one_of_many and (picture := Backdrop(data, self.axes, self.dots).as_png(result)):
            write_bytes(self.folder / PICTURE, picture)
            written.append(self.folder / PICTURE)
        return written + write_report(self.folder / REPORT, result, data if one_of_many else ())

    def write_curves(self, source: Loaded | None, dots: Array, *grouping: Array) -> list[Path]:
        assert self.dots is not None
        sheet = source.sheet if source else None
        texts = curves.tables_of_curves(sheet, dots, *grouping)
        paths = [self.folder / (self.stems[self.dots] + end) for end in texts]
        for path, text in zip(paths, texts.values(), strict=True):
            write_bytes(path, text.encode())
        return paths

    @property
    def stems(self) -> dict[str, str]:
        return dict(zip(self.names, distinct(self.names, [RESULT]), strict=True))

    def _write_field(
        self, name: str, result: Result, sources: Mapping[str, Loaded]
    ) -> Iterator[Path]:
        stem, rank = self.folder / self.stems[name], len(self.axes[name])
        symbols = result.fields[name].symbols if name in result.fields else ()
        source = self._source_like(name, sources)
        yield from formats.write_array(stem, result[name], rank, symbols, source)
        if name in result.sd:
            yield from formats.write_array(Path(f"{stem}.sd"), result.sd[name], rank, (), source)

    def _source_like(self, name: str, sources: Mapping[str, Loaded]) -> Loaded | None:
        """The first file on the same axes; failing that, the first with further axes after them."""
        axes = self.axes[name]
        alike = [other for other in sources if self.axes.get(other, ())[: len(axes)] == axes]
        return sources[min(alike, key=lambda other: len(self.axes[other]))] if alike else None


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
