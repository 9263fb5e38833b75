"""First labels for a mixed model whose classes have unknown levels: an image in, its slices out.

Annealing serves such a model badly. While it is hot the levels run together, and they part again
wherever chance takes them, so that two may share a class and leave another without one.
"""

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields, Problem

BINS = 256  # of the histogram


def slices_of(values: Array, count: int) -> Array:
    """Each value's class, from the lowest, under exact k-means on the histogram (Fisher, 1958)."""
    weights, edges = np.histogram(values, BINS)
    sizes, sums = (np.append(0, np.cumsum(weights * np.arange(BINS) ** n)) for n in (0, 1))
    inside = sizes - sizes[:, None]  # [first edge, last edge]
    gains = np.where(inside > 0, (sums - sums[:, None]) ** 2 / np.maximum(inside, 1), 0)
    gains[np.tril_indices(BINS + 1, -1)] = -np.inf
    best, firsts, cuts = gains[0], list[Array](), [BINS]
    for _ in range(count - 1):
        totals = best[:, None] + gains
        best, firsts = totals.max(axis=0), [totals.argmax(axis=0), *firsts]
    for each in firsts:
        cuts.append(int(each[cuts[-1]]))
    return np.digitize(values, edges[cuts[:0:-1]])


def sliced_images(problem: Problem) -> dict[str, str]:
    """For each discrete field that picks a level, the real field that it compares with that.
    A level is an unknown that lacks some of the discrete field's axes."""
    program, found = problem.program, {}
    for term in program.terms:
        axes = {
            read.name: program.reals[read.name].axes
            for read in term.formula.reads
            if read.name in problem.free_reals
        }
        for site in problem.unknowns(term):
            own = program.fields[site.field].axes
            images = [name for name, each in axes.items() if each == own]
            if images and any(not set(own) <= set(each) for each in axes.values()):
                found[site.field] = images[0]
    return found


def sliced_labels(problem: Problem, images: dict[str, str], reals: Fields) -> Fields:
    """A nonnegative field is sliced by its root, whose noise is even where it comes of counts."""
    found = {}
    for name, image in images.items():
        values = np.sqrt(reals[image]) if problem.program.reals[image].nonnegative else reals[image]
        pinned = problem.pinned.get(name, np.array(-1))
        found[name] = np.where(pinned < 0, slices_of(values, problem.symbols(name)), pinned)
    return found
