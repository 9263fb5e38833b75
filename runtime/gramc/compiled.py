"""The compiler's results, through the cache. The compiler is imported only when one is missing."""

import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

import gramc_compiler
from gramc.cache import code_digest, remembered
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import Source
from gramc_compiler.program import Program
from gramc_compiler.regular.grammar import Grammar
from gramc_compiler.signature import Origin

# sympy and pickle take several frames for each level of the deepest expression that is allowed.
RECURSION_LIMIT = 10_000


def compute(stage: str, *arguments: object) -> Any:
    from gramc_compiler import pipeline

    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    return getattr(pipeline, stage)(*arguments)


@lru_cache(maxsize=64)
def stage(name: str, *arguments: object) -> Any:
    """The result of the function of that name in the compiler's pipeline."""
    compiler = code_digest(Path(gramc_compiler.__file__).parent)
    return remembered("program", (compiler, name, arguments), lambda: compute(name, *arguments))


def declarations(source: Source) -> Declarations:
    found: Declarations = stage("declarations", source)
    return found


def program(origin: Origin) -> Program:
    found: Program = stage("program", origin)[0]
    return found


def grammars(origin: Origin) -> dict[str, Grammar]:
    return dict(stage("program", origin)[1])
