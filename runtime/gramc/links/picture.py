"""Pictures of dots and their curves."""

import colorsys
import math

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from gramc.backend.arrays import Array
from gramc.links.curves import Curves, broken_rule
from gramc.links.scene import successors_of
from gramc_compiler.errors import DataError

_OVERSAMPLING = 3  # drawn this much larger and then shrunk, which smooths the lines
_MARGIN, _TITLE_HEIGHT = 28, 34
_PAPER, _INK, _LONE, _FRAME = (255, 255, 255), (40, 44, 52), (150, 154, 162), (214, 217, 223)
_GOLDEN = (math.sqrt(5) - 1) / 2
_SWING, _TILT = math.radians(16), math.radians(18)  # enough to show the depth of the box
_MOST_COLOURS, _POINTS_AT_ONCE = 4096, 2**18
_MOST_DOTS_MARKED = 30_000  # beyond this, a curve's dots would hide its line


def _colours(numbers: Array) -> Array:
    """Hues a golden angle apart, so that no two early curves are alike."""
    palette = [
        colorsys.hls_to_rgb((0.59 + n * _GOLDEN) % 1, (0.44, 0.52, 0.36)[n // 3 % 3], 0.72)
        for n in range(min(len(numbers), _MOST_COLOURS))
    ]
    return np.asarray(255 * np.reshape(palette, (-1, 3))[numbers % _MOST_COLOURS])


def _ink(colour: Array) -> tuple[int, ...]:
    return tuple(map(int, colour))


def _draw_threads(image: Image.Image, starts: Array, ends: Array, inks: Array) -> None:
    """Thin lines, each over those before it. A pen would take a call for each."""
    top = np.full(image.height * image.width, -1, np.int32)
    counts = np.ceil(np.abs(ends - starts).max(axis=1)).astype(np.int64) + 1
    for part in np.array_split(np.arange(len(counts)), 1 + counts.sum() // _POINTS_AT_ONCE):
        own = counts[part]
        lines = np.repeat(part.astype(np.int32), own)
        along = np.arange(len(lines)) - np.repeat(own.cumsum() - own, own)
        strides = (ends[part] - starts[part]) / np.maximum(own - 1, 1)[:, None]
        x, y = (
            np.repeat(starts[part, n], own) + along * np.repeat(strides[:, n], own) for n in (0, 1)
        )
        top[y.astype(np.int64) * image.width + x.astype(np.int64)] = lines
    for stride in (1, image.width):  # three points wide; the margins keep rows apart
        middle = top[stride:-stride]
        np.maximum(np.maximum(top[: -2 * stride], top[2 * stride :]), middle, out=middle)
    palette = np.zeros((len(inks) + 1, 4), np.uint8)
    palette[:-1, :3], palette[:-1, 3] = inks, 255
    pixels = palette.view(np.uint32).take(top).view(np.uint8)
    drawn = Image.fromarray(pixels.reshape(image.height, image.width, 4))
    image.paste(drawn, mask=drawn)


def _upright(points: Array) -> Array:
    """The turn that takes three dimensions to their principal axes, to show their widest side."""
    if points.shape[1] == 2 or len(points) < 3:
        return np.eye(points.shape[1])
    return np.asarray(np.linalg.eigh(np.cov(points.T))[1][:, ::-1])


def _viewed(points: Array) -> Array:
    """Across, up, and toward the viewer."""
    if points.shape[1] == 2:
        return np.column_stack([points, np.zeros(len(points))])
    x, y, z = points.T
    across, toward = (
        x * math.cos(_SWING) - z * math.sin(_SWING),
        x * math.sin(_SWING) + z * math.cos(_SWING),
    )
    up = y * math.cos(_TILT) - toward * math.sin(_TILT)
    return np.column_stack([across, up, y * math.sin(_TILT) + toward * math.cos(_TILT)])


def _box_edges(points: Array) -> Array:
    """The two ends of each edge of the bounding box, in turn; none in the plane."""
    if points.shape[1] == 2 or not len(points):
        return points[:0]
    bits = (np.arange(8)[:, None] >> np.arange(3)) & 1
    corners = np.where(bits, points.max(axis=0), points.min(axis=0))
    return np.asarray(
        corners[[c | end for b in (1, 2, 4) for c in range(8) if not c & b for end in (0, b)]]
    )


def draw_curves(
    points: ArrayLike,
    next: ArrayLike,
    link: ArrayLike | None = None,
    title: str = "",
    size: int = 900,
    axis: ArrayLike | None = None,
    axis_curve: ArrayLike | None = None,
) -> Image.Image:
    """Each curve in its own colour, and lone dots in grey. A link is as pale as it is doubtful.

    `size` is the longer side of the drawing, in pixels. Three dimensions are seen nearly along
    their thinnest axis, in a box that fits them, with nearer links drawn over farther ones.
    Thick curves, given with their `axis` and `axis_curve`, show those in place of links.
    """
    dots = np.asarray(points, np.float64)
    if dots.ndim != 2 or dots.shape[1] not in (2, 3):
        raise DataError(f"a picture needs dots with 2 or 3 coordinates, not of shape {dots.shape}")
    successors = successors_of(next, len(dots))
    if broken := broken_rule(successors, may_close=True):
        raise DataError(f"`next` is no grouping: {broken}")
    knots = dots[:0] if axis is None else np.asarray(axis, np.float64)
    dots, knots = dots @ (turn := _upright(dots)), knots @ turn
    seen = _viewed(np.concatenate([dots, knots, _box_edges(dots)]))
    low, extent = (
        (seen.min(axis=0), np.ptp(seen, axis=0)) if len(dots) else (np.zeros(3), np.zeros(3))
    )
    drawn = extent[:2] * (size - 2 * _MARGIN) / (extent[:2].max() or 1)
    width, height = np.maximum(drawn + 2 * _MARGIN, size / 4).astype(int)
    top = _TITLE_HEIGHT * bool(title)
    flat = (seen[:, :2] - low[:2]) * drawn.max() / (extent[:2].max() or 1) - drawn / 2
    places = (flat * (1, -1) + (width / 2, top + height / 2)) * _OVERSAMPLING
    image = Image.new("RGB", (width * _OVERSAMPLING, (top + height) * _OVERSAMPLING), _PAPER)
    pen = ImageDraw.Draw(image)
    for edge in places[len(dots) + len(knots) :].reshape(-1, 4).tolist():
        pen.line(edge, _FRAME, _OVERSAMPLING)
    curves = Curves.of_successors(successors)
    ranks = np.argsort(np.argsort(-curves.lengths, kind="stable"))
    colours = np.where(curves.lengths[:, None] == 1, _LONE, _colours(ranks))
    colours = colours[curves.spread(np.arange(len(curves)))]
    sure = np.ones(len(dots)) if link is None else np.clip(np.asarray(link, np.float64), 0, 1) ** 2
    inks = colours * sure[:, None] + np.outer(1 - sure, _PAPER)
    lone = curves.spread(curves.lengths == 1)
    order = np.lexsort((~lone, seen[: len(dots), 2]))
    if len(knots):
        successors, inks = np.full(len(dots), -1), colours
    if len(dots) > _MOST_DOTS_MARKED:
        ends = np.where(successors < 0, np.arange(len(dots)), successors)
        order = order[(lone | (successors >= 0) | bool(len(knots)))[order]]
        inks[lone] = _LONE
        _draw_threads(image, places[order], places[ends[order]], inks[order])
    else:
        radius = _OVERSAMPLING * np.clip(size / 18 / math.sqrt(len(dots) + 1), 0.7, size / 150)
        for dot in order.tolist():
            ends = places[[dot, successors[dot]] if successors[dot] >= 0 else [dot]].tolist()
            if ends[1:]:
                pen.line(ends[0] + ends[1], _ink(inks[dot]), max(3, round(radius * 0.7)))
            for x, y in ends:
                pen.ellipse((x - radius, y - radius, x + radius, y + radius), _ink(colours[dot]))
    if axis_curve is not None and len(knots):
        breaks = 1 + np.flatnonzero(np.diff(np.asarray(axis_curve)))
        for line in np.split(places[len(dots) : len(dots) + len(knots)], breaks):
            pen.line(line.reshape(-1).tolist(), _INK, _OVERSAMPLING - 1)
    font = ImageFont.load_default(17 * _OVERSAMPLING)
    pen.text((image.width / 2, 24 * _OVERSAMPLING), title, _INK, font, anchor="mm")
    return image.reduce(_OVERSAMPLING)
