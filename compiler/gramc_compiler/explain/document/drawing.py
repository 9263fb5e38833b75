"""Lays out a state graph, for SVG and TikZ alike. Points are complex numbers, with y downward.

In come states and arcs. Out come ovals, curves and labels, each with its place.

States stand in columns by their distance from the first, and the columns turn back in bands where
the page ends. Each arc then takes the bend that keeps it clearest of what is already drawn.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.explain.document.blocks import DiagramState, StateDiagram

Points = NDArray[np.complex128]

PAGE_WIDTH = 960
LETTER, LINE = 7.6, 16  # the room that a label's text takes
RADIUS, ROW, MARGIN = 19, 132, 14
LONGEST_STATE, LONGEST_ARC = 18, 24
_ALONG = np.linspace(0, 1, 81)
_BENDS = (0, *(side * size for size in (22, 40, 62, 88, 120, 160, 210) for side in (-1, 1)))
_LABEL_PLACES = (40, 32, 48, 25, 55)  # indices into _ALONG


@dataclass(frozen=True)
class Oval:
    state: DiagramState
    label: str
    centre: complex
    half_width: float

    def distance(self, points: Points, spare: float) -> NDArray[np.float64]:
        """The distance from the oval, which is under 1 for a point within `spare` of it."""
        offset = points - self.centre
        return np.hypot(offset.real / (self.half_width + spare), offset.imag / (RADIUS + spare))

    @property
    def entry(self) -> tuple[complex, complex]:
        """The arrow that marks an initial state."""
        edge = self.centre - self.half_width
        return edge - 26, edge - 1


@dataclass(frozen=True)
class Curve:
    points: tuple[complex, ...]  # a cubic Bézier curve
    label: str
    label_at: complex


@dataclass(frozen=True)
class Drawing:
    ovals: list[Oval]
    curves: list[Curve]
    corner: complex
    size: complex


def draw(graph: StateDiagram) -> Drawing:
    labels = [_shortened(arc.label, LONGEST_ARC) for arc in graph.arcs]
    ovals = _ovals(graph, gap=max(96, 44 + LETTER * max(map(len, labels), default=0)))
    sheet = _Canvas(ovals)
    arcs = [
        (ovals[arc.source], ovals[arc.target], label)
        for arc, label in zip(graph.arcs, labels, strict=True)
    ]
    returns = {(ovals[arc.target], ovals[arc.source]) for arc in graph.arcs}
    # Short arcs choose first, and loops, which can face any way, last.
    arcs.sort(key=lambda arc: abs(arc[0].centre - arc[1].centre) or np.inf)
    curves = [sheet.route(start, end, label, (start, end) in returns) for start, end, label in arcs]
    boxes = [
        oval.centre + side * complex(oval.half_width, RADIUS) for oval in ovals for side in (-1, 1)
    ]
    points = np.concatenate([boxes, sheet.ink, sheet.lettering])
    corner = complex(points.real.min() - MARGIN, points.imag.min() - MARGIN)
    far = complex(points.real.max() + MARGIN, points.imag.max() + MARGIN)
    return Drawing(ovals, curves, corner, far - corner)


def _shortened(label: str, most: int) -> str:
    """The end of a long label, from the start of a word if there is one."""
    if len(label) <= most:
        return label
    end = label[-most:]
    return "…" + (end.partition(" ")[2] or end[1:])


def _columns(graph: StateDiagram) -> list[list[int]]:
    targets = defaultdict(list)
    for arc in graph.arcs:
        targets[arc.source].append(arc.target)
    waiting, columns = dict.fromkeys(range(len(graph.states))), []
    column: list[int] = []
    while waiting:
        reached = (target for state in column for target in targets[state] if target in waiting)
        column = list(dict.fromkeys(reached)) or [next(iter(waiting))]
        columns.append(column)
        for state in column:
            del waiting[state]
    return columns


def _ovals(graph: StateDiagram, gap: float) -> list[Oval]:
    labels = [_shortened(state.label, LONGEST_STATE) for state in graph.states]
    halves = [max(RADIUS, LETTER * len(label) * 0.56 + 10) for label in labels]
    columns, pitch = _columns(graph), 2 * max(halves) + gap
    across = max(3, int((PAGE_WIDTH + gap) // pitch))
    centres, top = {}, 0.0
    for turn, first in enumerate(range(0, len(columns), across)):
        band = columns[first : first + across]
        height = max(map(len, band))
        for place, column in enumerate(band):
            x = pitch * (across - 1 - place if turn % 2 else place)
            for row, state in enumerate(column):
                centres[state] = complex(x, top + ROW * (row + (height - len(column)) / 2))
        top += ROW * height
    return [Oval(each, labels[n], centres[n], halves[n]) for n, each in enumerate(graph.states)]


def _traced(controls: tuple[complex, ...], t: NDArray[np.float64]) -> Points:
    a, b, c, d = controls
    return np.asarray((1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d)


def _stretch(controls: tuple[complex, ...], start: float, end: float) -> tuple[complex, ...]:
    """The part of a curve between two times, as a curve of its own."""
    a, b, c, d = map(complex, _traced(controls, np.linspace(start, end, 4)))
    return a, (-5 * a + 18 * b - 9 * c + 2 * d) / 6, (2 * a - 9 * b + 18 * c - 5 * d) / 6, d


def _near(points: Points, others: Points, reach: float) -> int:
    return int((abs(points[:, None] - others) < reach).any(axis=1).sum())


class _Canvas:
    """What has been drawn so far."""

    def __init__(self, ovals: list[Oval]) -> None:
        self.ovals = ovals
        entries = [np.linspace(*oval.entry, 6) for oval in ovals if oval.state.initial]
        self.ink: Points = np.concatenate([np.zeros(0, complex), *entries])
        self.lettering: Points = np.zeros(0, complex)

    def route(self, start: Oval, end: Oval, label: str, two_way: bool) -> Curve:
        shapes = _loops(start) if start is end else _bows(start.centre, end.centre, two_way)
        options = (self._option(start, end, label, *shape) for shape in shapes)
        _, curve = min(options, key=lambda option: option[0])
        self.ink = np.append(self.ink, _traced(curve.points, _ALONG[::2]))
        self.lettering = np.append(self.lettering, _lettering(label, curve.label_at))
        return curve

    def _option(
        self, start: Oval, end: Oval, label: str, cost: float, controls: tuple[complex, ...]
    ) -> tuple[float, Curve]:
        fine = np.linspace(0, 1, 400)
        whole = _traced(controls, fine)
        outside = fine[(start.distance(whole, 0) > 1) & (end.distance(whole, 2) > 1)]
        points = _stretch(controls, outside[0], outside[-1])
        path = _traced(points, _ALONG)
        others = [oval for oval in self.ovals if oval not in (start, end)]
        cost += sum(100 * max(0.0, 1.5 - oval.distance(path, 0).min()) ** 0.5 for oval in others)
        cost += 0.6 * _near(path, self.ink, 7) + 2 * _near(path, self.lettering, 10)
        if start is end:  # a loop's label lies beyond it
            way = (path[40] - start.centre) / abs(path[40] - start.centre)
            places = [path[40] + complex(way.real * (LETTER * len(label) / 2 + 6), way.imag * 11)]
        else:
            places = [path[at] for at in _LABEL_PLACES]
        crowding = [self._crowding(label, place) + n for n, place in enumerate(places)]
        return cost + min(crowding), Curve(points, label, complex(places[np.argmin(crowding)]))

    def _crowding(self, label: str, place: complex) -> int:
        letters = _lettering(label, place)
        covered = sum(int((oval.distance(letters, 8) < 1).sum()) for oval in self.ovals)
        return 10 * (covered + _near(letters, self.lettering, LINE)) + 3 * _near(
            letters, self.ink, 11
        )


def _lettering(label: str, centre: complex) -> Points:
    return np.asarray(centre + LETTER * (np.arange(len(label)) - (len(label) - 1) / 2), complex)


def _bows(start: complex, end: complex, two_way: bool) -> list[tuple[float, tuple[complex, ...]]]:
    """The curves that an arc may take, each with a cost. One with a return is never straight."""
    chord = end - start
    aside = 1j * chord / abs(chord)
    return [
        (
            abs(bend) / 9,
            (start, start + chord / 4 + bend * aside, end - chord / 4 + bend * aside, end),
        )
        for bend in _BENDS[two_way:]
    ]


def _loops(oval: Oval) -> list[tuple[float, tuple[complex, ...]]]:
    centre, far = oval.centre, oval.half_width + 48
    return [
        (n, (centre, centre + way * complex(reach, -44), centre + way * complex(reach, 44), centre))
        for n, (way, reach) in enumerate([(-1j, 66), (1j, 66), (1, far), (-1, far)])
    ]
