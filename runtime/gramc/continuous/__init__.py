"""Real fields, alone or with discrete ones: which method serves each task."""

from itertools import islice

from gramc.continuous.em import ExpectationMaximisation
from gramc.continuous.sampling import sample
from gramc.continuous.search import Search
from gramc.continuous.trace import Trace
from gramc.problem import Problem
from gramc.solving import Answer, Options, progress
from gramc_compiler.errors import DataError, did_you_mean

SAMPLERS = ("hamiltonian", "langevin")
METHODS = {"map": ("lbfgs", "em"), "sample": SAMPLERS, "mean": SAMPLERS, "simulate": SAMPLERS}


def solve(task: str, problem: Problem, options: Options) -> Answer:
    method, known = options.method, METHODS[task]
    if method is not None and method not in known:
        hint = did_you_mean(str(method), known) or f"It has {', '.join(known)}."
        raise DataError(f"`{task}` has no method `{method}` for real fields. {hint}")
    if options.device != "cpu":
        raise DataError("real fields are CPU only. Leave out `device`.")
    return lowest(problem, options) if task == "map" else sample(task, problem, options)


def lowest(problem: Problem, options: Options) -> Answer:
    search = (ExpectationMaximisation if options.method == "em" else Search)(problem, options)
    trace, sweeps = Trace(problem, options), 0
    with progress(options, options.sweeps) as bar:
        for _ in islice(search.sweeps(), options.sweeps):
            sweeps += 1
            trace.add(search.fields)
            bar.update(1)
    work = {"sweeps": options.sweeps or sweeps, "projections": search.objective.projections}
    if not search.objective.operators:
        work["gradients"] = work.pop("projections")
    return Answer(
        options.method or "lbfgs",
        search.fields(),
        approximate=isinstance(search, ExpectationMaximisation) and search.ignores_a_prior,
        trace=trace.series(options.sweeps),
        diagnostics=work | search.diagnostics,
    )
