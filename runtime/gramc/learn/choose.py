"""Picks params by the likelihood of data that were held out."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array, numbers
from gramc.graph.bind import bind_params
from gramc.graph.evaluate import box_of, box_shape, evaluate, over
from gramc.graph.operations import forgetting, with_gaps_filled, worked_out
from gramc.graph.problem import Fields, Problem
from gramc.solvers.tasks import solved
from gramc.solving import Options
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError, GramError, did_you_mean

FOLDS = 8
ENOUGH_DATA = 4000  # folds are held out in turn until this many data have been
DRAWS = 16  # for the predictions of `sample` and `mean`
_FOLDS = 211  # the purpose of a random key
TASKS = ("map", "sample", "mean")
FACTOR, MOST_POWERS = 4.0, 20  # a search can cross twelve decades each way
FINER = (1 / 2, 1 / 4)  # of that, in the log; held-out data seldom tell closer values apart
TIE, ERRORS = 0.5, 3  # held-out likelihoods are level within so many nats and standard errors

Params = dict[str, Any]
Row = dict[str, Any]  # a choice, with its held-out log likelihood and how many data it rules out
Scorer = Callable[[Params], Row]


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


def scorer(task: str, prepare: Callable[[Params], Problem], options: Options) -> Scorer:
    """By observed data that are held out. Every choice meets the same folds."""
    if task not in TASKS:
        raise DataError(f"`choose` is an option of `map`, `sample` and `mean`, not of `{task}`")
    solver, draws = ("map", 1) if task == "map" else ("sample", DRAWS)
    options = replace(options, draws=draws, record=(), start={})
    if task == "mean":
        options = replace(options, method=None)

    def scored(choice: Params) -> Row:
        problem = prepare(choice)
        costs = np.concatenate(
            [_held_out_costs(solver, problem, held, options) for held in _folds(problem, options)]
        )
        finite = costs[np.isfinite(costs)]
        return choice | {
            "held out": -float(finite.sum()),
            "its error": float(finite.std() * math.sqrt(len(finite))) if len(finite) else 0.0,
            "impossible data": len(costs) - len(finite),
        }

    return scored


def _rank(row: Row) -> tuple[float, float]:
    return row["impossible data"], -row["held out"]


def choose(
    declarations: Declarations,
    data: Mapping[str, Any],
    choices: list[Params],
    scored: Scorer,
) -> tuple[Params, list[Row]]:
    """The best, and the rows of all that were tried. First come the `choices`. Then each param that
    the file marks `choose` is searched in turn, and again if there are several."""
    defaults = bind_params(declarations, {**data, **choices[0]})[0].params
    marked = declarations.to_choose({*data, *choices[0]})
    rows = [scored({name: defaults[name].tolist() for name in marked} | each) for each in choices]
    names = [*marked, *choices[0]]
    for name in marked * min(len(marked), 2):
        whole = name in declarations.structural and name not in declarations.weighing
        best = min(rows, key=_rank)
        _search(name, {each: best[each] for each in names}, whole, scored, rows)
    best = min(rows, key=_rank)
    return {name: best[name] for name in names}, rows


def _search(name: str, start: Params, whole: bool, scored: Scorer, rows: list[Row]) -> None:
    """Adds rows along the log of one param: outwards until both ends are worse, then finer."""
    if not np.any(start[name]):
        raise DataError(f"`{name}` is searched by factors, so it cannot start at 0")
    tried: dict[float, tuple[float, float]] = {}

    def look(power: float) -> None:
        value = np.multiply(start[name], FACTOR**power)
        choice = start | {name: (np.round(value) if whole else value).tolist()}
        row = next((each for each in rows if all(each[n] == choice[n] for n in choice)), None)
        try:
            if row is None:
                rows.append(row := scored(choice))
            tried[power] = _rank(row)
        except GramError:  # so extreme a value has no answer
            tried[power] = math.inf, math.inf

    def tied(power: float) -> bool:
        best, noise = min(tried.values()), ERRORS * min(rows, key=_rank).get("its error", 0)
        return tried[power][0] == best[0] and tried[power][1] < best[1] + TIE + noise

    for power in (0, 1, -1):
        look(power)
    for _ in range(MOST_POWERS):
        for way in (1, -1):
            edge = way * max(way * power for power in tried)
            # A plateau may hide a slope, unless the slope has been seen to lead onto it.
            flat = all(tied(p) for p in (edge - way, edge - 2 * way) if p in tried)
            flat &= not tried[edge][1] < tried[edge - way][1] - TIE
            if tied(edge) and not (flat and not all(map(tied, tried))):
                look(edge + way)
    for step in FINER:
        middle = min(tried, key=tried.__getitem__)
        look(middle + step)
        look(middle - step)


def _folds(problem: Problem, options: Options) -> list[dict[str, Array]]:
    """For each fold, which data of each observation it holds out."""
    random, numbered = np.random.default_rng(options.key(_FOLDS)), {}
    for observation in problem.program.observations:
        data = problem.data[observation.name]
        fold = (random.permutation(data.size) % FOLDS).reshape(data.shape)
        numbered[observation.name] = np.where(np.isnan(data), -1, fold)
        readers = {
            (term.name, read)
            for term in problem.all_terms
            for read in term.formula.reads
            if read.name == observation.name
        }
        if len(readers) > 1:
            raise DataError(
                f"`choose` cannot hold out `{observation.name}`, since terms read it beside its "
                "own `observe`. Give those a copy as an `input`."
            )
    present = sum(int((fold >= 0).sum()) for fold in numbered.values())
    if present < 2:
        raise DataError("`choose` needs observed data to hold out")
    count = min(math.ceil(ENOUGH_DATA * FOLDS / present), FOLDS)
    return [{name: fold == n for name, fold in numbered.items()} for n in range(count)]


def _held_out_costs(task: str, problem: Problem, held: dict[str, Array], options: Options) -> Array:
    """−log of each held-out datum's mean likelihood, over the fields found without it."""
    kept = {name: np.where(out, np.nan, problem.data[name]) for name, out in held.items()}
    # Operators of the data must not see what is held out either.
    blind = forgetting(problem, held)
    if len(blind.data) < len(problem.data):
        filled = {name: with_gaps_filled(data, data.ndim) for name, data in kept.items()}
        blind = worked_out(blind.with_data(filled))
    fields: Fields = solved(task, blind.with_data(kept), options).fields
    seeing = worked_out(
        blind.with_data({n: problem.data[n] for n in held}), fields, options.threads
    )
    costs = [np.zeros(0)]
    for term in problem.program.terms:
        if term.kind == "observe" and (box := box_of(problem, term.extent)) is not None:
            values = evaluate(seeing, term.formula, box, fields)
            values = np.broadcast_to(values, (options.draws, *box_shape(box)))
            values = values[:, held[term.name][over(box)]]
            costs.append(math.log(options.draws) - np.logaddexp.reduce(-values, axis=0))
    return np.concatenate(costs)
