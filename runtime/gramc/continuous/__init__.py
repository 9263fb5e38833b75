"""Real fields, alone or with discrete ones: which method serves each task."""

from gramc.continuous.lowest import lowest
from gramc.continuous.sampling import sample
from gramc.problem import Problem
from gramc.solving import Answer, Options, require_method
from gramc_compiler.errors import DataError

SAMPLERS = ("hamiltonian", "langevin")
METHODS = {"map": ("lbfgs", "em"), "sample": SAMPLERS, "mean": SAMPLERS, "simulate": SAMPLERS}


def solve(task: str, problem: Problem, options: Options) -> Answer:
    if options.method is not None:
        require_method(options.method, task, METHODS[task], "real fields")
    if options.device != "cpu":
        raise DataError("real fields are CPU only. Leave out `device`.")
    return lowest(problem, options) if task == "map" else sample(task, problem, options)
