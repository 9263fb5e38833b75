"""Real fields, alone or with discrete ones: which method serves each task."""

from gramc.continuous.lowest import lowest
from gramc.continuous.sampling import sample
from gramc.problem import Problem
from gramc.solving import Answer, Options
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
