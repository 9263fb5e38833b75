"""Reads PETSIRD, the open format of list-mode PET, through its makers' library.

In comes a request for one part of a file. Out comes that input of `pet_list` or `pet_sensitivity`,
in millimetres, with places as (z, y, x).
"""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.io.loaded import Loaded, Request
from gramc_compiler.errors import did_you_mean

SUFFIX = ".petsird"
OF_EVENTS, OF_PAIRS = ("start", "end", "tof"), ("pair_start", "pair_end", "pair_efficiency")
PARTS = (*OF_EVENTS, "tof_fwhm", "tof_width", *OF_PAIRS)
MOST_PAIRS = 20_000_000  # of detectors; beyond that, an even sample stands for them all
_EVEN = 1e-3  # the share by which the widths of bins may differ


def read_petsird(request: Request) -> Loaded:
    if request.part not in PARTS:
        hint = did_you_mean(request.part or "", PARTS) or ""
        raise request.fault(
            f"pick a part with `{request.path.name}:PART`, of {', '.join(PARTS)}. {hint}".strip()
        )
    status = request.path.stat()
    scan, notes = _opened(Request(request.path), status.st_mtime_ns, status.st_size), []
    if request.part in OF_EVENTS:
        array = scan.events[OF_EVENTS.index(request.part)]
    elif request.part in OF_PAIRS:
        array = scan.pairs[OF_PAIRS.index(request.part)]
    else:
        array = np.array(scan.timing[request.part == "tof_width"])
    if request.part == "start" and scan.delayed:
        notes.append(f"the {scan.delayed:,} delayed events are left out: give a `background`")
    if request.part in ("start", "pair_start") and abs(scan.middle) > _EVEN:
        notes.append(f"z is measured from the detectors' middle, at {scan.middle:g} mm")
    return Loaded(array, "numpy", notes=tuple(f"{request.path}: {note}" for note in notes))


@lru_cache(1)
def _opened(request: Request, *_version: int) -> "_ListFile":
    """A command names one file for several parts, and the library takes long to read it."""
    return _ListFile(request)


def _centres(modules: Any) -> Array:
    """[module, element, xyz], for one type of module."""
    elements = modules.object.detecting_elements
    points = np.mean([corner.c for corner in elements.object.shape.corners], axis=0, dtype=float)
    for replicated in (elements, modules):
        moves = np.array([each.matrix for each in replicated.transforms], float)
        points = np.moveaxis(np.tensordot(points, moves[..., :3], (-1, -1)) + moves[..., 3], -2, 0)
    return np.asarray(points)


def _entry(table: Any, first: int, second: int) -> Any:
    """Of an optional table over pairs of types."""
    return table[first][second] if table else []


class _ListFile:
    def __init__(self, request: Request) -> None:
        self._request, self._library = request, request.library("petsird")
        with self._reader() as reader:
            self._scanner = scanner = reader.read_header().scanner
        centres = [_centres(each) for each in scanner.scanner_geometry.replicated_modules]
        heights = np.concatenate([each[..., 2].ravel() for each in centres])
        self.middle, self.delayed = float(heights.min() + heights.max()) / 2, 0
        self._places = [(c[..., ::-1] - (self.middle, 0, 0)).astype(np.float32) for c in centres]
        self._windows = [each.number_of_bins() for each in scanner.event_energy_bin_edges]
        self._types = [(a, b) for a in range(len(centres)) for b in range(a + 1)]

    def _reader(self) -> Any:
        path = str(self._request.path)
        return self._library.BinaryPETSIRDReader(path, skip_completed_check=True)

    def _edges(self, first: int, second: int) -> Array:
        return np.asarray(self._scanner.tof_bin_edges[first][second].edges, np.float32)

    @property
    def timing(self) -> tuple[float, float]:
        """The resolution and the width of a bin. A single bin is only the coincidence window."""
        if all(len(self._edges(*types)) <= 2 for types in self._types):
            return 0.0, 0.0
        resolutions = np.array([self._scanner.tof_resolution[a][b] for a, b in self._types])
        widths = np.concatenate([np.diff(self._edges(*types)) for types in self._types])
        for name, values in (("tofResolution", resolutions), ("tofBinEdges", widths)):
            if not 0 < values.max() <= values.min() * (1 + _EVEN):
                raise self._request.fault(
                    f"`{name}` gives widths from {values.min():g} to {values.max():g} mm, and "
                    "`rays` takes one above 0. Give the number yourself."
                )
        return float(resolutions.mean()), float(widths.mean())

    @cached_property
    def events(self) -> list[Array]:
        """The prompts' two ends and times of flight, in the file's order."""
        pieces = []
        for (a, b), rows in self._prompts():
            places = [self._places[n].reshape(-1, 3) for n in (a, b)]
            edges = self._edges(a, b)
            times = (edges[1:] + edges[:-1]) / 2 if len(edges) > 2 else np.zeros(1, np.float32)
            rows //= self._windows[a], self._windows[b], 1
            if (rows.max(axis=0) >= [*map(len, places), len(times)]).any():
                raise self._request.fault(
                    "an event names a detector or a bin that the header lacks"
                )
            pieces.append([table[row] for table, row in zip((*places, times), rows.T, strict=True)])
        if not pieces:
            raise self._request.fault("this file holds no prompt events")
        return [np.concatenate(each) for each in zip(*pieces, strict=True)]

    def _prompts(self) -> Iterator[tuple[tuple[int, int], Array]]:
        kinds, bed, self.delayed = self._library.TimeBlock, None, 0
        with self._reader() as reader:
            reader.read_header()
            for block in reader.read_time_blocks():
                if isinstance(block, kinds.BedMovementTimeBlock):
                    bed = block.value.transform if bed is None else bed
                    if block.value.transform != bed:
                        raise self._request.fault("the bed moves, and an image is of one position")
                elif isinstance(block, kinds.GantryMovementTimeBlock):
                    if not all(np.allclose(m.matrix, np.eye(3, 4)) for m in block.value.transforms):
                        raise self._request.fault("the gantry moves, and is taken to stand still")
                elif isinstance(block, kinds.EventTimeBlock):
                    for types in self._types:
                        self.delayed += len(_entry(block.value.delayed_events, *types))
                        if events := _entry(block.value.prompt_events, *types):
                            yield types, np.array([(*e.detection_bins, e.tof_idx) for e in events])

    def _in_coincidence(self, a: int, b: int) -> Array:
        """Rows of two modules and their symmetry group."""
        table = _entry(self._scanner.detection_efficiencies.module_pair_sgidlut, a, b)
        rows = (
            (m, n, table[m][n] if table else 0)
            for m in range(len(self._places[a]))
            for n in range(m + 1 if a == b else len(self._places[b]))
        )
        return np.array([row for row in rows if row[2] >= 0], int).reshape(-1, 3)

    @cached_property
    def pairs(self) -> list[Array]:
        """The two ends and the efficiency of each pair of detectors that can record an event."""
        modules = {types: self._in_coincidence(*types) for types in self._types}
        shapes = {
            (a, b): (len(rows), self._places[a].shape[1], self._places[b].shape[1])
            for (a, b), rows in modules.items()
        }
        stride = math.ceil(sum(map(math.prod, shapes.values())) / MOST_PAIRS) or 1
        random, pieces = np.random.default_rng(0), []
        for (a, b), shape in shapes.items():
            taken = np.arange(0, math.prod(shape), stride)
            taken += random.integers(stride, size=len(taken))
            row, e, f = np.unravel_index(taken[taken < math.prod(shape)], shape)
            m, n, group = modules[a, b][row].T
            efficiency = stride * self._efficiency((a, m, e), (b, n, f), group)
            kept = (efficiency > 0) & ((a > b) | (m > n) | (e > f))
            ends = self._places[a][m[kept], e[kept]], self._places[b][n[kept], f[kept]]
            pieces.append((*ends, efficiency[kept]))
        return [np.concatenate(each) for each in zip(*pieces, strict=True)]

    def _efficiency(
        self, first: tuple[int, Array, Array], second: tuple[int, Array, Array], group: Array
    ) -> Array:
        """Of detectors by type, module and element; summed over their energy windows."""
        given, factors = self._scanner.detection_efficiencies, []
        for kind, module, element in (first, second):
            shape = (*self._places[kind].shape[:2], self._windows[kind])
            own = given.detection_bin_efficiencies and given.detection_bin_efficiencies[kind]
            factors.append((np.reshape(own, shape) if own else np.ones(shape))[module, element])
        (a, _, e), (b, _, f) = first, second
        found = np.einsum("ni,nj->nij", *factors)
        if geometric := _entry(given.module_pair_efficiencies_vectors, a, b):
            sizes = len(geometric), -1, self._windows[a], self._places[b].shape[1], self._windows[b]
            found *= np.array([each.values for each in geometric]).reshape(sizes)[group, e, :, f]
        # The library's default for a factor that nobody set is 0.
        return np.asarray((given.calibration_factor or 1) * found.sum(axis=(1, 2)))
