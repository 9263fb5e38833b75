"""Cross-validation of a model of fields. A choice of params goes in, and its score comes out.

The folds are a function of the data's shape, so no seed changes a choice. They stay the same when
an axis is flipped or two are swapped.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import box_of, box_shape, evaluate, over
from gramc.graph.operations import forgetting, worked_out
from gramc.graph.problem import Fields, Problem
from gramc.learn.choose import Params, Row, ScoreNoise, choose
from gramc.operators.gaps import with_gaps_filled
from gramc.solvers.tasks import solved
from gramc.solving import Options
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Observation, Term

TASKS = ("map", "sample", "mean")
ENOUGH_DATA = 4000  # folds are held out in turn until this many data have been
DISCRETE_FOLDS = 8
# The scores of nearby weights of a smoothing prior differ by a few nats, however many the data. So
# two thirds of those are held out, in two solves.
REAL_FOLDS, FEWEST_REAL_FOLDS = 3, 2
TOLERANCE = 0.01  # of a trial, since predictions settle long before the worst site does
DRAWS = 16  # for the predictions of `sample` and `mean`, of discrete fields
GROUPS = 256  # of held-out data, whose sums give the error of a difference between two scores
_SEED = 0


@dataclass(frozen=True)
class Split:
    """One observation's data, with some held out."""

    whole: Array
    held: Array  # how many times each datum is: 1 or 0, unless it counts events
    thinned: bool = False  # whether it does

    def kept(self, share: float) -> Array:
        """Events stand for the whole list, so that their expected total stays right."""
        if self.thinned:
            return np.asarray((self.whole - self.held) / (1 - share))
        return np.where(self.held, np.nan, self.whole)


def _fold_numbers(shape: tuple[int, ...], folds: int) -> Array:
    """A Latin design: along any line, from either end, each run of `folds` data has one of each."""
    runs = np.tile(np.arange(folds), (max(shape, default=0) // folds + 1, 1))
    order = np.random.default_rng(_SEED).permuted(runs, axis=1).ravel().astype(np.uint8)
    along = (order[np.minimum(np.arange(size), np.arange(size)[::-1])] for size in shape)
    return np.asarray(sum(np.ix_(*along)) % folds)


def _splits(observation: Observation, data: Array, folds: int, count: int) -> list[Split]:
    if observation.distribution == "Events":
        random, left, found = np.random.default_rng(_SEED), np.floor(data), []
        numbers: Array = random.integers(folds, size=data.shape, dtype=np.uint8)  # for fractions
        for fold in range(count):
            held = random.binomial(np.nan_to_num(left).astype(np.int64), 1 / (folds - fold))
            left, held = left - held, held + (numbers == fold) * (data % 1)
            found.append(Split(data, held, thinned=True))
        return found
    numbers = _fold_numbers(data.shape, folds)
    if data.size < 2 * folds**data.ndim:  # so few that a symmetric design would leave folds empty
        numbers = np.arange(data.size).reshape(data.shape) % folds
    return [Split(data, (numbers == fold) & ~np.isnan(data)) for fold in range(count)]


def _refuse_other_readers(problem: Problem, name: str) -> None:
    terms = problem.all_terms
    if len({(t.name, r) for t in terms for r in t.formula.reads if r.name == name}) > 1:
        raise DataError(
            f"`choose` cannot hold out `{name}`, since terms read it beside its "
            "own `observe`. Give those a copy as an `input`."
        )


def _distance(one: Params, other: Params) -> float:
    sizes = [[np.abs(each[name]).max() + 1e-300 for name in one] for each in (one, other)]
    return float(np.abs(np.diff(np.log(sizes), axis=0)).sum())


def share_operators(old: Problem, new: Problem) -> Problem:
    """Hands the new problem those that are made already, and that its params leave alone."""
    for key, operator in old.operators.items() if old.sizes == new.sizes else ():
        operation = new.program.operations.get(key[0])
        if operation == old.program.operations[key[0]] and all(
            np.array_equal(old.data[name], new.data[name])
            for name in operation.sources & old.data.keys()
        ):
            new.operators.setdefault(key, operator)
    return new


def _trial(task: str, reals: bool, options: Options) -> tuple[str, Options]:
    """The task and options by which the kept data are solved. The lowest real fields stand in for
    their draws, which would take hundreds of times as long."""
    own = replace(options, seed=_SEED, draws=1, record=(), start={})
    if task != "map" and not reals:
        return "sample", replace(own, draws=DRAWS, method=None if task == "mean" else own.method)
    if task != "map":
        own = Options(_SEED, own.threads, progress=own.progress, deadline=own.deadline)
    if reals and own.method != "em":
        own = replace(own, tolerance=TOLERANCE, trial=True)
    return "map", own


class CrossValidation:
    """Scores choices by observed data that are held out. Every choice meets the same folds."""

    def __init__(
        self, task: str, problem: Problem, prepare: Callable[[Params], Problem], options: Options
    ) -> None:
        """`problem` is that of any choice, and `prepare` makes that of another."""
        if task not in TASKS:
            raise DataError(f"`choose` is an option of `map`, `sample` and `mean`, not of `{task}`")
        self._prepare, self.smooth = prepare, bool(problem.free_reals)
        self._solver, self._options = _trial(task, self.smooth, options)
        observations = problem.program.observations
        for each in observations:
            _refuse_other_readers(problem, each.name)
        present = sum(int((~np.isnan(problem.data[each.name])).sum()) for each in observations)
        if present < 2:
            raise DataError("`choose` needs observed data to hold out")
        folds, fewest = (REAL_FOLDS, FEWEST_REAL_FOLDS) if self.smooth else (DISCRETE_FOLDS, 1)
        count = min(max(math.ceil(ENOUGH_DATA * folds / present), fewest), folds)
        splits = {o.name: _splits(o, problem.data[o.name], folds, count) for o in observations}
        self._folds = [{name: each[n] for name, each in splits.items()} for n in range(count)]
        self._share, self._first = 1 / folds, problem
        self._solved: list[tuple[Params, list[Fields]]] = []

    def __call__(self, choice: Params) -> Row:
        problem, found, costs = share_operators(self._first, self._prepare(choice)), [], []
        for fold, start in zip(self._folds, self._starts(choice), strict=True):
            blind = self._blind(problem, fold)
            start = {n: f for n, f in start.items() if problem.sizes == self._first.sizes}
            fields = solved(self._solver, blind, replace(self._options, start=start)).fields
            costs += self._costs(problem.program.terms, blind, fold, fields)
            found.append(fields if self.smooth else {})
        if problem.sizes == self._first.sizes:
            self._solved.append((choice, found))
        share_operators(problem, self._first)
        each = np.concatenate(costs)
        finite = np.isfinite(each)
        groups = np.bincount(np.arange(len(each)) % GROUPS, np.where(finite, each, 0))
        return choice | {
            "held out": -float(groups.sum()),
            "impossible data": int((~finite).sum()),
            "noise": ScoreNoise(groups, float(each[finite].std()) if finite.any() else 0.0),
        }

    def _starts(self, choice: Params) -> list[Fields]:
        """The fields of the nearest choice so far. Another fold's have seen this one's data.
        A run of a given length starts afresh, or the later choices would have had more steps."""
        if self._options.sweeps or not self._solved:
            return [{}] * len(self._folds)
        return min(self._solved, key=lambda each: _distance(each[0], choice))[1]

    def _blind(self, problem: Problem, fold: dict[str, Split]) -> Problem:
        """The problem without the held-out data, which operators must not see either."""
        kept = {name: split.kept(self._share) for name, split in fold.items()}
        blind = forgetting(problem, fold)
        if len(blind.data) < len(problem.data):
            filled = {name: with_gaps_filled(data, data.ndim) for name, data in kept.items()}
            blind = worked_out(blind.with_data(filled))
        # The kept data weigh as much as all did, so that a weight smooths as far as it will then.
        weighed = {name for name, split in fold.items() if self.smooth and not split.thinned}
        return blind.with_data(kept).with_terms(
            replace(term, formula=term.formula * (1 / (1 - self._share)))
            if term.kind == "observe" and term.name in weighed
            else term
            for term in blind.program.terms
        )

    def _costs(
        self, terms: Sequence[Term], blind: Problem, fold: dict[str, Split], fields: Fields
    ) -> list[Array]:
        """−log of each held-out datum's mean likelihood, over the fields found without it."""
        draws, threads = self._options.draws, self._options.threads
        problem = blind.with_data({name: split.whole for name, split in fold.items()})
        problem, costs = worked_out(problem, fields, threads), [np.zeros(0)]
        for name, split in fold.items():
            shared, own = 0.0, []
            for term in (each for each in terms if each.kind == "observe" and each.name == name):
                if (box := box_of(problem, term.extent)) is None:
                    continue
                values = evaluate(problem, term.formula, box, fields)
                values = np.broadcast_to(values, (draws, *box_shape(box)))
                if all(read.name != name for read in term.formula.reads):  # the total of events
                    shared += self._share * values.sum() / draws
                    continue
                held = split.held[over(box)]
                values = values[:, held > 0]
                if split.thinned:
                    values = values / split.whole[over(box)][held > 0]
                own.append(held[held > 0] * (math.log(draws) - np.logaddexp.reduce(-values, 0)))
            costs += [each + shared / sum(map(len, own)) for each in own if len(each)]
        return costs


def chosen(
    task: str,
    declarations: Declarations,
    data: Mapping[str, Any],
    choices: list[Params],
    problem: Problem,
    prepare: Callable[[Params], Problem],
    options: Options,
) -> tuple[Params, list[Row]]:
    """The best choice, and the rows of all that were tried. `problem` is that of the first."""
    if options.method == "em":  # which leaves the priors out, so that their weights stand
        program = problem.program
        terms = (each for each in program.terms if each.kind == "observe")
        read = {s for t in terms for r in t.formula.reads for s in program.sources_of(r.name)}
        idle = set(declarations.to_choose({*data, *choices[0]})) - read
        data = {**data, **{name: problem.data[name] for name in idle}}
        if not (choices[0] or declarations.to_choose(data)):
            return {}, []
    own = options.within_share(3 / 4)
    scorer = CrossValidation(task, problem, prepare, own)
    return choose(declarations, data, choices, scorer, scorer.smooth, own.out_of_time)
