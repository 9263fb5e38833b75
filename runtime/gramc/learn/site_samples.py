"""A sample of labelled sites, with all that a classifier of single sites reads at each.

In comes a bound data set. Out comes a `SiteSample`, which is small however large that was.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import box_of, window
from gramc.graph.problem import Problem
from gramc.learn.labels import labels_of
from gramc_compiler.errors import DataError
from gramc_compiler.ir.formula import Formula, read
from gramc_compiler.ir.program import Field, Term
from gramc_compiler.ir.reads import Extent, Read, Site, Slot


@dataclass(frozen=True)
class SiteSample:
    """The sites lie along the field's first axis. Its other axes have one site each."""

    problem: Problem  # with only the classifier's terms, and their sums that are not yet data
    field: Field
    arrays: dict[str, Array]  # [site, …], for the problem's data
    labels: Array
    weights: Array  # how many of the data's sites each stands for

    def part(self, picked: Array) -> Problem:
        sizes = self.problem.sizes | {self.field.axes[0]: len(picked)}
        arrays = {name: each[picked] for name, each in self.arrays.items()}
        return replace(self.problem.with_data(arrays), sizes=sizes)


def joined(samples: Sequence[SiteSample]) -> SiteSample:
    first = samples[0]
    for each in samples:
        if each.problem.program.terms != first.problem.program.terms or any(
            array.shape[1:] != each.arrays[name].shape[1:] for name, array in first.arrays.items()
        ):
            raise DataError('with `loss="sites"`, the data sets may differ only in their sites')
    return replace(
        first,
        arrays={name: np.concatenate([s.arrays[name] for s in samples]) for name in first.arrays},
        labels=np.concatenate([each.labels for each in samples]),
        weights=np.concatenate([each.weights for each in samples]),
    )


def _picked(labels: Array, most: int, random: np.random.Generator) -> tuple[Array, Array]:
    """As many of each label as there is room for, so that rare ones are well known."""
    classes = [np.flatnonzero(labels == each) for each in range(labels.max() + 1)]
    classes = sorted(filter(len, classes), key=len)
    places, weights = [np.zeros(0, int)], [np.zeros(0)]
    for done, sites in enumerate(classes):
        count = min(len(sites), max(1, (most - sum(map(len, places))) // (len(classes) - done)))
        places.append(np.sort(random.choice(sites, count, replace=False)))
        weights.append(np.full(count, len(sites) / count))
    return np.concatenate(places), np.concatenate(weights)


def site_sample(
    problem: Problem, names: Collection[str], most: int, random: np.random.Generator
) -> SiteSample:
    """Of at most so many sites. `names` are the params that will be fitted."""
    program, given = problem.program, labels_of(problem)
    if len(given) != 1:
        raise DataError('`loss="sites"` needs labels of just one field in each data set')
    [(name, labels)], changing = given.items(), {*names, *program.all_fields}
    field = program.fields[name]
    own = tuple(map(Slot, field.axes))
    moving = {n: o for n, o in program.operations.items() if not changing.isdisjoint(o.sources)}

    def behind(term: Term) -> list[Term]:
        """With the summands of the sums that it rests on."""
        sums = [moving[each.name] for each in term.formula.reads if each.name in moving]
        for each in (each for each in sums if not each.reduces):
            raise DataError(f'`loss="sites"` has no slopes through `{each.operator}` ({each.span})')
        return [term, *(found for each in sums for found in behind(program.lets[each.operand]))]

    def is_local(term: Term) -> bool:
        parts = behind(term)
        reads = [each for part in parts for each in part.formula.reads]
        sums = [each for each in reads if each.name in moving]
        return (
            {site for part in parts for site in part.formula.sites} == {Site(name, own)}
            and set(term.extent.axes) == set(field.axes)
            and all(each.name not in program.reals for each in reads)
            and all(set(field.axes).isdisjoint(moving[each.name].summed_axes) for each in sums)
            and all(s in own for each in sums for s in each.placed if s.axis in field.axes)
        )

    terms = [term for term in program.terms if term.kind != "forbid" and is_local(term)]
    used = {part.name: part for term in terms for part in behind(term)[1:]}
    for term in (*terms, *used.values()):  # a site where a term is left out is of no use
        box, inside = box_of(problem, term.extent) or {}, np.full_like(labels, -1)
        at = tuple(slice(box[a].start, box[a].stop) if box else slice(0) for a in field.axes)
        inside[at], labels = labels[at], inside
    places, weights = _picked(labels.ravel(), most, random)
    sites, arrays = np.unravel_index(places, labels.shape), dict[str, Array]()

    def gathered(each: Read) -> Formula | None:
        """What is read about a site becomes an array of its own, which is read at the site."""
        if (
            each.of_field
            or each.name in moving
            or not {s.axis for s in each.placed} & {*field.axes}
        ):
            return None
        if each.name in names:
            raise DataError(f'`loss="sites"` cannot fit `{each}`, which differs from site to site')
        whole = np.arange(problem.sizes[each.placed[0].axis]) if each.kind == "index" else None
        array = problem.data[each.name] if whole is None else whole
        slots = [s if s and s.axis in field.axes else None for s in each.slots]
        box = {axis: range(problem.sizes[axis]) for axis in field.axes}
        values = window(problem, array, slots, box)
        picked: Any = ..., *sites
        values = np.broadcast_to(values, values.shape[: -len(box)] + labels.shape)[picked]
        values = np.moveaxis(values, -1, 0)
        key = f"{each.kind} {each.name} at {slots}"
        arrays[key] = np.ascontiguousarray(values)
        rest = (s for s, taken in zip(each.slots, slots, strict=True) if not taken)
        return read(Read("data", key, (own[0], *rest)))

    def at_sites(term: Term) -> Term:
        slots = frozenset(slot for slot in term.extent.slots if slot.axis not in field.axes)
        formula = term.formula.substituted(gathered)
        return replace(term, formula=formula, extent=Extent(term.extent.axes, slots))

    kept = replace(
        program,
        terms=tuple(map(at_sites, terms)),
        rules=(),
        lets={name: at_sites(each) for name, each in used.items()},
        operations={
            name: replace(each, sources=each.sources & changing)
            for name, each in moving.items()
            if each.operand in used
        },
    )
    reads = {r.name for term in (*kept.terms, *kept.lets.values()) for r in term.formula.reads}
    data = {
        n: each
        for n, each in problem.data.items()
        if n not in moving and (n in reads or n in names)
    }
    small = Problem(
        kept, problem.sizes | dict.fromkeys(field.axes, 1), data, {}, {}, problem.origin
    )
    return SiteSample(small, field, arrays, labels.ravel()[places], weights)
