"""gramc compiles rules and likelihoods to fast samplers and decoders.

model = gramc.load("nuclei")
mask = model.map({"N": image})["C"]
"""

from gramc.backend import cache
from gramc.model import Model, bundled, compile, load
from gramc.result import Result
from gramc_compiler.errors import DataError, GramError, Infeasible, NotConverged, SourceError

__all__ = [
    "DataError",
    "GramError",
    "Infeasible",
    "Model",
    "NotConverged",
    "Result",
    "SourceError",
    "bundled",
    "cache",
    "compile",
    "load",
]
