"""Fits a classifier of single sites: the terms that read one site, which may be a neural network.

Labelled data sets go in, one at a time. Out come the params under which each site's own terms make
its label most probable. They are found by Adam, on small batches from a sample of the sites.
"""

import math
import time
from collections.abc import Iterable

import numpy as np

from gramc.backend.arrays import Array
from gramc.evidence.gradient import Gradient, slopes
from gramc.graph.contraction import factors_of
from gramc.graph.evaluate import box_of, evaluate
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields, Problem
from gramc.learn.backward import entry_places, gradient_of
from gramc.learn.report import Fit
from gramc.learn.roles import entry_of, written_role
from gramc.learn.site_samples import SiteSample, joined, site_sample
from gramc.learn.space import Params, ParamSpace, checked_start
from gramc.solving import Options, progress
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError

MOST_SITES, BATCH = 2**20, 2048
PASSES, FEWEST_STEPS = 5, 500
FIRST_STEP, SLOPE_MEMORY, SQUARE_MEMORY = 0.02, 0.9, 0.995  # of Adam
# The prior's precision about the start, in each entry's own unit, for each labelled site. It grows
# with the labels, since the sites of one image mostly repeat each other.
DECAY = 2.5e-4


class Classifier:
    def __init__(self, sample: SiteSample) -> None:
        self.sample, self._symbols = sample, len(sample.field.symbols)
        self._every_symbol = np.arange(self._symbols).reshape(-1, *(1,) * len(sample.field.axes))

    def _batch(self, params: Params, picked: Array) -> tuple[Problem, Fields]:
        problem, field = self.sample.part(picked).with_data(params), self.sample.field
        shape = self._symbols, *problem.shape(field.name)
        fields = {field.name: np.broadcast_to(self._every_symbol, shape)}
        return worked_out(problem, fields), fields

    def gradient(self, params: Params, picked: Array) -> Gradient:
        """Of the weighted sum of the labels' log probabilities."""
        (problem, fields), sample = self._batch(params, picked), self.sample
        box, terms = {a: range(problem.sizes[a]) for a in sample.field.axes}, problem.program.terms
        energies = np.zeros(fields[sample.field.name].shape)
        for term in terms:
            energies += evaluate(problem, term.formula, box, fields)
        with np.errstate(invalid="ignore"):
            excess = np.exp(energies.min(axis=0) - energies)
        excess /= excess.sum(axis=0)
        by_site = excess.reshape(self._symbols, -1)
        by_site[sample.labels[picked], np.arange(len(picked))] -= 1
        by_site *= sample.weights[picked]
        return gradient_of(problem, terms, excess, params, fields)

    def units(self, params: Params, picked: Array) -> Params:
        """Of each entry: where it multiplies data, one over their root mean square; else 1."""
        problem, fields = self._batch(params, picked)
        program, changing = problem.program, {*params, *problem.program.operations}
        sums = {name: np.zeros((2, each.size)) for name, each in params.items()}
        for term in (*program.terms, *program.lets.values()):
            box = box_of(problem, term.extent) or {}
            for name, entry, slope in slopes(term.formula, params) if box else ():
                if changing.isdisjoint(read.name for read in slope.reads):
                    places, values = np.broadcast_arrays(
                        entry_places(problem, name, entry, box, fields),
                        evaluate(problem, slope, box, fields),
                    )
                    for total, each in zip(sums[name], (values**2, values != 0), strict=True):
                        total += np.bincount(places.ravel(), each.ravel(), len(total))
        return {
            name: np.sqrt(
                np.divide(count, squares, np.ones_like(count), where=squares > 0)
            ).reshape(params[name].shape)
            for name, (squares, count) in sums.items()
        }

    def fan_in(self, name: str) -> int:
        """The length of the longest sum whose summand has that param as a factor; else 0."""
        program, sizes = self.sample.problem.program, self.sample.problem.sizes
        counts = (
            math.prod(sizes[axis] for axis in each.summed_axes)
            for each in program.operations.values()
            if name in map(entry_of, factors_of(program.lets[each.operand].formula))
        )
        return max(counts, default=0)


def fit_sites(
    declarations: Declarations,
    problems: Iterable[Problem],
    count: int,
    names: list[str],
    options: Options,
) -> Fit:
    """There are `count` problems, of which only a sample is kept."""
    began, random = time.perf_counter(), np.random.default_rng(0)
    samples, roles, given = list[SiteSample](), {}, Params()
    for problem in problems:
        if not samples:
            roles = {name: written_role(declarations, problem, name) for name in names}
            given = {name: problem.data[name] for name in names}
        samples.append(site_sample(problem, names, MOST_SITES // count, random))
    classifier = Classifier(sample := joined(samples))
    del samples, problem
    program, size = sample.problem.program, len(sample.labels)
    read = {r.name for term in (*program.terms, *program.lets.values()) for r in term.formula.reads}
    roles = {name: role for name, role in roles.items() if name in read}
    if not (roles and size):
        raise DataError('`loss="sites"` needs labels, and a fitted param in a term of one site')
    space = ParamSpace(roles, {n: checked_start(n, role, given[n]) for n, role in roles.items()})
    units = space.joined(classifier.units(space.start, random.permutation(size)[: 8 * BATCH]))
    units[space.where(lambda role: role.constraint).places_in(space)] = 1  # which are logs
    centre = space.vector(space.start)
    vector = centre.copy()
    for name, start in space.start.items():
        # Hidden units that start alike would stay alike.
        if np.ptp(start) == 0 and (fan_in := classifier.fan_in(name)):
            own = space.slices[name]
            vector[own] += units[own] * random.normal(0, fan_in**-0.5, start.size)
    precision = DECAY * sample.weights.sum() / units**2
    precision[space.where(lambda role: role.prior).places_in(space)] = 0

    def slope_at(vector: Array) -> Array:
        params = space.params(vector)
        slopes = classifier.gradient(params, random.integers(size, size=BATCH))
        found = space.pulled(slopes, params) * (size / BATCH)
        if not np.isfinite(found).all():
            raise DataError('`loss="sites"` needs finite values at every labelled site')
        written = space.pulled(space.written_prior(params)[1], params)
        return np.asarray(found + written + precision * (centre - vector))

    steps, done = max(FEWEST_STEPS, PASSES * size // BATCH), 0
    mean, square, share, first = np.zeros(space.size), np.zeros(space.size), 0.0, time.monotonic()
    with progress(options, steps, "step") as bar:
        while share < 1:
            slope, done = slope_at(vector) * units, done + 1
            mean += (slope - mean) * max(1 - SLOPE_MEMORY, 1 / done)
            square += (slope**2 - square) * max(1 - SQUARE_MEMORY, 1 / done)
            length = FIRST_STEP * (1 - share) * min(1, 20 * done / steps)
            vector += length * units * mean / (np.sqrt(square) + 1e-6)
            share = done / steps
            if options.deadline is not None:  # the steps then shorten in time to end by it
                share = max(share, (time.monotonic() - first) / max(options.deadline - first, 1e-9))
            bar.update(1)
    fit = Fit(given | space.params(vector), "adam", steps=done, settled=done == steps)
    if size < (labelled := round(sample.weights.sum())):
        fit.notes.append(f"The params were fitted to {size:,} of {labelled:,} labelled sites.")
    for name in (name for name in names if name not in roles):
        fit.notes.append(f"`{name}` was not fitted, since no term of one site reads it.")
    fit.approximate, fit.seconds = True, time.perf_counter() - began
    return fit
