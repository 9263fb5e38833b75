"""gramc compiles rules and likelihoods to fast samplers and decoders.

model = gramc.load("nuclei")
mask = model.map({"N": image})["C"]
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gramc.backend import cache
from gramc_compiler.errors import DataError, GramError, Infeasible, NotConverged, SourceError

if TYPE_CHECKING:
    from gramc.model import Model, bundled, compile, load
    from gramc.result import Result
else:
    # numpy loads only once one of these is used, so that the command can first take over Ctrl-C.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'gramc' has no attribute {name!r}")
        return getattr(import_module("gramc.model"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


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
