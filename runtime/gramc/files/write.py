"""The folder that `-o` writes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gramc.files import archives, images, tables, volumes, words
from gramc.files.atomic import write_bytes, writing
from gramc.files.loaded import Array, Loaded
from gramc.files.report import report
from gramc.result import Result

RESULT = "result"
RESULT_SUFFIXES = (".npz", ".png", ".json")
ARRAY_SUFFIXES = (".txt", ".fasta", ".csv", ".npy", ".png", ".tif", ".nii.gz", ".fits")


@dataclass(frozen=True)
class Output:
    folder: Path
    axes: Mapping[str, tuple[str, ...]]  # of the model's fields, inputs and observations
    names: tuple[str, ...]  # those that get a file of their own
    sources: Mapping[str, Loaded]  # those that were read from files

    def possible_paths(self) -> list[Path]:
        """All that `write` might touch, known before there is a result."""
        stems = _stems(self.names).values()
        files = [RESULT + suffix for suffix in RESULT_SUFFIXES]
        files += [stem + suffix for stem in stems for suffix in ARRAY_SUFFIXES]
        return [self.folder / file for file in files]

    def write(self, result: Result, data: Mapping[str, Array]) -> list[Path]:
        """result.json comes last, so that a new one means a finished folder."""
        from gramc.files.picture import picture

        archive, image, summary = (self.folder / (RESULT + suffix) for suffix in RESULT_SUFFIXES)
        written = [archive]
        with writing(archive) as stream:
            archives.write_npz(stream, _all_arrays(result))
        for name, stem in _stems(self.names).items():
            if name in result:
                written += self._write_array(result, name, stem)
        if drawn := picture(result, data, self.axes):
            images.write_picture(image, drawn)
            written.append(image)
        write_bytes(summary, report(result).encode())
        return [*written, summary]

    def _write_array(self, result: Result, name: str, stem: str) -> Iterator[Path]:
        array, rank = _compact(result[name]), len(self.axes[name])
        if array.ndim > rank and len(array) == 1:
            array = array[0]
        source = self._source_like(name)
        symbols = result.fields[name].symbols if name in result.fields else ()
        from_words = source is not None and source.format == "words" and array.ndim == 2
        if symbols and (rank == 1 or from_words):
            texts = {".txt": words.as_text(array, symbols)}
            if words.is_nucleotides(symbols):
                texts[".fasta"] = words.as_fasta(array, symbols, name)
            for suffix, text in texts.items():
                write_bytes(path := self.folder / (stem + suffix), text.encode())
                yield path
        else:
            yield _write_numbers(self.folder / stem, array, rank, source)

    def _source_like(self, name: str) -> Loaded | None:
        """The first file on the same axes; failing that, the first with further axes after them."""
        axes = self.axes[name]
        alike = [other for other in self.sources if self.axes.get(other, ())[: len(axes)] == axes]
        if not alike:
            return None
        best = min(alike, key=lambda other: len(self.axes[other]))
        return self.sources[best]


def _write_numbers(stem: Path, array: Array, rank: int, source: Loaded | None) -> Path:
    kind, geometry = (source.format, source.geometry) if source else (None, None)
    draws = array.ndim > rank
    if kind == "nifti":
        with writing(path := Path(f"{stem}.nii.gz")) as stream:
            volumes.write_nifti(stream, array, draws, geometry)
    elif kind == "fits":
        with writing(path := Path(f"{stem}.fits")) as stream:
            volumes.write_fits(stream, array, geometry)
    elif kind == "numpy" or rank > 3:
        with writing(path := Path(f"{stem}.npy")) as stream:
            archives.write_npy(stream, array)
    elif rank == 1 or (kind == "table" and array.ndim == 2):
        with writing(path := Path(f"{stem}.csv")) as stream:
            tables.write_table(stream, array)
    elif kind == "png" and array.ndim == 2 and array.dtype.kind == "u":
        with writing(path := Path(f"{stem}.png")) as stream:
            images.write_png(stream, array)
    else:
        with writing(path := Path(f"{stem}.tif")) as stream:
            images.write_tiff(stream, array, draws, geometry)
    return path


def _all_arrays(result: Result) -> dict[str, Array]:
    """A dot is in no name of the language, so these keys cannot clash."""
    arrays = dict(result)
    arrays |= {f"{name}.probabilities": array for name, array in result.probabilities.items()}
    return arrays | {f"{name}.trace": array for name, array in result.trace.items()}


def _compact(array: Array) -> Array:
    """Integers in the smallest type that holds them and that image viewers open."""
    if array.dtype.kind == "f":
        return array
    low, high = int(array.min(initial=0)), int(array.max(initial=0))
    for kind in (np.uint8, np.uint16, np.int16, np.int32):
        if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max:
            return array.astype(kind, copy=False)
    return array


def _stems(names: Iterable[str]) -> dict[str, str]:
    """File names that differ from each other and from `result`, even where case is ignored."""
    stems, taken = {}, {RESULT}
    for name in names:
        stem = name
        while stem.casefold() in taken:
            stem += "_"
        stems[name] = stem
        taken.add(stem.casefold())
    return stems
