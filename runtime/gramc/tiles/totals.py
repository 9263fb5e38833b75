"""Scores the fields as they were stored, seams and all, and checks that the tiles agreed.

In comes the image with its fields given. Out come `ImageTotals`.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.arrays import wrapped
from gramc.graph.evaluate import Box
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields, Problem
from gramc.graph.rewrite import without_zero_weights
from gramc.graph.rules import cuts, line_energies, rule_automaton, rule_energy
from gramc.graph.score import term_total
from gramc.tiles import windows
from gramc.tiles.grid import Tile, TileGrid
from gramc.tiles.image import LargeImage
from gramc.tiles.locality import longest_word, term_radius
from gramc.tiles.workspace import Record, Workspace
from gramc_compiler.ir.program import LineRule, Term

Guesses = list[tuple[Box, dict[str, Array]]]  # what a tile made of some layers beyond its core


@dataclass(frozen=True)
class ImageTotals:
    terms: dict[str, float]
    broken: str | None  # the first hard rule that is broken, and where
    shares: dict[str, Array]  # of each symbol of a discrete field
    ranges: dict[str, tuple[float, float, float]]  # a real field's least, greatest and mean
    # Of the guesses: the share that were wrong, or their error as a share of the field's spread.
    disagreement: dict[str, float]


def totals_of(
    image: LargeImage,
    grid: TileGrid,
    guesses: dict[Tile, Guesses],
    solved: Iterable[Record],
    space: Workspace,
) -> ImageTotals:
    """`solved` are the tiles' records, with the terms that they have scored already."""
    program, solved = image.whole.program, list(solved)
    left = [term for term in program.terms if _key(term.name) not in solved[0]]
    words = (term for rule in program.rules for term in rule.local or ())
    image = image.keeping([*left, *words], (r for r in program.rules if r.local is None))
    calls = {tile: partial(_totals, image, grid.core(tile), guesses[tile]) for tile in grid.tiles}
    records = list(space.run("energy", calls).values())

    def stacked(key: str) -> Array:
        return np.stack([record[key] for record in records])

    names = dict.fromkeys([t.name for t in program.terms] + [r.name for r in program.rules])
    every = [*solved, *records]
    terms = {name: math.fsum(each.get(_key(name), 0) for each in every) for name in names}
    broken = next((str(each["the fault"]) for each in every if "the fault" in each), None)
    found = ImageTotals(terms, broken, {}, {}, {})
    for name, field in program.all_fields.items():
        held, sites = stacked(f"held {name}"), math.prod(image.whole.shape(name))
        wrong, compared = stacked(f"guessed {name}").sum(axis=0)
        wrong /= max(compared, 1)
        if field.symbols:
            found.shares[name] = held.sum(axis=0) / sites
        else:
            least, greatest, counts, means, variances = held.T
            mean = float(counts @ means / sites)
            found.ranges[name] = float(least.min()), float(greatest.max()), mean
            variance = counts @ (variances + (means - mean) ** 2) / sites
            wrong = math.sqrt(wrong / variance) if variance else 0
        found.disagreement[name] = float(wrong)
    return found


def _key(term: str) -> str:
    return f"term {term}"


def settled_terms(image: LargeImage, grid: TileGrid) -> set[str]:
    """Those that a tile should score as it is solved: no other tile's fields enter them, and their
    operators would have to be worked out again."""
    whole, program = image.whole, image.whole.program

    def is_alone(term: Term) -> bool:
        moves = {*grid.sides} <= {*term.extent.axes}
        return moves and not any(term_radius(whole, term, axis, image.free) for axis in grid.sides)

    costly = {term.name for term in program.terms if program.operations_behind([term])}
    return costly - {term.name for term in program.terms if not is_alone(term)}


def core_scores(
    problem: Problem, fields: Fields, names: Collection[str], window: Box, core: Box
) -> Record:
    """The named terms and rules of a window's problem, over its core."""
    inner, record = windows.within(window, core), {_key(name): np.zeros(()) for name in names}
    problem = without_zero_weights(problem)
    terms = [term for term in problem.program.terms if term.name in names]
    problem = worked_out(problem, fields, only_for=terms)
    scored: list[tuple[Term | LineRule, tuple[Array, str | None]]] = [
        (term, term_total(problem, windows.confined(problem, term, inner), fields))
        for term in terms
    ]
    rules = (rule for rule in problem.program.rules if rule.name in names)
    scored += [(rule, _rule_total(problem, rule, inner)) for rule in rules]
    for part, (total, where) in scored:
        record[_key(part.name)] += total
        if where is not None:
            fault = f"`{part.name}` ({part.span}) is broken {where.strip()}"
            record.setdefault("the fault", np.array(f"{windows.described(window)}, {fault}"))
    return record


def _totals(image: LargeImage, core: Box, guesses: Guesses) -> Record:
    window = image.around(core)
    own = [term for term in image.whole.program.terms if windows.owns(image.whole, core, term)]
    problem = image.keeping(own, image.whole.program.rules).bound(window)
    names = {t.name for t in problem.program.terms} | {r.name for r in problem.program.rules}
    inner, record = windows.within(window, core), core_scores(problem, {}, names, window, core)
    for name, field in problem.program.all_fields.items():
        values = image.part(name, (problem.data | problem.known)[name], inner)
        pairs = [(image.part(name, image.given[name], box), made[name]) for box, made in guesses]
        if field.symbols:
            held = np.bincount(values.ravel(), minlength=len(field.symbols))
            wrong = sum(np.count_nonzero(final != guess) for final, guess in pairs)
        else:
            held = np.array([values.min(), values.max(), values.size, values.mean(), values.var()])
            steps = (wrapped(a - b) if field.circular else a - b for a, b in pairs)
            wrong = sum(np.square(each).sum() for each in steps)
        record[f"held {name}"] = held
        record[f"guessed {name}"] = np.array([wrong, sum(guess.size for _, guess in pairs)], float)
    return record


def _rule_total(problem: Problem, rule: LineRule, core: Box) -> tuple[Array, str | None]:
    """Where the lines are cut, the rule charges for words, and those that end in the core count."""
    if rule.long_windows and (broken := rule_energy(problem, rule, {}))[1]:
        return broken
    axes, letters = problem.program.fields[rule.field].axes, problem.known[rule.field]
    if rule.unless:
        letters = 2 * letters.astype(np.uint16) + cuts(problem, rule, {})
    ring, along = rule.axis in problem.program.periodic, axes.index(rule.axis)
    sites = core.get(rule.axis, range(letters.shape[along]))
    first = max(0, sites.start + 1 - (longest_word(problem, rule) or 1))

    def up_to(stop: int) -> Array:
        lines = letters[windows.index_of(axes, core | {rule.axis: range(first, stop)})]
        return np.asarray(line_energies(rule_automaton(problem, rule), ring, lines, along)[0].sum())

    if np.isinf(total := up_to(sites.stop)):
        return total, "on one of its lines"
    return total - (up_to(sites.start) if first < sites.start else 0), None
