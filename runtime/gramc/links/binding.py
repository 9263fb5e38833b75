"""Binds a run's data to a visual grammar, and checks all of it before any work starts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gramc.backend import compiled
from gramc.backend.arrays import Array, first_index, numbers
from gramc.graph.bind import bind_params
from gramc.links.film import frames_of, in_film, stride_of
from gramc.links.law import Law, law_of
from gramc.links.marks import Mark, marks_of
from gramc.links.measured import directions_of, errors_of
from gramc.links.scene import DOTS, NEXT, Scene, scene_of, successors_of
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError, SourceError
from gramc_compiler.syntax import tree
from gramc_compiler.visual.form import Visual


@dataclass(frozen=True)
class Binding:
    """A visual grammar with the params and the dots of one run."""

    visual: Visual
    params: dict[str, Array]
    bound: tuple[str, ...]  # the params that were given
    dimensions: int
    count: int | None  # of dots, where given or declared
    box: Array | None  # its sides, where a param gives them
    scene: Scene | None
    successors: Array | None
    marks: dict[str, Mark]
    film: int | None = None  # its length in frames, where the data or a param give it
    stride: int = 1  # the frames as given, to one that steps count

    def observed(self) -> Scene:
        if self.scene is None:
            raise DataError(f"the observation `{self.visual.dots}` is needed, but was not given")
        return self.scene

    def with_dots(self, rows: Array) -> "Binding":
        """With these of the observed dots alone, and their box."""
        points = self.observed().points[rows, : self.dimensions]
        return replace(self, scene=scene_of(points, self.box), count=len(rows))

    def law(self) -> Law:
        with self.blame():
            law = law_of(self.visual, self.params, self.dimensions)
            errors_of(law)
            return law

    @contextmanager
    def blame(self) -> Iterator[None]:
        """A fault that the file's own values do not have lies with the params that were given."""
        try:
            yield
        except SourceError as error:
            if not self.bound:
                raise
            given = ", ".join(f"{name} = {self.params[name]}" for name in self.bound)
            raise DataError(f"with {given}: {error.message} ({error.span})") from None


def _size(name: str, value: Any) -> int:
    size = numbers(name, value)
    if size.ndim or not (0 <= size < 2**53 and size == int(size)):
        raise DataError(f"the size of the axis `{name}` must be a whole number, not {size}")
    return int(size)


def _points(name: str, value: Any, dimensions: int) -> Array:
    if hasattr(value, "__len__") and np.ndim(value[:1] if isinstance(value, list) else value):
        if len(value) > DOTS.most:
            raise DataError(f"`{name}` passes {DOTS}")
        if len(value) == 0:
            return np.zeros((0, np.shape(value)[1] if np.ndim(value) == 2 else dimensions))
    points = numbers(name, value).astype(np.float64)
    if points.ndim != 2:
        raise DataError(f"`{name}` has shape {points.shape}, but needs a row for each dot")
    if not (fine := np.abs(points) < 1e30).all():
        raise DataError(
            f"`{name}` holds {points[~fine][0]:g} at {first_index(~fine)}; "
            "every dot needs a finite position, so leave out those that have none"
        )
    return points


def _box(params: Mapping[str, Array], dimensions: int) -> Array | None:
    box = params.get("box")
    if box is None:
        return None
    if box.shape not in ((), (dimensions,)) or not ((box > 0) & (box < np.inf)).all():
        raise DataError(f"`box` must be a length above 0, or one for each of {dimensions} sides")
    return np.broadcast_to(box, dimensions)


def _check_shapes(visual: Visual, params: Mapping[str, Array], dimensions: int) -> None:
    for length, span in visual.literal_lengths.items():
        if length != dimensions:
            raise DataError(f"`{span.text}` ({span}) does not suit dots in {dimensions} dimensions")
    for label, (name, index) in visual.entries.items():
        shape = params[name].shape
        if name in visual.vectors and shape != (dimensions,):
            raise DataError(f"`{name}` has {shape[0]} components, but dots have {dimensions}")
        if name not in visual.vectors and any(
            not -size <= at < size for at, size in zip(index, shape, strict=True)
        ):
            raise DataError(f"`{name}` has shape {shape}, and so no entry `{label}`")


def _with_attached(binding: Binding, data: Mapping[str, Any]) -> Binding:
    """Adds what is observed with each dot."""
    visual, scene = binding.visual, binding.scene
    for name in filter(None, (visual.frames, visual.directions)):
        if (name in data) != (scene is not None):
            given, missing = (name, visual.dots) if scene is None else (visual.dots, name)
            raise DataError(f"`{given}` needs `{missing}`, with a row for each dot")
    if scene is None:
        film = binding.params.get("frames") if visual.frames else None
        if film is not None and (film.ndim or not 1 <= film <= DOTS.most or film % 1):
            raise DataError(f"`frames` must be a whole number from 1 to {DOTS.most:,}")
        return replace(binding, film=None if film is None else int(film))
    if name := visual.directions or "":
        shape = len(scene), binding.dimensions
        scene = replace(scene, directions=directions_of(name, data[name], shape, visual.angles))
    if visual.frames:
        frames = frames_of(visual.frames, data[visual.frames], len(scene))
        stride = stride_of(visual, frames)
        scene = replace(scene, frames=(frames := in_film(frames // stride)))
        binding = replace(binding, film=int(frames[:1].sum()) + 1, stride=stride)
    return replace(binding, scene=scene)


def bind(declarations: Declarations, data: Mapping[str, Any]) -> Binding:
    labelled = isinstance(data, Mapping) and NEXT in data and NEXT not in declarations.kinds
    constants, origin = bind_params(
        declarations, {name: data[name] for name in data if name != NEXT} if labelled else data
    )
    visual: Visual = compiled.stage("pipeline:visual", origin)
    params, axes = dict(constants.params), (visual.count_axis, visual.dimension_axis)
    sizes = {axis: _size(axis, data[axis]) for axis in axes if axis in data}
    declared = {
        axis.name.text: constants.integer(axis.size)
        for axis in declarations.all(tree.Axis)
        if axis.size is not None
    }
    implied = [*visual.literal_lengths, *(len(params[name]) for name in visual.vectors), 2]
    defaults = {visual.dimension_axis: implied[0]} | declared | sizes
    points = None
    if visual.dots in data:
        points = _points(visual.dots, data[visual.dots], defaults[visual.dimension_axis])
        for axis, size in zip(axes, points.shape, strict=True):
            if sizes.setdefault(axis, size) != size:
                raise DataError(
                    f"`{visual.dots}` has shape {points.shape}, but `{axis}` is {sizes[axis]}"
                )
    count, dimensions = (defaults | sizes).get(axes[0]), (defaults | sizes)[axes[1]]
    if dimensions not in (2, 3):
        raise DataError(f"dots have 2 or 3 coordinates, but `{axes[1]}` is {dimensions}")
    if count is not None and count > DOTS.most:
        raise DataError(f"{count:,} dots pass {DOTS}")
    _check_shapes(visual, params, dimensions)
    box = _box(params, dimensions)
    binding = Binding(
        visual,
        params,
        tuple(name for name in params if name in data),
        dimensions,
        count,
        box,
        None if points is None else scene_of(points, box),
        successors_of(data[NEXT], count or np.size(data[NEXT])) if labelled else None,
        marks_of(declarations, params),
    )
    return _with_attached(binding, data)
