"""The picture of a result: data, then fields and their probabilities, then checks of the labels.

In come a `Result` and its backdrop. Out comes a Pillow image, with cuts or a stretch of each array.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from PIL import Image

from gramc.backend.arrays import Array
from gramc.graph.arrays import is_text, positions_of
from gramc.pictures import checks, panels, strips, traces
from gramc.pictures.backdrop import Backdrop
from gramc.pictures.cuts import Cut, Index, VoxelGrid
from gramc.pictures.panels import Panel
from gramc.result import Result, first_draw, heading
from gramc_compiler.ir.program import Symbol

MOST_DATA, MOST_FIELDS, MOST_GRID_DRAWS, MOST_LINE_DRAWS, MOST_SITES = 3, 6, 3, 12, 250
Axes = tuple[str, ...]


def picture(result: Result, backdrop: Backdrop) -> Image.Image | None:
    caption = heading(result.task, result.method, result.approximate, result.seed)
    page = _Page(result, backdrop)
    if backdrop.dots is not None and not page.under_dots:
        dots = result.get(backdrop.dots, backdrop.data.get(backdrop.dots))
        return None if dots is None else _curves(result, dots, caption)
    if not (groups := [*page.groups()]):
        return None
    made = [panel for group in groups for panel in group]
    if any(panel.image.width == panels.STRIP_WIDTH for panel in made):
        return panels.side_by_side(made, 1, caption)
    if len(made) == len(groups):
        return panels.side_by_side(made, 2 if len(made) == 4 else 3, caption)
    # Each volume has a row to itself.
    planes = [group[0] for group in groups if len(group) == 1]
    rows = [group for group in groups if len(group) > 1]
    return panels.in_rows(rows + [planes[n : n + 3] for n in range(0, len(planes), 3)], caption)


def _curves(result: Result, dots: Array, caption: str) -> Image.Image:
    from gramc.links.picture import draw_curves

    points = first_draw(np.asarray(dots), 2)
    axis, owners = result.get("axis"), result.get("axis_curve")
    return draw_curves(
        points,
        first_draw(result["next"]),
        result.get("link"),
        caption,
        axis=axis,
        axis_curve=owners,
    )


@dataclass(frozen=True, eq=False)
class _Labels:
    """The array that a picture checks."""

    name: str
    grid: VoxelGrid
    array: Array
    symbols: tuple[Symbol, ...]  # none if it numbers objects
    probabilities: Array | None
    true: Array | None

    def positions(self, part: Array) -> Array:
        return positions_of(part, self.symbols) if self.symbols else part

    def interest(self, index: Index) -> Array:
        if self.probabilities is not None:
            return checks.doubt(self.probabilities[index])
        return checks.borders(self.array[index])


@dataclass(frozen=True)
class _Page:
    result: Result
    backdrop: Backdrop

    def groups(self) -> Iterator[list[Panel]]:
        """Each shows one thing: in one panel, or in three for a volume."""
        for name, array in [*self.data.items()][:MOST_DATA]:
            yield self._data_panels(name, array)
        for name in [name for name in self.result.fields if name in self.result][:MOST_FIELDS]:
            yield from self._field_groups(name)
        if self.under_dots:
            yield from self._traces(self.under_dots)
        elif self.labels:
            yield from self._checks(self.labels)

    @cached_property
    def under_dots(self) -> str | None:
        """The first image on whose plane the dots lie."""
        axes, dots = self.backdrop.axes, self.result.get(self.backdrop.dots or "")
        if dots is None or dots.shape[-1] != 2 or "curve" not in self.result:
            return None
        return next((name for name in self.data if len(axes[name]) == 2), None)

    def _traces(self, under: str) -> Iterator[list[Panel]]:
        result, image = self.result, self.data[under]
        dots = first_draw(result[str(self.backdrop.dots)], 2)
        next, curve, kind = (first_draw(result[name]) for name in ("next", "curve", "kind"))
        inks = panels.colours(1 + checks.OBJECT_COLOURS)
        inks[0] = panels.FAINT
        coloured = np.where(curve < 0, 0, 1 + curve % checks.OBJECT_COLOURS)
        shown: dict[str, tuple[Array, list[Any]]] = {"curves": (coloured, [])}
        if (last := kind.max(initial=0)) > 0:
            shown["kinds"] = 1 + kind, [*panels.legend_of(range(-1, last + 1))[1:]]
        for title, (numbers, legend) in shown.items():
            panel = panels.grey_panel(f"{title} over {under}", image)
            yield [traces.traced(panel, image.shape, dots, next, inks[numbers], legend)]

    @cached_property
    def data(self) -> dict[str, Array]:
        result, axes = self.result, self.backdrop.axes
        made = {n: first_draw(result[n], len(axes[n])) for n in axes if n in result}
        # Beside images, what has one axis is such as a scanner's angles.
        least = 1 + all(len(field.axes) > 1 for field in result.fields.values())
        of_dots = self.backdrop.dots and axes[self.backdrop.dots][0]
        return {
            name: np.asarray(array)
            for name, array in {**self.backdrop.data, **made}.items()
            if name not in result.fields and len(axes.get(name, ())) >= least
            if not is_text(array) and np.ndim(array) and axes[name][0] != of_dots
        }

    @cached_property
    def labels(self) -> _Labels | None:
        """The first that number objects, or else the first field of symbols, on a grid."""
        result, backdrop = self.result, self.backdrop
        discrete = {name: field.axes for name, field in result.fields.items() if field.symbols}
        for name, axes in {**backdrop.objects, **discrete}.items():
            if name in result and len(axes) > 1:
                array = first_draw(result[name], len(axes))
                symbols = result.fields[name].symbols if name in discrete else ()
                alike = (n for n in (name, *discrete) if discrete.get(n) == axes)
                doubted = (result.probabilities[n] for n in alike if n in result.probabilities)
                grid, true = (
                    VoxelGrid(axes, array.shape, backdrop.spacing),
                    backdrop.truths.get(name),
                )
                return _Labels(name, grid, array, symbols, next(doubted, None), true)
        return None

    @cached_property
    def _labels_cuts(self) -> list[Cut]:
        return self.labels.grid.cuts(self.labels.interest) if self.labels else []

    def _cuts(self, axes: Axes, shape: tuple[int, ...]) -> list[Cut]:
        """Only a field's axes are taken for a volume's: a sinogram's are not."""
        grid = VoxelGrid(axes, shape[: len(axes)], self.backdrop.spacing)
        if self.labels and axes == self.labels.grid.axes:
            return self._labels_cuts
        is_space = any(field.axes == axes for field in self.result.fields.values())
        return grid.cuts() if is_space else [grid.plane()]

    def _drawn(
        self, make: Callable[..., Panel], title: str, array: Array, axes: Axes
    ) -> list[Panel]:
        cuts = self._cuts(axes, array.shape)
        return _with_one_legend([make(c.titled(title), array[c.index], size=c.size) for c in cuts])

    def _data_panels(self, name: str, array: Array) -> list[Panel]:
        axes = self.backdrop.axes[name]
        if symbols := self._scored_symbols(name):
            return self._probabilities(name, array, axes[:-1], symbols)
        grids = [*self.backdrop.objects.values(), *(f.axes for f in self.result.fields.values())]
        for own in grids:
            if len(own) > 1 and self._is_image(name, own):
                return self._drawn(panels.grey_panel, name, array, own)
        return self._numbers(name, first_draw(array, len(axes)), axes)

    def _scored_symbols(self, name: str) -> tuple[Symbol, ...]:
        """Those of the field whose probabilities some data hold, if they do."""
        array = self.data[name]
        for field in self.result.fields.values():
            if field.axes == self.backdrop.axes[name][:-1] and array.shape[-1] == len(
                field.symbols
            ):
                some = array[tuple(slice(None, None, 1 + n // 16) for n in array.shape[:-1])]
                if np.allclose(some.sum(axis=-1), 1, atol=0.05):
                    return field.symbols
        return ()

    def _is_image(self, name: str, axes: Axes) -> bool:
        """Whether some data have a grey value or a colour at each site."""
        fits = self.backdrop.axes[name][: len(axes)] == axes
        channels = self.data[name].shape[len(axes) :]
        return fits and channels in ((), (2,), (3,), (4,)) and not self._scored_symbols(name)

    def _numbers(self, title: str, array: Array, axes: Axes) -> list[Panel]:
        if len(axes) == 1:
            return [strips.signal_panel(*_stretch(title, array))]
        return self._drawn(panels.grey_panel, title, array, axes)

    def _probabilities(
        self, title: str, array: Array, axes: Axes, symbols: Sequence[Symbol]
    ) -> list[Panel]:
        if len(axes) == 1:
            return [strips.share_panel(*_stretch(title, array), symbols)]
        return self._drawn(partial(panels.probability_panel, symbols=symbols), title, array, axes)

    def _field_groups(self, name: str) -> Iterator[list[Panel]]:
        result, field = self.result, self.result.fields[name]
        axes, symbols = field.axes, field.symbols
        draws = result[name] if result[name].ndim > len(axes) else result[name][None]
        if len(axes) == 1 and symbols:
            shown = draws[:MOST_LINE_DRAWS]
            part = f"{len(shown)} of " * (len(shown) < len(draws))
            counted = name if len(draws) == 1 else f"{name}, {part}{len(draws):,} draws"
            title, view = _stretch(counted, shown.T)
            yield [strips.word_panel(title, view.T, symbols)]
        else:
            for number, draw in enumerate(draws[:MOST_GRID_DRAWS]):
                title = name if len(draws) == 1 else f"{name}, draw {number + 1} of {len(draws):,}"
                if symbols:
                    made = self._drawn(
                        partial(panels.label_panel, symbols=symbols), title, draw, axes
                    )
                    yield [replace(panel, legend=()) for panel in made] if number else made
                elif field.circular and len(axes) > 1:
                    yield self._drawn(panels.angle_panel, title, draw, axes)
                else:
                    yield self._numbers(title, draw, axes)
        if name in result.sd:
            yield self._numbers(f"sd of {name}", result.sd[name], axes)
        if name in result.probabilities:
            title = f"probabilities of {name}"
            yield self._probabilities(title, result.probabilities[name], axes, symbols)

    def _checks(self, labels: _Labels) -> Iterator[list[Panel]]:
        grid, cuts = labels.grid, self._labels_cuts
        under = next((name for name in self.data if self._is_image(name, grid.axes)), None)
        if not labels.symbols:
            yield self._drawn(checks.object_panel, labels.name, labels.array, grid.axes)
        if labels.probabilities is not None:
            yield self._drawn(checks.doubt_panel, "doubt", labels.probabilities, grid.axes)
        if labels.true is not None:
            yield _with_one_legend([_errors(labels, labels.true, cut) for cut in cuts])
        crop = grid.crop(cuts[0], labels.interest)
        if under:
            title = f"{labels.name} over {under}"
            made = [_outlines(title, labels, self.data[under], cut) for cut in cuts]
            if crop:
                spans = [each for each in crop.index if isinstance(each, slice)]
                made[0] = checks.framed(made[0], labels.array[cuts[0].index].shape, *spans)
            yield made
            if crop:
                yield [_outlines("crop", labels, self.data[under], crop)]
        elif crop:
            title, part = crop.titled(labels.name), labels.array[crop.index]
            make = partial(panels.label_panel, symbols=labels.symbols)
            yield [(make if labels.symbols else checks.object_panel)(title, part, size=crop.size)]


def _outlines(title: str, labels: _Labels, image: Array, cut: Cut) -> Panel:
    under = panels.grey_panel(title, image[cut.index], cut.size)
    positions = labels.positions(checks.at_pixels(labels.array[cut.index], cut.size))
    inks = panels.colours(len(labels.symbols) or 2)
    return Panel(cut.titled(title), checks.outlined(under, positions, inks))


def _errors(labels: _Labels, true: Array, cut: Cut) -> Panel:
    found, of_objects = labels.array[cut.index], len(labels.symbols) <= 2
    found = labels.positions(found) if of_objects else found
    title = cut.titled(f"{labels.name} against the truth")
    return checks.error_panel(title, found, true[cut.index], of_objects, cut.size)


def _with_one_legend(made: list[Panel]) -> list[Panel]:
    first, *rest = made
    return [first, *(replace(p, legend=()) if p.legend == first.legend else p for p in rest)]


def _stretch(title: str, array: Array) -> tuple[str, Array]:
    """The start of a long line."""
    if len(array) > MOST_SITES:
        return f"{title}, first {MOST_SITES} of {len(array):,} sites", array[:MOST_SITES]
    return title, array
