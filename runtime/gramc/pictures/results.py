"""The picture of a result: data, then fields, then probabilities.

In come a `Result` and its data. Out comes a Pillow image, with a plane or a stretch of each array.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL import Image

from gramc.backend.arrays import Array
from gramc.graph.arrays import is_text
from gramc.pictures import panels, strips
from gramc.pictures.backdrop import Backdrop
from gramc.pictures.panels import Panel
from gramc.result import Result, first_draw, heading

MOST_DATA, MOST_FIELDS, MOST_GRID_DRAWS, MOST_LINE_DRAWS, MOST_SITES = 3, 6, 3, 12, 250
Axes = tuple[str, ...]


def picture(result: Result, backdrop: Backdrop) -> Image.Image | None:
    data, axes, dots = backdrop.data, backdrop.axes, backdrop.dots
    caption = heading(result.task, result.method, result.approximate, result.seed)
    arrays = {**data, **{name: result[name] for name in axes if name in result}}
    if dots is not None:
        return _curves(result, arrays[dots], caption) if dots in arrays else None
    numeric = [name for name in arrays if axes.get(name) and not is_text(arrays[name])]
    shown = [name for name in numeric if name not in result.fields and np.ndim(arrays[name])]
    if all(len(field.axes) > 1 for field in result.fields.values()):
        shown = [name for name in shown if len(axes[name]) > 1]  # such as a scanner's angles
    made = [_data_panel(n, np.asarray(arrays[n]), axes[n], result) for n in shown[:MOST_DATA]]
    for name in [name for name in result.fields if name in result][:MOST_FIELDS]:
        made += _field_panels(name, result)
    if not made:
        return None
    has_strips = any(panel.image.width == panels.STRIP_WIDTH for panel in made)
    columns = 1 if has_strips else 2 if len(made) == 4 else 3
    return panels.side_by_side(made, columns, caption)


def _curves(result: Result, dots: Array, caption: str) -> Image.Image:
    from gramc.links.picture import draw_curves

    points = first_draw(np.asarray(dots), 2)
    return draw_curves(points, first_draw(result["next"]), result.get("link"), caption)


def _data_panel(name: str, array: Array, axes: Axes, result: Result) -> Panel:
    array = first_draw(array, len(axes))
    for field in result.fields.values():
        scores_symbols = field.axes == axes[:-1] and array.shape[-1] == len(field.symbols)
        if scores_symbols and np.allclose(_view(name, array, field.axes)[1].sum(-1), 1, atol=0.05):
            return _probabilities(name, array, field.axes, field.symbols)
    return _numbers(name, array, axes)


def _numbers(title: str, array: Array, axes: Axes) -> Panel:
    title, view = _view(title, array, axes)
    return strips.signal_panel(title, view) if len(axes) == 1 else panels.grey_panel(title, view)


def _field_panels(name: str, result: Result) -> Iterator[Panel]:
    axes, symbols = result.fields[name].axes, result.fields[name].symbols
    draws = result[name] if result[name].ndim > len(axes) else result[name][None]
    if len(axes) == 1 and symbols:
        shown = draws[:MOST_LINE_DRAWS]
        part = f"{len(shown)} of " * (len(shown) < len(draws))
        counted = name if len(draws) == 1 else f"{name}, {part}{len(draws):,} draws"
        title, view = _view(counted, shown.T, axes)
        yield strips.word_panel(title, view.T, symbols)
    else:
        for number, draw in enumerate(draws[:MOST_GRID_DRAWS]):
            counted = name if len(draws) == 1 else f"{name}, draw {number + 1} of {len(draws):,}"
            if symbols:
                panel = panels.label_panel(*_view(counted, draw, axes), symbols)
                yield replace(panel, legend=()) if number else panel
            elif result.fields[name].circular and len(axes) > 1:
                yield panels.angle_panel(*_view(counted, draw, axes))
            else:
                yield _numbers(counted, draw, axes)
    if name in result.sd:
        yield _numbers(f"sd of {name}", result.sd[name], axes)
    if name in result.probabilities:
        yield _probabilities(f"probabilities of {name}", result.probabilities[name], axes, symbols)


def _probabilities(title: str, array: Array, axes: Axes, symbols: tuple[int | str, ...]) -> Panel:
    make = strips.share_panel if len(axes) == 1 else panels.probability_panel
    return make(*_view(title, array, axes), symbols)


def _view(title: str, array: Array, axes: Axes) -> tuple[str, Array]:
    """The start of a long line, or the plane of the two longest axes, at the middle of the rest."""
    if len(axes) == 1 and len(array) > MOST_SITES:
        return f"{title}, first {MOST_SITES} of {len(array):,} sites", array[:MOST_SITES]
    left, places = list(axes), []
    while len(left) > 2:
        across = int(np.argmin(array.shape[: len(left)]))
        middle = array.shape[across] // 2
        places.append(f"{left.pop(across)} = {middle}")
        array = array[(slice(None),) * across + (middle,)]
    return f"{title} at {', '.join(places)}" if places else title, array
