"""Picks params by the likelihood of data that were held out."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array, numbers
from gramc.graph.evaluate import box_of, box_shape, evaluate, over
from gramc.graph.operations import forgetting, with_gaps_filled, worked_out
from gramc.graph.problem import Fields, Problem
from gramc.solvers.tasks import solved
from gramc.solving import Options
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError, did_you_mean

FOLDS = 8
ENOUGH_DATA = 4000  # folds are held out in turn until this many data have been
DRAWS = 16  # for the predictions of `sample` and `mean`
_FOLDS = 211  # the purpose of a random key

Params = dict[str, Any]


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


def choose(
    task: str, choices: list[Params], prepare: Callable[[Params], Problem], options: Options
) -> tuple[Params, list[dict[str, Any]]]:
    """The best, and each one's held-out log likelihood. Every one meets the same folds."""
    if task not in ("map", "sample", "mean"):
        raise DataError(f"`choose` is an option of `map`, `sample` and `mean`, not of `{task}`")
    solver, draws = ("map", 1) if task == "map" else ("sample", DRAWS)
    options = replace(options, draws=draws, record=(), start={})
    if task == "mean":
        options = replace(options, method=None)
    rows = []
    for choice in choices:
        problem = prepare(choice)
        costs = np.concatenate(
            [_held_out_costs(solver, problem, held, options) for held in _folds(problem, options)]
        )
        impossible = int(np.isinf(costs).sum())
        likelihood = -float(costs[np.isfinite(costs)].sum())
        rows.append({**choice, "held out": likelihood, "impossible data": impossible})
    ranks = [(row["impossible data"], -row["held out"]) for row in rows]
    return choices[ranks.index(min(ranks))], rows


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
