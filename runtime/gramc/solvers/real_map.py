"""`map` of real fields, by SVRG, L-BFGS and Newton's method, or by ML-EM.

In come a problem and the options. Out comes an `Answer`, with the steps that ran and any notes.
"""

from itertools import islice

from gramc.graph.problem import Fields, Problem
from gramc.mcmc.trace import Trace
from gramc.optimise.mlem import Mlem
from gramc.solvers.discrete_part import DiscretePart
from gramc.solvers.real_search import RealSearch
from gramc.solving import Answer, Options, progress

OUT_OF_TIME = (
    "The `seconds` ran out before the real fields came to rest, so this is the best so far, and a "
    "lower energy exists."
)


def lowest(problem: Problem, options: Options) -> Answer:
    search = (Mlem if options.method == "em" else RealSearch)(problem, options)
    trace, sweeps, stopped = Trace(problem, options), 0, "tolerance"

    def fields() -> Fields:
        found = search.fields()
        lacking = isinstance(search, Mlem) and problem.free
        return found | (DiscretePart(problem, options).best(found) if lacking else {})

    with progress(options, options.sweeps) as bar:
        for _ in islice(search.sweeps(), options.sweeps):
            sweeps += 1
            trace.add(fields)
            bar.update(1)
            if sweeps == options.sweeps:
                stopped = "sweeps"
            elif options.out_of_time() and (isinstance(search, Mlem) or search.is_legal):
                stopped = "seconds"
                break
    work = {"sweeps": sweeps, "projections": search.objective.projections}
    if not search.objective.operators:
        work["gradients"] = work.pop("projections")
    return Answer(
        options.method or ("svrg" if "subset_passes" in search.diagnostics else "lbfgs"),
        fields(),
        approximate=isinstance(search, Mlem) and search.ignores_a_prior,
        notes=search.notes + [OUT_OF_TIME] * (stopped == "seconds"),
        trace=trace.series(),
        diagnostics=work | search.diagnostics | {"stopped": stopped},
    )
