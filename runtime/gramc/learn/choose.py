"""The search for params by a held-out score. A scorer goes in, and the best choice comes out."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array, numbers
from gramc.graph.bind import bind_params
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError, GramError, did_you_mean

LONGEST_STRIDE, MOST_OCTAVES = 2, 40  # a search can cross twelve decades each way
FINEST = 1 / 2  # octaves; held-out data seldom tell closer values apart
WIDEST_PARABOLA = 3  # octaves, over which a smooth score is taken to be one
TIE, ERRORS = 0.5, 2  # held-out likelihoods are level within so many nats and standard errors
ROUNDING = 1e-9  # of a score, as solvers leave it

Params = dict[str, Any]
# A choice, with its held-out log likelihood and how many data it rules out. It may have a "noise".
Row = dict[str, Any]
Scorer = Callable[[Params], Row]
_NO_ANSWER: Row = {"held out": -math.inf, "impossible data": math.inf}


class ScoreNoise(NamedTuple):
    """What tells how much of a difference between two rows is chance."""

    groups: Array = np.zeros(1)  # the summed costs of each group of held-out data
    spread: float = 1.0  # of one datum's cost: about a nat, if the noise is as the model says


def candidates(declarations: Declarations, data: Mapping[str, Any], given: Any) -> list[Params]:
    if not isinstance(given, Mapping) or not given:
        raise DataError('`choose` maps params to lists of values, such as {"smooth": [1, 3, 10]}')
    lists = {}
    for name, values in given.items():
        if declarations.kinds.get(name) != "param":
            hint = did_you_mean(str(name), declarations.names("param")) or ""
            raise DataError(f"`choose` names `{name}`, which is no param. {hint}".strip())
        if name in data:
            raise DataError(f"`{name}` is both given and left to `choose`")
        if not (array := numbers(name, values)).ndim:
            raise DataError(f"`choose` needs a list of values for `{name}`")
        lists[name] = array.tolist()
    return [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]


def _rank(row: Row) -> tuple[float, float]:
    return row["impossible data"], -row["held out"]


def _is_worse(row: Row, other: Row) -> bool:
    """Clearly so."""
    if row["impossible data"] != other["impossible data"]:
        return bool(row["impossible data"] > other["impossible data"])
    gaps = row.get("noise", ScoreNoise()).groups - other.get("noise", ScoreNoise()).groups
    noise = ERRORS * gaps.std() * math.sqrt(gaps.size)
    return bool(row["held out"] < other["held out"] - _tie(other) - noise)


def _tie(row: Row) -> float:
    spread = row.get("noise", ScoreNoise()).spread
    return float(max(TIE * min(spread, 1.0), ROUNDING * abs(row["held out"])))


def choose(
    declarations: Declarations,
    data: Mapping[str, Any],
    choices: list[Params],
    scored: Scorer,
    smooth: bool = False,
    out_of_time: Callable[[], bool] = lambda: False,
) -> tuple[Params, list[Row]]:
    """The best, and the rows of all that were tried. First come the `choices`. Then each param that
    the file marks `choose` is searched in turn, and again if there are several. Under a `smooth`
    score, the best may lie between those that were tried."""
    defaults = bind_params(declarations, {**data, **choices[0]})[0].params
    marked = declarations.to_choose({*data, *choices[0]})
    rows = [scored({name: defaults[name].tolist() for name in marked} | each) for each in choices]
    best = {name: min(rows, key=_rank)[name] for name in (*marked, *choices[0])}
    for name in marked * min(len(marked), 2):
        whole = name in declarations.structural and name not in declarations.weighing
        search = LogSearch(name, best, whole, scored, rows, out_of_time)
        best = search.choice(search.best_octave(smooth and not whole))
    return best, [{key: row[key] for key in row if key != "noise"} for row in rows]


class LogSearch:
    """Along the log of one param, in octaves from its start. It adds to the `rows`."""

    def __init__(
        self,
        name: str,
        start: Params,
        whole: bool,
        scored: Scorer,
        rows: list[Row],
        out_of_time: Callable[[], bool],
    ) -> None:
        if not np.any(start[name]):
            raise DataError(f"`{name}` is searched by factors, so it cannot start at 0")
        self._name, self._start, self._whole = name, start, whole
        self._scored, self._rows, self._out_of_time = scored, rows, out_of_time
        self._tried: dict[float, Row] = {}

    def choice(self, octave: float) -> Params:
        value = np.multiply(self._start[self._name], 2.0**octave)
        return self._start | {self._name: (np.round(value) if self._whole else value).tolist()}

    def best_octave(self, smooth: bool) -> float:
        """Outwards until both ends are worse, and then finer."""
        self._look(0)
        while not self._out_of_time() and (octave := self._beyond()) is not None:
            self._look(octave)
        if not any(_is_worse(row, self._tried[self._best]) for row in self._tried.values()):
            return 0  # nothing speaks against the start
        while not self._out_of_time() and (around := self._around()):
            low, middle, high = around
            vertex = self._vertex(around) if smooth else None
            if vertex is not None and high - low <= WIDEST_PARABOLA:
                return vertex
            far = max(low, high, key=lambda end: abs(end - middle))
            if vertex is not None and middle - low == high - middle:
                far = low if vertex < middle else high
            if abs(far - middle) <= FINEST:
                break
            self._look((far + middle) / 2)
        return self._best

    @property
    def _best(self) -> float:
        return min(self._tried, key=lambda octave: _rank(self._tried[octave]))

    def _look(self, octave: float) -> None:
        choice = self.choice(octave)
        row = next((each for each in self._rows if choice.items() <= each.items()), None)
        try:
            if row is None:
                self._rows.append(row := self._scored(choice))
        except GramError:  # so extreme a value has no answer
            row = _NO_ANSWER
        self._tried[octave] = row

    def _beyond(self) -> float | None:
        """The next octave past an end that is no worse than the best, the better end first."""
        tried, best, found = self._tried, self._tried[self._best], []
        level = {octave for octave, row in tried.items() if not _is_worse(row, best)}
        for way in (1, -1):
            *inner, end = sorted(tried, key=lambda octave: way * octave)
            # A plateau may hide a slope, unless the slope has been seen to lead onto it.
            flat = len(inner) > 1 and level >= {*inner[-2:]} and len(level) < len(tried)
            flat = flat and tried[end]["held out"] <= tried[inner[-1]]["held out"] + _tie(best)
            if end in level and not flat and abs(end) < MOST_OCTAVES:
                found.append((_rank(tried[end]), end + way * min(max(abs(end), 1), LONGEST_STRIDE)))
        return min(found, key=lambda each: each[0])[1] if found else None

    def _around(self) -> list[float] | None:
        """The best between its neighbours, if it has two."""
        octaves = sorted(self._tried)
        place = octaves.index(self._best)
        return octaves[place - 1 : place + 2] if 0 < place < len(octaves) - 1 else None

    def _vertex(self, octaves: list[float]) -> float | None:
        """Of the parabola through their scores, if it has one."""
        impossible, costs = zip(*(_rank(self._tried[each]) for each in octaves), strict=True)
        if len(set(impossible)) > 1 or len(set(costs)) < 2:
            return None
        curvature, slope, _ = np.polyfit(octaves, np.subtract(costs, costs[1]), 2)
        return float(-slope / (2 * curvature))
